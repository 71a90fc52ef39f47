"""Everything that is not a result goes to stderr from here."""

import logging
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..notices import CalibWarning, counted, logger, printable, without_secrets

_MOST_ALIKE = 2


def say(message: str) -> None:
    with suppress(OSError):  # nobody is listening, which is no reason to stop working
        print("\n".join(map(printable, without_secrets(message).split("\n"))), file=sys.stderr, flush=True)


class _Notes(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._shown:
            self._shown.add(message)
            say(message)


@contextmanager
def talking_on_stderr() -> Iterator[None]:
    """Show each distinct note and warning once, as plain lines. What many files share is only counted."""
    shown: set[str] = set()
    topics: Counter[tuple[str, str]] = Counter()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            if topic := getattr(message, "topic", None):
                topics[topic] += 1
            if not topic or topics[topic] <= _MOST_ALIKE:
                say(f"warning: {message}")

    handler, level = _Notes(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", CalibWarning)
            warnings.showwarning = show
            yield
    finally:
        for (methods, cause), count in topics.items():
            if count > _MOST_ALIKE:
                more = counted(count - _MOST_ALIKE, "more file")
                say(f"warning: {methods}: likewise in {more} ({cause}). Run a file alone to see its own.")
        logger.removeHandler(handler)
        logger.setLevel(level)
