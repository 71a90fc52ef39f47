"""A calibration inside a pickled `CalibratedClassifier`, which users store as they do their other models.

It is pickled as the JSON that `save` writes, so that a pickle names none of calib's modules. Those of release
ad506f7 hold the objects themselves, and are migrated as they load.
"""

import json
import sys
from dataclasses import replace
from importlib import import_module

from ..fitting.calibration import Calibration, References
from ..fitting.loading import decode
from ..layout import Layout

# Such a pickle names the estimator's module before any of these, and that imports this one.
_MOVED = {
    "calibrators.affine": "calibrators.base",
    "decisions.abstention": "decisions.selective",
    "decisions.drift": "decisions.label_shift",
    "decisions.sets": "decisions.conformal",
    "numerics.convergence": "numerics.newton",
}
sys.modules |= {f"calib_cli.{old}": import_module(f"calib_cli.{new}") for old, new in _MOVED.items()}


def packed(value: object) -> object:
    """A user's own kind of step stays an object, so that unpickling imports its class."""
    if isinstance(value, Calibration) and not any(":" in step.fitted.kind for step in value.steps):
        return value.as_json()
    return value


def unpacked(value: object) -> object:
    if isinstance(value, bytes):
        return decode(json.loads(value))
    return _migrated(value) if isinstance(value, Calibration) and "one_column" in vars(value) else value


def _migrated(old: Calibration) -> Calibration:
    rules = old.rules
    if rules.sets:
        rules = replace(rules, sets=replace(rules.sets, randomized=rules.sets.score != "lac"))
    layout, references = Layout(one_column=vars(old)["one_column"]), References((vars(old)["baseline"], None))
    indices = list(range(old.n_classes))  # which its `predict` returned
    return replace(old, layout=layout, rules=rules, references=references, class_labels=indices)
