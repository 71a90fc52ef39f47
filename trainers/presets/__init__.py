"""Presets: the TOML files of this folder."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib import resources
from typing import Any

from calib_cli.errors import unknown

# A run records this. Raise it when a preset gains or loses a key, and list that key in [since] or [until].
EDITION = 4


@dataclass(frozen=True)
class Preset:
    description: str
    default_for: list[str]  # data sets that use it unless told otherwise
    common: dict[str, Any]
    for_own_data: dict[str, Any]  # where calib chose the preset, and nobody asked for its experiment
    by_dataset: dict[str, dict[str, Any]]
    by_learner: dict[str, dict[str, Any]]
    paper_entropy: dict[str, float]  # by learner
    since: dict[str, int]  # SECTION.KEY -> the edition that added it
    until: dict[str, int]  # SECTION.KEY -> the last edition that has it

    def values(
        self, dataset: str, learner: str, edition: int = EDITION, *, own_data: bool = False
    ) -> dict[str, Any]:
        sections = [
            ("settings", self.common),
            ("own_data", self.for_own_data if own_data else {}),
            (dataset, self.by_dataset.get(dataset, {})),
            (learner, self.by_learner.get(learner, {})),
        ]
        return {
            key: value
            for name, section in sections
            for key, value in section.items()
            if self.since.get(f"{name}.{key}", 1) <= edition <= self.until.get(f"{name}.{key}", EDITION)
        }


@cache
def names() -> list[str]:
    files = (file.name for file in resources.files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in files if name.endswith(".toml"))


@cache
def load(name: str) -> Preset:
    if name not in names():
        raise unknown("preset", name, names())
    table = tomllib.loads((resources.files(__name__) / f"{name}.toml").read_text("utf-8"))
    return Preset(
        description=table["description"],
        default_for=table["default_for"],
        common=table["settings"],
        for_own_data=table.get("own_data", {}),
        by_dataset=table.get("dataset", {}),
        by_learner=table.get("learner", {}),
        paper_entropy=table.get("paper_entropy", {}),
        since=table.get("since", {}),
        until=table.get("until", {}),
    )


def default_for(dataset: str) -> str | None:
    return next((name for name in names() if dataset in load(name).default_for), None)
