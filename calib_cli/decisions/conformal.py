"""Split conformal prediction sets, and their coverage guarantee.

Class k is in a row's set if its nonconformity score is at most the conformal quantile of k. Saved files and
messages call that quantile the class's cut.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..numerics.blocks import Vector, by_blocks, map_blocks
from ..numerics.softmax import at
from ..options import rows_for_coverage
from .held_out import Group, HeldOut, p_values, percent

_RAPS_PENALTY, _RAPS_FREE_RANKS = 0.01, 5
_STIR = 16.18034  # far from every simple fraction, so that rounded logits do not all draw the same number
_SHORTFALL, _SHORTFALL_RISK = 0.02, 0.1  # of coverage, and the chance of it that a margin allows
_TINY = 1e-30
_HALVINGS = 30
_NO_CHANCE = 1e-11  # a probability of 0 is read as 1e-12
_ROUNDING = 2.0**-54  # of 1 - p, for a small p
# Rows that tie with the quantile stay in, even where another device rounds their probabilities differently.
_SLACK = 1e-5


@dataclass(frozen=True, eq=False)
class PredictionSets:
    coverage: float
    score: str  # lac, aps or raps
    cuts: Vector  # (K,) conformal quantiles; infinite for a class that is in every set
    by_class: bool = False  # class-conditional (Mondrian), for each class that has enough rows
    randomized: bool = False  # aps and raps as format 2 saved them

    def members(self, log_probs: Floats) -> Mask:
        """(n, K): whether each class is in each row's set."""
        if self.score == "lac":  # 1 - p <= cut, solved for log p
            with np.errstate(divide="ignore"):
                return log_probs >= np.log(np.maximum(1 - self.cuts - _ROUNDING, 0))
        if self.randomized or self.cuts.min() < self.cuts.max():
            return by_blocks(lambda block: self.scores(block) <= self.cuts, log_probs, len(self.cuts))
        return by_blocks(self._most_probable, log_probs, len(self.cuts))

    def _most_probable(self, log_probs: Floats) -> Mask:
        """Under one cut a set is the classes down to some probability, which is far quicker to find."""
        descending = -np.sort(-log_probs, axis=1)
        _, by_rank = self._by_rank(descending)
        lowest = np.where(by_rank <= self.cuts, descending, np.inf).min(axis=1, keepdims=True)
        members: Mask = log_probs >= lowest
        return members

    def scores(self, log_probs: Floats) -> Floats:
        """The nonconformity scores, (n, K): how badly each class fits each row.

        lac is 1 - p (Sadinle et al., 2019). aps is the mass of the more probable classes (Romano et al.,
        2020), to which raps adds a penalty for each rank after the first few (Angelopoulos et al., 2021).
        Those papers add U p. A random U would have to come from the row, and equal rows would share its luck.
        """
        if self.score == "lac":
            return 1 - np.exp(log_probs.astype(np.float64))
        # Classes that tie get one score, in whichever order they come, unless it is randomized.
        order = np.argsort(-log_probs, axis=1, stable=self.randomized)
        descending = np.take_along_axis(log_probs, order, axis=1)
        ranked, by_rank = self._by_rank(descending)
        if self.randomized:
            by_rank += self._draw(ranked) * ranked
        else:
            by_rank = np.take_along_axis(by_rank, self._first_of_ties(descending), axis=1)
        scores: Floats = np.empty_like(by_rank)
        np.put_along_axis(scores, order, by_rank, axis=1)
        return scores

    def true_scores(self, log_probs: Floats, labels: Ints) -> Floats:
        """The `scores` of the true classes alone, (n,), for a rule that is not randomized."""
        true = at(log_probs, labels)
        if self.score == "lac":
            return 1 - np.exp(true, dtype=np.float64)

        def of_block(block: slice) -> Floats:
            _, by_rank = self._by_rank(-np.sort(-log_probs[block], axis=1))
            return at(by_rank, (log_probs[block] > true[block, None]).sum(axis=1))

        return np.concatenate(list(map_blocks(of_block, log_probs.shape)))

    def _by_rank(self, descending: Floats) -> tuple[Floats, Floats]:
        """From each row's sorted log-probabilities, its probabilities and their aps or raps scores."""
        ranked: Floats = np.exp(descending.astype(np.float64))
        ranked /= ranked.sum(axis=1)[:, None]
        scores: Floats = np.cumsum(ranked, axis=1) - ranked
        if self.score == "raps":
            scores += _RAPS_PENALTY * np.maximum(0, np.arange(1, len(self.cuts) + 1) - _RAPS_FREE_RANKS)
        return ranked, scores

    def _first_of_ties(self, descending: Floats) -> Ints:
        """For each rank, the first with the same probability, so that no tie is settled by column."""
        ranks = np.arange(len(self.cuts))
        is_lower = descending < descending[:, np.maximum(0, ranks - 1)]
        # The ranks at which a run of ties starts sort first, and the first run starts at 0.
        starts = np.sort(np.where(is_lower | (ranks == 0), ranks, len(ranks)), axis=1)
        first: Ints = np.take_along_axis(starts, np.cumsum(is_lower, axis=1), axis=1)
        return first

    def _draw(self, ranked: Floats) -> Floats:
        """U, (n, 1): the low digits of the winner's lead."""
        second = min(1, len(self.cuts) - 1)
        lead = _STIR * np.log(ranked[:, :1] / np.maximum(ranked[:, second : second + 1], _TINY))
        draw: Floats = lead - np.floor(lead)
        return draw


