"""A table, in no format yet: how its figures are rounded and ranked, and what its caption says of them."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, groupby, pairwise
from typing import Literal

from ...metrics.base import PERCENT, Metric, Unit
from ...metrics.bootstrap import LEVEL
from ...metrics.registry import ALL, METRICS
from ...notices import note
from ...results.result import Estimate, Result, StateResult, common_settings
from ...results.series import Series

Fits = Callable[[Sequence[int]], bool]  # of some columns, or some rows, by their numbers
ROWS, OLD_ROWS, UNKNOWN_ROWS = "rows", "old_rows", "unknown_rows"
INTERVALS = f"Brackets hold {LEVEL:.0%} bootstrap intervals over the test examples."
_MOST_LISTED = 5  # figures in %, beyond which a legend names the others
_WEIGHTS = {"weight_column": "Rows are weighted by '{}'.", "fit_weights": "Fits are weighted by '{}'."}
MARK = "†"
NOTE = f"{MARK} Fitted with validation rows of earlier states, beyond the memory budget."


@dataclass(frozen=True)
class TableCell:
    """Made of numbers alone, never of a user's text."""

    value: str = "-"
    spreads: tuple[str, ...] = ()  # such as "± 0.4 (3)" and "[1.2, 1.9]"
    best: bool = False
    mark: str = ""  # which a note explains


@dataclass(frozen=True)
class Column:
    name: str
    group: str = ""  # a heading that neighbours share


@dataclass(frozen=True)
class Row:
    labels: tuple[str, ...]
    cells: Sequence[TableCell]


@dataclass(frozen=True)
class ResultTable:
    title: str
    stub: tuple[str, ...]  # the headings of the rows' labels
    columns: Sequence[Column]
    rows: Sequence[Row]
    caption: str = ""
    notes: Sequence[str] = ()
    headings: Sequence[str] = ()  # those of `stub` whose labels make sense on a line of their own
    best_within: str = ""  # such as "learner", if the best of each is marked
    explains_best: bool = True

    @property
    def has_best(self) -> bool:
        return any(cell.best for row in self.rows for cell in row.cells)

    def texts_below(self, mark: str = "Bold") -> list[str]:
        """The caption, which says that `mark` shows the best, and then the notes."""
        within = f" of each {self.best_within}" if self.best_within else ""
        best = f"{mark} marks the best{within}."
        return [
            f"{self.caption} {best}".strip() if self.has_best and self.explains_best else self.caption,
            *self.notes,
        ]

    def groups(self) -> list[tuple[str, list[int]]]:
        """The upper headings and the columns that each spans; nothing if there are none."""
        runs = groupby(range(len(self.columns)), key=lambda n: self.columns[n].group)
        spans = [(group, list(numbers)) for group, numbers in runs]
        return spans if any(group for group, _ in spans) else []

    def sparse_labels(self) -> Iterator[tuple[str, ...]]:
        """Each row's labels, blank as far as they repeat the row above. The last is always shown."""
        above: tuple[str, ...] = ()
        for row in self.rows:
            same = 0
            while same < len(row.labels) - 1 and row.labels[: same + 1] == above[: same + 1]:
                same += 1
            yield ("",) * same + row.labels[same:]
            above = row.labels

    def without_empty_labels(self) -> "ResultTable":
        used = [n for n in range(len(self.stub)) if any(row.labels[n] for row in self.rows)]
        rows = [replace(row, labels=tuple(row.labels[n] for n in used)) for row in self.rows]
        return replace(self, stub=tuple(self.stub[n] for n in used), rows=rows)

    def label_widths(self) -> list[int]:
        return [max(map(len, texts)) for texts in zip(self.stub, *(r.labels for r in self.rows), strict=True)]

    def panels(self, fits: Callable[["ResultTable"], bool]) -> list["ResultTable"]:
        """Split between columns. Those under one heading stay together, unless they cannot fit alone."""

        def only(numbers: Sequence[int]) -> ResultTable:
            rows = [replace(row, cells=[row.cells[n] for n in numbers]) for row in self.rows]
            return replace(self, columns=[self.columns[n] for n in numbers], rows=rows)

        parts = _split([(column.group,) for column in self.columns], lambda numbers: fits(only(numbers)))
        return list(map(only, parts))

    def slices(self, fits: Callable[["ResultTable"], bool]) -> list["ResultTable"]:
        """Split between rows. Those with one first label stay together, or failing that with the next."""

        def only(numbers: Sequence[int]) -> ResultTable:
            return replace(self, rows=[self.rows[n] for n in numbers])

        headings = [row.labels[:-1] or row.labels for row in self.rows]
        parts = _split(headings, lambda numbers: fits(only(numbers)))
        return list(map(only, parts))


