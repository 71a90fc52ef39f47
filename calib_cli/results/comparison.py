"""The difference between two results: bootstrapped over test examples, and t-tested over seeds or states."""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from ..arrays import Floats
from ..errors import InputError
from ..metrics.bootstrap import LEVEL
from ..metrics.registry import ALL, METRICS
from ..notices import note, some, warn
from .curves import profile_of
from .result import Result, StateResult, grouped, run_settings
from .series import Series, into_series


@dataclass(frozen=True)
class TTest:
    interval: tuple[float, float]  # of the mean of b less that of a
    p_value: float  # two-sided, against no difference


@dataclass(frozen=True)
class Difference:
    metric: str
    a: float
    b: float
    interval: tuple[float, float] | None  # of b - a; this and the next from the bootstrap over test examples
    p_value: float | None
    over_states: TTest | None  # only on request
    over_seeds: TTest | None


@dataclass(frozen=True)
class Comparison:
    a: Series
    b: Series
    is_paired: bool  # by seed
    n_states: int  # that the paper's test pairs
    differences: list[Difference]

    @property
    def has_seeds(self) -> bool:
        return min(len(self.a.results), len(self.b.results)) > 1


def compare(
    a: Sequence[Result], b: Sequence[Result], keys: Sequence[str] = (), *, paper_test: bool = False
) -> list[Comparison]:
    """One for each group of rows. The results must have been gathered with intervals and profiles."""
    ours, theirs = _by_group(a), _by_group(b)
    if ours.keys() != theirs.keys():
        lonely = sorted(map(str, ours.keys() ^ theirs.keys()))
        raise InputError(f"only one side has rows of {a[0].by} {some(lonely)}. Score both on the same rows.")
    remarks: dict[str, None] = {}  # each once, however many groups and seeds it concerns
    comparisons = [_compare(ours[group], theirs[group], keys, remarks, paper_test) for group in ours]
    for remark in remarks:
        warn(remark)
    first = comparisons[0]
    if paper_test and not any(d.over_states for c in comparisons for d in c.differences):
        raise InputError(
            "--paper-test needs one run a side, both with the same three states or more, and a metric that "
            "is averaged over them, such as accuracy. Leave it out."
        )
    if not first.has_seeds and len(first.a.results) != len(first.b.results):
        note("One side has a single run, so there is no test over seeds.")
    compared = {d.metric for c in comparisons for d in c.differences}
    if unknown := [key for key in keys if key != ALL and key not in compared]:
        warn(f"left out {some(unknown)}, which could not be computed for both sides.")
    return comparisons


def two_setups(results: Sequence[Result]) -> tuple[list[Result], list[Result]]:
    """The sides, where the user has only listed the runs."""
    sides = grouped(into_series(results), key=lambda one: (replace(one.setup, group=""), one.method))
    if len(sides) != 2:
        raise InputError(
            f"a comparison has two sides, but apart from their seeds these runs make {len(sides)}:"
            f"{_listing(side[0] for side in sides.values())}\nName two folders, or two methods."
        )
    a, b = ([result for one in side for result in one.results] for side in sides.values())
    return a, b


def _by_group(side: Sequence[Result]) -> dict[str | None, Series]:
    groups = grouped(into_series(side), key=lambda one: one.results[0].group)
    for series in groups.values():
        if len(series) > 1:
            raise InputError(
                f"the runs of one side must differ only in their seed, but these differ in more:"
                f"{_listing(series)}\nKeep each side in a folder of its own, and name the two."
            )
    return {group: series[0] for group, series in groups.items()}


def _listing(series: Iterable[Series]) -> str:
    return "".join(
        f"\n  {one.setup.title}, {one.method}: {some([r.file for r in one.results], 2)}" for one in series
    )


def _compare(
    a: Series, b: Series, keys: Sequence[str], remarks: dict[str, None], paper_test: bool
) -> Comparison:
    a, b, is_paired = _paired_by_seed(a, b, remarks)
    pairs = list(zip(a.results, b.results, strict=True) if is_paired else product(a.results, b.results))
    sharing = [_share_rows(*pair, remarks, may_differ=len(pairs) > 1) for pair in pairs]  # checks every pair
    share_rows = all(sharing)
    states = _paired_states(*pairs[0]) if len(pairs) == 1 else []
    draws, differences = b.less(a), []
    assert draws
    for key in _keys(a.results[0], keys):
        if (old := a.mean(key)) is None or (new := b.mean(key)) is None:
            continue
        by_state = [_values(side, key) for side in zip(*states, strict=True)]
        has_states = paper_test and by_state and METRICS[key].states == "by protocol"
        differences.append(
            Difference(
                key,
                old,
                new,
                draws.interval(key) if share_rows else None,
                draws.p_value(key) if share_rows else None,
                t_test(*by_state, paired=True) if has_states else None,
                _over_seeds(_values(a.results, key), _values(b.results, key), is_paired, remarks),
            )
        )
    return Comparison(a, b, is_paired, len(states), differences)


