"""Results as flat records: the rows of JSON, CSV and DataFrames."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from ..metrics.summary import Metrics
from .results import Result, StateResult

Record = dict[str, Any]
_RUN_KEYS = ("learner", "dataset", "imbalance", "memory", "seed")


def records(results: Iterable[Result], *, per_state: bool = False) -> list[Record]:
    if per_state:
        return [_record(r, s.metrics, [s], {"state": s.state}) for r in results for s in r.states]
    return [_record(r, r.metrics, r.protocol.summarised(r.states), {}) for r in results]


def _record(result: Result, metrics: Metrics, states: Sequence[StateResult], position: Record) -> Record:
    return {
        "file": result.file,
        "method": result.method,
        **position,
        # JSON has no infinity.
        **{key: value if value is None or math.isfinite(value) else None for key, value in metrics.items()},
        "bins": result.protocol.bins,
        "protocol": result.protocol.name,
        "confidence": result.confidence,
        "settings": result.settings,
        "rows": sum(state.n_rows for state in states),
        "unlabelled": sum(state.n_unlabelled for state in states),
        "old_rows": max(state.old_rows for state in states),
        "complete": result.complete,
        **{key: result.run.get(key) for key in _RUN_KEYS},
    }
