"""Which runs are averaged, which are kept apart, and which count once."""

import shutil

import numpy as np
import pytest

from tests.reports.runs import AGGARWAL, LI, accuracy_of, write_run


def cells(calib, *arguments):
    return calib("report", *arguments, "--tables", "--format", "json").json


def test_seeds_become_a_mean_and_a_standard_deviation(calib, seeds):
    accuracies = [np.mean([accuracy_of(path, state) for state in (1, 2)]) for path in seeds]
    mean, sd = np.mean(accuracies), np.std(accuracies, ddof=1)
    (cell,) = cells(calib, *seeds, "-m", "raw")
    assert (cell["runs"], cell["accuracy"], cell["accuracy_sd"]) == pytest.approx((3, mean, sd))
    assert f"{100 * mean:.1f} +- {100 * sd:.1f} (3)" in calib("report", *seeds, "--tables", "-m", "raw").out


def test_versions_and_hardware_do_not_keep_seeds_apart(calib, tmp_path):
    for n in range(2):
        circumstances = {"versions": {"torch": n}, "environment": {"threads": n}}
        write_run(tmp_path / f"{n}.parquet", AGGARWAL | circumstances, draw=n, seed=n)
    assert [cell["runs"] for cell in cells(calib, tmp_path, "-m", "raw")] == [2]


@pytest.mark.slow
@pytest.mark.parametrize("base", [AGGARWAL, LI], ids=["aggarwal", "li"])
@pytest.mark.parametrize(
    ("change", "shown"),
    [
        ({"lr": 0.5}, "lr=0.5"),
        ({"memory": 777}, "777"),
        ({"imbalance": "strong"}, "strong"),
        ({"dataset": "other"}, "other"),
        ({"learner": "derpp"}, "derpp"),
        ({"entropy": 0.1}, "+HR"),
        ({"calibrate": "vs+rc"}, "loop:vs+rc"),
        ({"added_later": True}, "added_later=true"),
        ({"schedule": {"steps": [1, 2]}}, 'schedule={"steps":[1,2]}'),
        ({"data_digest": "b"}, "(data 71beef)"),
        ({"states": 2}, "(states 0-1)"),
    ],
)
def test_any_other_difference_keeps_runs_apart_and_is_shown(calib, tmp_path, base, change, shown):
    settings = base | {"lr": 0.1, "entropy": 0.0, "calibrate": None, "data_digest": "a"}
    write_run(tmp_path / "a.parquet", settings, seed=0)
    write_run(tmp_path / "b.parquet", settings, draw=1, seed=1, **change)
    assert [cell["runs"] for cell in cells(calib, tmp_path, "-m", "raw")] == [1, 1]
    assert shown in calib("report", tmp_path, "--tables", "-m", "raw", "--format", "markdown").out.replace(
        "\\", ""
    )


def test_a_note_names_what_else_differs_between_learners(calib, tmp_path):
    write_run(tmp_path / "a.parquet", AGGARWAL, seed=0, lr=0.1, epochs=5)
    write_run(tmp_path / "b.parquet", AGGARWAL, draw=1, seed=0, lr=2.0, epochs=5, learner="icarl")
    assert "The learners also differ in lr." in calib("report", tmp_path, "--tables", "-m", "raw").out


def test_a_layer_that_is_dropped_between_states_is_another_method(calib, tmp_path):
    for n, (layer, kept) in enumerate([(None, True), ("vs", True), ("vs", False)]):
        write_run(tmp_path / f"{n}.parquet", LI, draw=n, seed=n, calibrate=layer, keep_calibrator=kept)
    found = [(cell["variant"], cell["method"]) for cell in cells(calib, tmp_path, "-m", "raw")]
    assert found == [("", "raw"), ("", "loop:vs"), ("", "loop:vs (not kept)")]


def test_methods_with_other_settings_are_kept_apart(calib, seeds, tmp_path):
    calib("apply", "-m", "vs", seeds[0], "-o", tmp_path / "a.parquet")
    calib("apply", "-m", "vs", seeds[1], "--set", "vs.ridge=7", "-o", tmp_path / "b.parquet")
    assert [cell["method"] for cell in cells(calib, tmp_path)] == ["vs", "vs (vs.ridge=7)"]


@pytest.mark.parametrize("settings", [{}, AGGARWAL], ids=["no settings", "no seed"])
def test_files_that_name_no_seed_are_never_averaged(calib, tmp_path, settings):
    for n in range(2):
        write_run(tmp_path / f"{n}.parquet", settings, draw=n)
    found = cells(calib, tmp_path, "-m", "raw")
    assert [cell["variant"] for cell in found] == [str(tmp_path / f"{n}.parquet") for n in range(2)]


@pytest.mark.slow
def test_a_calibrated_copy_joins_its_raw_file_and_counts_once(calib, tmp_path):
    raw = write_run(tmp_path / "logits.parquet")
    calib("apply", "-m", "th", raw)
    shutil.copy(raw, tmp_path / "twin.parquet")
    found = cells(calib, tmp_path, "-m", "raw,th")
    assert [(cell["variant"], cell["method"], cell["runs"]) for cell in found] == [
        (str(raw), "raw", 1),
        (str(raw), "th", 1),
    ]
    assert len(calib("report", tmp_path, "-m", "raw,th", "--format", "json").json) == 2


def test_the_same_logits_with_other_labels_are_two_results(calib, tmp_path):
    logits = np.array([[2.0, 0], [0, 2], [3, 0]])
    np.savez(tmp_path / "a.npz", logits=logits, labels=[0, 1, 0])
    np.savez(tmp_path / "b.npz", logits=logits, labels=[0, 1, 1])
    found = cells(calib, tmp_path / "a.npz", tmp_path / "b.npz", "-m", "raw")
    assert [cell["accuracy"] for cell in found] == pytest.approx([1, 2 / 3])


def test_a_repeated_seed_counts_once_with_a_warning(calib, run, tmp_path):
    again = write_run(tmp_path / "again.parquet", AGGARWAL, draw=9, seed=0)
    outcome = calib("report", run, again, "--tables", "-m", "raw", "--format", "json")
    assert [(cell["runs"], cell["file"]) for cell in outcome.json] == [(1, str(run))]
    assert f"{again} has the settings and seed of {run}" in outcome.err


def test_a_saved_calibrator_is_not_taken_for_the_method_of_its_name(calib, seeds, tmp_path):
    calib("fit", "-m", "ts", seeds[1], "-o", tmp_path / "ts.json")
    found = cells(calib, seeds[0], "-m", "ts", "--calibrator", tmp_path / "ts.json")
    assert [cell["method"] for cell in found] == ["ts", "ts (saved)"]


def test_a_missing_setting_equals_a_null_one(calib, tmp_path):
    for n, more in enumerate([{}, {"classes": None}, {"max_classes": None}, {"max_classes": 6}]):
        write_run(tmp_path / f"{n}.parquet", AGGARWAL | more, draw=n, seed=n)
    found = [(cell["variant"], cell["runs"]) for cell in cells(calib, tmp_path, "-m", "raw")]
    assert found == [("max_classes=6", 1), ("max_classes=unset", 3)]
