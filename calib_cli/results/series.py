"""Averaging over seeds, and naming what is left so that the names show whatever differs."""

import zlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise, product
from typing import TypeVar

from ..metrics.bootstrap import Draws
from ..metrics.registry import METRICS, interval, mean_of_known
from ..notices import warn
from ..store.schema import RAW
from .result import (
    Estimate,
    Protocol,
    Result,
    grouped,
    method_key,
    method_labels,
    paper_of,
    run_key,
    run_settings,
)

T = TypeVar("T")
Traits = dict[str, str]

# What tells runs apart though nobody set it, and the word that a label has for it.
INTERNAL = {
    "plugin_digests": "code",
    "data_digest": "data",
    "scored_states": "states",
    "scored_classes": "classes",
}
# The settings that each layout spells out in its titles and rows.
_AXES = {"aggarwal": ("imbalance", "memory"), "li": ()}
_KEEP_RANKING = {RAW, "ts", "ets", "current", "mem", "rc"}  # steps, and the rows that they are fitted on


@dataclass(frozen=True)
class Setup:
    """A way of training and scoring, whose methods can be compared with each other."""

    paper: str
    protocol: Protocol
    dataset: str
    imbalance: str  # this and `memory` are empty unless the paper's layout has a place for them
    memory: str
    learner: str
    variant: str  # whatever else sets it apart from a run of the same learner on the same data
    group: str = ""  # of the test rows, such as "sex=Female"

    @property
    def model(self) -> str:
        return " ".join(filter(None, [self.learner, self.variant]))

    @property
    def scenario(self) -> str:
        imbalance = {"": "", "none": "balanced"}.get(self.imbalance, f"{self.imbalance} imbalance")
        return ", ".join(filter(None, [self.dataset, imbalance, self.memory and f"memory {self.memory}"]))

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.model, self.scenario, self.group]))


@dataclass(frozen=True)
class Series:
    """One method on the runs of one set-up, which differ in nothing but their seed."""

    setup: Setup
    method: str
    results: list[Result]

    @property
    def is_uncalibrated(self) -> bool:
        return self.results[0].method == RAW and not self.results[0].run.get("calibrate")

    @cached_property
    def draws(self) -> Draws | None:
        parts = [result.draws for result in self.results if result.draws is not None]
        return Draws.mean(parts) if parts else None

    @property
    def old_rows(self) -> int:
        """The most that any state's fit used."""
        return max(r.old_rows for r in self.results)

    @property
    def beyond_budget(self) -> bool:
        return any(result.beyond_budget for result in self.results)

    def less(self, other: "Series") -> Draws | None:
        """Draws of the difference. Runs are subtracted before they are averaged, while their rows pair up."""
        ours, theirs = self.results, other.results
        pairs = zip(ours, theirs, strict=True) if len(ours) == len(theirs) else product(ours, theirs)
        differences = [draws for b, a in pairs if (draws := _difference(a, b))]
        return Draws.mean(differences) if differences else None

    def estimate(self, metric: str) -> Estimate | None:
        return Estimate.of(
            [result.metrics.get(metric) for result in self.results], interval(self.draws, metric)
        )

    def mean(self, metric: str) -> float | None:
        return mean_of_known([result.metrics.get(metric) for result in self.results])


def _difference(a: Result, b: Result) -> Draws | None:
    """Of b less a."""
    if a.draws is None or b.draws is None:
        return None
    if all(b.draws.agrees_with(a.draws, key) for key in ("nll", "ece")):  # they are the same scores
        return b.draws.less(a.draws, same_model=True, unmoved=METRICS.keys())
    same_model = a.source == b.source
    shared = ["labels"]
    if same_model:  # a calibration that reorders none of these rows is monotone
        shared += ["row ranking"]
    if same_model and _keeps_ranking(a) and _keeps_ranking(b):
        shared += ["class ranking"]
    unmoved = [key for key, metric in METRICS.items() if metric.depends_on in shared]
    return b.draws.less(a.draws, same_model=same_model, unmoved=unmoved)


def _keeps_ranking(result: Result) -> bool:
    """Whether each row's classes are in the raw model's order, whatever was fitted."""
    is_multi_label = "macro_nll" in result.metrics
    has_offsets = "prior=" in result.settings or "per=" in result.settings or is_multi_label
    return set(result.method.split("+")) <= _KEEP_RANKING and not has_offsets


def into_series(results: Sequence[Result]) -> list[Series]:
    groups = grouped(
        zip(_setups(results), method_labels(results), results, strict=True), key=lambda item: item[:2]
    )
    return [
        Series(setup, method, _one_a_seed([result for *_, result in members]))
        for (setup, method), members in groups.items()
    ]


def unlabelled_differences(series: Sequence[Series]) -> list[str]:
    """Settings that differ between learners on one data set, which their labels leave unsaid."""
    said = {
        "seed",
        "learner",
        "entropy",
        "calibrate",
        "keep_calibrator",
        "data_digest",
        *_AXES[series[0].setup.paper],
    }
    keys: dict[str, None] = {}
    for members in grouped(series, key=lambda one: one.setup.dataset).values():
        runs = [run_settings(one.results[0]) for one in members if one.setup.learner]
        for key in _varying(runs, said):
            if not all(f"{key}=" in one.setup.variant for one in members):
                keys[key] = None
    return list(keys)


