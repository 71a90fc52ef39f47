"""The numbers of one method on one run. Everything that is printed or drawn comes from these."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..arrays import Floats, Ints, Mask
from ..metrics.outcomes import Outcomes
from ..metrics.summary import Metrics, average
from .protocol import Protocol


@dataclass(frozen=True)
class ScoredRows:
    """The labelled test rows of a state, ordered by id."""

    sample_id: Ints
    origin: Ints
    outcomes: Outcomes


@dataclass(frozen=True)
class StateResult:
    state: int
    metrics: Metrics
    accuracy_by_origin: Mapping[int, float]
    n_rows: int
    n_unlabelled: int
    old_rows: int  # rows of earlier states that the method was fitted on
    class_names: list[str]
    is_new: Mask
    class_counts: Floats | None
    rows: ScoredRows | None  # some 50 bytes a row, so kept only when asked for


@dataclass(frozen=True)
class Result:
    file: str
    source: str  # a fingerprint of the raw logits, which a file shares with its calibrated copies
    run: Mapping[str, Any]
    complete: bool
    method: str
    settings: str  # whatever differs from the method's defaults
    confidence: str
    protocol: Protocol
    states: list[StateResult]

    @property
    def metrics(self) -> Metrics:
        return average([state.metrics for state in self.protocol.summarised(self.states)])
