"""`calib.load`. It trusts nothing in the file, and builds only classes that are already imported."""

import json
import os
from dataclasses import fields
from typing import Any

import numpy as np

from ..calibrators import registry  # noqa: F401 - defines the built-in kinds
from ..calibrators.base import Diagnostics, Fitted
from ..calibrators.evidence import Outputs
from ..calibrators.groups import PerGroup
from ..decisions.label_shift import Baseline
from ..decisions.rules import Rules
from ..decisions.unknown import ScoreReference
from ..errors import InputError, check_format, concerning
from ..kinds import parse_kind
from ..layout import Layout
from ..numerics.newton import Convergence
from ..store.remote import local_copy, shown
from .calibration import Calibration, FittedStep, Holdout, References
from .fitted_rows import FittedRows
from .groups import Groups
from .saving import FORMAT, TYPE, checksum


def load(path: str | os.PathLike[str]) -> Calibration:
    """Read a calibrator that `Calibration.save` or `calib fit` wrote."""
    with concerning(shown(path)):
        try:
            calibration = decode(document := _read_document(path))
            _verify(document)
            return calibration
        except InputError:
            raise
        except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)[:200]
            raise InputError(f"the calibrator is damaged ({cause}). Restore it, or fit it again.") from error


def _read_document(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with local_copy(path).open("rb") as file:
            head = file.read(4096)
            content = head + file.read() if b"{" in head[:64] else head
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path.") from error
    if not content.strip():
        raise InputError("the file is empty. Fit the calibrator again.")
    document = json.loads(content) if b"{" in head[:64] else None
    if not isinstance(document, dict) or document.get("type") != TYPE:
        raise InputError("this is not a saved calibrator. Make one with `calib fit`.")
    check_format(document["format"], FORMAT)
    return document


def _verify(document: dict[str, Any]) -> None:
    content = {key: value for key, value in document.items() if key != "crc32"}
    if document.get("crc32") not in (None, checksum(content)):
        raise InputError(
            "it fails its checksum, so it was changed after calib saved it. Restore it, or fit it again. If "
            'you edited it on purpose, remove its "crc32".'
        )


def decode(document: dict[str, Any]) -> Calibration:
    """From the JSON of `Calibration.as_json`."""
    names = document["class_names"]
    if not isinstance(names, list) or not names or len(names) != document["needs"]["classes"]:
        raise ValueError("class_names does not name each class")
    labels = document.get("class_labels", list(range(len(names))))
    if np.shape(labels) != (len(names),) or not all(isinstance(label, str | int | float) for label in labels):
        raise ValueError("class_labels does not label each class")
    if not isinstance(document["steps"], list):
        raise TypeError("steps is not a list")
    held, rows = document["holdout"], document.get("fitted_rows")
    baseline, reference = document.get("baseline"), document.get("reference")
    layout, groups = Layout.from_saved(document), None
    if layout.labels:
        groups = Groups((), layout.labels)
    elif saved := document.get("groups"):
        groups = Groups(tuple(map(str, saved["columns"])), tuple(map(str, saved["names"])))
    calibration = Calibration(
        method=str(document["method"]),
        steps=tuple(_decode_step(step, len(names)) for step in document["steps"]),
        class_names=[str(name) for name in names],
        class_labels=labels,
        input_kind=parse_kind(document["input_kind"]),
        fitted_on=str(document["fitted_on"]),
        layout=layout,
        groups=groups,
        holdout=Holdout(str(held["source"]), float(held["fraction"]), int(held["seed"])) if held else None,
        old_rows=int(document["old_rows"]),
        weighted_by=None if (weights := document.get("weighted_by")) is None else str(weights),
        rules=Rules.from_saved(document.get("rules", {}), len(names), len(groups) if groups else None),
        references=References(
            (
                Baseline.from_saved(baseline, len(names)) if baseline else None,
                ScoreReference.from_saved(reference, len(names)) if reference else None,
            )
        ),
        fitted_rows=_decode_rows(rows) if rows else None,
    )
    if len(names) != 2 and (calibration.layout.one_column or calibration.layout.scored_class == 0):
        raise ValueError("one column cannot score these classes")
    json.dumps(calibration.diagnostics, allow_nan=False)  # they go into the history of calibrated files
    features = None if calibration.n_features is None else np.ones((1, calibration.n_features), np.float32)
    if any(
        isinstance(s.fitted, PerGroup) and len(s.fitted.scales) != len(groups or ()) + 1
        for s in calibration.steps
    ):
        raise ValueError("a step does not suit the groups")
    outputs = Outputs(
        np.linspace(-9, 9, len(names), dtype=np.float32)[None], features, None, np.zeros(1, np.int64)
    )
    with np.errstate(all="ignore"):
        trial, _ = calibration.log_probs(outputs), calibration.logits(outputs, paper=True)
    if not np.isfinite(trial).all():
        raise ValueError("its parameters give probabilities that are not finite")
    return calibration


def _decode_rows(rows: dict[str, Any]) -> FittedRows:
    sketch, counts = ([*map(int, rows.get(key, ()))] for key in ("sketch", "counts"))
    is_sound = len(sketch) == len(counts) and min(counts, default=1) > 0 and max(sketch, default=0) < 2**32
    if not is_sound or int(rows["n_rows"]) < 1 or not 0 <= int(rows["digest"], 16) < 2**64:
        raise ValueError("fitted_rows is out of range")
    return FittedRows(int(rows["n_rows"]), rows["digest"], sketch, counts)


def _decode_step(step: dict[str, Any], n_classes: int) -> FittedStep:
    if step["kind"] not in Fitted.kinds:
        raise InputError(
            f"it holds a calibrator of the kind {step['kind']!r:.100}, which calib does not know. A file "
            "never causes an import: if the class is yours, import it first, or use --import MODULE."
        )
    known = [field.name for field in fields(Convergence) if field.name in step]
    diagnostics = Diagnostics(
        convergence=Convergence(**{name: step[name] for name in known}) if known else None,
        details=dict(step["details"]),
        corrects_prior=bool(step["corrects_prior"]),
    )
    kind = Fitted.kinds[step["kind"]]
    kind = Fitted.variants.get((kind.kind, step.get("variant", step["name"])), kind)  # older files name none
    parameters = {name: _decode_parameter(value) for name, value in step["parameters"].items()}
    if ":" not in kind.kind and set(parameters) != {field.name for field in fields(kind)} - {"diagnostics"}:
        raise ValueError("a parameter is missing or unknown")
    fitted = kind(**parameters, diagnostics=diagnostics)
    fitted.check_shapes(n_classes)
    return FittedStep(str(step["name"]), step["scope"], dict(step["settings"]), int(step["rows"]), fitted)


def _decode_parameter(value: Any) -> Any:
    if value is None:
        return None
    if isinstance(value, list) and value and isinstance(value[0], list) and len(set(map(len, value))) > 1:
        return [_decode_parameter(row) for row in value]
    array = np.array(value)
    if array.dtype.kind not in "bif" or not np.isfinite(array).all():
        raise ValueError("a parameter is not a finite number")
    return array if array.ndim else value
