"""Fixtures for every test: the command line in process, and the real data where it is present."""

import io
import json
import os
import pickle
import shutil
import signal
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from calib_cli.main import run
from tests.made_up import record_run

ROOT = Path(__file__).parents[1]

# A shell makes background jobs ignore Ctrl-C. The processes that tests start inherit that, but not a handler.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@dataclass
class Outcome:
    code: int
    raw: bytes
    err: str

    @property
    def out(self):
        return self.raw.decode()

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    @property
    def paths(self):
        assert self.code == 0, self.err
        return [Path(line) for line in self.out.splitlines()]


def run_calib(*arguments, stdin=None):
    """Run a command line. `stdin` is piped in; without it stdin is the null device."""
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), io.StringIO()
    with Path(os.devnull).open() if stdin is None else tempfile.TemporaryFile("w+") as source:
        if stdin is not None:
            source.buffer.write(stdin.encode() if isinstance(stdin, str) else stdin)
            source.seek(0)
        with mock.patch.object(sys, "stdin", source), redirect_stdout(out), redirect_stderr(err):
            code = run([str(argument) for argument in arguments])
    out.flush()
    return Outcome(code, out.buffer.getvalue(), err.getvalue())


@pytest.fixture(scope="session")
def calib():
    return run_calib


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the real images and logits in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def sample():
    """A real five-state run on Fashion-MNIST. Tests that write beside it must copy it first."""
    return ROOT / "sample_data" / "logits.parquet"


@pytest.fixture(scope="session")
def _made_up_run(tmp_path_factory):
    return record_run(tmp_path_factory.mktemp("made-up") / "logits.parquet")


@pytest.fixture
def run_file(_made_up_run, tmp_path):
    """This test's own copy of a made-up run of three states with two classes each."""
    return Path(shutil.copy(_made_up_run, tmp_path))


@pytest.fixture(scope="session")
def densenet(shared):
    """Validation logits and labels, then test logits and labels, of a DenseNet-40 on CIFAR-10."""
    with (shared / "data/logits/densenet40_cifar10/logits.p").open("rb") as file:
        (val_logits, val_labels), (test_logits, test_labels) = pickle.load(file)
    return val_logits, val_labels.ravel(), test_logits, test_labels.ravel()


@pytest.fixture(scope="session")
def resnet20(shared):
    """The same four arrays of a ResNet-20 on CIFAR-100: its test rows, dealt into two halves."""
    folder = shared / "data/logits/resnet20_cifar100"
    logits, labels = np.load(folder / "scores.npy"), np.load(folder / "targets.npy")
    return logits[::2], labels[::2], logits[1::2], labels[1::2]
