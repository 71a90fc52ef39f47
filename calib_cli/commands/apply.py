"""`calib apply`."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..calibrators.options import FitOptions
from ..errors import InputError
from ..importers.options import ReadOptions
from .common import Files, SavedOptions, open_logits
from .paths import STDIN_NAME, STREAM, inputs, output_file, print_path, refuse_overwriting

if TYPE_CHECKING:
    from ..calibrating import Treatment
    from ..importers.finding import Input


def apply(
    files: Files = None,
    *,
    method: Annotated[
        list[str] | None,
        typer.Option(
            "--method", "--methods", "-m", metavar="NAMES", help="Such as th, or raw,th,ts+rc [auto]."
        ),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option("--out", "-o", metavar="FILE", help="Where to write; - for stdout [beside the input]."),
    ] = None,
    keep: Annotated[
        str, typer.Option(metavar="SPLITS", help="The splits to write, such as test.")
    ] = "train,val,test",
    saved: SavedOptions,
    fitting: FitOptions,
    reading: ReadOptions,
) -> None:
    """Calibrate each state of a file, and write the result as a new file.

    \b
    Example:
      calib apply --method th logits.parquet

    Prints the path of each file written, once all have been. `calib methods` lists the methods.
    """
    from ..calibrating import Calibrating
    from ..reports.change import describe_change
    from ..reports.evaluation import protocol_of
    from ..reports.options import ScoreOptions
    from ..reports.rewriting import rewrite
    from ..reports.selection import check_names, fitted_treatments
    from ..store.index import parse_split
    from ..store.schema import RAW

    splits = {parse_split(name) for name in ("train,val,test" if keep == "all" else keep).split(",")}
    calibration = saved.load()
    if calibration is not None and method:
        raise InputError(
            "--calibrator applies a saved fit, and --method makes a new one. Give only one of them."
        )
    names = [] if calibration is not None else check_names(method or ["auto"], fitting)
    with inputs(files) as found, ExitStack() as stack:
        jobs: list[tuple[Calibrating, dict[Path, Treatment]]] = []
        printed: list[str | Path] = []
        for given in found:
            job = Calibrating(open_logits(given, reading), fitting)
            if given.was_searched_for and job.file.method != RAW:
                continue  # an earlier output, beside its input
            jobs.append((job, targets := {}))
            for treatment in (
                fitted_treatments(job, names) if calibration is None else [job.saved_treatment(calibration)]
            ):
                as_it_is = treatment.changes_nothing and fitting.holdout is None and reading == ReadOptions()
                if as_it_is and out is None and given.name != STDIN_NAME:
                    printed.append(given.name)
                    continue
                path = out or _default_path(given, job.file.method, treatment)
                if path in printed:
                    raise InputError(
                        f"two results would go to {path}. Give -o one input and one method at a time."
                    )
                refuse_overwriting(path, [*(other.path for other in found), saved.calibrator, reading.counts])
                targets[stack.enter_context(output_file(path))] = treatment
                printed.append(path)
        if not printed:
            raise InputError(
                "found no raw logit file there. To calibrate a file again, name the file itself."
            )
        for job, targets in jobs:
            if targets:
                protocol = protocol_of(job, ScoreOptions())
                before, afters = rewrite(job, targets, splits, protocol)
                describe_change(job.file, protocol, before, list(zip(targets.values(), afters, strict=True)))
    for path in printed:
        if path != STREAM:
            print_path(path)


def _default_path(given: "Input", earlier: str, treatment: "Treatment") -> Path:
    """logits.parquet becomes logits.th.parquet, and that in turn logits.th+ts.parquet."""
    if given.name == STDIN_NAME or given.path != Path(given.name):
        raise InputError(
            "data from a pipe has no place beside which to write. Give -o FILE, or -o - for stdout."
        )
    path = given.path / "logits.parquet" if given.path.is_dir() else given.path
    stem = Path(path.name.removesuffix(".gz")).stem
    stem = re.sub(rf"\.{re.escape(_file_safe(earlier))}(\..*=.*)?$", "", stem)
    return path.with_name(
        ".".join(filter(None, [stem, *map(_file_safe, (treatment.name, treatment.settings)), "parquet"]))
    )


def _file_safe(text: str) -> str:
    return re.sub(r"[^\w+=,.-]", "-", text)
