"""`calib compare`."""

from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated

import typer

from ..errors import InputError
from ..notices import counted
from ..options import FitOptions, ReadOptions, ScoreOptions
from ..reports.options import Presentation
from .paths import inputs


def compare(
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="A B", help="Two files or folders of seeds, or one with two --methods."),
    ] = None,
    *,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--methods", "--method", "-m", metavar="A,B", help="A method for each side, or one for both."
        ),
    ] = None,
    metrics: Annotated[
        str,
        typer.Option(
            "--metrics",
            metavar="KEYS",
            help="Which to compare, such as last_accuracy,ece, or all.",
            show_default=False,
        ),
    ] = "",
    paper_test: Annotated[
        bool,
        typer.Option(
            "--paper-test",
            help="Add the paper's test, over states. It finds differences where there are none.",
        ),
    ] = False,
    shown: Presentation,
    scoring: ScoreOptions,
    fitting: FitOptions,
    reading: ReadOptions,
) -> None:
    """Test the difference between two runs or two methods.

    \b
    Examples:
      calib compare logits.parquet --methods raw,th
      calib compare runs/ft runs/lucir --metrics last_accuracy,ece
    """
    from ..fitting.method import split_names
    from ..metrics.registry import metric_keys
    from ..pipeline.job import Request
    from ..pipeline.planning import GROUPS, check_names
    from ..pipeline.runner import gather, two_sides, without_copies
    from ..reports.comparison import comparison_records, comparison_table
    from ..reports.printing import print_records, print_tables
    from ..reports.progress import progress
    from ..reports.renaming import Renaming
    from ..results import comparison

    names, keys = split_names(check_names(methods or [], fitting)), metric_keys(metrics)
    if groups := [name for name in names if name in GROUPS]:
        raise InputError(f"'{groups[0]}' stands for several methods. Name one, such as th.")
    scoring = replace(scoring, metrics=keys, brief=True)
    request = Request(names, None, reading, fitting, scoring, intervals=True, profiles=True)
    with ExitStack() as stack:
        named = [without_copies(stack.enter_context(inputs([name]))) for name in files or ()]
        named = named or [[given] for given in without_copies(stack.enter_context(inputs(None)))]
        found = [given for side in named for given in side]
        if len(names) > 2 or max(len(found), len(names)) < 2:
            raise InputError(
                f"got {counted(len(found), 'file')} and {counted(len(names), 'method')}, but a comparison "
                "has two sides. Name two files, or one file and two methods, as in --methods raw,th."
            )
        with progress("Scoring") as advance:
            if len(named) == 2:
                a, b = two_sides(named[0], named[1], request, advance)
            elif len(names) == 2:
                a, b = two_sides(found, found, request, advance)
            else:
                a, b = comparison.two_setups(gather(found, request, advance))
    outcomes = comparison.compare(a, b, keys, paper_test=paper_test)
    renaming = Renaming(shown.rename, [side for one in outcomes for side in (one.a, one.b)])
    if shown.is_data:
        rows = [renaming.record(record) for outcome in outcomes for record in comparison_records(outcome)]
        renaming.check()
        print_records(rows, shown.format)
    else:
        tables = [renaming.table(comparison_table(one, names_sides=bool(shown.caption))) for one in outcomes]
        renaming.check()
        print_tables(tables, shown)
