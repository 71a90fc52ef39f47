"""The docs' table of metrics, from the registry. `python -m tests.metrics.listing` rewrites it."""

import re
from collections import defaultdict
from pathlib import Path

from calib_cli.metrics.registry import METRICS

PAGE = Path(__file__).parents[2] / "docs/metrics.md"


def families():
    """Each metric's key, with those of its variants for old rows, new rows and the mean over labels."""
    found = defaultdict(list)
    for key in METRICS:
        plain = re.sub(r"^(old|new|macro)_", "", key)
        found[plain if plain in METRICS else key].append(key)
    return found


def marked(key):
    return f"`{key}`" + "¹" * METRICS[key].has_interval + "²" * (METRICS[key].when == "on request")


def render():
    rows = "".join(
        f"| {', '.join(map(marked, keys))} | {METRICS[key].__doc__.splitlines()[0]} |\n"
        for key, keys in families().items()
    )
    page, found = re.subn(
        r"(\| Key \| Meaning \|\n.*\n)(\|.*\n)*", lambda old: old[1] + rows, PAGE.read_text("utf-8"), count=1
    )
    assert found == 1
    return page


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
