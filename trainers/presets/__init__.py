"""Presets: the TOML files of this folder."""

import tomllib
from dataclasses import dataclass
from importlib import resources
from typing import Any

from calib_cli.errors import unknown


@dataclass(frozen=True)
class Preset:
    description: str
    default_for: list[str]  # data sets that use it unless told otherwise
    common: dict[str, Any]
    by_dataset: dict[str, dict[str, Any]]
    by_learner: dict[str, dict[str, Any]]
    paper_entropy: dict[str, float]  # by learner

    def values(self, dataset: str, learner: str) -> dict[str, Any]:
        return self.common | self.by_dataset.get(dataset, {}) | self.by_learner.get(learner, {})


def names() -> list[str]:
    files = (file.name for file in resources.files(__name__).iterdir())
    return sorted(name.removesuffix(".toml") for name in files if name.endswith(".toml"))


def load(name: str) -> Preset:
    if name not in names():
        raise unknown("preset", name, names())
    table = tomllib.loads((resources.files(__name__) / f"{name}.toml").read_text("utf-8"))
    return Preset(
        description=table["description"],
        default_for=table["default_for"],
        common=table["settings"],
        by_dataset=table.get("dataset", {}),
        by_learner=table.get("learner", {}),
        paper_entropy=table.get("paper_entropy", {}),
    )


def default_for(dataset: str) -> str | None:
    return next((name for name in names() if dataset in load(name).default_for), None)