def captioned(tables: Sequence[ResultTable], caption: str | None) -> list[ResultTable]:
    """With the user's words for all of calib's, but for what explains a mark. Several keep their titles."""
    if not caption:
        return list(tables)
    for text in dict.fromkeys(text for table in tables for text in table.notes if not text.startswith(MARK)):
        note(f"For your caption: {text}")
    return [
        replace(
            table,
            title=caption if len(tables) == 1 else f"{caption.removesuffix('.')}: {table.title}",
            caption="",
            notes=[text for text in table.notes if text.startswith(MARK)],
            explains_best=False,
        )
        for table in tables
    ]


def _split(headings: Sequence[tuple[str, ...]], fits: Fits) -> list[list[int]]:
    """The numbers of nested `headings` in parts that fit. A run of equal ones is cut only if it must be."""

    def cut(numbers: list[int], depth: int) -> list[list[int]]:
        if len(numbers) < 2 or fits(numbers):
            return [numbers]
        runs = groupby(numbers, key=lambda n: (*headings[n], n)[depth])
        return _packed([block for _, run in runs for block in cut(list(run), depth + 1)], fits)

    return cut(list(range(len(headings))), 0)


def _packed(blocks: Sequence[list[int]], fits: Fits) -> list[list[int]]:
    """Neighbours joined into as few parts as fit, with equally many blocks in each if that fits too."""
    parts = [blocks[0]]
    for block in blocks[1:]:
        if fits(parts[-1] + block):
            parts[-1] = parts[-1] + block
        else:
            parts.append(block)
    edges = [math.ceil(len(blocks) * part / len(parts)) for part in range(len(parts) + 1)]
    even = [list(chain.from_iterable(blocks[start:stop])) for start, stop in pairwise(edges)]
    return even if all(map(fits, even)) else parts


@dataclass(frozen=True)
class Quantity:
    """What a column shows: a metric, or a count of rows."""

    label: str
    unit: Unit
    best: Literal["highest", "lowest"] | None = None
    legend: str = ""

    @classmethod
    def of(cls, key: str) -> "Quantity":
        if key == ROWS:
            return cls("rows", Unit(1, 0))
        if key == UNKNOWN_ROWS:
            return cls("unknown rows", Unit(1, 0))
        if key == OLD_ROWS:
            return cls(
                "old rows", Unit(1, 0), None, "Old rows: the most rows of earlier states that a fit used."
            )
        metric = METRICS[key]
        return cls(metric.label, metric.unit, metric.best, metric.legend)

    @property
    def heading(self) -> str:
        """With its unit, where nothing else gives it."""
        return f"{self.label} (%)" if self.unit == PERCENT else self.label

    def show(self, value: float, sign: str = "") -> str:
        scaled, digits = value * self.unit.scale, self.unit.digits
        is_huge = digits and 1e6 <= abs(scaled) < math.inf
        return f"{scaled:{sign}.2e}" if is_huge else f"{scaled:{sign}z,.{digits}f}"

    def cell(self, estimate: Estimate | None, sign: str = "") -> TableCell:
        if estimate is None or math.isnan(estimate.mean):  # as is the difference of two infinite NLLs
            return TableCell()
        spreads = []
        if estimate.sd is not None:
            spreads.append(f"± {self.show(estimate.sd)}" + (f" ({estimate.n})" if estimate.n else ""))
        if estimate.interval is not None:
            spreads.append("[{}, {}]".format(*(self.show(end, sign) for end in estimate.interval)))
        return TableCell(self.show(estimate.mean, sign), tuple(spreads))

    def ranked(self, estimates: Sequence[Estimate | None]) -> list[TableCell]:
        """Cells of rivals. All that round to the best are marked, unless that is every one."""
        cells = [self.cell(estimate) for estimate in estimates]
        means = [estimate.mean for estimate in estimates if estimate is not None]
        if self.best is None or len(set(map(self.show, means))) < 2:
            return cells
        best = self.show(max(means) if self.best == "highest" else min(means))
        return [replace(cell, best=cell.value == best) for cell in cells]


def known_keys(results: Sequence[Result], chosen: Sequence[str]) -> list[str]:
    """The metrics that `--metrics` names, in its order. `all` stands for those that some result has."""
    known = [key for key in METRICS if any(result.metrics.get(key) is not None for result in results)]
    return list(dict.fromkeys(key for name in chosen for key in (known if name == ALL else [name])))


def relevant_metrics(results: Sequence[Result]) -> list[Metric]:
    """Those that some result has, but for any that mean something only where there are old classes."""
    known = [METRICS[key] for key in known_keys(results, [ALL])]
    is_incremental = METRICS["old_accuracy"] in known
    return [metric for metric in known if is_incremental or not (metric.needs_run and metric.needs_labels)]