def fit_sets(
    rows: HeldOut, coverage: float, score: str = "lac", *, by_class: bool = False
) -> tuple[PredictionSets, dict[str, str]]:
    """The rule, and warnings by topic."""
    rule = PredictionSets(coverage, score, np.zeros(len(rows.classes)), by_class)
    scores = [rule.true_scores(each, rows.labels) for each in rows.versions]
    true_probs = np.exp(at(rows.log_probs, rows.labels), dtype=np.float64)
    needed = rows_for_coverage(coverage)
    guarantee = f"{percent(coverage)} coverage"
    warnings = {}
    groups = rows.groups()
    with_margin = len(groups) > 1
    if by_class:
        enough = np.array([rows.size(rows.labels == k) > needed - 1e-6 for k in range(len(rows.classes))])
        groups = list(_by_class(rows, enough))
        if not enough.all():
            warnings["class cuts"] = (
                f"a cut for each class takes {needed:,} validation rows a class at {guarantee}. "
                f"{rows.classes.named(~enough)} have fewer, so they share cuts, and the guarantee with them."
            )

    def cuts_of(group: Group, unseen: float) -> Vector:
        """(K,): the group's quantile for its classes, and 0 for the others."""
        members, weights = group.members, rows.relative_weights(group.members)
        cut = max(_conformal_quantile(s[members], weights, coverage, unseen, with_margin) for s in scores)
        if score != "lac" and cut < np.inf:
            cut = max(cut, _randomized_quantile(scores[0][members], true_probs[members], weights, coverage))
        return np.where(group.classes, cut + _SLACK * abs(1 - cut), 0)

    cuts = np.zeros(len(rows.classes))
    for group in groups:
        own = cuts_of(group, 0)
        if np.isinf(own).any():
            held = "every class" if group.classes.all() else rows.classes.named(group.classes)
            warnings["sets"] = f"{rows.shortfall(guarantee, needed, group)}. So every set holds {held}."
        elif (unseen := rows.unseen & group.classes).any():
            # Either way keeps the guarantee, so the one with the smaller sets is taken.
            always_in = np.where(unseen, np.inf, own)
            counted_as_missed = cuts_of(group, rows.unseen_size(group))
            own = min(
                (always_in, counted_as_missed),
                key=lambda way: replace(rule, cuts=np.maximum(cuts, way)).members(rows.log_probs).sum(),
            )
            if np.isinf(own).any():
                warnings["unseen"] = (
                    f"{rows.unseen_in_words()}. To keep {guarantee}, sets hold such classes whatever their "
                    "probability. Give a validation row or more of each, or a --prior that expects fewer."
                )
        cuts = np.maximum(cuts, own)  # domains share their classes
    without_chance = rows.weights @ (true_probs < _NO_CHANCE) / rows.weights.sum()
    # The penalty of raps lifts its quantiles above 1 in ordinary use.
    is_cause = score != "raps" or without_chance > 1 - coverage
    if is_cause and 1 - _NO_CHANCE < cuts.min() <= cuts.max() < np.inf:
        warnings["sets"] = (
            f"at {guarantee}, sets hold classes of next to no probability, and so nearly all: too many "
            "validation rows give their true class none. Ask for less, or use a method that softens them."
        )
    return replace(rule, cuts=cuts), warnings


def _by_class(rows: HeldOut, enough: Mask) -> Iterator[Group]:
    """A group for each class that has `enough` rows, and what is left of the usual groups."""
    for k in np.flatnonzero(enough):
        yield Group("", rows.labels == k, np.arange(len(enough)) == k)
    for name, members, classes in rows.groups():
        if (classes & ~enough).any():
            yield Group(f"the rare {name or 'classes'}", members & ~enough[rows.labels], classes & ~enough)


def _conformal_quantile(
    scores: Floats, weights: Vector, coverage: float, unseen: float, with_margin: bool
) -> float:
    """The lowest score with `coverage` of all the weight at or below it.

    That includes the `unseen` weight and the new row's, both at infinity (Tibshirani et al., 2019). The new
    row may be as heavy as any, and so weighs 1.
    """
    order = np.argsort(scores)
    scores, weights = scores[order], weights[order]
    rank = np.searchsorted(np.cumsum(weights), (coverage - 1e-9) * (weights.sum() + unseen + 1))
    if rank == len(scores):
        return np.inf
    if with_margin and coverage > _SHORTFALL:
        rank = max(rank, _safe_rank(weights, coverage, unseen))
    return float(scores[rank])


def _randomized_quantile(scores: Floats, true_probs: Floats, weights: Vector, coverage: float) -> float:
    """The quantile at which the scores plus U times `true_probs` have `coverage`, on average over U.

    A lower one may cover enough rows too, but only the easy ones, and aps is there to cover the hard.
    """
    low, high = 0.0, float((scores + true_probs).max())
    spans = np.maximum(true_probs, _TINY)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if weights @ np.clip((middle - scores) / spans, 0, 1) < coverage * weights.sum():
            low = middle
        else:
            high = middle
    return low


def _safe_rank(weights: Vector, coverage: float, unseen: float) -> int:
    """The first of the sorted rows at which a shortfall is rare, or else the last.

    One draw of a memory's hundred rows can be several points off the average (Vovk, 2012).
    """
    sums, squares = np.cumsum(weights), np.cumsum(weights**2)
    covered, missed = (sums, squares), (sums[-1] - sums, squares[-1] - squares)
    chances = p_values(missed, covered, 1 - coverage + _SHORTFALL, unseen)
    return min(int((chances > _SHORTFALL_RISK).sum()), len(weights) - 1)
