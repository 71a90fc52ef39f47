"""Results in the layouts of Aggarwal et al.'s and Li et al.'s tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from ...metrics.base import PERCENT
from ...results.result import Estimate, grouped
from ...results.series import INTERNAL, Series, Setup, unlabelled_differences
from ..published.figures import Figure, figures_beside, remarks
from .model import (
    INTERVALS,
    MARK,
    OLD_ROWS,
    Column,
    Quantity,
    ResultTable,
    Row,
    TableCell,
    budget_notes,
    capitalised,
    caption,
    headline_keys,
    spends_budget,
)

_OLD_ROWS_LEGEND = "The most rows of earlier states that a method was fitted on in any state."
_DIGITS = {"aggarwal": 1, "li": 2}  # as each paper prints them
_STUBS = {"aggarwal": ("memory", "data set", "source"), "li": ("learner", "method")}
_LEARNERS = ("icarl", "lucir", "bic", "ft", "joint", "derpp", "replay", "naive")  # in the papers' order


@dataclass(frozen=True)
class _Entry:
    """A cell, and where it goes."""

    row: tuple[str, ...]
    column: Column
    rivals: object  # entries with the same value compete for the mark
    estimate: Estimate | None
    beyond_budget: bool = False


def paper_tables(
    series: Sequence[Series], chosen: Sequence[str] = (), *, published: bool = False
) -> list[ResultTable]:
    """A table for each metric, or for each of the `chosen`."""
    tables = []
    for part in sections(series):
        figures = figures_beside(part) if published else []
        results = [result for one in part for result in one.results]
        keys = headline_keys(results, chosen)
        annotated = "ece" if "ece" in keys else keys[-1]
        if spends_budget(results):
            keys.append(OLD_ROWS)
        for key in keys:
            table = _table(part, key, [figure for figure in figures if key in figure.estimates])
            notes = budget_notes(part) + (_notes(part, published) if key == annotated else [])
            tables.append(replace(table, notes=notes))
    return tables


def _notes(series: Sequence[Series], published: bool) -> list[str]:
    keys = [key for key in unlabelled_differences(series) if key not in INTERNAL]
    notes = [f"The learners also differ in {', '.join(keys)}."] if keys else []
    return notes + (remarks(series) if published else [])


def sections(series: Iterable[Series]) -> list[list[Series]]:
    """The series that share their tables, in the order of those tables and of their rows and columns."""
    parts = grouped(
        series, key=lambda one: (one.setup.paper, one.setup.imbalance, one.setup.protocol, one.setup.group)
    )
    return [
        sorted(parts[key], key=lambda one: (_learner_order(one.setup), not one.is_uncalibrated))
        for key in sorted(parts, key=lambda key: key[:2])
    ]


def _learner_order(setup: Setup) -> tuple[int, str]:
    learner = setup.learner.removesuffix("+HR")
    return _LEARNERS.index(learner) if learner in _LEARNERS else len(_LEARNERS), setup.model


def _table(series: Sequence[Series], key: str, figures: Sequence[Figure]) -> ResultTable:
    setup = series[0].setup
    entries = [_entry(one, key, "ours" if figures else "") for one in series]
    entries += [_place(figure.setup, figure.method, "paper", figure.estimates[key]) for figure in figures]
    quantity, title, legend = Quantity.of(key), "Old-class rows used", [_OLD_ROWS_LEGEND]
    results = [result for one in series for result in one.results]
    if key != OLD_ROWS:
        title, legend = capitalised(quantity.heading), [caption(results, [key]), quantity.legend]
        if quantity.unit == PERCENT:
            quantity = replace(quantity, unit=replace(PERCENT, digits=_DIGITS[setup.paper]))
    cells: dict[tuple[tuple[str, ...], Column], TableCell] = {}
    for rivals in grouped(entries, key=lambda entry: entry.rivals).values():
        ranked = quantity.ranked([entry.estimate for entry in rivals])
        for entry, cell in zip(rivals, ranked, strict=True):
            cells[entry.row, entry.column] = replace(cell, mark=MARK * entry.beyond_budget)
    rows, columns = _arranged(setup.paper, entries)
    estimates = [entry.estimate for entry in entries if entry.estimate is not None]
    if any(estimate.sd is not None for estimate in estimates):
        legend.append("Mean ± standard deviation (seeds).")
    if any(estimate.interval for estimate in estimates):
        legend.append(INTERVALS)
    scenario = replace(setup, dataset="", memory="").scenario
    return ResultTable(
        title=", ".join(filter(None, [title, scenario, setup.group])),
        stub=_STUBS[setup.paper],
        headings=("learner",),
        columns=columns,
        rows=[Row(row, [cells.get((row, column), TableCell()) for column in columns]) for row in rows],
        caption=" ".join(filter(None, legend)),
    ).without_empty_labels()


def _entry(series: Series, key: str, source: str) -> _Entry:
    estimate = Estimate.of([series.old_rows]) if key == OLD_ROWS else series.estimate(key)
    entry = _place(series.setup, series.method, source, estimate, series.results[0].reach)
    return replace(entry, beyond_budget=series.beyond_budget)


def _place(setup: Setup, method: str, source: str, estimate: Estimate | None, reach: object = None) -> _Entry:
    if setup.paper == "aggarwal":
        row = (setup.memory, setup.dataset, source)
        return _Entry(row, Column(method, setup.model), (row, reach), estimate)
    column = Column(source, setup.dataset) if source else Column(setup.dataset or "test")
    # Li et al. mark the best of each learner, counting entropy regularisation among its methods.
    learner = setup.learner.removesuffix("+HR") or setup.model
    return _Entry((setup.model, method), column, (learner, column, reach), estimate)


def _arranged(paper: str, entries: Sequence[_Entry]) -> tuple[list[tuple[str, ...]], list[Column]]:
    """Rows and columns in order of appearance, with those under one heading together."""
    rows, columns = dict.fromkeys(e.row for e in entries), dict.fromkeys(e.column for e in entries)
    together = [column for group in grouped(columns, key=lambda c: c.group).values() for column in group]
    if paper == "aggarwal":
        return sorted(rows, key=lambda row: (len(row[0]), row)), together  # shorter numbers are smaller
    learners = grouped(rows, key=lambda row: row[0].removesuffix("+HR"))
    return [row for group in learners.values() for row in sorted(group, key=lambda row: row[0])], together
