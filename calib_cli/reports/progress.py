"""Progress on stderr: a bar on a terminal, and a line now and then in a log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from ..notices import note

_SECONDS_BEFORE_BAR = 1.0  # a quick report neither flickers nor pays for importing rich
_SECONDS_BETWEEN_LINES = 30.0


@contextmanager
def progress(activity: str) -> Iterator[Callable[[float], None]]:
    """Yields a function to call, from any thread, with each share of the whole that gets done."""
    lock, done, since = threading.Lock(), 0.0, time.monotonic()
    move_bar: Callable[[float], None] | None = None

    def advance(share: float) -> None:
        nonlocal done, since, move_bar
        with lock:
            done += share
            waited = time.monotonic() - since
            if not sys.stderr.isatty() and move_bar is None:
                if waited > _SECONDS_BETWEEN_LINES:
                    note(f"{activity}: {done:.0%} done.")
                    since += waited
            elif waited > _SECONDS_BEFORE_BAR:
                move_bar = move_bar or stack.enter_context(_bar(activity))
                move_bar(done)

    with ExitStack() as stack:
        yield advance


@contextmanager
def _bar(activity: str) -> Iterator[Callable[[float], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, markup=False, highlight=False)
    with Progress(console=console, transient=True, redirect_stdout=False, speed_estimate_period=600) as bar:
        task = bar.add_task(activity, total=1)
        yield lambda done: bar.update(task, completed=done)
