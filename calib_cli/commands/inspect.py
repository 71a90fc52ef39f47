"""`calib inspect`."""

import json
from collections.abc import Mapping
from itertools import groupby
from typing import Any

from ..errors import AmbiguityError, choice
from ..notices import some
from ..options import ReadOptions
from .common import File, TableOrJson, print_columns
from .paths import one_input

_MOST_SCORES = 20
_STATE_COLUMNS = ("state", "classes", "new_classes", "train", "val", "test")
_UNLESS_ZERO = ("kept", "unlabelled", "unknown_rows")


def inspect(file: File = None, *, format_: TableOrJson = "table", reading: ReadOptions) -> None:
    """Check a file; show its columns and the methods it supports.

    \b
    Example:
      calib inspect logits.parquet
    """
    from ..pipeline.description import describe

    choice("format", format_, ("table", "json"))
    with one_input(file) as given:
        try:
            description = describe(given, reading)
        except AmbiguityError as question:
            if format_ == "json":
                print(json.dumps({"file": given.name, "roles": question.roles}, indent=2))
            else:
                _print_roles(question.roles)
            raise
    if format_ == "json":
        print(json.dumps(description, indent=2))
    else:
        _print(description)


def _print(description: dict[str, Any]) -> None:
    from ..results.result import grouped
    from ..results.series import INTERNAL

    settings = {key: value for key, value in description["run"].items() if key not in INTERNAL}
    run = {key: value for key, value in settings.items() if not isinstance(value, dict | None)}
    classes = "classes", f"{description['classes']:,}: {some(description['class_names'], 10)}"
    if labels := description.get("label_names"):
        classes = "labels", f"{len(labels):,}: {some(labels, 10)}. Below, an example is a row for each"
    print_columns(
        [
            ("file", description["file"]),
            ("format", f"{description['format']}, {'complete' if description['complete'] else 'unfinished'}"),
            ("method", description["method"]),
            ("protocol", description["protocol"]),
            classes,
            ("features", description["features"] or "none"),
            ("run", " ".join(f"{key}={value}" for key, value in run.items()) or "not recorded"),
        ]
    )
    print()
    _print_roles(description["roles"])
    print()
    counts = [*_STATE_COLUMNS, *(key for key in _UNLESS_ZERO if any(s[key] for s in description["states"]))]
    header = [*(name.replace("_", " ") for name in counts), "class counts"]
    rows = [
        [*(f"{state[name]:,}" for name in counts), _span(state["class_counts"])]
        for state in description["states"]
    ]
    print_columns([header, *rows], numeric=True)
    print()
    reasons = description["unsupported"] | description["unsuited"]
    alike = grouped(reasons, key=lambda name: reasons[name].replace(f"{name} needs", "needs", 1))
    refused = [(f"not {', '.join(names)}", reason) for reason, names in alike.items()]
    print_columns([("supports", ", ".join(description["supported"])), *refused])


def _print_roles(roles: Mapping[str, str]) -> None:
    """A long run of scores takes one line."""
    rows = [("column", "role")]
    for role, group in groupby(roles, roles.get):
        names = list(group)
        is_long = len(names) > _MOST_SCORES and "score" in str(role)
        rows += [(name, str(role)) for name in ([f"{names[0]} to {names[-1]}"] if is_long else names)]
    print_columns(rows)


def _span(counts: list[float] | None) -> str:
    return "unknown" if counts is None else f"{min(counts):,.0f} to {max(counts):,.0f}"
