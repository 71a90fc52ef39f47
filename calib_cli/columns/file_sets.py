"""Importing several files: scores, labels and features of each split, for one state or for many."""

import glob
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..arrays import Ints
from ..classes.names import value_of
from ..errors import InputError, concerning
from ..notices import counted, note, some
from ..options import FileSets, ReadOptions, dashed, listed
from ..readers import names
from ..readers.recognition import read_tables
from ..readers.table import SAMPLE_ROWS, Column, Table, holds_vectors
from ..store.appending import Run
from ..store.atomic import atomic_write
from ..store.remote import is_url, local_copy, shown
from ..store.schema import Split
from ..store.writer import write_dataset
from .conversion import convert
from .matrix import Matrix
from .opening import is_calibs_own
from .parts import Part, as_part
from .profiles import profiles_of

_PREFIXES = {Split.TRAIN: "train_", Split.VAL: "val_", Split.TEST: ""}


@dataclass(frozen=True)
class FileSet:
    """The files of one split of one state."""

    state: int | None  # None where there is only one set a split, whose rows may then say their own
    split: Split
    scores: str
    labels: str | None
    features: str | None

    @property
    def files(self) -> list[str]:
        return [name for name in (self.scores, self.labels, self.features) if name is not None]


def plan(given: FileSets, states: str | None = None) -> list[FileSet]:
    """Match up the files that the flags name. `states` has the state of each, if not one after another."""
    by_flag = {flag: _expanded(flag, patterns) for flag, patterns in vars(given).items() if patterns}
    n_states = max((len(files) for flag, files in by_flag.items() if flag.endswith("logits")), default=0)
    if not by_flag:
        raise InputError("there is nothing to import. Give a FILE, or --logits FILE --labels FILE.")
    for flag, files in by_flag.items():
        scores = flag.replace("labels", "logits").replace("features", "logits")
        if scores not in by_flag:
            raise InputError(f"{dashed(flag)} needs {dashed(scores)}, the scores of the same rows.")
        if len(files) != n_states and (flag == scores or len(files) > 1):
            raise InputError(
                f"{dashed(flag)} names {counted(len(files), 'file')} for {counted(n_states, 'state')}. "
                "Give one file for each state."
            )

    numbers = [str(state) for state in range(n_states)] if states is None else listed(states)
    if len(numbers) != n_states or not all(number.isdecimal() and len(number) < 5 for number in numbers):
        raise InputError(f"--states takes a number for each of the {n_states} files, such as 0,1,1.")

    def file(flag: str, state: int) -> str | None:
        files = by_flag.get(flag)
        return files[state % len(files)] if files else None  # one file can serve every state

    sets = []
    for split, prefix in reversed(_PREFIXES.items()):
        for at, scores in enumerate(by_flag.get(prefix + "logits", [])):
            labels, features = file(prefix + "labels", at), file(prefix + "features", at)
            sets.append(FileSet(int(numbers[at]) if n_states > 1 else None, split, scores, labels, features))
    return sets


def import_sets(
    sets: Sequence[FileSet],
    target: Path,
    options: ReadOptions,
    class_order: Path | None,
    places: Mapping[str, Path],
    run: Run | None = None,
    prior: str | None = None,
    *,
    settings: Mapping[str, object],
    doubts_states: bool = False,
) -> None:
    """Write `target`, after any `run`. `places` has the files that are not at their names, such as `-`."""
    is_alone = len(sets) == 1 and run is None
    parts = _numbered([part for files in sets for part in _parts(files, options, places, is_alone, run)])
    if len({part.features is None for part in parts}) > 1:
        lacking = next(part.scores.source for part in parts if part.features is None)
        raise InputError(
            f"{lacking}: it has no features, unlike other files. Give them for all, or for none."
        )
    name = shown(sets[0].scores) + (f" and {len(sets) - 1} more" if len(sets) > 1 else "")
    doubts_states &= sets[0].state is not None
    dataset = convert(
        parts,
        options,
        name,
        destination=target,
        class_order=class_order,
        run=run,
        prior=prior,
        doubts_states=doubts_states,
    )
    with atomic_write(target) as sink, concerning(name):
        write_dataset(replace(dataset, footer=replace(dataset.footer, run=settings)), sink)
        if run:
            run.check_is_unchanged()
    if run:
        note(run.describe(dataset))


def open_run(name: str) -> Run:
    """The file that --append names."""
    path, name = local_copy(name), shown(name)
    if not path.exists():
        raise InputError(f"{name}: there is no such run to append to. Start one with -o {name}.")
    if not is_calibs_own(path, name):
        raise InputError(f"{name}: only a logit file can be appended to. Make one with `calib import -o`.")
    return Run(path, name)


def _numbered(parts: list[Part]) -> list[Part]:
    """The rows of files that are one split of one state are numbered on."""
    n_rows: Counter[tuple[int, int]] = Counter()
    for at, part in enumerate(parts):
        group = int(part.state[0]), int(part.split[0])
        parts[at] = replace(part, first_id=n_rows[group])
        n_rows[group] += len(part.scores)
    return parts