def headline_keys(results: Sequence[Result], chosen: Sequence[str]) -> list[str]:
    """Unless some were chosen: accuracy and ECE, a positive class's scores, and whatever a flag added."""

    def is_headline(metric: Metric) -> bool:
        if metric.when == "with a positive class":
            return metric.best is not None
        return metric.when != "always" or metric.key in ("accuracy", "ece")

    return known_keys(results, chosen) or [m.key for m in relevant_metrics(results) if is_headline(m)]


def count_rows(part: Result | StateResult) -> int:
    """Those behind its figures: the labelled ones or, where there are none, those of its estimates."""
    states = part.summarised if isinstance(part, Result) else [part]
    return part.n_rows or sum(state.n_unlabelled for state in states)


def leading_error(results: Sequence[Result]) -> str:
    return "ece" if any(result.positive is None for result in results) else "positive_ece"


def caption(results: Sequence[Result], keys: Collection[str], *, per_state: bool = False) -> str:
    """How `results`, which share a protocol, were scored, as far as that bears on these figures."""
    protocol, sentences = results[0].protocol, []
    summary = protocol.describe(max(len(result.states) for result in results))
    follows_protocol = any(METRICS[key].states == "by protocol" for key in keys if key in METRICS)
    if summary and follows_protocol and not per_state:
        sentences.append(f"{capitalised(summary)}.")
    elif per_state and protocol.weighs_origins_equally:
        sentences.append("Mean over the test sets of each origin.")
    if any({"ece", "mce"} & {*key.split("_")} for key in keys if key != "smooth_ece"):
        sentences.append(f"ECE in {protocol.bins} bins.")
    positives = [f"'{r.positive}'" for r in results if r.positive is not None]
    if positives and not any("macro_positive_ece" in r.metrics for r in results):  # each label is its own
        sentences.append(f"The positive class is {' or '.join(dict.fromkeys(positives))}.")
    if any(result.n_unknown for result in results):
        sentences.append("Rows of unknown classes count as mistakes, and have no NLL or Brier score.")
    common = common_settings(results)
    for setting in common:
        key, _, column = setting.partition("=")
        if key in _WEIGHTS:
            sentences.append(_WEIGHTS[key].format(column))
    if any(result.confidence == "paper" for result in results):
        sentences.append("Paper confidence: a second softmax over the scores, as in Aggarwal et al.")
    if others := [setting for setting in common if setting.partition("=")[0] not in (*_WEIGHTS, "saved")]:
        sentences.append(f"Settings: {', '.join(others)}.")
    return " ".join(sentences)


def legend(keys: Iterable[str]) -> str:
    """The units and meanings of a table's figures."""
    quantities = {key: Quantity.of(key) for key in keys}
    in_percent = [quantity.label for quantity in quantities.values() if quantity.unit == PERCENT]
    rest = [quantity.label for quantity in quantities.values() if quantity.unit != PERCENT]
    if len(in_percent) <= max(_MOST_LISTED, len(rest)):
        units = _said_of(in_percent, "in %")
    else:
        units = f"All figures but {joined(rest)} are in %." if rest else "All figures are in %."
    at_the_end = [
        q.label
        for key, q in quantities.items()
        if key in METRICS and METRICS[key].states == "last" and not q.label.startswith("last")
    ]
    sentences = [
        units,
        _said_of(at_the_end, "of the last state"),
        *(quantity.legend for quantity in quantities.values()),
    ]
    return " ".join(filter(None, dict.fromkeys(sentences)))


def marked(series: Series) -> str:
    """Its method, as a label."""
    return series.method + MARK * series.beyond_budget


def spends_budget(results: Iterable[Result]) -> bool:
    """Whether the old rows that the fits read are worth showing: without a memory they cost nothing."""
    return any(result.has_budget and result.old_rows for result in results)


def budget_notes(shown: Iterable[Series | Result]) -> list[str]:
    """What explains the mark, if any of these has it."""
    return [NOTE] if any(one.beyond_budget for one in shown) else []


def over_seeds(counts: Collection[int | None]) -> str:
    """What ± means, given how many seeds the cells have."""
    if len(counts) > 1:
        return "Mean ± standard deviation (seeds)."
    return "".join(f"Mean ± standard deviation over {n} seeds." for n in counts if n and n > 1)


def _said_of(subjects: Sequence[str], what: str) -> str:
    verb = "are" if len(subjects) > 1 else "is"
    return capitalised(f"{joined(subjects)} {verb} {what}.") if subjects else ""


def joined(words: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
