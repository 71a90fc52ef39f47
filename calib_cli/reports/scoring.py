"""Scoring a method's test rows as they stream by, one state after another."""

import numpy as np

from ..arrays import UNLABELLED, Floats, Ints
from ..metrics.outcomes import Outcomes
from ..metrics.summary import Metrics, accuracy_by, average, forgetting, mean, measure
from ..metrics.tally import Tally
from ..store.reader import State
from ..store.schema import Split
from .protocol import Protocol
from .results import ScoredRows, StateResult


class Scorer:
    """Call `add` with a state's test batches, then `finish` it. The results gather in `states`."""

    def __init__(self, protocol: Protocol, *, keep_rows: bool = False) -> None:
        self.states: list[StateResult] = []
        self._protocol, self._keep_rows = protocol, keep_rows
        self._groups: dict[int, tuple[Tally, list[Ints]]] = {}

    def add(self, state: State, rows: Ints, logits: Floats) -> None:
        index = state.index_of(rows)
        group = index.origin if self._protocol.weighs_origins_equally else np.zeros(len(rows), np.int64)
        labelled = index.label != UNLABELLED
        for key in np.unique(group[labelled]).tolist():
            if key not in self._groups:
                self._groups[key] = Tally(state.n_classes, self._protocol.bins), []
            tally, positions = self._groups[key]
            members = labelled & (group == key)
            tally.add(logits if members.all() else logits[members], index.label[members])
            positions.append(rows[members])

    def finish(self, state: State, old_rows: int) -> None:
        """A state without labelled test rows leaves no result."""
        groups, self._groups = [self._groups[key] for key in sorted(self._groups)], {}
        if not groups:
            return
        parts = [tally.outcomes() for tally, _ in groups]
        bins = self._protocol.bins
        metrics = average(
            [measure(p, bins, t.classwise_ece()) for p, (t, _) in zip(parts, groups, strict=True)]
        )
        index = state.index_of(np.concatenate([rows for _, positions in groups for rows in positions]))
        order = np.argsort(index.sample_id)
        scored = ScoredRows(
            index.sample_id[order], index.origin[order], Outcomes.concatenate(parts).take(order)
        )
        by_origin = accuracy_by(scored.origin, scored.outcomes.correct).tolist()
        accuracies = {origin: value for origin, value in enumerate(by_origin) if not np.isnan(value)}
        history = [*(earlier.accuracy_by_origin for earlier in self.states), accuracies]
        self.states.append(
            StateResult(
                state=state.number,
                metrics=metrics | _old_and_new(scored, state.number) | {"forgetting": forgetting(history)},
                accuracy_by_origin=accuracies,
                n_rows=len(index),
                n_unlabelled=len(state.rows_of(Split.TEST)) - len(index),
                old_rows=old_rows,
                class_names=state.names,
                is_new=state.is_new,
                class_counts=state.counts,
                rows=scored if self._keep_rows else None,
            )
        )


def _old_and_new(rows: ScoredRows, state: int) -> Metrics:
    correct, old = rows.outcomes.correct, rows.origin < state
    return {"old_accuracy": mean(correct[old]), "new_accuracy": mean(correct[~old])}
