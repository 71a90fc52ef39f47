"""The results that the two papers report, as fractions, and the settings they were obtained with."""
