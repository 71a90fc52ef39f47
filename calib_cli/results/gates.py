"""Limits that make a report fail, for use in CI. Imports nothing heavy, since `--help` reads it."""

import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from ..errors import CalibError, InputError, unknown
from ..notices import counted, held_back
from ..options import flag

if TYPE_CHECKING:
    from .result import Result, StateResult

Figures = Mapping[str, float | None]  # the metrics of a result, their bounds, and its `rows`

Remeasure = Callable[[], Sequence["Result"]]
_GATE = re.compile(r"([\w-]+)(<=|>=|<|>)([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)(%?)")
_SPELLINGS = {"≤": "<=", "≥": ">=", "=<": "<=", "=>": ">=", "\N{MINUS SIGN}": "-", ",": "."}
_TESTS: dict[str, Callable[[float, float], bool]] = {
    "<=": operator.le,
    "<": operator.lt,
    ">=": operator.ge,
    ">": operator.gt,
}
_ROUNDING = 1e-9  # a mean of figures that meet a limit can round past it
_ROWS = "rows"
_COUNTS = _ROWS, "unknown_rows"


class GateError(CalibError):
    """The report was made, and a result in it misses a limit."""

    exit_code = 3


@dataclass(frozen=True)
class _Limit:
    key: str  # of a metric or one of its bounds, or one of `_COUNTS`
    sign: str
    value: float
    name: str  # of the figure, in a message
    source: str  # the flag, as a message repeats it

    @classmethod
    def parse(cls, text: str) -> "_Limit":
        from ..metrics.base import PERCENT
        from ..metrics.registry import METRICS

        tidy = "".join(text.lower().split()).strip("'\"")
        for spelling, plain in _SPELLINGS.items():
            tidy = tidy.replace(spelling, plain)
        if re.search(r"[1-9]\d*,\d{3}\b", text) or not (match := _GATE.fullmatch(tidy)):
            raise InputError(
                f"--gate takes a metric, one of <= >= < >, and a plain number, not '{text}'. Give each limit "
                "its own --gate, in quotes so that the shell leaves it alone: --gate 'ece<=0.05'."
            )
        key, value = match[1].replace("-", "_"), float(match[3]) / (100 if match[4] else 1)
        limit = cls(key, match[2], value, key, f"--gate {key}{match[2]}{value:g}")
        if key in _COUNTS:
            return limit
        if (metric := METRICS.get(limit.metric)) is None:
            raise unknown("metric", key, [*METRICS, *_COUNTS])
        if key != metric.key and not metric.has_interval:
            raise InputError(f"--gate {text}: {metric.key} has no interval. Put the limit on {metric.key}.")
        if metric.unit == PERCENT and abs(value) > 1:
            raise InputError(f"--gate {text}: {key} is a fraction. Write {value / 100:g} or {value:g}%.")
        return limit

    @property
    def metric(self) -> str:
        return re.sub("_(low|high)$", "", self.key)

    def is_met_by(self, figure: float) -> bool:
        return _TESTS[self.sign](self.value if abs(figure - self.value) <= _ROUNDING else figure, self.value)

    def miss(self, figures: Figures) -> str | None:
        if (figure := figures.get(self.key)) is None or math.isnan(figure):
            return f"{self.name} could not be computed{self._cause(figures)}, so it misses {self.source}"
        if self.is_met_by(figure):
            return None
        side = "at" if figure == self.value else "above" if "<" in self.sign else "below"
        text = f"{self.name} {figure:.6g} is {side} {self.source}"
        low, high = figures.get(f"{self.key}_low"), figures.get(f"{self.key}_high")
        if low is None or high is None:
            return text
        text += f" ({low:.3g} to {high:.3g} on {counted(int(figures[_ROWS] or 0), 'row')}"
        if not (self.is_met_by(low) or self.is_met_by(high)):
            return f"{text})"
        lenient = f"{self.key}_{'low' if '<' in self.sign else 'high'}{self.sign}{self.value:g}"
        return f"{text}, so it may be noise; --gate '{lenient}' fails only where it cannot be)"

    def _cause(self, figures: Figures) -> str:
        from ..metrics.registry import METRICS

        metric, rate = METRICS[self.metric], figures.get("positive_rate")
        if not figures[_ROWS] and metric.needs_labels:
            return " without labels"
        if metric.when == "with a positive class" and rate is None:
            return " without two classes or --positive"
        if self.metric == "expected_accuracy" and figures.get("scores_moved"):
            return " from scores that have moved"
        if metric.when == "with unknown rows":
            return " without both known and unknown rows (see --unknown-labels)"
        if self.metric in ("scores_moved", "unknown_share"):
            return " without a calibrator that this release fitted on validation rows of old and new classes"
        if self.metric.startswith("prior_"):
            return " without validation rows of old and new classes to compare with"
        if metric.when == "with groups":
            return " without --per"
        if metric.when == "with multi-label data":
            return " without several labels, and any rule that it needs"
        if metric.when == "with a rule" and metric.reads:
            return " without its rule, or rows that it concerns"
        one_class = " of one class" if rate in (0, 1) else ""
        return f" from {counted(int(figures[_ROWS] or 0), 'row')}{one_class}"


