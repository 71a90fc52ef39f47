"""Timing, peak memory and Markdown tables."""

import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
CALIB = [str(Path(sys.executable).with_name("calib"))]


def best_time(function: Callable[[], T], *, trials: int = 5, patience: float = 4.0) -> tuple[float, T]:
    """The shortest of up to `trials` calls, and the result. No call starts after `patience` seconds."""
    times: list[float] = []
    while len(times) < trials and sum(times) < patience:
        start = time.perf_counter()
        result = function()
        times.append(time.perf_counter() - start)
    return min(times), result


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_bytes: int

    @property
    def megabytes(self) -> str:
        return f"{self.peak_bytes / 1e6:,.0f} MB"


# A child's peak memory starts at its parent's, so a small process of its own starts and measures it.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run_command(command: Sequence[object], *, trials: int = 1) -> Usage:
    """The shortest wall time of a whole process, start-up included, and its largest resident memory."""
    usages = []
    for _ in range(trials):
        launch = [sys.executable, "-c", _LAUNCHER, *map(str, command)]
        done = subprocess.run(launch, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr}")
        seconds, peak = done.stdout.split()
        usages.append(Usage(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024)))
    return Usage(min(usage.seconds for usage in usages), max(usage.peak_bytes for usage in usages))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Row by row, as each is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{' --- |' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.0995 else f"{value:.3g} s"
