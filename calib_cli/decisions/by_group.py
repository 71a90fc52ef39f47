"""A rule's limit for each group of `--per`, or each label, so that its guarantee holds within each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arrays import Ints, Mask, members_of
from ..notices import some
from ..numerics.blocks import Vector
from .conformal import PredictionSets
from .held_out import HeldOut

Fit = Callable[[HeldOut], tuple[Any, dict[str, str]]]  # gives a rule, and warnings by topic


def _limit(rule: Any) -> Vector | float:
    return rule.cuts if isinstance(rule, PredictionSets) else float(rule.threshold)


def sizes_by_group(rows: HeldOut, counted: Mask) -> Vector:
    """How many rows the `counted` ones of each group are worth in a guarantee."""
    assert rows.member is not None
    weights, members = rows.weights[counted], members_of(rows.member[counted], len(rows.group_names))
    return np.array([1e-6 + (weights[own].sum() / weights[own].max() if own.size else 0) for own in members])


def too_few(rows: HeldOut, sizes: Vector, needed: int, guarantee: str, what: str = "validation rows") -> str:
    """Such as "90% coverage takes 9 validation rows a group. 1 of 3 have fewer: b (has 4)"."""
    short = np.flatnonzero(sizes < needed).tolist()
    listing = some([f"{rows.group_names[group]} (has {int(sizes[group]):,})" for group in short], 50)
    weighed = "" if rows.weights.min() == rows.weights.max() else ", counted in rows of their greatest weight"
    return (
        f"{guarantee} takes {needed:,} {what} a {rows.group_noun}{weighed}. {len(short):,} of {len(sizes):,} "
        f"have fewer, and so no guarantee of their own: {listing}."
    )


def limits_by_group(
    rows: HeldOut, fit: Fit, shared: Any, needed: int, guarantee: str, only: int | None = None
) -> tuple[Vector, dict[str, str]]:
    """A limit for each of the G groups and the `shared` rule's for any other, and warnings by topic.

    Groups with fewer than the `needed` rows, of the class `only` if it is given, get one limit together. If
    even together they have fewer, they get the shared one.
    """
    assert rows.member is not None
    counted = np.ones(len(rows), np.bool_) if only is None else rows.labels == only
    sizes, members = sizes_by_group(rows, counted), members_of(rows.member, len(rows.group_names))
    limits, warnings = np.array([_limit(shared)] * (len(sizes) + 1), np.float64), {}
    pools: dict[str, Ints] = {
        rows.group_names[g]: np.array([g]) for g in np.flatnonzero(sizes >= needed).tolist()
    }
    if (short := np.flatnonzero(sizes < needed)).size:
        what = "validation rows" if only is None else "positive validation rows"
        are_enough = rows.size(counted & np.isin(rows.member, short)) + 1e-6 >= needed
        fate = "They share one rule, and its guarantee." if are_enough else "They get the rule of all rows."
        warnings[guarantee] = f"{too_few(rows, sizes, needed, guarantee, what)} {fate}"
        pools |= {f"the {len(short):,} that have too few": short} if are_enough else {}
    by_topic: dict[str, dict[str, str]] = {}
    for name, groups in pools.items():
        rule, caveats = fit(rows.of_groups(groups, np.concatenate([members[g] for g in groups])))
        limits[groups] = _limit(rule)
        for topic, message in caveats.items():
            by_topic.setdefault(topic, {})[name] = message
    for topic, messages in by_topic.items():
        (first, message), *others = messages.items()
        likewise = f" Likewise for {some([name for name, _ in others], 50)}." if others else ""
        warnings[f"{topic} by group"] = f"for {first}, {message}{likewise}"
    return limits, warnings
