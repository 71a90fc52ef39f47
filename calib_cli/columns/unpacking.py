"""Scores that are nested, ragged or decorated, turned into plain columns with a row for each example."""

import ast
import re
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..classes.names import distinct, spelt
from ..errors import InputError
from ..readers import names
from ..readers.buffers import check_unpacked_size
from ..readers.table import (
    SAMPLE_ROWS,
    Column,
    Table,
    as_column,
    check_column_count,
    holds_vectors,
    number,
)

_NUMBERED_CLASS = re.compile(r"([1-9]\d{0,4}):'?(.+?)'?")  # Weka writes 2:versicolor, and 1:? for no label
_REPR = re.compile(r"\[*[{(\[]'")  # as pandas writes a Python list or dict into a cell
_TYPED = re.compile(r"\b(?:tensor|array|np\.\w+)\(([^()]*?)(?:, *(?:device|dtype|grad_fn)=[^()]*)?\)")
_STARRED = re.compile(r"\s*\*[\d.]")  # Weka marks the highest score


def unpacked(table: Table) -> Table:
    columns = _flat(table, is_inner=False)
    check_column_count(len(columns))
    return _with_numbered_classes(replace(table, columns=columns))


def _flat(table: Table, *, is_inner: bool) -> dict[str, Column]:
    columns: dict[str, Column] = {}
    for name, column in table.columns.items():
        is_of_objects = column.dtype.kind == "O" and column.ndim == 1
        columns |= _plain(name, column, table, is_inner=is_inner) if is_of_objects else {name: column}
    for new in columns.keys() - table.columns:
        for parent in _parents(new):
            columns.pop(parent, None)  # scores that a list of classes has put in order
    return columns


def _parents(name: str) -> list[str]:
    """`a.b.c` gives `a` and `a.b`."""
    return [name[:at] for at, letter in enumerate(name) if letter == "."]


