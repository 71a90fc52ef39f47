"""Finding the columns that are not scores: labels, ids and the like."""

import re

import numpy as np

from ..errors import InputError, unknown
from ..notices import some
from . import names
from .labels import spelt
from .table import SAMPLE_ROWS, Column, Table, are_whole, holds_vectors, sample


def named_column(table: Table, wanted: str) -> str:
    """The column that a flag names, in any letter case."""
    alike = [name for name in table.columns if names.plain(name) == names.plain(wanted)]
    _, bare = names.without_split(wanted)  # an archive's keys have lost theirs
    for name in (wanted, *alike, bare):
        if name in table.columns:
            return name
    raise unknown("column", wanted, list(table.columns)[:30])


def sole_column(table: Table, known: frozenset[str]) -> str | None:
    """The column that has one of the `known` names, unless it holds the scores of a class so called."""
    found = [name for name in names.among(table.columns, known) if not is_fractional(table.columns[name])]
    return found[0] if len(found) == 1 else None


def find_labels(table: Table, flagged: str | None) -> list[str]:
    """The labels' column, or their one-hot columns, by name. Empty if there are none."""
    if flagged is not None:
        return [named_column(table, flagged)]
    for known in (names.LABEL, names.LESSER_LABEL):
        found = names.among(table.columns, known)
        if known is names.LESSER_LABEL:
            found = [name for name in found if not is_fractional(table.columns[name])]
        if len(found) > 1:
            raise InputError(f"any of {some(found)} could be the labels. Choose one with --label-column.")
        if found:
            return found
    one_hot = [name for name in table.columns if re.sub(r"_?\d+$", "", names.plain(name)) in names.LABEL]
    return sorted(one_hot, key=names.by_number) if len(one_hot) > 1 else []


def guess_labels(table: Table) -> list[str]:
    """Without names: a first or last column of whole numbers or words, beside scores that are neither."""
    columns = {name: column for name, column in table.columns.items() if not is_blank(column)}
    vectors = any(map(holds_vectors, columns.values()))
    if not (vectors or any(map(is_fractional, columns.values()))) or sum_to_one(list(columns.values())):
        return []
    rest = [name for name, column in columns.items() if not looks_like_ids(column)]
    ends = [name for name in dict.fromkeys(rest[:1] + rest[-1:]) if _could_be_labels(columns[name])]
    if len(ends) > 1:
        raise InputError(f"column {ends[0]} or {ends[1]} could be the labels. Choose with --label-column.")
    return ends


def labels_of_own_file(table: Table, flagged: str | None) -> list[str]:
    """The labels' columns in a file that holds little else."""
    if len(table.columns) == 1:
        return list(table.columns)
    if found := find_labels(table, flagged):
        return found
    rest = [
        name for name, column in table.columns.items() if not (names.is_identifier(name) or is_blank(column))
    ]
    rest = [name for name in rest if not looks_like_ids(table.columns[name])] or rest[-1:]
    if len(rest) == 1 or (rest and all(_is_yes_or_no(table.columns[name]) for name in rest)):
        return rest
    raise InputError(f"any of {some(list(table.columns))} could be the labels. Choose with --label-column.")


def is_fractional(column: Column) -> bool:
    values = sample(column)
    return values is not None and values.size > 0 and not are_whole(values)


def is_blank(column: Column) -> bool:
    return column.ndim == 1 and column.dtype.kind == "f" and bool(np.isnan(column[:SAMPLE_ROWS]).all())


def looks_like_ids(column: Column) -> bool:
    """Whole numbers or words that never repeat, and are too many or too orderly for that to be chance."""
    if holds_vectors(column):
        return False
    values = sample(column)
    if values is None:
        words = column[:SAMPLE_ROWS].tolist()
        return len({word for word in words if isinstance(word, str)}) == len(words) > 2
    if not are_whole(values) or len(np.unique(values)) < len(values):
        return False
    return len(values) > 20 or (len(values) > 2 and bool((np.diff(values) == 1).all()))


def _is_yes_or_no(column: Column) -> bool:
    cells = [] if holds_vectors(column) else column[:SAMPLE_ROWS].tolist()
    return bool(cells) and all(spelt(cell).casefold() in ("0", "1", "false", "true") for cell in cells)


def _could_be_labels(column: Column) -> bool:
    values = sample(column)
    return not holds_vectors(column) and (values is None or are_whole(values))


def sum_to_one(columns: list[Column]) -> bool:
    """Probabilities can fill a column with zeros, which must not pass for labels."""
    if len({(column.shape, column.dtype.kind) for column in columns}) > 1 or columns[0].dtype.kind != "f":
        return False
    return bool(np.allclose(np.sum([column[:SAMPLE_ROWS] for column in columns], axis=0), 1, atol=0.02))
