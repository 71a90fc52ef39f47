"""A comparison as records, and as a table."""

from dataclasses import replace

from ..metrics.bootstrap import LEVEL
from ..notices import counted, some
from ..results.comparison import Comparison
from ..results.result import Estimate, method_labels
from .records import Record, finite
from .tables.model import MARK, Column, Quantity, ResultTable, Row, TableCell, caption, legend

_LEAST_P = 0.001  # just above the least that the bootstrap's resamples can give


def comparison_records(comparison: Comparison) -> list[Record]:
    a, b = comparison.a.results, comparison.b.results
    rows = []
    for found in comparison.differences:
        seeds, states = found.over_seeds, found.over_states
        low, high = found.interval or (None, None)
        low_seeds, high_seeds = seeds.interval if seeds else (None, None)
        figures = {"a": found.a, "b": found.b, "difference": found.b - found.a, "low": low, "high": high}
        rows.append(
            {
                "metric": found.metric,
                **({} if a[0].by is None else {"group": a[0].group, "by": a[0].by}),
                **finite(figures),
                "p_value": found.p_value,
                "p_value_states": states.p_value if states else None,
                "states": comparison.n_states,
                "file_a": ";".join(result.file for result in a),
                "method_a": a[0].method,
                "file_b": ";".join(result.file for result in b),
                "method_b": b[0].method,
                "bins": a[0].protocol.bins,
                "protocol": a[0].protocol.name,
                "low_seeds": low_seeds,
                "high_seeds": high_seeds,
                "p_value_seeds": seeds.p_value if seeds else None,
                "seeds_a": len(a),
                "seeds_b": len(b),
                "paired": comparison.is_paired,
                "beyond_budget_a": comparison.a.beyond_budget,
                "beyond_budget_b": comparison.b.beyond_budget,
            }
        )
    return rows


def comparison_table(comparison: Comparison, *, names_sides: bool = False) -> ResultTable:
    """With seeds it leads with their test, since that over examples takes the trained models as given.

    `names_sides` says in the headings what A and B are, for a table that will lose its title.
    """
    tests = _tests(comparison)
    rows = []
    for found in comparison.differences:
        quantity, seeds, states = Quantity.of(found.metric), found.over_seeds, found.over_states
        over_seeds = seeds.interval if seeds else None
        interval = over_seeds if comparison.has_seeds else found.interval
        cells = [quantity.cell(Estimate(value)) for value in (found.a, found.b)]
        cells.append(quantity.cell(Estimate(found.b - found.a, interval=interval), sign="+"))
        p_values = {
            "p": found.p_value,
            "p, examples": found.p_value,
            "p, seeds": seeds.p_value if seeds else None,
            "p, paper": states.p_value if states else None,
        }
        rows.append(Row((quantity.label,), cells + [_p_cell(p_values[name]) for name in tests]))
    pair = [comparison.a.results[0], comparison.b.results[0]]
    keys = [found.metric for found in comparison.differences]
    return ResultTable(
        title=_title(comparison),
        stub=("metric",),
        columns=[Column(name) for name in (*(_sides(comparison) if names_sides else "AB"), "B - A", *tests)],
        rows=rows,
        caption=" ".join(filter(None, [caption(pair, keys), legend(keys), *tests.values()])),
    )


def _sides(comparison: Comparison) -> list[str]:
    """By their learners and methods as far as those differ, or else by their files."""
    sides = comparison.a, comparison.b
    pairs = [[side.setup.model for side in sides], method_labels([side.results[0] for side in sides])]
    pairs = [pair for pair in pairs if pair[0] != pair[1]] or [[side.results[0].file for side in sides]]
    return [
        f"{letter}: {', '.join(filter(None, words))}{MARK * side.beyond_budget}"
        for letter, side, *words in zip("AB", sides, *pairs, strict=True)
    ]


def _title(comparison: Comparison) -> str:
    sides = comparison.a, comparison.b
    labels = method_labels([side.results[0] for side in sides])
    runs = [some([result.file for result in side.results], 1) for side in sides]
    setups = [replace(side.setup, group="").title for side in sides]
    setups_tell_apart = all(setups) and len(set(setups)) == len(set(runs))
    if comparison.has_seeds and setups_tell_apart:
        runs = setups
    names = [
        f"{letter}: {run}, {label}" + (" (beyond the memory budget)" if side.beyond_budget else "")
        for letter, side, run, label in zip("AB", sides, runs, labels, strict=True)
    ]
    return ". ".join(filter(None, [comparison.a.setup.group, *names]))


def _tests(comparison: Comparison) -> dict[str, str]:
    """The headings of the p-values, and what the caption says of each."""
    if comparison.has_seeds:
        n_a, n_b = len(comparison.a.results), len(comparison.b.results)
        test = (
            f"a t-test on {n_a} pairs of seeds"
            if comparison.is_paired
            else f"Welch's t-test on {n_a} and {n_b} seeds"
        )
        tests = {"p, seeds": f"Brackets hold {LEVEL:.0%} intervals from {test}."}
        if any(found.p_value is not None for found in comparison.differences):
            tests["p, examples"] = (
                "The p-value over examples is from a bootstrap, and ignores the luck of training."
            )
        return tests
    tests = {"p": f"The {LEVEL:.0%} intervals and p are from a bootstrap over the test examples."}
    if any(found.over_states for found in comparison.differences):
        tests["p, paper"] = (
            f"The paper's test is a paired t-test on {counted(comparison.n_states, 'state')}. "
            "They share examples and weights, so it often finds a difference where there is none."
        )
    return tests


def _p_cell(value: float | None) -> TableCell:
    if value is None:
        return TableCell()
    return TableCell(f"{value:.4f}" if value >= _LEAST_P else f"< {_LEAST_P}")
