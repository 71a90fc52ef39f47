"""The papers' figures: which belong beside a table's own, and how its runs differ from theirs."""

import csv
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from typing import Any

from ...results.result import PAPERS_FIT, Estimate, Protocol, grouped
from ...results.series import Series, Setup
from ...store.schema import RAW
from ..records import Record

_WITHOUT_MEMORY = ("naive", "joint")
_SUBSETS = ("max_classes", "train_per_class", "test_per_class", "samples_per_domain")


@dataclass(frozen=True)
class Figure:
    setup: Setup
    method: str
    estimates: dict[str, Estimate]  # of the accuracy, and of the ECE where the paper gives it


@cache
def description(paper: str) -> dict[str, Any]:
    return dict(tomllib.loads(_read("papers.toml"))[paper])


@cache
def figures(paper: str) -> list[Figure]:
    settings = description(paper)["settings"]
    protocol = Protocol(settings["protocol"], settings["bins"])
    found: dict[tuple[Setup, str], dict[str, Estimate]] = {}
    for row in csv.DictReader(_read(f"{paper}.csv").splitlines()):
        learner, method = _li_names(row) if paper == "li" else (row["learner"], row["method"])
        setup = Setup(
            paper, protocol, row["dataset"], row.get("imbalance", ""), row.get("memory", ""), learner, ""
        )
        if "std" in row:
            estimate = Estimate(float(row["mean"]), float(row["std"]))
        else:
            estimate = Estimate(float(row["value"]))
        found.setdefault((setup, method), {})[row["metric"]] = estimate
    return [Figure(setup, method, estimates) for (setup, method), estimates in found.items()]


def figures_beside(series: Sequence[Series]) -> list[Figure]:
    """For series that share a table."""
    setup = series[0].setup
    candidates = [figure for figure in figures(setup.paper) if figure.setup.imbalance == setup.imbalance]
    if setup.paper == "li":
        ours = {(one.setup.dataset, _learner(one.setup.learner)) for one in series}
        theirs = [f for f in candidates if (f.setup.dataset, _learner(f.setup.learner)) in ours]
        return [_beside_its_like(figure, series) for figure in theirs]
    # Few can train on Aggarwal et al.'s data, so the nearest rows stand in for a missing one.
    methods = {(one.setup.learner, one.results[0].method) for one in series}
    candidates = [figure for figure in candidates if (figure.setup.learner, figure.method) in methods]
    wanted = set()
    for one in series:
        same_data = [f.setup for f in candidates if f.setup.dataset == one.setup.dataset]
        same_row = [found for found in same_data if found.memory == one.setup.memory]
        wanted |= set(same_row or same_data or [figure.setup for figure in candidates])
    return [figure for figure in candidates if figure.setup in wanted]


def remarks(series: Sequence[Series]) -> list[str]:
    """The credit, then how the series differ from the paper."""
    paper = series[0].setup.paper
    about = description(paper)
    if not figures_beside(series):
        return [f"{about['authors']} give no figures for this data set, imbalance and learner."]
    notes = [f"Paper: {about['authors']}, {about['source']}."]
    setups = {one.setup.title: "; ".join(_differences(one, about)) for one in series}
    for text, titles in grouped(setups, key=setups.__getitem__).items():
        subject = "; ".join(titles) if len(titles) < len(setups) else "all runs"
        if text:
            notes.append(f"Unlike the paper ({subject}): {text}.")
    if paper == "li":
        notes.append(
            "Li et al. calibrate during training, so only joint and the loop: rows compare with theirs."
        )
    elif any(result.confidence != "paper" for one in series for result in one.results):
        notes.append("Their ECEs appear to take a second softmax; --confidence paper does the same.")
    return notes


def figure_record(figure: Figure) -> Record:
    setup = figure.setup
    return {
        "paper": setup.paper,
        "dataset": setup.dataset,
        "imbalance": setup.imbalance or None,
        "memory": int(setup.memory) if setup.memory else None,
        "learner": setup.learner,
        "method": figure.method,
        **{metric: estimate.mean for metric, estimate in figure.estimates.items()},
        **{f"{metric}_sd": estimate.sd for metric, estimate in figure.estimates.items()},
        "bins": setup.protocol.bins,
        "protocol": setup.protocol.name,
    }


def _beside_its_like(figure: Figure, series: Sequence[Series]) -> Figure:
    """In the row of the runs that have the paper's own fit, if there are any."""
    method = f"loop:{figure.method.removeprefix('loop:')} {PAPERS_FIT}"
    has_like = any((one.setup.learner, one.method) == (figure.setup.learner, method) for one in series)
    return replace(figure, method=method) if has_like else figure


def _li_names(row: dict[str, str]) -> tuple[str, str]:
    """Li et al. calibrate while they train. After joint's only state, that is the same as offline."""
    learner, method = row["learner"], row["method"]
    if method == "hr":
        return f"{learner}+HR", RAW
    if method == RAW or learner == "joint":
        return learner, method
    return learner, f"loop:{method}"


def _read(name: str) -> str:
    return (resources.files(__package__) / name).read_text("utf-8")


def _differences(series: Series, about: dict[str, Any]) -> Iterator[str]:
    setup, learner = series.setup, _learner(series.setup.learner)
    known = [figure.setup for figure in figures(setup.paper)]
    if setup.dataset not in {other.dataset for other in known}:
        yield "another data set"
    if any(series.results[0].run.get(key) for key in _SUBSETS):
        yield "a subset of the data"
    if setup.memory not in {other.memory for other in known}:
        yield "another memory size"
    theirs = about["settings"] | about.get("dataset", {}).get(setup.dataset, {})
    theirs |= about.get("learner", {}).get(learner, {})
    ours = {**series.results[0].run, "protocol": setup.protocol.name, "bins": setup.protocol.bins}
    for key, value in theirs.items():
        if ours.get(key) != value and not (key == "memory" and learner in _WITHOUT_MEMORY):
            yield f"{key} {ours.get(key, 'unknown')}, not {value}"


def _learner(label: str) -> str:
    return label.removesuffix("+HR")
