"""JSON Lines with one example a line, and whole JSON documents."""

import json
from array import array
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from ...errors import InputError
from ...notices import some
from .. import names
from ..limits import BATCH_CELLS, MAX_LINE
from ..table import Table
from .builder import ColumnBuilder
from .text import Text
from .trees import tables_from_tree

_Line = tuple[int, str]


def is_json(text: Text) -> bool:
    return "".join(map(_uncommented, text.head.splitlines())).lstrip().startswith(("{", "["))


def read_json(text: Text) -> list[Table]:
    lines = ((count, line) for count, line in enumerate(map(_uncommented, text.lines()), 1) if line.strip())
    head = list(islice(lines, 2))
    if len(head) == 2 and _is_whole(head[0][1]):
        return [_read_lines(chain(head, lines))]
    document, size = parse_document(text)
    if _is_one_example(document):
        return [_read_lines(iter([(1, json.dumps(document))]))]
    return tables_from_tree(document, size)


def parse_document(text: Text) -> tuple[Any, int]:
    """The value of a whole file, and its length."""
    lines, size = [], 0
    for line in map(_uncommented, text.lines()):
        lines.append(line)
        size += len(line)
        if size > MAX_LINE:
            raise InputError(
                f"a JSON document may hold {MAX_LINE:,} characters. Write JSON Lines, one example a line."
            )
    return _parse("".join(lines), 1), size


def _uncommented(line: str) -> str:
    """A comment becomes an empty line, so that errors still count it."""
    return "\n" if line.lstrip().startswith(("#", "//")) else line


def _is_whole(line: str) -> bool:
    try:
        _parse(line, 1)
    except InputError:
        return False
    return True


def _is_one_example(document: Any) -> bool:
    """Whether this is JSON Lines of one line: an object with no matrix and at most one list."""
    if not isinstance(document, dict) or any(isinstance(value, dict) for value in document.values()):
        return False
    lists = [value for value in document.values() if isinstance(value, list)]
    return len(lists) <= 1 and not any(isinstance(item, list | dict) for value in lists for item in value)


def _parse(text: str, first_line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except (ValueError, RecursionError) as error:
        line, cause = first_line + getattr(error, "lineno", 1) - 1, getattr(error, "msg", error)
        raise InputError(
            f"line {line} is truncated or is not JSON ({cause}). Correct it, or save the file again."
        ) from error


def _read_lines(lines: Iterator[_Line]) -> Table:
    batches = _batches(lines)
    first = next(batches)
    keys = dict.fromkeys(key for _, record in first for key in record)
    if not keys:
        raise InputError("its objects are empty. Write the scores and the label of an example on each line.")
    builder, numbers = ColumnBuilder(list(keys)), array("q")
    for batch in chain([first], batches):
        for count, record in batch:
            if late := [key for key in record if key not in keys]:
                raise InputError(
                    f"line {count} has {some(late)}, which the first {len(first):,} lines lack. "
                    "Give every line the same keys, with null where there is no value."
                )
        builder.add([[record.get(key) for _, record in batch] for key in keys])
        numbers.extend(count for count, _ in batch)
    return Table(builder.finish(), named=list(keys) != ["0"], lines=np.array(numbers))


def _batches(lines: Iterator[_Line]) -> Iterator[list[tuple[int, dict[str, Any]]]]:
    batch: list[tuple[int, dict[str, Any]]] = []
    keys: set[str] = set()
    size = 0
    for count, line in lines:
        value = _parse(line, count)
        batch.append((count, _flattened(value) if isinstance(value, dict) else {"0": value}))
        keys.update(batch[-1][1])
        size += len(line)
        if max(size // 8, len(batch) * len(keys)) > BATCH_CELLS:  # a number takes 8 characters or more
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _flattened(record: dict[str, Any]) -> dict[str, Any]:
    """Scores keyed by class, {"probs": {"cat": 0.9}}, become columns such as `probs.cat`."""
    for key in [key for key, value in record.items() if isinstance(value, dict)]:
        if names.plain(key) in names.SCORES:
            record |= {f"{key}.{name}": score for name, score in record.pop(key).items()}
    return record
