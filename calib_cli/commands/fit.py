"""`calib fit`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from ..errors import InputError
from ..notices import note
from ..options import DecisionOptions, FitOptions, ReadOptions, ScoreOptions
from ..results.gates import GateError, Gates
from .common import File, LastState, one_method
from .paths import STREAM, one_input, output_file, print_path, refuse_overwriting

if TYPE_CHECKING:
    from ..pipeline.streaming import CalibratedState


def fit(
    file: File = None,
    *,
    out: Annotated[
        str, typer.Option("--out", "-o", metavar="FILE", help="The JSON file to write; - for stdout.")
    ],
    method: Annotated[
        str, typer.Option("--method", "-m", metavar="NAME", help="Such as ts or th+ts+mem.")
    ] = "auto",
    state: LastState = None,
    deciding: DecisionOptions,
    gates: Gates,
    scoring: ScoreOptions,
    fitting: FitOptions,
    reading: ReadOptions,
) -> None:
    """Fit a calibrator and its rules, and save them for new rows.

    \b
    Examples:
      calib fit val.csv --coverage 0.9 -o cal.json
      calib fit run.parquet --gate 'ece<=0.05' -o cal.json

    A file that names no split is fitted on whole. Gates are checked on the state's test rows, and if one is
    missed, nothing is saved.
    """
    from ..pipeline.job import Request
    from ..pipeline.planning import plan
    from ..pipeline.streaming import stream
    from ..reports.change import describe_fit

    is_gated = bool(gates)
    of_rule = ScoreOptions(positive=None if deciding.min_recall is None else scoring.positive)
    if scoring != of_rule and not is_gated:
        raise InputError("--by, --bins and the like say how to measure a gate. Add one, or drop these.")
    request = Request(
        one_method(method, fitting),
        None,
        reading if fitting.holdout else replace(reading, default_split="val"),
        fitting,
        replace(scoring, metrics=gates.keys),
        state="last" if state is None else state,
        recalibrate=True,
        intervals=gates.need_intervals,
        deciding=deciding,
        purpose="save",
    )
    with one_input(file) as given, output_file(out, binary=False) as path:
        refuse_overwriting(out, [given.name, *reading.files, fitting.prior, deciding.costs])
        job = plan(given, request)
        if is_gated and job.unscored:
            raise InputError(
                f"{given.name}: a gate is checked on labelled test rows, and there are none. Add some. "
                "In a file without splits, --holdout 0.5 fits on half the rows and checks the rest."
            )
        (calibrated,) = stream(job)
        (calibration,) = calibrated.calibrations.values()
        describe_fit(calibration, calibrated.state.number)
        for line in calibration.rules.describe(
            calibration.class_names, "label" if calibration.label_names else "group"
        ):
            note(line)
        if is_gated:
            _check(calibrated, gates, out)
        calibration.save(path)
    if out != STREAM:
        print_path(out)


def _check(calibrated: "CalibratedState", gates: Gates, out: str) -> None:
    """Measure the fit as `calib report --calibrator` would."""
    from ..pipeline.measuring import measure
    from ..pipeline.planning import as_saved

    results = measure(job := as_saved(calibrated.job, calibrated.calibrations))
    try:
        gates.check(results, lambda: measure(replace(job, request=replace(job.request, intervals=True))))
    except GateError as miss:
        raise GateError(f"{miss}\nNothing was written to {'stdout' if out == STREAM else out}.") from None
    for result in results:
        known = result.metrics | result.bounds
        figures = ", ".join(f"{key} {known[key]:.4g}" for key in gates.limited if known.get(key) is not None)
        note(f"{result.name}: met every limit{figures and f' ({figures})'}.")
