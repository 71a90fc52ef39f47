"""Accuracy and calibration, as pure functions of arrays."""
