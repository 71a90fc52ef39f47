"""A calibration as versioned JSON, which loading.py reads."""

import json
import zlib
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .calibration import Calibration

FORMAT = 3
TYPE = "calib calibrator"


def encode(calibration: "Calibration") -> bytes:
    content = {
        "type": TYPE,
        "format": _format(calibration),
        "method": calibration.method,
        "input_kind": calibration.input_kind,
        "one_column": calibration.layout.one_column,
        **calibration.layout.as_saved(),
        "fitted_on": calibration.fitted_on,
        "needs": {"classes": calibration.n_classes, "features": calibration.n_features},
        "class_names": calibration.class_names,
        "holdout": calibration.holdout and calibration.holdout._asdict(),
        "old_rows": calibration.old_rows,
        "weighted_by": calibration.weighted_by,
        "steps": [step.as_saved() for step in calibration.steps],
        "baseline": calibration.baseline and asdict(calibration.baseline),
        "reference": calibration.reference and asdict(calibration.reference),
        "fitted_rows": calibration.fitted_rows and calibration.fitted_rows._asdict(),
    }
    if (labels := calibration.classes.tolist()) != list(range(calibration.n_classes)):
        content["class_labels"] = labels
    if calibration.groups and calibration.groups.columns:
        content["groups"] = asdict(calibration.groups)
    if calibration.rules:
        content["rules"] = calibration.rules.as_saved()
    return _as_json(content | {"crc32": checksum(content)})


def _format(calibration: "Calibration") -> int:
    """The oldest that holds all that changes its results, which an older calib must refuse, not drop."""
    layout = calibration.layout
    if layout.scored_class == 0 or layout.stated_form == "percentages" or layout.is_confidence:
        return 3
    if calibration.groups or any(step.fitted.kind == "hierarchical" for step in calibration.steps):
        return 3
    return calibration.rules.format if calibration.rules else 1


def _as_json(document: dict[str, Any]) -> bytes:
    return json.dumps(document, default=lambda array: array.tolist(), allow_nan=False).encode()


def checksum(document: dict[str, Any]) -> str:
    """Of the values rather than the file, so that indenting it changes nothing."""
    return f"{zlib.crc32(_as_json(document)):08x}"
