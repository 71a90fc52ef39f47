"""What a CPU can show of the code for a GPU, and of `make gpu-check`."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.torch_version import TorchVersion

from calib_trainers.learners.ncm import Ncm

from .support import TINY, assert_refused, digits_table

ROOT = Path(__file__).parents[2]


@pytest.fixture
def bare_machine(monkeypatch):
    """The project's modules are imported anew, without the packages that a GPU's machine may lack."""

    def take_own():
        packages = ("calib_cli", "calib_trainers", "benchmarks", "tests")
        return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in packages}

    for name in ("charset_normalizer", "jenkspy", "python_calamine"):
        monkeypatch.setitem(sys.modules, name, None)
    before = take_own()
    yield
    take_own()
    sys.modules.update(before)


def test_the_check_imports_and_trains_on_a_bare_machine(bare_machine, tmp_path):
    importlib.import_module("benchmarks.gpu")
    importlib.import_module("tests.trainers.test_gpu")
    importlib.import_module("tests.serving.test_gpu")
    calib = importlib.import_module("tests.conftest").run_calib
    data = digits_table(tmp_path / "digits.npz")
    arguments = ("--states", 1, "--epochs", 1, "--calibrate", "vs+rc", "--device", "cpu")
    outcome = calib("train", "--dataset", data, *arguments, "--out", tmp_path / "run")
    assert outcome.code == 0, outcome.err


@pytest.mark.parametrize("status", [0, 1])
def test_the_benchmark_runs_however_the_tests_end(tmp_path, status):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\necho "$2"\n[ "$2" != pytest ] || exit {status}\n')
    python.chmod(0o755)
    result = subprocess.run([ROOT / ".ci/gpu-check", python, "cpu"], capture_output=True, text=True)
    assert (result.returncode, result.stdout.split()) == (status, ["pytest", "benchmarks.gpu"])


def test_a_head_computes_without_tf32_whoever_asked_for_it(train, tmp_path, monkeypatch):
    allowed, predict = set(), Ncm.predict

    def watched(*arguments):
        allowed.update([torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32])
        return predict(*arguments)

    monkeypatch.setattr(Ncm, "predict", watched)
    torch.set_float32_matmul_precision("high")
    assert train("--dataset", digits_table(tmp_path / "digits.npz"), "--learner", "ncm").code == 0
    assert allowed == {False}


@pytest.mark.parametrize(
    ("amp", "version", "needed"),
    [("auto", "2.4.1", "2.5"), ("bf16", "2.5.1", "2.6"), ("fp16", "2.7.0", "2.8")],
)
def test_mps_names_the_torch_that_it_needs(train, monkeypatch, amp, version, needed):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "__version__", TorchVersion(version))
    assert_refused(train(*TINY, "--device", "mps", "--amp", amp), f"needs torch {needed}")
