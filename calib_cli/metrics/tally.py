"""One pass over logits, a batch at a time, that leaves what the metrics need."""

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..numerics.blocks import Vector, map_blocks
from ..numerics.softmax import at, exponentiate
from .binning import bin_of
from .outcomes import Outcomes

_TOP = 5


class Tally:
    def __init__(self, n_classes: int, bins: int) -> None:
        self._bins = bins
        self._parts: list[Outcomes] = []
        self._excess = np.zeros((n_classes, bins))  # probability less frequency, summed in each class's bins

    def add(self, logits: Floats, labels: Ints) -> None:
        for outcomes, mass, cells, amounts in map_blocks(
            lambda block: self._score(logits[block], labels[block]), logits.shape
        ):
            self._parts.append(outcomes)
            self._excess[:, 0] += mass
            np.add.at(self._excess.reshape(-1), cells, amounts)

    def outcomes(self) -> Outcomes:
        return Outcomes.concatenate(self._parts)

    def classwise_ece(self) -> float:
        """The ECE of each class's probability against the rest, averaged over the classes."""
        return float(np.abs(self._excess).sum(axis=1).mean() / sum(map(len, self._parts)))

    def _score(self, logits: Floats, labels: Ints) -> tuple[Outcomes, Floats, Ints, Vector]:
        predicted = logits.argmax(axis=1)
        peak, true_score = at(logits, predicted), at(logits, labels)
        e = logits - peak[:, None]
        totals = exponentiate(e)
        confidence = 1 / totals.astype(np.float64)
        p_true = at(e, labels) * confidence
        outcomes = Outcomes(
            label=labels.astype(np.int32),
            predicted=predicted.astype(np.int32),
            confidence=confidence,
            in_top5=_in_top(logits, labels, true_score, predicted),
            nll=np.subtract(peak, true_score, dtype=np.float64) - np.log(confidence),
            brier=np.maximum(np.vecdot(e, e) * confidence**2 - 2 * p_true + 1, 0),
            true_score=true_score,
        )
        # Few probabilities of a row can lie beyond the first bin. So count all into it, then move those.
        rows, classes = np.divmod(np.flatnonzero(e > (totals / self._bins)[:, None]), e.shape[1])
        p = e[rows, classes] * confidence[rows]
        first = classes * self._bins
        cells = [first, first + bin_of(p, self._bins), labels * self._bins + bin_of(p_true, self._bins)]
        amounts = [-p, p, np.full(len(labels), -1.0)]
        return outcomes, (1 / totals) @ e, np.concatenate(cells), np.concatenate(amounts)


def _in_top(logits: Floats, labels: Ints, true_score: Floats, predicted: Ints) -> Mask:
    """As for the top label, the lower class wins a tie."""
    result = np.ones(len(labels), np.bool_)
    if logits.shape[1] > _TOP:
        wrong = np.flatnonzero(predicted != labels)
        rivals = _count(logits[wrong] >= true_score[wrong, None]) - 1
        result[wrong] = rivals < _TOP
        unsure = wrong[rivals >= _TOP]
        unsure = unsure[_count(logits[unsure] > true_score[unsure, None]) < _TOP]
        rows, true = logits[unsure], true_score[unsure, None]
        ahead = (rows > true) | ((rows == true) & (np.arange(logits.shape[1]) < labels[unsure, None]))
        result[unsure] = _count(ahead) < _TOP
    return result


def _count(mask: Mask) -> Ints:
    """True entries a row. Counting bits is several times faster than summing bytes."""
    counts: Ints = np.bitwise_count(np.packbits(mask, axis=1)).sum(axis=1, dtype=np.int32)
    return counts
