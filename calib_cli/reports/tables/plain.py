"""The default table: one row for each file and method, or for each of their states."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from ...metrics.registry import Values
from ...results.result import Estimate, Result, StateResult, grouped, method_labels, run_key
from .model import (
    INTERVALS,
    MARK,
    OLD_ROWS,
    ROWS,
    UNKNOWN_ROWS,
    Column,
    Quantity,
    ResultTable,
    Row,
    TableCell,
    budget_notes,
    caption,
    count_rows,
    known_keys,
    legend,
    relevant_metrics,
    spends_budget,
)


@dataclass(frozen=True, eq=False)
class _Line:
    labels: tuple[str, ...]
    rivals: object  # lines with the same value compete for the mark
    figures: Values

    def estimate(self, key: str) -> Estimate | None:
        low, high = self.figures.get(f"{key}_low"), self.figures.get(f"{key}_high")
        return Estimate.of([self.figures.get(key)], None if low is None or high is None else (low, high))


def plain_tables(
    results: Sequence[Result], chosen: Sequence[str] = (), *, per_state: bool = False
) -> list[ResultTable]:
    """One for each protocol, since figures under different ones do not compare."""
    if results[0].by is not None:  # a group's methods stand together
        results = [result for rivals in grouped(results, key=run_key).values() for result in rivals]
    return [_table(part, chosen, per_state) for part in grouped(results, key=lambda r: r.protocol).values()]


def _table(results: Sequence[Result], chosen: Sequence[str], per_state: bool) -> ResultTable:
    shared, places = _places([result.file for result in results])
    lines = []
    for result, place, method in zip(results, places, method_labels(results), strict=True):
        mark = MARK * result.beyond_budget
        labels = (*place, result.group or "", method + mark + ("" if result.complete else " (unfinished)"))
        parts: dict[str, StateResult | Result] = {"": result}
        if per_state:
            parts = {str(state.state): state for state in result.states}
        for state, part in parts.items():
            figures = (
                part.metrics
                | part.bounds
                | {ROWS: count_rows(part), OLD_ROWS: part.old_rows, UNKNOWN_ROWS: part.n_unknown}
            )
            lines.append(_Line((*labels, state), (run_key(result), state), figures))
    intervals = results[0].draws is not None
    keys, by = shown_keys(results, chosen), results[0].by
    sentences = [caption(results, keys, per_state=per_state), legend(keys), INTERVALS if intervals else ""]
    cells: dict[_Line, list[TableCell]] = {line: [] for line in lines}
    for rivals in grouped(lines, key=lambda line: line.rivals).values():
        for key in keys:
            ranked = Quantity.of(key).ranked([line.estimate(key) for line in rivals])
            for line, cell in zip(rivals, ranked, strict=True):
                cells[line].append(cell)
    return ResultTable(
        title=shared or "Results",
        stub=("folder", "file", by or "", "method", "state"),
        headings=("folder", "file"),
        columns=[Column(Quantity.of(key).label) for key in keys],
        rows=[Row(line.labels, cells[line]) for line in lines],
        caption=" ".join(filter(None, sentences)),
        notes=budget_notes(results),
        best_within="" if by is None else "group",
    ).without_empty_labels()


def _places(files: Sequence[str]) -> tuple[str, list[tuple[str, str]]]:
    """What all the files' names share, and the folder and name of each where those differ."""
    places = [os.path.split(file) for file in files]
    if len(set(files)) == 1:
        return files[0], [("", "")] * len(files)
    if len({folder for folder, _ in places}) == 1:
        return places[0][0], [("", name) for _, name in places]
    if len({name for _, name in places}) == 1:
        return places[0][1], [(folder or os.curdir, "") for folder, _ in places]
    return "", [(folder or os.curdir, name) for folder, name in places]


def shown_keys(results: Sequence[Result], chosen: Sequence[str]) -> list[str]:
    keys = known_keys(results, chosen) or _usual_keys(results, intervals=results[0].draws is not None)
    return keys if results[0].by is None else [ROWS, *keys]


def _usual_keys(results: Sequence[Result], *, intervals: bool) -> list[str]:
    """Intervals are wide, so the usual metrics that have none make room for them."""
    metrics = relevant_metrics(results)
    keys = [
        m.key for m in metrics if m.when != "always" or (m.in_table and (m.has_interval or not intervals))
    ]
    keys += [UNKNOWN_ROWS] * any(state.n_unknown for result in results for state in result.states)
    return [*keys, OLD_ROWS] if spends_budget(results) else keys
