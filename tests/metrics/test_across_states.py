"""The measures of continual learning, on a run whose accuracies are known by construction."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import calib_cli
from calib_cli.options import ScoreOptions
from tests.made_up import record_run, rows_of
from tests.reports.runs import series_of

# The accuracy of each state on each domain, those yet to arrive included.
MATRIX = np.array([[0.8, 0.4, 0.1], [0.9, 0.7, 0.6], [0.5, 0.6, 1.0]])
SIZES = [10, 20, 10]


@pytest.fixture(scope="module")
def domains(tmp_path_factory):
    """Four classes, and the confidence 0.7 throughout. The weight `w` is 3 for a right row."""
    with calib_cli.Recorder(path := tmp_path_factory.mktemp("domains") / "logits.parquet") as recorder:
        for state, accuracies in enumerate(MATRIX):
            for origin, (accuracy, size) in enumerate(zip(accuracies, SIZES, strict=True)):
                labels, right = np.arange(size) % 4, np.arange(size) < round(accuracy * size)
                logits = np.log(0.1 + 0.6 * np.eye(4)[(labels + ~right) % 4])
                rows = {"state": state, "logits": logits, "labels": labels, "origin": np.full(size, origin)}
                for split in ("train", "test")[origin != state :]:
                    recorder.add(split=split, **rows, extras={"w": 1 + 2.0 * right})
    return path


def by_hand(a, sizes):
    seen = [np.average(a[t, : t + 1], weights=sizes[t, : t + 1]) for t in range(3)]
    return {
        "last_accuracy": seen[2],
        "average_accuracy": np.mean(seen),
        "final_forgetting": (a[1, 0] - a[2, 0] + a[1, 1] - a[2, 1]) / 2,
        "backward_transfer": (a[2, 0] - a[0, 0] + a[2, 1] - a[1, 1]) / 2,
        "forward_transfer": (a[0, 1] + a[1, 2]) / 2 - 1 / 4,
    }


@pytest.mark.parametrize("protocol", ["incremental", "final", "single"])
def test_by_hand_under_every_protocol(domains, protocol):
    expected = by_hand(MATRIX, np.tile(SIZES, (3, 1)))
    (found,) = calib_cli.report(domains, metrics=[*expected, "forgetting"], protocol=protocol).to_dict(
        "records"
    )
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert found["forgetting"] == pytest.approx((-0.1 + 0.25) / 2 if protocol == "incremental" else 0.25)


@pytest.mark.parametrize("protocol", ["incremental", "final", "single"])
def test_the_variants_of_other_frameworks_by_hand(tmp_path, protocol):
    """Three tasks of two classes. A row is right, wrong within its task, or right only within its task."""
    outcomes = [["rrww"], ["rooo", "rr"], ["rrro", "ow", "rrrrw"]]
    with calib_cli.Recorder(path := tmp_path / "logits.parquet") as recorder:
        for state, tasks in enumerate(outcomes):
            for task, rows in enumerate(tasks):
                for n, outcome in enumerate(rows):
                    label, width = 2 * task + n % 2, 2 * state + 2
                    top = {"r": label, "w": label ^ 1, "o": (label + 2) % width}[outcome]
                    logits = 3 * np.eye(width)[top] + np.eye(width)[label]
                    recorder.add(state=state, logits=[logits], labels=[label])
    expected = {
        "last_accuracy": 7 / 11,
        "task_mean_accuracy": (0.75 + 0 + 0.8) / 3,
        "average_task_mean_accuracy": (0.5 + (0.25 + 1) / 2 + (0.75 + 0 + 0.8) / 3) / 3,
        "task_aware_mean_accuracy": (1 + 0.5 + 0.8) / 3,
        "final_forgetting": (-0.25 + 1) / 2,
        "clipped_forgetting": (0 + 1) / 2,
    }
    (found,) = calib_cli.report(path, metrics=[*expected], protocol=protocol).to_dict("records")
    assert {key: found[key] for key in expected} == pytest.approx(expected)
    assert expected.keys() & set(calib_cli.report(path)) == {"last_accuracy", "final_forgetting"}


@pytest.mark.parametrize(("protocol", "weights"), [("final", [1, 1, 1]), ("single", SIZES)])
def test_origins_count_as_they_do_for_accuracy(domains, protocol, weights):
    """Domains share their classes, so the task accuracy is the accuracy."""
    (found,) = calib_cli.report(domains, metrics="all", protocol=protocol).to_dict("records")
    assert (
        found["task_accuracy"] == found["accuracy"] == pytest.approx(np.average(MATRIX[2], weights=weights))
    )
    assert found["old_accuracy"] == pytest.approx(np.average(MATRIX[2, :2], weights=weights[:2]))
    assert found["new_accuracy"] == MATRIX[2, 2]


@pytest.mark.slow
def test_the_rules_figures_for_old_rows_are_means_over_origins_under_final(sample, tmp_path):
    table = pq.read_table(sample)
    is_thinned = (table["origin"].to_numpy() == 0) & (table["sample_id"].to_numpy() % 4 > 0)
    pq.write_table(table.filter(~is_thinned), path := tmp_path / "logits.parquet")
    options = {"methods": "th+rc", "protocol": "final", "coverage": 0.8, "max_error": 0.5, "rc_fraction": 1}
    whole = calib_cli.report(path, **options)
    old = calib_cli.report(path, by="origin", **options)[:-1]
    for key in ("coverage", "accepted", "accepted_error"):
        assert whole[f"old_{key}"][0] == pytest.approx(old[key].mean())


def test_with_weights(domains):
    expected = by_hand(3 * MATRIX / (1 + 2 * MATRIX), SIZES * (1 + 2 * MATRIX))
    (found,) = calib_cli.report(domains, metrics="all", weight_column="w").to_dict("records")
    assert {key: found[key] for key in expected} == pytest.approx(expected)


def test_the_matrices_reach_ahead_and_the_other_metrics_do_not(domains):
    (series,) = series_of([domains], scoring=ScoreOptions(matrix=True))
    states = series.results[0].states
    for key, expected in (("accuracy", MATRIX), ("ece", np.abs(MATRIX - 0.7))):
        found = [[state.by_origin[key][origin] for origin in range(3)] for state in states]
        assert found == pytest.approx(expected, abs=1e-6)
    frame = calib_cli.report(domains, matrix=True).pivot_table("accuracy", "state", "origin")
    assert frame.to_numpy() == pytest.approx(MATRIX)
    assert [state.n_rows for state in states] == [10, 30, 40]


@pytest.mark.slow
def test_later_domains_are_parted_into_groups_too(domains):
    """`w` parts the wrong rows from the right ones."""
    found = calib_cli.report(domains, metrics="forward_transfer", by="w")
    assert found["forward_transfer"].tolist() == [0 - 1 / 4, 1 - 1 / 4]


def test_task_accuracy_with_classes_in_any_order(tmp_path):
    path = record_run(tmp_path / "a.parquet", full_width=True, order=[4, 1, 0, 5, 2, 3])
    (logits, labels), tasks = rows_of(path, 2, "test"), [[1, 4], [0, 5], [2, 3]]
    right = [
        max(next(t for t in tasks if y in t), key=z.__getitem__) == y
        for z, y in zip(logits, labels, strict=True)
    ]
    (found,) = calib_cli.report(path, metrics="all", protocol="single").to_dict("records")
    assert (found["task_accuracy"], found["forward_transfer"]) == (pytest.approx(np.mean(right)), None)


@pytest.mark.parametrize("protocol", ["single", "final"])
def test_joint_training_has_no_task_accuracy(tmp_path, protocol):
    """With all classes for rivals it would be the plain accuracy, and lose to every other learner's."""
    labels = np.arange(8) % 4
    with calib_cli.Recorder(path := tmp_path / "joint.parquet", class_origin=[0] * 4) as recorder:
        recorder.add(logits=np.eye(4)[(labels + 2) % 4], labels=labels, origin=labels // 2)
    (found,) = calib_cli.report(path, metrics="accuracy,task_accuracy", protocol=protocol).to_dict("records")
    assert (found["accuracy"], found["task_accuracy"]) == (0, None)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--per-state"], ["--tables"]])
def test_metrics_chooses_the_keys_of_records(calib, run_file, flags):
    chosen = "--metrics", "Last-Accuracy, smooth_ece", "--gate", "aurc<=1", "-m", "raw"
    record = calib("report", run_file, *chosen, *flags, "--format", "json").json[-1]
    keys = [key for key in record if isinstance(record[key], float)]
    assert keys == ["last_accuracy", "smooth_ece"]
    assert "Did you mean 'smooth_ece'" in calib("report", run_file, "--metrics", "smoth_ece").err


@pytest.mark.slow
def test_replaying_rows_that_were_not_kept_is_beyond_the_budget(calib, run_file, tmp_path):
    found = calib_cli.report(run_file, "raw,ts+mem,ts+rc,nem")
    assert found["beyond_budget"].tolist() == [False, False, True, False]
    copies = calib("apply", run_file, "-m", "ts+rc").paths
    assert calib_cli.report(copies, per_state=True)["beyond_budget"].tolist() == [False, True, True]
    in_loop = record_run(tmp_path / "loop.parquet", run={"calibrate": "vs+rc"})
    assert calib_cli.report(in_loop)["beyond_budget"].tolist() == [True]
