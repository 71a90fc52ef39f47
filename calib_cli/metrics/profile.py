"""What the plots need of a state's test rows, small enough to keep for every result."""

import zlib
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Ints, Mask
from .binning import Reliability, equal_width
from .outcomes import Outcomes
from .summary import Metrics, accuracy_by, mean


@dataclass(frozen=True)
class Profile:
    reliability: Reliability  # of all rows together, whatever the protocol
    class_accuracy: Floats  # NaN for a class without rows
    true_class: Metrics  # its mean `old_logit`, `new_logit`, `old_probability` and `new_probability`
    test_set: int  # a fingerprint of the ids and labels


def profile(sample_ids: Ints, outcomes: Outcomes, is_old: Mask, n_classes: int, bins: int) -> Profile:
    """The rows must be ordered by id."""
    scores = {
        "logit": outcomes.true_score,
        "probability": None if outcomes.nll is None else np.exp(-outcomes.nll),
    }
    return Profile(
        reliability=equal_width(outcomes.confidence, outcomes.correct, bins),
        class_accuracy=accuracy_by(outcomes.label, outcomes.correct, n_classes).astype(np.float32),
        true_class={
            f"{age}_{kind}": None if values is None else mean(values[rows])
            for kind, values in scores.items()
            for age, rows in (("old", is_old), ("new", ~is_old))
        },
        test_set=_fingerprint(sample_ids, outcomes.label),
    )


def _fingerprint(sample_ids: Ints, labels: Ints) -> int:
    """A class is known by its first row, since runs with other class orders number it differently."""
    _, first_rows, member = np.unique(labels, return_index=True, return_inverse=True)
    return zlib.crc32(np.stack([sample_ids, first_rows[member]]).astype(np.int64).tobytes())
