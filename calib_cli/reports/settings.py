"""How results are named: by their run's settings and their method.

A method that had to go beyond the memory budget ran under another name, which `AskedNames` takes back.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from ..calibrators.registry import CALIBRATORS
from ..errors import unknown
from ..results.result import Result, grouped, run_settings
from ..results.series import INTERNAL, Series
from .options import Layout, names_in
from .records import Record, series_record

T = TypeVar("T")
Settings = dict[str, str]

METRIC = "metric"  # named like a setting, so that the metrics can go down the rows


def shown_settings(result: Result) -> Settings:
    return {key: value for key, value in run_settings(result).items() if key not in INTERNAL}


class AskedNames:
    """Where a run kept no validation rows, blend runs as blend+rc. Across runs it is still one method."""

    def __init__(self, series: Sequence[Series]) -> None:
        setups = [{one.method for one in part} for part in grouped(series, key=lambda s: s.setup).values()]
        self._asked: dict[str, str] = {}
        labels = dict.fromkeys(one.method for one in series)
        for alike in grouped(labels, key=_without_rows).values():
            asked = min(alike, key=lambda label: label.count("+rc"))
            were_each_asked_for = any(len(setup.intersection(alike)) > 1 for setup in setups)
            if _reads_the_memory(asked) and not were_each_asked_for:
                self._asked |= {label: asked for label in alike if label.count("+rc") > asked.count("+rc")}

    def __call__(self, series: Series) -> str:
        return self._asked.get(series.method, series.method)


def _words(label: str) -> list[str]:
    return re.findall(r"[^+(), ]+", label)


def _without_rows(label: str) -> tuple[str, ...]:
    """A method's steps and settings, but for the scope of its rows and the settings of a replay buffer."""
    return tuple(word for word in _words(label) if not re.fullmatch(r"rc|mem|(rc_\w+|seed)=.*", word))


def _reads_the_memory(label: str) -> bool:
    scopes = [CALIBRATORS[word].needs.scope if word in CALIBRATORS else word for word in _words(label)]
    return "mem" in scopes and not label.startswith("loop:")


def settings_of(series: Sequence[Series], named: Collection[str]) -> list[Settings]:
    """As text, with a seed only where a series has just one. Some series must have each of the `named`."""
    asked = AskedNames(series)
    settings = [_settings(one) | {"method": asked(one)} for one in series]
    known = {METRIC, *(key for own in settings for key in own)}
    if wrong := [key for key in named if key not in known]:
        raise unknown("setting", wrong[0], sorted(known | {"seed"} - {wrong[0]}))
    return settings


def shaped_records(series: Sequence[Series], layout: Layout) -> list[Record]:
    """Records have no layout, but they gain the settings that it names."""
    series = by_seed(series, layout.settings)
    settings_of(series, layout.settings)  # refuses one that no series has
    rows = []
    for one in series:
        row, run = series_record(one, layout.metric_keys), _as_typed(one.results[0].run)
        rows.append(row | {key: run.get(key) for key in layout.settings if key not in (*row, METRIC)})
    return rows


def by_seed(series: Sequence[Series], named: Collection[str]) -> list[Series]:
    """Not averaged after all, if the seed is one of the `named` settings."""
    if "seed" not in named:
        return list(series)
    return [replace(one, results=[result]) for one in series for result in one.results]


def _settings(series: Series) -> Settings:
    first = series.results[0]
    settings = _as_typed(shown_settings(first))
    has_seed = first.run.get("seed") is not None
    if len(series.results) > 1:
        del settings["seed"]
    known = {
        "learner": series.setup.learner,
        "paper": series.setup.paper,
        "protocol": first.protocol.name,
        "group": series.setup.group,
        "variant" if has_seed else "file": series.setup.variant,  # without a seed, that holds its name
    }
    return settings | {key: value for key, value in known.items() if value}


def _as_typed(settings: Mapping[str, T]) -> dict[str, T]:
    """Under the names that flags can give, such as lr for LR, unless another setting has that name."""
    typed = {key: "_".join(names_in(key)) for key in settings}
    names = list(typed.values())
    return {typed[key] if names.count(typed[key]) == 1 else key: value for key, value in settings.items()}
