"""Seeded, stratified folds that do not depend on the order of the rows."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Ints
from ..numerics.softmax import at
from .evidence import Evidence


def cross_validation(evidence: Evidence, n_folds: int, seed: int) -> Iterator[tuple[Ints, Ints]]:
    """The rows to fit on and the rows to hold out, for each fold. A single row gives no folds."""
    labels, logits = evidence.labels, evidence.logits
    # Sorting by a margin, which logits share with their log-probabilities, puts the rows in a fixed order.
    order = np.lexsort((at(logits, labels) - logits.mean(axis=1, dtype=np.float64), labels))
    order = np.random.default_rng(seed).permutation(order)
    order = order[np.argsort(labels[order], kind="stable")]
    fold = np.arange(len(order)) % n_folds
    for number in range(min(n_folds, len(order)) if len(order) > 1 else 0):
        yield order[fold != number], order[fold == number]
