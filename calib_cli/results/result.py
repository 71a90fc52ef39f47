"""The numbers of one method on one run, and what identifies them. All that is shown comes from these."""

import json
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from ..arrays import Floats, Ints, Mask
from ..metrics.binning import check_bins
from ..metrics.bootstrap import Draws
from ..metrics.registry import METRICS, Values, bounds, mean_of_known
from ..notices import note
from ..options import PROTOCOL_BINS, ScoreOptions
from ..store.schema import RAW
from .profile import Profile

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
PAPERS_FIT = "(paper's fit)"  # after the name of a method that was fitted in the loop as Li et al. do
_CIRCUMSTANCES = ("versions", "environment")


@dataclass(frozen=True)
class Protocol:
    name: str
    bins: int
    scores_first: bool = field(default=True, compare=False)  # whether the run's first state has a result

    @classmethod
    def choose(cls, options: ScoreOptions, *, recorded: object = None, n_states: int = 1) -> "Protocol":
        """The user's choice, else the run's, else the default for its number of states."""
        default = "incremental" if n_states > 1 else "single"
        name = options.protocol or _known(recorded) or default
        return cls(name, check_bins(PROTOCOL_BINS[name] if options.bins is None else options.bins))

    @property
    def weighs_origins_equally(self) -> bool:
        """Whether a state's figure is the mean over the test sets of each origin, rather than over rows."""
        return self.name == "final"

    def summarised(self, states: Sequence[T], key: str | None = None) -> Sequence[T]:
        """The states whose figures are averaged. Some metrics have their own, whatever the protocol."""
        if key is not None and (own := METRICS[key].states) != "by protocol":
            return states if own == "all" else states[-1:]
        if self.name != "incremental" or len(states) == 1:
            return states[-1:]
        return states[1:] if self.scores_first else states

    def describe(self, n_states: int) -> str:
        """How the states become one figure. Empty where that goes without saying."""
        if self.weighs_origins_equally:
            return "last state, mean over the test sets of each origin"
        if n_states == 1:
            return ""
        return "mean over the states after the first" if self.name == "incremental" else "last state"


def paper_of(run: Mapping[str, Any], protocol: Protocol) -> str:
    """Whose layout and methods suit a run. Li et al.'s also serve a model that was trained once."""
    return "aggarwal" if (_known(run.get("protocol")) or protocol.name) == "incremental" else "li"


def _known(recorded: object) -> str | None:
    return recorded if isinstance(recorded, str) and recorded in PROTOCOL_BINS else None


@dataclass(frozen=True)
class SeenClasses:
    """The classes that a state has seen."""

    columns: Ints  # which identify a class from state to state
    names: list[str]
    is_new: Mask
    counts: Floats | None


@dataclass(frozen=True)
class StateResult:
    state: int
    metrics: Values
    bounds: Values  # empty without intervals
    accuracy_by_origin: Floats  # NaN for an origin without rows
    accuracy_ahead: Floats  # the same, of the domains that are yet to arrive
    n_rows: int  # with a label
    effective_rows: float | None  # their effective sample size; None without weights
    n_unlabelled: int
    old_rows: int  # rows of earlier states that the method was fitted on
    classes: SeenClasses
    profile: Profile | None
    by_origin: Mapping[str, Mapping[int, float]] = field(default_factory=dict)  # a row of each matrix
    beyond_budget: bool = False  # whether the memory lacks some of the `old_rows`
    draws: Draws | None = None  # until they are folded into the run's
    is_flattered: bool = False  # the method was fitted on its test rows
    estimated_shares: Floats | None = None  # of `classes`, from the scores alone
    n_unknown: int = 0  # of `n_rows`, those of classes that the model lacks


