"""The paired difference between two results."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..errors import InputError
from ..metrics.bootstrap import RESAMPLED
from ..metrics.paired_test import paired_t_test
from ..notices import counted, warn
from .plots.numbers import profile_of
from .records import Record, finite
from .results import Result, StateResult
from .series import Estimate, method_labels
from .tables.cells import INTERVALS, QUANTITIES, caption
from .tables.model import Cell, Column, Row, Table


@dataclass(frozen=True)
class Difference:
    metric: str
    a: float
    b: float
    interval: tuple[float, float] | None  # of b - a
    p_value: float | None  # from the bootstrap over test examples
    p_value_states: float | None  # from the t-test over states


@dataclass(frozen=True)
class Comparison:
    a: Result
    b: Result
    n_states: int  # in the t-test
    differences: list[Difference]


def compare(a: Result, b: Result) -> Comparison:
    """Both must have been gathered with intervals and profiles."""
    _check_pairing(a, b)
    states = _paired_states(a, b)
    draws = None if a.draws is None or b.draws is None else b.draws - a.draws
    differences = []
    for metric in RESAMPLED:
        if (
            draws is not None
            and (old := a.metrics[metric]) is not None
            and (new := b.metrics[metric]) is not None
        ):
            by_state = np.array([(y.metrics[metric] or 0) - (x.metrics[metric] or 0) for x, y in states])
            differences.append(
                Difference(
                    metric, old, new, draws.interval(metric), draws.p_value(metric), paired_t_test(by_state)
                )
            )
    return Comparison(a, b, len(states), differences)


def comparison_records(comparison: Comparison) -> list[Record]:
    a, b = comparison.a, comparison.b
    rows = []
    for found in comparison.differences:
        low, high = found.interval or (None, None)
        figures = {"a": found.a, "b": found.b, "difference": found.b - found.a, "low": low, "high": high}
        rows.append(
            {
                "metric": found.metric,
                **finite(figures),
                "p_value": found.p_value,
                "p_value_states": found.p_value_states,
                "states": comparison.n_states,
                "file_a": a.file,
                "method_a": a.method,
                "file_b": b.file,
                "method_b": b.method,
                "bins": a.protocol.bins,
                "protocol": a.protocol.name,
            }
        )
    return rows


def comparison_table(comparison: Comparison) -> Table:
    pair = [comparison.a, comparison.b]
    tests = {"p": "The p-value comes from the same resamples."}
    if comparison.n_states > 1:
        tests["p, states"] = (
            f"That over states is a paired t-test on {counted(comparison.n_states, 'state')}; "
            "they share examples and weights, so it is optimistic."
        )
    rows = []
    for found in comparison.differences:
        quantity = QUANTITIES[found.metric]
        cells = [quantity.cell(Estimate(value)) for value in (found.a, found.b)]
        cells.append(quantity.cell(Estimate(found.b - found.a, interval=found.interval), sign="+"))
        cells += map(_p_cell, [found.p_value, found.p_value_states][: len(tests)])
        rows.append(Row((quantity.name,), cells))
    names = [
        f"{side}: {r.file}, {label}." for side, r, label in zip("AB", pair, method_labels(pair), strict=True)
    ]
    return Table(
        title=" ".join(names).removesuffix("."),
        stub=("metric",),
        columns=[Column(name) for name in ("A", "B", "B - A", *tests)],
        rows=rows,
        caption=" ".join([caption(pair), "Accuracy and ECE are in %.", INTERVALS, *tests.values()]),
    )


def _p_cell(value: float | None) -> Cell:
    return Cell() if value is None else Cell(f"{value:.4f}" if value >= 1e-4 else f"{value:.0e}")


def _check_pairing(a: Result, b: Result) -> None:
    both = f"{a.file} and {b.file}"
    if a.protocol != b.protocol:
        raise InputError(
            f"{both} are scored under different protocols, {a.protocol.name} and {b.protocol.name}. "
            "Choose one for both with --protocol."
        )
    if _test_sets(a.states[-1:]) != _test_sets(b.states[-1:]):
        raise InputError(
            f"{both} end on different test rows (their ids or labels differ), so they cannot be paired. "
            "Score both on the same rows, or see each one's uncertainty with `calib report --intervals`."
        )
    if _test_sets(a.summarised) != _test_sets(b.summarised):
        warn(f"{both} have other test rows in their earlier states, as with another class order.")


def _test_sets(states: Sequence[StateResult]) -> list[int]:
    return [profile_of(state).test_set for state in states]


def _paired_states(a: Result, b: Result) -> list[tuple[StateResult, StateResult]]:
    """Those after the first, as in Aggarwal et al.; none unless both runs have the same states."""
    if [state.state for state in a.states] != [state.state for state in b.states]:
        return []
    return list(zip(a.states[1:], b.states[1:], strict=True))
