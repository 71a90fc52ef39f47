"""When each class arrived, for files that do not say."""

import numpy as np

from ..arrays import UNLABELLED, Ints
from ..errors import InputError
from .index import UNKNOWN_ORIGIN, RowIndex
from .schema import MAX_STATE, Split

_NEVER = MAX_STATE + 1


def infer_class_origin(index: RowIndex, n_classes: int) -> Ints:
    """The first origin, or else state, with train or validation rows of each class.

    A class without such rows goes by its test rows, and one that never occurs arrives in state 0.
    """
    rows = index.take(index.label != UNLABELLED)
    stated = rows.origin != UNKNOWN_ORIGIN
    learned = rows.split != Split.TEST
    witnesses = rows.take(stated & learned if learned.any() else stated)
    if len(np.unique(witnesses.label * _NEVER + witnesses.origin)) > len(np.unique(witnesses.label)):
        return np.zeros(n_classes, np.int64)  # a class has several origins, so domains arrive, not classes
    when = np.where(stated, rows.origin, rows.state)
    first = np.full((2, n_classes), _NEVER)
    np.minimum.at(first, (np.where(learned, 0, 1), rows.label), when)
    origin = np.where(first[0] < _NEVER, first[0], first[1])
    return np.where(origin < _NEVER, origin, 0)


def class_origin_from_sizes(sizes: str, n_classes: int) -> Ints:
    """Read `--classes-per-state`: one size for all states, or a list whose last size repeats."""
    parts = [part.strip() for part in sizes.split(",")]
    if not all(part.isdecimal() and 0 < int(part) < 2**31 for part in parts):
        raise InputError(f"--classes-per-state takes positive numbers, such as 10 or 50,10, not '{sizes}'.")
    steps = [int(part) for part in parts]
    ends = np.cumsum(steps + steps[-1:] * n_classes)
    return np.searchsorted(ends, np.arange(n_classes), side="right")


def only_state_of(index: RowIndex, class_origin: Ints, unnumbered: bool) -> int:
    """The number of a file's only state, where that is 0 by default: the latest origin that it learned from.

    Test rows may be of classes yet to come, so they count only if nothing else numbers the state.
    """
    labelled = index.label != UNLABELLED
    learned = labelled & (index.split != Split.TEST)
    witnesses = labelled if unnumbered and not learned.any() else learned
    return int(class_origin[index.label[witnesses]].max(initial=0))