@dataclass(frozen=True)
class Estimate:
    mean: float
    sd: float | None = None  # over seeds
    n: int | None = None
    interval: tuple[float, float] | None = None

    @classmethod
    def of(
        cls, values: Sequence[float | None], interval: tuple[float, float] | None = None
    ) -> "Estimate | None":
        known = [value for value in values if value is not None]
        if not known:
            return None
        mean = statistics.fmean(known)
        spread = len(known) > 1 and abs(mean) < float("inf")
        return cls(mean, statistics.stdev(known) if spread else None, len(known), interval)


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
    draws: Draws | None  # of `metrics`
    positive: str | None = None  # the class that the two-class metrics are of
    by: str | None = None  # the column that the rows are grouped by
    group: str | None = None  # the value that these rows have in it
    flaws: tuple[str, ...] = ()  # why its figures do not speak for the newest model on new rows
    has_budget: bool = False  # whether a memory limits the rows of earlier states that its run keeps

    @property
    def slice(self) -> str:
        """Such as "sex=Female"; empty for a result of all the rows."""
        return "" if self.by is None else f"{self.by}={self.group}"

    @property
    def name(self) -> str:
        """For messages."""
        return ", ".join(filter(None, [self.file, self.method, self.slice]))

    @property
    def summarised(self) -> Sequence[StateResult]:
        return self.protocol.summarised(self.states)

    @cached_property
    def metrics(self) -> Values:
        return {
            key: mean_of_known(
                [state.metrics.get(key) for state in self.protocol.summarised(self.states, key)]
            )
            for key in self.states[-1].metrics
        }

    @property
    def reach(self) -> tuple[int, int | None]:
        """The classes that it ends with and, if it is unfinished, the state. Only equals can be ranked."""
        last = self.states[-1]
        return len(last.classes.names), None if self.complete else last.state

    @property
    def bounds(self) -> Values:
        return bounds(self.draws)

    @property
    def is_weighted(self) -> bool:
        return self.states[-1].effective_rows is not None

    @property
    def old_rows(self) -> int:
        return max(state.old_rows for state in self.summarised)

    @property
    def n_rows(self) -> int:
        return sum(state.n_rows for state in self.summarised)

    @property
    def n_unknown(self) -> int:
        return sum(state.n_unknown for state in self.summarised)

    @property
    def replayed_in_training(self) -> bool:
        return str(self.run.get("calibrate")).endswith("+rc")

    @property
    def beyond_budget(self) -> bool:
        """Whether a fit, here or during training, read rows that the run's memory had not kept."""
        return self.replayed_in_training or any(state.beyond_budget for state in self.summarised)


def run_settings(result: Result) -> dict[str, str]:
    """Everything that makes a run what it is, its seed included, as text.

    A null setting is left out, since a run from before that setting existed does not have it.
    """
    return {
        key: value if isinstance(value, str) else json.dumps(value, sort_keys=True, separators=(",", ":"))
        for key, value in result.run.items()
        if value is not None and not (key in _CIRCUMSTANCES and isinstance(value, Mapping))
    }


def run_key(result: Result) -> tuple[object, ...]:
    """Shared by a file and its calibrated copies, within a group of their rows."""
    return result.source, result.group, tuple(sorted(run_settings(result).items()))


def method_key(result: Result) -> tuple[object, ...]:
    return result.method, result.settings, result.confidence


def distinct(results: Sequence[Result]) -> list[Result]:
    """Without repeats, such as th fitted on a raw file and read again from its calibrated copy."""
    kept: list[Result] = []
    seen: dict[object, list[Result]] = {}
    repeats = []
    for result in results:
        alike = seen.setdefault((run_key(result), method_key(result), result.protocol), [])
        if twin := next((other for other in alike if _agree(result, other)), None):
            repeats.append(f"{result.file}: {result.method} is counted once, from {twin.file}.")
        else:
            alike.append(result)
            kept.append(result)
    for repeat in dict.fromkeys(repeats):  # once for all its groups
        note(repeat)
    return kept


def _agree(a: Result, b: Result) -> bool:
    """The source covers a sample of the logits, and neither labels nor class counts, so check the outcome."""
    if [(s.state, s.n_rows) for s in a.states] != [(s.state, s.n_rows) for s in b.states]:
        return False
    return all(
        math.isclose(a.metrics.get(key) or 0, b.metrics.get(key) or 0, rel_tol=1e-5, abs_tol=1e-6)  # float32
        for key in ("accuracy", "nll", "brier", "expected_accuracy")
    )


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """In order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def common_settings(results: Sequence[Result]) -> list[str]:
    """Method settings that every result has, such as a holdout, which a caption can state once."""
    every = [result.settings.split(",") for result in results]
    fitted = [items for items, result in zip(every, results, strict=True) if result.method != RAW]
    return [
        item
        for item in dict.fromkeys(item for items in every for item in items if item)
        # The raw model has no fit to weigh, which is no reason to repeat the weights beside each method.
        if all(item in items for items in (fitted if item.startswith("fit_weights=") else every))
    ]


def method_label(result: Result, common: Sequence[str] = (), *, show_confidence: bool = False) -> str:
    name = result.method
    if layer := result.run.get("calibrate"):
        loop = f"loop:{layer}" + ("" if result.run.get("keep_calibrator", True) else " (not kept)")
        if result.run.get("calibrator_fit") == "paper":
            rate = result.run.get("calibrator_lr")
            loop += f" {PAPERS_FIT}" if rate is None else f" (paper's fit at {rate})"
        name = loop if name == RAW else f"{loop}, then {name}"
    details = [item for item in result.settings.split(",") if item and item not in common]
    if show_confidence and result.confidence == "paper":
        details.append("paper confidence")
    return f"{name} ({', '.join(details)})" if details else name


def method_labels(results: Sequence[Result]) -> list[str]:
    common, mixed = common_settings(results), len({result.confidence for result in results}) > 1
    return [method_label(result, common, show_confidence=mixed) for result in results]
