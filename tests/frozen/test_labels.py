"""Calibrators that predict in the terms of the labels that they were fitted on."""

from pathlib import Path

import numpy as np
import pytest

import calib_cli as calib


@pytest.mark.parametrize(("name", "labels"), [("names", ["cat", "dog", "eel"]), ("from-1", [1, 2, 3])])
def test_it_predicts_its_labels(name, labels):
    fitted = calib.load(Path(__file__).parent / f"labels/{name}.json")
    assert fitted.predict(5 * np.eye(3)).tolist() == labels