def t_test(a: Floats, b: Floats, *, paired: bool) -> TTest | None:
    """Paired, or else Welch's. None unless each side has two values or more, and all are finite."""
    if min(len(a), len(b)) < 2 or not (np.isfinite(a).all() and np.isfinite(b).all()):
        return None
    if not any(np.ptp(sample) for sample in ([b - a] if paired else [a, b])):  # SciPy would give NaN
        difference = float(b[0] - a[0])
        return TTest((difference, difference), float(difference == 0))
    from scipy.stats import ttest_ind, ttest_rel

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of values that barely differ
        test = ttest_rel(b, a) if paired else ttest_ind(b, a, equal_var=False)
    low, high = test.confidence_interval(LEVEL)
    return TTest((float(low), float(high)), float(test.pvalue))


def _over_seeds(a: Floats, b: Floats, is_paired: bool, remarks: dict[str, None]) -> TTest | None:
    """Seeds that all give the same difference tell nothing of its noise, and a t-test would call it sure."""
    test = t_test(a, b, paired=is_paired)
    if test and test.p_value < 1 and math.isclose(*test.interval):
        remarks["where a difference is the same for every seed, there is no test over seeds."] = None
        return None
    return test


def _keys(result: Result, keys: Sequence[str]) -> Iterable[str]:
    if keys:
        return result.metrics if ALL in keys else keys
    metrics = (METRICS[key] for key in result.metrics)
    return [m.key for m in metrics if m.has_interval and (m.in_table or m.when != "always")]


def _values(parts: Iterable[Result | StateResult], key: str) -> Floats:
    """NaN where it is unknown."""
    return np.array([part.metrics.get(key) for part in parts], np.float64)


def _paired_by_seed(a: Series, b: Series, remarks: dict[str, None]) -> tuple[Series, Series, bool]:
    """Pairing is worth losing a few runs for, but not half of a side."""
    ours, theirs = ({run_settings(r).get("seed"): r for r in side.results} for side in (a, b))
    shared = [seed for seed in ours if seed in theirs]
    if len(shared) < 2 or 2 * len(shared) <= max(len(ours), len(theirs)):
        return a, b, False
    if lonely := [r.file for side in (ours, theirs) for seed, r in side.items() if seed not in shared]:
        remarks[f"left out {some(lonely)}, whose seed the other side lacks."] = None
    return (
        replace(a, results=[ours[s] for s in shared]),
        replace(b, results=[theirs[s] for s in shared]),
        True,
    )


def _share_rows(a: Result, b: Result, remarks: dict[str, None], *, may_differ: bool) -> bool:
    """Whether they end on the same test rows. Seeds of one data set may each have drawn their own."""
    both = f"{a.file} and {b.file}"
    if a.protocol != b.protocol:
        raise InputError(
            f"{both} are scored under different protocols, {a.protocol.name} and {b.protocol.name}. "
            "Choose one for both with --protocol."
        )
    if a.positive != b.positive and None not in (a.positive, b.positive):
        raise InputError(
            f"{both} take {a.positive} and {b.positive} as positive. Choose one with --positive."
        )
    if bool(a.n_unknown) != bool(b.n_unknown):
        raise InputError(
            f"of {both}, only one has rows of unknown classes, which count as mistakes. Give "
            "--unknown-labels alike to the commands that make them and to this one."
        )
    if _test_sets(a.states[-1:]) != _test_sets(b.states[-1:]):
        if may_differ and a.run.get("dataset") and a.run.get("dataset") == b.run.get("dataset"):
            if a.reach != b.reach:
                raise InputError(
                    f"{a.file} {_ending(a)} and {b.file} {_ending(b)}, so their figures do not compare. "
                    "Leave out the shorter run, or finish it."
                )
            remarks["the runs end on different test rows, so only the test over seeds is given."] = None
            return False
        otherwise = "see each one's uncertainty with `calib report --intervals`"
        if may_differ and not (a.run.get("dataset") and b.run.get("dataset")):
            otherwise = "say that they are of one data set, as with `calib import --run dataset=NAME`"
        raise InputError(
            f"{both} end on different test rows (their ids or labels differ), so they cannot be paired. "
            f"Score both on the same rows, or {otherwise}."
        )
    if not math.isclose(*(profile_of(result.states[-1]).weighting or 0 for result in (a, b)), abs_tol=1e-7):
        raise InputError(
            f"{both} weigh their test rows differently, so a difference would mix the weights with the "
            "methods. Give both the same weights, or leave out --weight-column."
        )
    if _test_sets(a.summarised) != _test_sets(b.summarised):
        who = "the sides" if may_differ else both
        remarks[f"{who} have other test rows in their earlier states, as with another class order."] = None
    return True


def _ending(result: Result) -> str:
    classes, state = result.reach
    return f"ends with {classes} classes" if state is None else f"is unfinished after state {state}"


def _test_sets(states: Sequence[StateResult]) -> list[int]:
    return [profile_of(state).test_set for state in states]


def _paired_states(a: Result, b: Result) -> list[tuple[StateResult, StateResult]]:
    """Those after the first, as in Aggarwal et al.; none unless both runs have the same states."""
    if [state.state for state in a.states] != [state.state for state in b.states]:
        return []
    return list(zip(a.states[1:], b.states[1:], strict=True))