def _expanded(flag: str, patterns: list[str]) -> list[str]:
    files = []
    for pattern in patterns:
        matches = [] if is_url(pattern) or Path(pattern).exists() else glob.glob(pattern)  # noqa: PTH207 - it may be absolute
        files += sorted(matches, key=names.by_number) or [pattern]
    if files == sorted(files) != (numerical := sorted(files, key=names.by_number)):
        files = numerical  # a shell puts state10 before state2
    if len(files) > 1 and flag.endswith("logits"):
        if len({names.without_split(Path(file).stem)[0] for file in files}) > 1:
            raise InputError(
                f"{some(files)} would be read as states, but their names suggest splits. "
                "Give them as --val-logits FILE and --logits FILE."
            )
        note(f"The files, in this order: {some(files, 12)}.")
    return files


def _parts(
    files: FileSet, options: ReadOptions, places: Mapping[str, Path], is_alone: bool, run: Run | None
) -> Iterator[Part]:
    def path(name: str) -> Path:
        return places.get(name) or local_copy(name)

    def beside(name: str) -> Table:
        with concerning(shown(name)):
            return _of_split(read_tables(path(name), options), files.split, shown(name))

    name, source = shown(files.scores), path(files.scores)
    whole = files.split == Split.TEST and len(files.files) == 1
    if whole and files.state is None and is_calibs_own(source, name):
        raise InputError(f"{name}: it is in calib's format already. Give it to the other commands as it is.")
    with concerning(name):
        tables = read_tables(source, options)
    for table in tables if whole else [_of_split(tables, files.split, name)]:
        labels = None
        if files.labels is not None:
            labels = _without_pandas_header(beside(files.labels), table), shown(files.labels)
            _check_same_examples(table, labels[0], name, labels[1])
        state = len(run.file.states) if run else files.state
        part = as_part(table, name, options, labels, state=state, is_alone=is_alone and len(tables) == 1)
        if files.features is not None:
            other = beside(files.features)
            part = _with_features(part, other, shown(files.features))
            _check_same_examples(table, other, name, shown(files.features))
        if files.split != Split.TEST:
            part = replace(part, split=_overridden(part.split, files.split, name, "split"))
        if files.state is not None:
            part = replace(part, state=_overridden(part.state, files.state, name, "state"))
        yield part


def _of_split(tables: list[Table], split: Split, name: str) -> Table:
    if len(tables) == 1:
        return replace(tables[0], split=split)
    for table in tables:
        if split == (Split.TEST if table.split is None else table.split):
            return table
    raise InputError(f"{name}: it holds several splits, but no {split} rows. Check the flag that names it.")


def _without_pandas_header(labels: Table, scores: Table) -> Table:
    """pandas heads an unnamed column with 0, which looks like a label unless the scores have the same."""
    cells = labels.columns.get("0")
    if cells is None or not labels.may_lack_header or len(labels.columns) > 1 or labels.named:
        return labels
    if scores.named and len(scores.columns.get("0", ())) == len(cells) - 1 > 0 and value_of(cells[0]) == 0:
        return Table({"0": cells[1:]})
    return labels


def _overridden(own: Ints, value: int, name: str, what: str) -> Ints:
    if own.min() != own.max():
        raise InputError(
            f"{name}: it holds more than one {what}. Import it alone: calib import {name} -o OUT."
        )
    return np.full_like(own, value)


def _with_features(part: Part, table: Table, name: str) -> Part:
    vectors = [key for key, column in table.columns.items() if holds_vectors(column)]
    columns = names.among(vectors, names.FEATURES) or vectors
    if len(columns) > 1:
        raise InputError(
            f"{name}: any of {some(columns)} could be the features. Call one of them 'features'."
        )
    if not columns:
        for key, profile in profiles_of(table).items():
            if profile.form == "fractions" or not (profile.is_id or names.is_heading(key)):
                columns.append(key)
    if not columns:
        raise InputError(f"{name}: it holds no features. Save them as one array, shaped (rows, width).")
    for column in columns:
        part.scores.check_length(len(table.columns[column]), "rows of features", name)
    return replace(part, features=Matrix.of(table, name, columns))


def _are_scores(column: Column) -> bool:
    """As those of a class called `file` are."""
    return column.dtype.kind == "f" and bool((column[:SAMPLE_ROWS] % 1 > 0).any())


def _check_same_examples(scores: Table, other: Table, name: str, other_name: str) -> None:
    """Files are joined by position, so ids that both have must agree."""
    for key in filter(names.is_identifier, scores.columns.keys() & other.columns.keys()):
        if names.plain(key).startswith(("unnamed", "index_level")) or _are_scores(scores.columns[key]):
            continue  # a pandas index restarts when a table is built anew
        for row, (ours, theirs) in enumerate(zip(scores.columns[key], other.columns[key], strict=False)):
            if value_of(ours) != value_of(theirs):
                raise InputError(
                    f"{other_name}: row {row}: its '{key}' differs from that in {name}. "
                    "Sort both files the same way."
                )
