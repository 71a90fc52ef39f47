"""`calib sweep`. Imports nothing heavy until it runs."""

from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from calib_cli.commands.paths import print_path
from calib_cli.errors import CalibError, InputError
from calib_cli.notices import counted, note, printable, warn

from ..command import require_torch

if TYPE_CHECKING:
    from .grid import Cell


def sweep(
    grid: Annotated[Path, typer.Argument(metavar="GRID", help="A TOML file of `calib train` settings.")],
    *,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Runs at a time, here.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    list_: Annotated[
        bool, typer.Option("--list", help="Print the cells, one a line; train nothing.")
    ] = False,
    index: Annotated[
        int | None, typer.Option(metavar="N", help="Run only this cell, counted from 0.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="DIR", help="Holds the runs; by default runs/.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Replace a setting. May be repeated."),
    ] = None,
) -> None:
    """Train a grid of runs, each in its own process.

    \b
    Example:
      calib sweep grids/example.toml --jobs 2 | calib report --tables

    Prints the path of each finished run. The same command again skips those, and resumes the others.
    """
    from ..config import parse_assignment
    from ..storage.sources import files_stamp
    from .grid import read_grid

    if scheduler is not None and jobs > 1:
        raise InputError("--jobs shares out this machine, and --scheduler uses others. Give only one.")
    cells = read_grid(grid, out, dict(map(parse_assignment, assignments or [])))
    if index is not None and not 0 <= index < len(cells):
        raise InputError(f"{grid} has {counted(len(cells), 'cell')}, so --index is 0 to {len(cells) - 1}.")
    numbered = list(enumerate(cells)) if index is None else [(index, cells[index])]
    stamp_of = cache(files_stamp)  # many cells share a set, which may have a million files
    if list_:
        for number, cell in numbered:
            # Not thorough, since a grid's results may take hundreds of gigabytes.
            is_finished = cell.is_finished(thorough=False, stamp_of=stamp_of)
            if cell.job is None:
                status, folder = "invalid", "-"
            else:
                status, folder = ("finished" if is_finished else "pending"), str(cell.folder.path)
            print(number, status, folder, printable(cell.label), sep="\t")
        return
    failures = _train([cell for _, cell in numbered], jobs, scheduler, stamp_of)
    for _, cell in numbered:
        if cell.label not in failures:
            print_path(cell.folder.result)
    if failures:
        listing = "".join(
            f"\n  cell {n} ({c.label}): {failures[c.label]}" for n, c in numbered if c.label in failures
        )
        raise CalibError(f"{len(failures)} of {counted(len(numbered), 'cell')} failed:{listing}")


def _train(
    cells: list["Cell"], jobs: int, scheduler: str | None, stamp_of: Callable[[Path], str | None]
) -> dict[str, str]:
    """Why each failed cell did, by its label."""
    from .cluster import run_on_cluster
    from .local import run_locally

    failures = {cell.label: cell.mistake for cell in cells if cell.job is None}
    for label, mistake in failures.items():
        warn(f"{label} cannot run: {mistake}")
    pending = [cell for cell in cells if cell.job and not cell.is_finished(thorough=True, stamp_of=stamp_of)]
    note(f"{counted(len(cells), 'cell')}, of which {len(pending)} to train. Each logs to its folder.")
    if not pending:
        return failures
    if scheduler is None:
        require_torch()
    ends = run_locally(pending, jobs) if scheduler is None else run_on_cluster(pending, scheduler)
    with closing(ends):
        for count, (cell, failure) in enumerate(ends, 1):
            note(f"[{count}/{len(pending)}] {cell.label}: {'failed' if failure else 'finished'}")
            if failure:
                failures[cell.label] = failure
    return failures
