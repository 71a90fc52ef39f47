"""`calib methods`."""

import json
from dataclasses import asdict
from importlib import import_module
from typing import Any

from ..errors import choice
from .common import TableOrJson, print_columns

_TRAINING_CATALOG = "calib_trainers.catalog"  # by name, since calib_cli does not depend on the trainers


def methods(format_: TableOrJson = "table") -> None:
    """List the calibrators, learners, data sets, networks and presets.

    \b
    Example:
      calib methods --format json
    """
    choice("format", format_, ("table", "json"))
    calibrators = _calibrators()
    training: dict[str, dict[str, str]] = import_module(_TRAINING_CATALOG).catalog()
    if format_ == "json":
        listed = {
            group: [{"name": name, "description": text} for name, text in entries.items()]
            for group, entries in training.items()
        }
        print(json.dumps({"calibrators": calibrators, **listed}, indent=2))
        return
    rows = [(entry["name"], entry["scope"] or "-", _sentence(entry)) for entry in calibrators]
    print_columns([("CALIBRATORS", "FITS ON", "DOES"), *rows])
    print("Chain them with +, and choose the rows with +rc or +mem, as in th+ts+mem.")
    for group, entries in training.items():
        print(f"\n{group.upper()}")
        print_columns(entries.items())


def _calibrators() -> list[dict[str, Any]]:
    from ..calibrators.registry import ALIASES, CALIBRATORS

    return [
        {
            "name": name,
            "aliases": [alias for alias, usual in ALIASES.items() if usual == name],
            "description": (kind.__doc__ or "").partition("\n")[0],
            "scope": kind.needs.gallery if "rows" in kind.needs.optional else kind.needs.scope,
            "needs": kind.needs.describe(),
            "settings": asdict(kind()),
        }
        for name, kind in CALIBRATORS.items()
    ]


def _sentence(entry: dict[str, Any]) -> str:
    sentences = [entry["description"]]
    if entry["needs"]:
        sentences.append(f"Needs {', '.join(entry['needs'])}.")
    if entry["settings"]:
        sentences.append(
            f"Settings: {', '.join(f'{key}={value}' for key, value in entry['settings'].items())}."
        )
    if aliases := " or ".join(entry["aliases"]):
        sentences.append(
            f"As {aliases}, it fits on held-out rows."
            if entry["scope"] == "train"
            else f"Also called {aliases}."
        )
    return " ".join(sentences)
