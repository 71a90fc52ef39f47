"""`calib report`."""

from dataclasses import replace
from typing import Annotated

import typer

from ..options import DecisionOptions, FitOptions, ReadOptions, ScoreOptions
from ..reports.options import Layout, Pictures
from ..results.gates import Gates, fail_on
from .common import Files, SavedOptions, Scheduler
from .paths import inputs, refuse_overwriting


def report(
    files: Files = None,
    *,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--methods", "--method", "-m", metavar="NAMES", help="Fit these in memory, such as raw,th or all."
        ),
    ] = None,
    scheduler: Scheduler = None,
    layout: Layout,
    pictures: Pictures,
    gates: Gates,
    deciding: DecisionOptions,
    saved: SavedOptions,
    scoring: ScoreOptions,
    fitting: FitOptions,
    reading: ReadOptions,
) -> None:
    """Measure accuracy and calibration, for each file and method.

    \b
    Examples:
      calib report logits.parquet --methods raw,th,blend --html report.html
      calib report runs --tables --format latex > tables.tex
      calib report scores.csv --by date:month --gate 'positive_ece<=0.03'
    """
    from ..metrics.registry import metric_keys
    from ..pipeline.job import Request
    from ..pipeline.planning import check_names
    from ..pipeline.runner import are_all_raw, gather
    from ..reports.printing import prepare_report
    from ..reports.progress import progress
    from ..reports.renaming import Renaming
    from ..results.series import into_series

    keys = metric_keys(layout.metric_keys)
    brief = bool(keys) or not layout.is_data
    scoring = replace(scoring, metrics=keys + gates.keys, brief=brief, matrix=layout.matrix)
    may_choose_methods = layout.sets_out_methods and not methods and saved.calibrator is None
    with inputs(files, search_nearby=True) as found, progress("Scoring") as advance:
        if pictures.html is not None:
            others = (saved.calibrator, *reading.files, fitting.prior, deciding.costs)
            refuse_overwriting(pictures.html, [*(given.name for given in found), *others])
        papers_methods = may_choose_methods and are_all_raw(found)
        request = Request(
            [] if papers_methods else check_names(methods or [], fitting),
            saved.load(),
            reading,
            fitting,
            scoring,
            intervals=layout.intervals or gates.need_intervals,
            profiles=layout.diagram or pictures.are_wanted,
            papers_methods=papers_methods,
            is_gated=bool(gates),
            deciding=deciding,
        )
        results = gather(found, request, advance, scheduler)
        again = replace(request, intervals=True, profiles=False)
        misses = gates.misses(results, lambda: gather(found, again, scheduler=scheduler))
    needs_series = layout.as_in_papers or layout.matrix or layout.rename or request.profiles
    series = into_series(results) if needs_series else []
    names = Renaming(layout.rename, series)
    print_report = prepare_report(results, series, layout, names)
    if pictures.are_wanted:
        from ..reports.pictures import write_pictures

        write_pictures(series, pictures, layout, names)
    names.check()
    try:
        print_report()
    finally:  # a reader that closes the pipe early must not turn a miss into a pass
        fail_on(misses)
