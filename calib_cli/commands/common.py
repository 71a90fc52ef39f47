"""What several commands share: arguments, dataclasses of options as flags, and aligned listings."""

import inspect
import shutil
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, is_dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..errors import InputError
from ..notices import printable
from ..options import dashed, flag, flags_of
from ..plugins import import_users_module

if TYPE_CHECKING:
    from ..fitting.calibration import Calibration
    from ..options import FitOptions

Files = Annotated[
    list[str] | None,
    typer.Argument(metavar="FILES", help="Files or folders; - for data on stdin. By default, piped paths."),
]
File = Annotated[
    str | None,
    typer.Argument(metavar="FILE", help="A file; - for data on stdin. By default, a piped path."),
]
LastState = Annotated[
    int | None, typer.Option("--state", metavar="N", help="The state to use; by default the last.")
]
Scheduler = Annotated[
    str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
]
TableOrJson = Annotated[str, typer.Option("--format", metavar="FORMAT", help="table or json.")]


@dataclass(frozen=True)
class SavedOptions:
    calibrator: Path | None = flag(None, "A calibrator that `calib fit` saved.", "FILE")
    import_: list[str] | None = flag(None, "The module that defines its class, if it is your own.", "MODULE")

    def load(self) -> "Calibration | None":
        for module in self.import_ or ():
            import_users_module(module)
        if self.calibrator is None:
            return None
        from ..fitting.loading import load

        return load(self.calibrator)


def one_method(name: str, fitting: "FitOptions") -> list[str]:
    """Refuses an unknown name, or a list of several, before any file is read."""
    from ..fitting.method import parse_methods

    if len(parse_methods([name], fitting)) > 1:
        raise InputError(
            f"this command takes one calibrator, not '{name}'. Run it once for each, or chain them with +."
        )
    return [name]


def with_groups_expanded(command: Callable[..., None]) -> Callable[..., None]:
    """Replace each parameter whose type is a dataclass by one option for each of its `flag` fields."""
    own = inspect.signature(command, eval_str=True).parameters
    groups: dict[str, Any] = {name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)}
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for name, p in own.items() if name not in groups]
    for group in groups.values():
        for field in flags_of(group):
            option = typer.Option(dashed(field.name), **field.metadata)
            annotation = Annotated[field.type, option]  # type: ignore[name-defined]
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(
                inspect.Parameter(field.name, kind, default=field.default, annotation=annotation)
            )

    @wraps(command)
    def expanded(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{field.name: arguments.pop(field.name) for field in flags_of(group)})
        command(**arguments)

    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def print_columns(rows: Iterable[Sequence[object]], *, numeric: bool = False) -> None:
    """Numbers align right. Otherwise the last column wraps, on a terminal."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        if numeric:
            print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))
            continue
        lead = "".join(cell.ljust(width + 2) for cell, width in zip(row[:-1], widths, strict=False))
        columns = max(len(lead) + 30, shutil.get_terminal_size((10_000, 24)).columns)
        print(textwrap.fill(row[-1] or "-", columns, initial_indent=lead, subsequent_indent=" " * len(lead)))
