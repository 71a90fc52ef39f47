"""`calib import --run`: which imported runs are seeds of one another."""

import numpy as np
import pytest

from tests.made_up import footer

LABELS = np.arange(40) % 4


@pytest.fixture
def imported(calib, tmp_path):
    """Imports a state whose first `n_right` rows of 40 are right."""

    def run(n_right, *settings, to=None, n_classes=4):
        predicted = np.where(np.arange(40) < n_right, LABELS, (LABELS + 1) % 4)
        noise = np.random.default_rng(n_right).random((40, n_classes))
        np.savez(source := tmp_path / "z.npz", logits=3 * np.eye(n_classes)[predicted] - noise, labels=LABELS)
        target = ["--append", to] if to else ["-o", tmp_path / f"runs/{n_right}.parquet"]
        return calib("import", source, *target, *(word for pair in settings for word in ("--run", pair)))

    return run


def cells(calib, *arguments):
    return calib("report", *arguments, "-m", "raw", "--tables", "--format", "json").json


def test_seeds_are_averaged_and_compared(calib, imported, tmp_path):
    for learner, hits in (("foster", [30, 34]), ("icarl", [20, 22])):
        for seed, n_right in enumerate(hits):
            imported(n_right, f"learner={learner}", f"seed={seed}")
    found = cells(calib, tmp_path / "runs", "--rows", "learner")
    assert {cell["learner"]: (cell["runs"], cell["accuracy"]) for cell in found} == {
        "foster": (2, pytest.approx(0.8)),
        "icarl": (2, pytest.approx(0.525)),
    }
    compared = calib("compare", tmp_path / "runs", "--metrics", "accuracy").out
    assert all(word in compared for word in ("foster", "icarl", "80.00", "52.50", "seeds"))


@pytest.mark.parametrize(
    ("first", "second", "n_classes", "shown"),
    [
        ([], ["lr=0.1"], 4, "lr=0.1"),
        (["version=1.1"], ["version=1.10"], 4, "version=1.10"),
        (["environment=day"], ["environment=night"], 4, "environment=night"),
        ([], [], 5, "(classes 5)"),
    ],
)
def test_any_other_difference_keeps_them_apart(calib, imported, tmp_path, first, second, n_classes, shown):
    imported(20, "seed=1", *first)
    imported(30, "seed=2", *second, n_classes=n_classes)
    found = cells(calib, tmp_path / "runs")
    assert [cell["runs"] for cell in found] == [1, 1]
    assert shown in [cell["variant"] for cell in found]


def test_settings_outlast_appending_and_calibrating(calib, imported):
    (run,) = imported(20, "learner=foster", "seed=1", "wa=true").paths
    imported(22, to=run)
    imported(24, "seed=1", "lr=0.1", to=run)
    before, refused = run.read_bytes(), imported(26, "seed=2", to=run)
    assert (refused.code, run.read_bytes()) == (2, before)
    assert "has seed=1, not 2" in refused.err
    (copy,) = calib("apply", run, "-m", "ts", "--holdout", "0.5").paths
    assert footer(copy)["run"] == {"learner": "foster", "seed": 1, "wa": True, "lr": 0.1}


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        (["foster"], "KEY=VALUE"),
        (["seed="], "KEY=VALUE"),
        (["learner=foster,seed=1"], "Repeat it"),
        (["seed=1", "seed=2"], "twice"),
        (["method=foster"], "such as learner"),
    ],
)
def test_refusals(imported, settings, words):
    refused = imported(20, *settings)
    assert refused.code == 2
    assert words in refused.err
