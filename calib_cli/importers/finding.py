"""Finding the logit files that a name or a folder stands for."""

import glob
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..notices import counted, note, some
from ..store.parquet import ParquetSource
from ..store.run_folder import PARTS, RESULT

RUNS = Path("runs")


@dataclass(frozen=True)
class Input:
    path: Path  # a file, or the folder of an unfinished run
    name: str  # as the user knows it
    was_searched_for: bool = False


def find(names: Iterable[str | os.PathLike[str]]) -> list[Input]:
    """Each file once, in the order given."""
    found: dict[str, Input] = {}
    for name in names:
        for given in _find(os.fspath(name)):
            found.setdefault(os.path.realpath(given.path), given)
    return list(found.values())


def find_nearby() -> list[Input]:
    """The logit files in the working folder and under runs/."""
    paths = [*_logit_files(Path(), sorted(path.name for path in Path().iterdir())), *_search(RUNS)]
    return _announced(paths, "the working folder or under runs/")


def _find(name: str) -> list[Input]:
    path = Path(name)
    if path.is_dir():
        return _announced(list(_search(path)), name)
    if path.exists():
        return [Input(path, name)]
    matches = sorted(RUNS.rglob(glob.escape(name))) if name == path.name and path.suffix == ".parquet" else []
    if len(matches) == 1:
        note(f"Using {matches[0]}.")
        return [Input(matches[0], str(matches[0]))]
    if matches:
        listing = "".join(f"\n  {match}" for match in matches)
        raise InputError(f"{name} is not in the working folder, and runs/ has several. Name one of:{listing}")
    raise InputError(
        f"{name}: no such file. Check the path, or make one with `calib train` or `calib import`."
    )


def _announced(paths: list[Path], where: str) -> list[Input]:
    if not paths:
        raise InputError(f"found no logit file in {where}. Name one, or make one with `calib train`.")
    note(f"Found {counted(len(paths), 'logit file')}: {some(paths, 8)}.")
    return [Input(path, str(path), was_searched_for=True) for path in paths]


def _search(top: Path) -> Iterator[Path]:
    for folder, subfolders, names in os.walk(top):
        if RESULT not in names and any(Path(folder, PARTS).glob("state-*.parquet")):
            yield Path(folder)
        subfolders[:] = sorted(name for name in subfolders if name != PARTS and not name.startswith("."))
        yield from _logit_files(Path(folder), sorted(names, key=lambda name: (name != RESULT, name)))


def _logit_files(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    for name in names:
        if name.endswith(".parquet") and not name.startswith(".") and (path := folder / name).is_file():
            try:
                is_logit_file = "logits" in ParquetSource(path).columns
            except InputError:  # a damaged result must be reported, not passed over
                is_logit_file = name.startswith("logits")
            if is_logit_file:
                yield path
