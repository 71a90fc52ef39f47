"""calib beside its peers, in one run on the same data. `make bench` runs them all."""
