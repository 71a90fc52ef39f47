"""A few lines on what a calibrator did, for stderr."""

from collections.abc import Sequence
from typing import Any

from ..fitting.calibration import Calibration
from ..fitting.groups import PER
from ..fitting.summary import corrections
from ..metrics.registry import average
from ..notices import counted, note
from ..pipeline.job import Job
from ..pipeline.writing import Written

_SHOWN = (("accuracy", "accuracy", ".2%"), ("ECE", "ece", ".2%"), ("NLL", "nll", ".3f"))


def describe_change(job: Job, written: Written) -> None:
    before, copies = written.before, written.copies
    protocol, column = job.protocol, job.request.reading.weight_column
    rows = "test rows" if column is None else f"test rows weighted by '{column}'"
    scored = ", ".join(filter(None, [f"on its {rows}", protocol.describe(len(before))]))
    note(f"{job.given.name}, {scored}:" if before else f"{job.given.name}: no labelled test rows to score.")
    width = max(len(copy.name.method) for copy in copies)
    for copy in copies:
        changes = []
        if before:
            old = average([state.metrics for state in protocol.summarised(before)])
            new = average([state.metrics for state in protocol.summarised(copy.results)])
            changes = [
                f"{label} {old[key]:{form}} -> {new[key]:{form}}"
                for label, key, form in _SHOWN
                if old[key] is not None
            ]
        parts = filter(None, [copy.name.method.ljust(width), *changes, _details(copy.fits)])
        note("  " + "   ".join(parts))
    if unlabelled := sum(state.n_unlabelled for state in before):
        note(f"  Calibrated {counted(unlabelled, 'unlabelled test row')}, which the metrics leave out.")


def describe_fit(calibration: Calibration, state: int) -> None:
    row = "weighted " * (calibration.weighted_by is not None) + (
        "score" if calibration.label_names else "row"
    )
    for step in calibration.diagnostics:
        rows = f" on {counted(step['rows'], row)}" if step["rows"] else ""
        loss = f": loss {step['loss_before']:.4g} -> {step['loss_after']:.4g}" if "loss_after" in step else ""
        details = _details([{"steps": [step]}])
        name = step["name"]
        if name == PER and calibration.groups:
            name = f"a correction for each {', '.join(calibration.groups.columns) or 'label'}"
        fitted = f"Fitted {name}{rows}{f' of state {state}' if state else ''}{loss}"
        note(f"{fitted}; {details}." if details else f"{fitted}.")


def _details(fits: Sequence[dict[str, Any]]) -> str:
    """Of the last state: its temperature, and the NLL that auto's main corrections gained on its rows."""
    parts = [part for step in fits[-1]["steps"] for part in corrections(step["details"])]
    return "; ".join(parts) + (" in the last state" if parts and len(fits) > 1 else "")
