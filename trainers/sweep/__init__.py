"""`calib sweep`: a grid of runs, each in its own process, here or on a cluster."""