@dataclass(frozen=True)
class Gates:
    max_ece: float | None = flag(
        None, "Exit 3 if any result's ECE or positive_ece is above this, such as 0.05.", "X"
    )
    min_accuracy: float | None = flag(
        None, "Exit 3 if any result's accuracy is below this, such as 0.9.", "Y"
    )
    gate: list[str] | None = flag(
        None, "Exit 3 unless every result meets this, such as 'auc>=0.9'. May be repeated.", "LIMIT"
    )

    def __post_init__(self) -> None:
        _ = self._limits  # which checks them

    @property
    def keys(self) -> tuple[str, ...]:
        """The metrics that must be measured."""
        return tuple(limit.metric for limit in self._limits if limit.key not in _COUNTS)

    @property
    def limited(self) -> list[str]:
        """The figures that have a limit, such as `ece_low`."""
        return list(dict.fromkeys(limit.key for limit in self._limits))

    @property
    def need_intervals(self) -> bool:
        return any(limit.key != limit.metric for limit in self._limits)

    def __bool__(self) -> bool:
        return bool(self._limits)

    def misses(self, results: Sequence["Result"], with_intervals: Remeasure) -> list[str]:
        """Intervals are costly, so they are asked for only once there is a miss that they could explain."""
        misses = self._messages(results)
        if not misses or all(result.draws or result.flaws for result in results):
            return misses
        with held_back():  # it has all been said
            results = with_intervals()
        return self._messages(results)

    def check(self, results: Sequence["Result"], with_intervals: Remeasure) -> None:
        fail_on(self.misses(results, with_intervals))

    @cached_property
    def _limits(self) -> list[_Limit]:
        limits = []
        for source, key, sign, name, value in (
            ("--max-ece", "ece", "<=", "ECE", self.max_ece),
            ("--min-accuracy", "accuracy", ">=", "accuracy", self.min_accuracy),
        ):
            if value is None:
                continue
            if not 0 <= value <= 1:
                raise InputError(
                    f"{source} takes a fraction from 0 to 1, such as 0.05 for 5%, not {value:g}."
                )
            limits.append(_Limit(key, sign, value, name, f"{source} {value:g}"))
        return limits + [_Limit.parse(text) for text in self.gate or ()]

    def _messages(self, results: Sequence["Result"]) -> list[str]:
        return [f"{result.name}: {miss}." for result in results for miss in self._misses(result)]

    def _misses(self, result: "Result") -> Iterator[str]:
        """A mean over states can hide the newest model, so that must pass too."""
        from ..metrics.registry import METRICS

        if not self._limits:
            return
        if result.flaws:
            yield f"it can pass no gate, since {result.flaws[0]}"
            return
        last, limits = result.states[-1], self._limits
        if self.max_ece is not None and result.metrics.get("positive_ece") is not None:
            source = f"--max-ece {self.max_ece:g}"
            limits = [*limits, _Limit("positive_ece", "<=", self.max_ece, "the positive class's ECE", source)]
        for limit in limits:
            is_a_mean = limit.key in _COUNTS or METRICS[limit.metric].states == "by protocol"
            if miss := limit.miss(_figures(result)):
                yield miss
            elif is_a_mean and (miss := limit.miss(_figures(last))):
                yield f"in its last state, {last.state}, {miss}"


def _figures(part: "Result | StateResult") -> Figures:
    return part.metrics | part.bounds | dict(zip(_COUNTS, (part.n_rows, part.n_unknown), strict=True))


def fail_on(misses: Sequence[str]) -> None:
    if misses:
        raise GateError("\n  ".join(["a limit was missed.", *misses]))
