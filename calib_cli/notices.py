"""What calib says on the side. The command line sends it to stderr; programs get logging and warnings."""

import logging
import re
import warnings
from collections.abc import Sequence

logger = logging.getLogger("calib")

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class CalibWarning(UserWarning):
    """A result was produced, with a caveat."""


def note(message: str) -> None:
    """State something that calib inferred or chose."""
    logger.info(message)


def warn(message: str) -> None:
    warnings.warn(message, CalibWarning, stacklevel=2)


def printable(text: object) -> str:
    """`text` with control characters spelt out, so that a name cannot steer the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def some(items: Sequence[object], most: int = 5) -> str:
    """The first few of `items`, and how many more there are."""
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most} more"


def counted(number: int, singular: str, plural: str | None = None) -> str:
    """For example "1 row" or "1,200 rows"."""
    return f"{number:,} {singular if number == 1 else plural or singular + 's'}"