def _one_a_seed(results: list[Result]) -> list[Result]:
    by_seed = grouped(results, key=lambda result: run_settings(result).get("seed"))
    for first, *repeats in by_seed.values():
        for repeat in repeats:
            warn(
                f"{repeat.file} has the settings and seed of {first.file}, but other results. "
                "Tables and plots count only the first."
            )
    return [first for first, *_ in by_seed.values()]


def _setups(results: Sequence[Result]) -> list[Setup]:
    papers = [paper_of(result.run, result.protocol) for result in results]
    everything = [_traits(result, name) for result, name in zip(results, _run_names(results), strict=True)]
    places = [
        (paper, t.get("dataset"), t.get("learner")) for paper, t in zip(papers, everything, strict=True)
    ]
    # Learners have their own schedules and data sets their own networks, so only these are like for like.
    peers = grouped(zip(places, everything, strict=True), key=lambda item: item[0])
    varying = {place: _varying([t for _, t in members], _AXES[place[0]]) for place, members in peers.items()}
    setups = []
    for result, paper, place, traits in zip(results, papers, places, everything, strict=True):
        imbalance, memory = (traits.get(key, "") if _AXES[paper] else "" for key in _AXES["aggarwal"])
        words = [_in_words(key, traits.get(key, "unset")) for key in varying[place]]
        if "file" in traits:
            words.append(traits["file"])
        if result.is_weighted:
            words.append("(weighted)")
        if not result.complete:
            words.append("(unfinished)")
        dataset, learner = traits.get("dataset", ""), traits.get("learner", "")
        variant = " ".join(words)
        setups.append(
            Setup(paper, result.protocol, dataset, imbalance, memory, learner, variant, result.slice)
        )
    return setups


def _in_words(key: str, value: str) -> str:
    """Runs of two versions of a plugin become, say, "(code 1a2b3c)" and "(code 4d5e6f)"."""
    if key not in INTERNAL:
        return f"{key}={value}"
    short = f"{zlib.crc32(value.encode()):08x}"[:6] if "digest" in key else value
    return f"({INTERNAL[key]} {short})"


def _traits(result: Result, run_name: str) -> Traits:
    """What a result's set-up consists of. Calibration in the loop is left to the method's name."""
    traits = run_settings(result)
    if traits.pop("seed", None) is None:  # nothing says that it is one of several repetitions
        traits["file"] = run_name
    for key in ("calibrate", "calibrator_fit", "calibrator_lr"):
        traits.pop(key, None)
    if result.run.get("calibrate") and "keep_calibrator" in traits:
        traits["keep_calibrator"] = "true"
    if result.run.get("entropy"):
        traits["learner"] = traits.get("learner", "") + "+HR"
    # The settings of an imported run are whatever its user named, so the rows have their say too.
    return traits | {
        "scored_states": _ranges([state.state for state in result.states]),
        "scored_classes": _increments([len(state.classes.names) for state in result.states]),
    }


def _varying(peers: Sequence[Traits], shown_elsewhere: Collection[str]) -> list[str]:
    """The settings in which `peers` differ, leaving out what merely follows from the others."""
    keys = [key for key in dict.fromkeys(key for traits in peers for key in traits) if key != "file"]
    consequences = [key for key in ("data_digest", "scored_states", "scored_classes") if key in keys]
    chosen = [key for key in keys if key not in consequences and len({t.get(key) for t in peers}) > 1]

    def kinds(among: Sequence[str]) -> int:
        return len({tuple(traits.get(key) for key in ("file", *among)) for traits in peers})

    for key in consequences:
        if kinds([*chosen, key]) > kinds(chosen):
            chosen.append(key)
    return [key for key in chosen if key not in shown_elsewhere]


def _run_names(results: Sequence[Result]) -> list[str]:
    """A file's name for each result: that of its raw file, where the report has it."""
    names = {}
    for key, members in grouped(results, key=run_key).items():
        if len({method_key(result) for result in members}) == len(members):  # else they are not one run
            names[key] = next((result for result in members if result.method == RAW), members[0]).file
    return [names.get(run_key(result), result.file) for result in results]


def _ranges(numbers: Sequence[int]) -> str:
    is_unbroken = len(numbers) > 1 and numbers[-1] - numbers[0] == len(numbers) - 1
    return f"{numbers[0]}-{numbers[-1]}" if is_unbroken else ",".join(map(str, numbers))


def _increments(totals: Sequence[int]) -> str:
    """Such as "50+5x10" for 50, 60, ... 100."""
    steps = [after - before for before, after in pairwise([0, *totals]) if after != before]
    repeats = [(len(list(alike)), step) for step, alike in groupby(steps)]
    return "+".join(f"{n}x{step}" if n > 1 else str(step) for n, step in repeats)
