"""`calib report`."""

import json
from typing import Annotated

import typer

from ..calibrators.options import FitOptions
from ..importers.options import ReadOptions
from ..reports.options import ScoreOptions
from .common import Files, SavedOptions, choice
from .paths import inputs


def report(
    files: Files = None,
    *,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--methods", "--method", "-m", metavar="NAMES", help="Fit these in memory, such as raw,th or all."
        ),
    ] = None,
    per_state: Annotated[bool, typer.Option("--per-state", help="One row for each state.")] = False,
    format_: Annotated[str, typer.Option("--format", metavar="FORMAT", help="json.")] = "json",
    saved: SavedOptions,
    scoring: ScoreOptions,
    fitting: FitOptions,
    reading: ReadOptions,
) -> None:
    """Measure accuracy and calibration, for each file and method.

    \b
    Example:
      calib report logits.parquet --methods raw,th,blend
    """
    from ..reports.gathering import Request, gather
    from ..reports.records import records
    from ..reports.selection import check_names

    choice("format", format_, ("json",))
    request = Request(check_names(methods or [], fitting), saved.load(), reading, fitting, scoring)
    with inputs(files, search_nearby=True) as found:
        results = gather(found, request)
    print(json.dumps(records(results, per_state=per_state), indent=2))
