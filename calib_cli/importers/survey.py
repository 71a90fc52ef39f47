"""The first pass over the scores: checking them, and learning their widths and their kind."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints
from ..errors import InputError
from ..kinds import Kind, as_scores, detect_kind, parse_kind
from ..notices import counted, warn
from ..store.schema import Split
from . import names
from .limits import MAX_CLASSES
from .parts import Part

_SUM_SLACK = 1e-3
_TELLING_ROWS = 20  # fewer can fall into a pattern by chance


@dataclass(frozen=True)
class Survey:
    kind: Kind
    widths: dict[int, int]  # by state

    @property
    def is_binary(self) -> bool:
        """One score a row. Among wider states, one column is instead the only class seen so far."""
        return max(self.widths.values()) == 1

    @property
    def n_classes(self) -> int:
        return max(2, *self.widths.values())


def batches_of(part: Part) -> Iterator[tuple[int, Split, Ints]]:
    """The rows of a part, a bounded number of one state and split at a time."""
    group = part.state * len(Split) + part.split
    order = np.argsort(group, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        for batch in part.scores.batches(rows):
            for smaller in [batch] if part.features is None else part.features.batches(batch):
                yield int(part.state[rows[0]]), Split(part.split[rows[0]]), smaller


def survey(parts: Sequence[Part], flagged_kind: str | None) -> Survey:
    widths: dict[int, int] = {}
    files: dict[str, list[_Evidence]] = {}
    for part in parts:
        evidence = _Evidence(part)
        files.setdefault(part.scores.source, []).append(evidence)
        for state, _, rows in batches_of(part):
            values = part.scores.take(rows)
            with part.scores.locating(rows):
                scores = as_scores(values)
                _check_width(scores.shape[1], widths.setdefault(state, scores.shape[1]))
            if flagged_kind is None:
                evidence.add(scores)
    if flagged_kind is not None:
        return Survey(parse_kind(flagged_kind), widths)
    binary = max(widths.values()) == 1
    return Survey(_agreed({name: _kind(name, found, binary) for name, found in files.items()}), widths)


def _check_width(width: int, expected: int) -> None:
    if width > MAX_CLASSES:
        raise InputError(
            f"it has {width:,} scores a row, and the limit is {MAX_CLASSES:,} classes. "
            "If the matrix is transposed, save it with one row an example."
        )
    if width != expected:
        raise InputError(
            f"row 0: it has {counted(width, 'score')} where other rows of its state have {expected}. "
            "Check that the rows come from one model."
        )


class _Evidence:
    """What the batches of one part say about its kind."""

    def __init__(self, part: Part) -> None:
        self.stem = part.stem
        self.n_rows = 0
        self.lowest, self.highest = np.inf, -np.inf
        self.sum_to_100 = True
        self.kinds: set[tuple[bool, Kind]] = set()  # and whether it was of a single column
        self.within_unit = True
        self.column_sums: dict[int, Floats] = {}  # by width

    def add(self, scores: Floats) -> None:
        width = scores.shape[1]
        self.n_rows += len(scores)
        self.lowest, self.highest = min(self.lowest, scores.min()), max(self.highest, scores.max())
        self.sum_to_100 = self.sum_to_100 and width > 1 and detect_kind(scores / 100) == "probabilities"
        self.kinds.add((width == 1, detect_kind(scores)))
        self.within_unit = self.within_unit and detect_kind(scores.reshape(-1, 1)) == "probabilities"
        if self.within_unit:
            self.column_sums[width] = scores.sum(axis=0, dtype=np.float64) + self.column_sums.get(width, 0)


def _kind(name: str, parts: list[_Evidence], binary: bool) -> Kind | None:
    kinds = {kind for part in parts for single, kind in part.kinds if single == binary}
    if not kinds:
        return None
    kind: Kind = kinds.pop() if len(kinds) == 1 else "logits"
    if kind != "logits":
        return kind
    if all(part.sum_to_100 for part in parts) and sum(part.n_rows for part in parts) >= _TELLING_ROWS:
        raise InputError(
            f"{name}: every row sums to 100, so the scores look like percentages. "
            "Divide them by 100, or give --kind logits."
        )
    within_unit = all(part.within_unit for part in parts)
    sums = [sums for part in parts for sums in part.column_sums.values()]
    if within_unit and all(np.allclose(each, 1, atol=_SUM_SLACK) for each in sums):
        raise InputError(
            f"{name}: its columns sum to 1 and its rows do not, so it looks transposed. "
            "Save it with one row an example, or give --kind logits."
        )
    if any(part.stem in names.PROBABILITIES for part in parts):
        cause = "some rows do not sum to 1" if within_unit else "some lie outside 0 to 1"
        raise InputError(
            f"{name}: the scores are called probabilities, but {cause}. Say what they are with --kind."
        )
    if within_unit:
        warn(
            f"{name}: every score lies within 0 to 1, but some rows do not sum to 1, so they were read as "
            "logits. If they are rounded or one-vs-all probabilities, give --kind probabilities."
        )
    return _kind_of_lone_column(name, parts) if binary else kind


def _kind_of_lone_column(name: str, parts: list[_Evidence]) -> Kind:
    """One that is not within 0 to 1. As logits, scores of one sign would all predict the same class."""
    negative, positive = all(p.highest <= 0 for p in parts), all(p.lowest >= 0 for p in parts)
    if negative and all(part.stem in names.LOG_PROBABILITIES for part in parts):
        return "log-probabilities"
    if (negative or positive) and sum(part.n_rows for part in parts) >= _TELLING_ROWS:
        fix = "log-probabilities, say so with --kind" if negative else "percentages, divide them by 100"
        warn(f"{name}: read as logits, its scores all predict the same class. If they are {fix}.")
    return "logits"


def _agreed(by_file: dict[str, Kind | None]) -> Kind:
    files = {kind: name for name, kind in by_file.items() if kind is not None}
    if len(files) == 1:
        return next(iter(files))
    if "probabilities" in files:
        found = ", and ".join(f"{name} holds {kind}" for kind, name in files.items())
        raise InputError(f"{found}. Save them all as one kind, or say what they all are with --kind.")
    return "logits"  # log-probabilities are logits too