def _plain(name: str, column: Column, table: Table, *, is_inner: bool) -> dict[str, Column]:
    first = next((cell for cell in column[:SAMPLE_ROWS] if cell is not None), None)
    if isinstance(first, str) and _TYPED.search(first[:100]):  # such as tensor([0.1, 0.9]) or np.float32(0.1)
        column = as_column([_TYPED.sub(r"\1", cell) if isinstance(cell, str) else cell for cell in column])
        first = next((cell for cell in column if cell is not None), None)
    if isinstance(first, str) and _REPR.match(first):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            column = np.fromiter((cell and ast.literal_eval(cell) for cell in column), object, len(column))
            first = next(filter(None, column), None)
    if isinstance(first, dict) and not is_inner:
        rows = [cell if isinstance(cell, dict) else {} for cell in column]
        lists = [str(key) for key, value in first.items() if isinstance(value, list)]
        are_called_scores = names.called(name) < names.Called.NOTHING
        has_lists_of_scores = names.among(lists, names.SCORES) or (lists and are_called_scores)
        if not has_lists_of_scores:
            return _column_for_each_key(name, rows)
        inner = Table({key: as_column(list(cells)) for key, cells in _column_for_each_key("", rows).items()})
        return {f"{name}.{key}": cells for key, cells in _flat(inner, is_inner=True).items()}
    if isinstance(first, list | tuple):
        return _from_lists(name, column, table)
    if isinstance(first, np.ndarray) and not names.among(table.columns, names.STATE):
        return {name: _padded(list(column)) if _vary_in_length(column) else column}
    sample = column[:: 1 + len(column) // 10_000]
    if any(isinstance(cell, str) and _STARRED.match(cell) for cell in sample):
        values = [number(cell.strip().lstrip("*") if isinstance(cell, str) else cell) for cell in column]
        return {name: column if None in values else np.array(values)}
    return {name: column}


def _from_lists(name: str, column: Column, table: Table) -> dict[str, Column]:
    """Lists of {label, score}, of [label, score], or of lm-evaluation-harness's [score, is_greedy]."""
    if not all(isinstance(cell, list | tuple) for cell in column):
        return {name: column}
    if all(isinstance(item, str) for item in column[0]):
        return _beside_scores(name, column, table)
    rows = [[_entry(item) for item in _unwrapped(cell)] for cell in column]
    if not all(row and all(score is not None for _, score in row) for row in rows):
        return {name: column}
    if all(label is None for row in rows for label, _ in row):
        return {name: _padded([np.array([score for _, score in row]) for row in rows])}
    if max(map(len, rows)) == 1:
        tops = _column_for_each_key(name, [{"label": label, "score": score} for ((label, score),) in rows])
        return {key: as_column(list(cells)) for key, cells in tops.items()}
    return _by_class(name, [dict(row) for row in rows])


def _unwrapped(cell: Any) -> Any:
    while isinstance(cell, list | tuple) and len(cell) == 1 and isinstance(cell[0], list | tuple):
        cell = cell[0]
    return cell


def _entry(item: Any) -> tuple[str | None, float | None]:
    """The class and the score that one item of a list holds, either of which may be missing."""
    item = _unwrapped(item)
    if isinstance(item, dict):
        scores = [key for key in item if names.called(str(key)) < names.Called.NOTHING]
        scores = [key for key in scores if not isinstance(item[key], str)]
        others = [key for key in item if key not in scores]
        labels = [key for key in others if isinstance(item[key], str)] or others
        labels = [key for key in labels if names.plain(str(key)) in names.CLASS_OF_ENTRY] or labels
        if len(scores) == 1 and labels:
            return spelt(item[labels[0]]), number(item[scores[0]])
    elif isinstance(item, list | tuple | np.ndarray) and len(item) == 2:
        if str(item[1]).casefold() in ("true", "false"):
            return None, number(item[0])
        if isinstance(item[0], str) and not isinstance(item[1], str):
            return spelt(item[0]), number(item[1])
    return None, None


def _beside_scores(name: str, column: Column, table: Table) -> dict[str, Column]:
    """A list of classes and a list of their scores, both in falling order, as zero-shot pipelines give."""
    parent = name[: max(map(name.rfind, "./")) + 1]  # of keys that were nested, such as `output.labels`
    siblings = {key[len(parent) :]: key for key in table.columns if key.startswith(parent)}
    partners = [siblings[key] for key in names.among(siblings, names.SCORES | names.CONFIDENCE)]
    partners = [key for key in partners if holds_vectors(table.columns[key])]
    if len(partners) != 1 or names.plain(name[len(parent) :]) not in names.CLASSES_OF_ROW:
        return {name: column}
    scores = table.columns[partners[0]]
    if len(scores) != len(column) or any(np.size(s) != len(c) for s, c in zip(scores, column, strict=True)):
        return {name: column}
    rows = [dict(zip(map(spelt, c), s, strict=True)) for s, c in zip(scores, column, strict=True)]
    return _by_class(partners[0], rows)


def _by_class(name: str, rows: list[dict[Any, Any]]) -> dict[str, Column]:
    """Lists in one fixed order give the model's own. Others are sorted, as a library would have them."""
    columns = _column_for_each_key(
        name if names.called(name) <= names.Called.SCORES else f"{name}.score", rows
    )
    is_fixed = all(list(row) == list(rows[0]) for row in rows)
    if is_fixed and any(list(row.values()) != sorted(row.values(), reverse=True) for row in rows):
        return columns
    return {key: columns[key] for key in sorted(columns, key=names.by_number)}


def _column_for_each_key(name: str, rows: list[dict[Any, Any]]) -> dict[str, Column]:
    keys = dict.fromkeys(key for row in rows for key in row)
    check_unpacked_size(8 * len(keys) * len(rows), sum(map(len, rows)))
    prefix = f"{name}." if name.strip("0") else ""
    return {f"{prefix}{key}": np.fromiter((row.get(key) for row in rows), object, len(rows)) for key in keys}


def _vary_in_length(column: Column) -> bool:
    """As the choices of questions do. A single odd row is damage, which is reported."""
    if not all(isinstance(cell, np.ndarray) and cell.ndim == 1 and cell.size for cell in column):
        return False
    are_scores = any((cell % 1 > 0).any() for cell in column[:SAMPLE_ROWS] if np.isfinite(cell).all())
    return are_scores and len(column) - max(Counter(map(len, column)).values()) > 1


def _padded(rows: list[Column]) -> Column:
    """With no probability for the choices that a row lacks."""
    lengths, values = np.array([len(row) for row in rows]), np.concatenate(rows)
    check_unpacked_size(8 * len(rows) * int(lengths.max()), values.nbytes)
    matrix = np.full((len(rows), lengths.max()), absent_score(values))
    matrix[np.arange(lengths.max()) < lengths[:, None]] = values
    return matrix


def absent_score(values: Column) -> float:
    return 0.0 if np.nanmin(values) >= 0 and np.nanmax(values) <= 1 else -np.inf


def _with_numbered_classes(table: Table) -> Table:
    """Labels that give their own column, as Weka's do, become names and a list of the classes."""
    columns = dict(table.columns)
    listed: dict[int, str] = {}
    for name in names.among(columns, names.TRUE_LABEL | names.PREDICTED):
        if columns[name].dtype.kind == "O" and _NUMBERED_CLASS.fullmatch(spelt(columns[name].flat[0])):
            values, codes = distinct(columns[name])
            found = [_NUMBERED_CLASS.fullmatch(spelt(value)) for value in values]
            listed |= {int(match[1]): match[2] for match in found if match and match[2] != "?"}
            own = [match[1] if match and match[2] != "?" else None for match in found]
            columns[name] = np.array(own, object)[codes]
    if not listed:
        return table
    # Names may be cut short, and so repeat: the numbers are what tells the classes apart.
    class_names = [listed.get(position, str(position)) for position in range(1, max(listed) + 1)]
    is_whole = len(set(class_names)) == len(listed) == len(class_names)
    if is_whole:
        for name, column in columns.items():
            if column is not table.columns[name]:
                columns[name] = np.array([cell and listed[int(cell)] for cell in column], object)
        columns["classes"] = np.array(class_names, object)
    return replace(table, columns=columns)


def by_token(table: Table, labels: Table | None, axis: int | None) -> tuple[Table, Table | None]:
    """Scores shaped (N, L, K) or (N, K, L), beside labels shaped (N, L), as a row for each token or pixel."""
    deep = [column for column in table.columns.values() if column.ndim > 2 and column.dtype.kind == "f"]
    others = [*table.columns.values(), *(labels.columns.values() if labels else ())]
    matrices = [
        name for name, column in table.columns.items() if column.ndim == 2 and column.dtype.kind == "f"
    ]
    if not deep or any(names.called(name) <= names.Called.SCORES for name in matrices):
        return table, labels
    whole = deep[0].shape
    axis = _class_axis(whole, {column.shape for column in others}, axis)
    shape = whole[:axis] + whole[axis + 1 :]

    def flat(column: Column) -> Column:
        column = np.moveaxis(column, axis, -1) if column.shape == whole else column
        if column.shape[: len(shape)] == shape:
            return column.reshape(-1, *column.shape[len(shape) :])
        return np.repeat(column, np.prod(shape[1:])) if column.shape == shape[:1] else column

    def flattened(each: Table) -> Table:
        columns = {name: flat(column) for name, column in each.columns.items()}
        for name in names.among(columns, names.SAMPLE_ID):  # it no longer tells the rows apart
            columns[f"input_{name}"] = columns.pop(name)
        return Table(columns, each.named, each.split, remarks=[*each.remarks, "a row for each token"])

    return flattened(table), labels and flattened(labels)


def _class_axis(shape: tuple[int, ...], others: set[tuple[int, ...]], flagged: int | None) -> int:
    """The one that the labels lack."""
    if flagged is not None:
        if not (0 < flagged < len(shape) or -len(shape) < flagged < 0):
            raise InputError(f"the scores are shaped {shape}, so --class-axis is from 1 to {len(shape) - 1}.")
        return flagged % len(shape)
    fitting = [axis for axis in range(1, len(shape)) if shape[:axis] + shape[axis + 1 :] in others]
    if len(fitting) == 1:
        return fitting[0]
    if not fitting:
        raise InputError(
            f"an array is shaped {shape}, and no labels are shaped as its tokens or pixels would be. Save "
            "one model, with a row for each example; or for tokens without labels, give --class-axis. For "
            "scikit-learn's multi-label list, save np.stack(list)[:, :, 1].T."
        )
    offers = "".join(f"\n    --class-axis {axis}" for axis in fitting)
    raise InputError(f"an array is shaped {shape}, and no labels show which axis has the classes:{offers}")
