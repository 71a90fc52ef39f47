"""Running calib as a real process, for the tests that need signals, pipes or limits."""

import os
import subprocess
import sys
import time

CALIB = [sys.executable, "-m", "calib_cli"]


def start(*arguments, **options):
    defaults = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
        "text": True,
    }
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    return subprocess.Popen([*CALIB, *map(str, arguments)], **{**defaults, "env": environment, **options})


def wait_for(condition, seconds=120):
    """The first true value of `condition`. The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.002)
    return value
