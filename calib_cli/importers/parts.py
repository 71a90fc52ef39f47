"""A table whose columns have been given their meaning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..arrays import Ints, as_integers, as_labels
from ..errors import InputError, concerning
from ..notices import some
from ..store.index import check_states, parse_split
from ..store.schema import Split
from . import names, roles
from .labels import Labels, as_flags, distinct, spelt
from .limits import MAX_COLUMNS
from .matrix import Matrix
from .options import ReadOptions
from .score_columns import class_names_in, find_scores
from .table import Column, Table, holds_vectors, locating, numbers, sample


@dataclass(frozen=True)
class Part:
    """Rows from one table, with any labels and features from files beside it."""

    scores: Matrix
    state: Ints
    split: Ints
    labels: Labels | None = None
    features: Matrix | None = None
    per_row: dict[str, Column] = field(default_factory=dict)  # more arguments of `Recorder.add`
    headings: list[str] | None = None  # the class that each column of scores is named after
    stem: str = ""  # what the file calls the scores, such as `prob`
    class_names: list[str] | None = None  # as the file lists them
    counts: Column | None = None
    remarks: Sequence[str] = ()


def as_part(table: Table, name: str, options: ReadOptions, *, labelled_elsewhere: bool = False) -> Part:
    with locating(name, table.lines):
        if not table.named and (options.label_column or options.score_columns) and not labelled_elsewhere:
            table = _unstacked(table)
        table, class_names, counts = _without_class_lists(table)
        label = roles.find_labels(table, None if labelled_elsewhere else options.label_column)
        if not (label or table.named or labelled_elsewhere or options.score_columns):
            label = roles.guess_labels(table)
        features = [n for n in names.among(table.columns, names.FEATURES) if holds_vectors(table.columns[n])][
            :1
        ]
        extras = _extras(table)
        scores = find_scores(table, {*label, *features, *extras.values()}, options.score_columns)
        used = [*scores.columns, *label, *features, *extras.values()]
        if set(label) & set(scores.columns):
            raise InputError(
                f"'{label[0]}' cannot be both labels and scores. Name others with --label-column."
            )
        matrix = Matrix.of(table, name, scores.columns)
        for other in [*scores.columns[1:], *features, *extras.values()]:
            matrix.check_length(len(table.columns[other]), f"rows of '{other}'")
        per_row = {role: _READERS[role][1](table.columns[n], n) for role, n in extras.items()}
        part = Part(
            scores=matrix,
            state=per_row.pop("state", np.zeros(len(matrix), np.int64)),
            split=per_row.pop(
                "split", np.full(len(matrix), Split.TEST if table.split is None else table.split)
            ),
            features=Matrix.of(table, name, features) if features else None,
            per_row=per_row,
            headings=scores.class_names,
            stem=scores.stem,
            class_names=class_names,
            counts=counts,
            remarks=[*table.remarks, *_remarks(table, scores.columns, label, used)],
        )
        return with_labels(part, table, name, label) if label and not labelled_elsewhere else part


def with_labels(part: Part, table: Table, name: str, columns: Sequence[str]) -> Part:
    for column in columns:
        length = len(table.columns[column])
        may_have_header = table.lines is not None and not table.named and length == len(part.scores) + 1
        hint = " If the labels' first line is a header, change it to `label`." if may_have_header else ""
        part.scores.check_length(length, "labels", name, hint)
    cells = table.columns[columns[0]]
    if cells.ndim == 2 and cells.shape[1] == 1:
        cells = cells[:, 0]
    if len(columns) > 1 or holds_vectors(cells):
        return replace(part, labels=_from_one_hot(table, name, columns))
    return replace(part, labels=Labels(name, table.lines, cells))


def _from_one_hot(table: Table, name: str, columns: Sequence[str]) -> Labels:
    matrix = Matrix.of(table, name, columns)
    if len(columns) > 1:
        with matrix.locating():
            text = {key: as_flags(c, key) for key, c in matrix.columns.items() if c.dtype.kind == "O"}
        matrix = replace(matrix, columns=matrix.columns | text)
    indices = []
    for rows in matrix.batches(np.arange(len(matrix))):
        one_hot = matrix.take(rows)
        with matrix.locating(rows):
            indices.append(as_labels(one_hot))
    headings = class_names_in(list(columns)) if table.named and len(columns) > 1 else []
    return Labels(name, table.lines, np.concatenate(indices), headings)


def _unstacked(table: Table) -> Table:
    """A lone matrix as numbered columns, so that flags can pick among them."""
    first, *others = table.columns.values()
    if others or first.ndim != 2 or not 0 < first.shape[1] <= MAX_COLUMNS:
        return table
    return replace(table, columns={str(position): column for position, column in enumerate(first.T)})


def _without_class_lists(table: Table) -> tuple[Table, list[str] | None, Column | None]:
    """Take out the arrays that have an entry for each class, not for each row."""
    columns = dict(table.columns)
    longest = max(map(len, columns.values()))

    def take(known: frozenset[str]) -> Column | None:
        found = [n for n in names.among(columns, known) if columns[n].ndim == 1 and len(columns[n]) < longest]
        return columns.pop(found[0]) if found else None

    listed, counts = take(names.CLASS_NAMES), take(names.COUNTS)
    class_names = None if listed is None else [spelt(cell) for cell in listed.tolist()]
    return replace(table, columns=columns), class_names, counts


def _extras(table: Table) -> dict[str, str]:
    """The column of each role in `_READERS` that the table has."""
    found = {role: roles.sole_column(table, known) for role, (known, _) in _READERS.items()}
    return {
        role: name
        for role, name in found.items()
        if name is not None and not holds_vectors(table.columns[name])
        # Words under `state` or `origin` are about something else, such as a place.
        if role not in ("state", "origin") or sample(table.columns[name]) is not None
    }


def _states(column: Column, name: str) -> Ints:
    return check_states(as_integers(numbers(column, name), f"'{name}'"), name)


def read_splits(column: Column, name: str) -> Ints:
    values, codes = distinct(column)
    splits = []
    for code, value in enumerate(values):
        with concerning(f"row {np.argmax(codes == code)}: column '{name}'"):
            splits.append(parse_split(spelt(value)))
    return np.array(splits, np.int8)[codes]


_READERS: dict[str, tuple[frozenset[str], Callable[[Column, str], Column]]] = {
    "state": (names.STATE, _states),
    "split": (names.SPLIT, read_splits),
    "sample_ids": (names.SAMPLE_ID, lambda column, _: column),
    "origin": (names.ORIGIN, _states),
    "kept": (names.KEPT, as_flags),
}


def _remarks(table: Table, scores: list[str], label: list[str], used: list[str]) -> list[str]:
    if len(table.columns) == 1:
        return []

    def span(columns: list[str]) -> str:
        shown = [f"'{name}'" if table.named else f"column {name}" for name in (columns[0], columns[-1])]
        return shown[0] if len(columns) == 1 else " to ".join(shown)

    spoken_for = set(used)
    ignored = [name for name in table.columns if name not in spoken_for]
    return [
        f"scores in {span(scores)}",
        *([f"labels in {span(label)}"] if label else []),
        *([f"ignored {some([span([name]) for name in ignored])}"] if ignored else []),
    ]
