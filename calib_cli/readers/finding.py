"""Finding the files that a name, a folder, an address or a data frame stands for."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import InputError, concerning
from ..notices import counted, note, some
from ..store.arrow import as_extras
from ..store.head import COLUMNS
from ..store.parquet import ParquetSource
from ..store.remote import is_url, local_copy, scratch_folder, shown
from ..store.run_folder import PARTS, RESULT
from ..store.schema import KEY, RAW

RUNS = Path("runs")
FRAME = "the data frame"


@dataclass(frozen=True)
class Input:
    path: Path  # a local file, a folder that is one table, or the folder of an unfinished run
    name: str  # as the user knows it
    was_searched_for: bool = False
    is_copy: bool = False  # of a remote file or a data frame, so nothing can be written beside it
    score_columns: str | None = None  # of one model, in a table that has several
    frame: pa.Table | None = field(default=None, compare=False, repr=False)  # in place of a file

    @property
    def source(self) -> Path | pa.Table:
        """What to read."""
        return self.path if self.frame is None else self.frame


def find(names: Iterable[Any]) -> list[Input]:
    """Each file once, in the order given."""
    found: dict[str, Input] = {}
    for name in names:
        if is_frame(name):
            found[f"{FRAME} {len(found)}"] = _of_frame(_as_table(name))
            continue
        for given in _find(os.fspath(name)):
            if not is_url(given.name):
                found.setdefault(os.path.realpath(given.path), given)
            elif given.name.startswith("http"):  # its name has lost the query that may tell it from another
                found.setdefault(os.fspath(name), given)
            else:
                found.setdefault(given.name, given)
    times: Counter[str] = Counter()
    for identity, given in found.items():
        times[given.name] += 1
        if times[given.name] > 1:
            found[identity] = replace(given, name=f"{given.name} ({times[given.name]})")
    _announce([given for given in found.values() if given.was_searched_for])
    return list(found.values())


def find_nearby() -> list[Input]:
    """The logit files in the working folder and under runs/."""
    here = _logit_files(Path(), sorted(path.name for path in Path().iterdir()))
    paths = [*here, *(_search(RUNS) if RUNS.is_dir() else ())]
    inputs = _at_least_one([Input(p, str(p), True) for p in paths], "the working folder or under runs/")
    _announce(inputs)
    return inputs


def is_frame(value: object) -> bool:
    """Whether this is a pandas or Polars DataFrame, an Arrow table, or the like, but no Series."""
    return hasattr(value, "__arrow_c_stream__") and not hasattr(value, "dtype")


def table_parts(folder: Path) -> list[Path]:
    """The files of the table that Spark, Dask, DuckDB or Arrow wrote as `folder`. None if it is no such."""
    parts = []
    for inside, subfolders, names in os.walk(folder, onerror=_refuse_unreadable):
        subfolders[:] = [name for name in subfolders if _is_visible(name)]
        if not all("=" in name for name in subfolders) or RESULT in names:
            return []
        parts += [Path(inside, name) for name in names if _is_visible(name) and _is_part(name)]
    is_marked = any((folder / mark).exists() for mark in ("_SUCCESS", "_metadata", "_common_metadata"))
    if not (is_marked or all(part.parent != folder or part.name.startswith(_PART_NAMES) for part in parts)):
        return []
    with concerning(min(parts, default=folder)):
        return parts if parts and KEY not in (ParquetSource(min(parts)).metadata or {}) else []


def is_table_folder(path: Path) -> bool:
    return path.is_dir() and bool(table_parts(path))


_PART_NAMES = ("part-", "part.", "part_", "data_")


def _is_part(name: str) -> bool:
    return name.endswith((".parquet", ".parq", ".pq"))


def _is_visible(name: str) -> bool:
    return not name.startswith((".", "_"))


def as_file(frame: Any) -> Path:
    """For what takes only the name of a file, such as the option `counts`."""
    pq.write_table(_as_table(frame), path := scratch_folder() / "frame.parquet")
    return path


def _of_frame(table: pa.Table) -> Input:
    """Rows that calib calibrated keep their method's name only if they are opened as one of its files."""
    if {*COLUMNS, "logits"} <= set(table.column_names) and table["method"].unique().to_pylist() != [RAW]:
        return Input(as_file(table), FRAME, is_copy=True)
    return Input(Path(os.devnull), FRAME, is_copy=True, frame=table)


def _as_table(frame: Any) -> pa.Table:
    if hasattr(frame, "reset_index") and any(name is not None for name in frame.index.names):
        frame = frame.reset_index(drop=all(name in frame.columns for name in frame.index.names))
    with concerning(FRAME):
        frame = frame if hasattr(frame, "items") else pa.table(frame)
        return pa.table(as_extras(frame, len(frame)))


def _find(name: str) -> list[Input]:
    path, is_copy, name = local_copy(name), is_url(name), shown(name)
    if path.is_dir() and not is_table_folder(path):
        top = name.rstrip("/")
        inputs = [
            Input(p, f"{top}/{p.relative_to(path).as_posix()}" if is_copy else str(p), True, is_copy)
            for p in _search(path)
        ]
        return _at_least_one(inputs, name)
    if path.exists():
        return [Input(path, name, is_copy=is_copy)]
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


def _at_least_one(inputs: list[Input], where: str) -> list[Input]:
    if not inputs:
        raise InputError(f"found no logit file in {where}. Name one, or make one with `calib train`.")
    return inputs


def _announce(inputs: list[Input]) -> None:
    if inputs:
        note(f"Found {counted(len(inputs), 'logit file')}: {some([given.name for given in inputs], 3)}.")


def _search(top: Path) -> Iterator[Path]:
    """Follows links, each folder once. What cannot be looked into is an error: a gate must not pass it."""
    seen = set()
    for inside, subfolders, names in os.walk(top, onerror=_refuse_unreadable, followlinks=True):
        folder = Path(inside)
        if folder.resolve() in seen:
            subfolders.clear()
            continue
        seen.add(folder.resolve())
        if parts := table_parts(folder):
            subfolders.clear()
            yield from [folder] if "logits" in ParquetSource(parts[0]).columns else []
            continue
        if RESULT not in names and any((folder / PARTS).glob("state-*.parquet")):
            yield folder
        subfolders[:] = sorted(name for name in subfolders if name != PARTS and not name.startswith("."))
        yield from _logit_files(folder, sorted(names, key=lambda name: (name != RESULT, name)))


def _logit_files(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    for name in names:
        path = folder / name
        if name.startswith("."):
            continue
        if path.is_symlink() and not path.exists() and path.suffix in ("", ".parquet"):
            raise InputError(
                f"{path}: this link leads nowhere, and may have led to a run. Mend or remove it."
            )
        if name.endswith(".parquet") and path.is_file():
            with concerning(path):
                if "logits" in ParquetSource(path).columns:
                    yield path


def _refuse_unreadable(error: OSError) -> None:
    raise InputError(
        f"{error.filename}: this folder cannot be searched: {error.strerror}. "
        "Check its permissions, or name the files to read."
    )
