"""Runs that are killed, stopped, repeated or started twice."""

import shutil
import signal
import time

import numpy as np
import pandas as pd
import pytest
import torch

from calib_trainers.datasets.inputs import contents_digest
from calib_trainers.storage.folder import RunFolder
from calib_trainers.sweep.grid import read_grid
from calib_trainers.training.engine import Engine

from .children import exit_code, start
from .support import STEPPING, TINY, assert_refused, class_folders, logits_of, rows_of, save_digit

pytestmark = pytest.mark.slow

EVERY_EPOCH = ("--set", "checkpoint_seconds=0")
# TINY takes about twelve steps a state, so this is in the second.
MID_RUN = ("training.engine:Engine", "step", 19)


def assert_resumes(train, out, arguments):
    resumed = train(*arguments, out=out)
    pd.testing.assert_frame_equal(rows_of(resumed), rows_of(train(*arguments)), check_exact=True)
    assert sorted(path.name for path in out.iterdir()) == [".lock", "logits.parquet", "run.json"]
    return resumed


@pytest.mark.parametrize("learner", STEPPING)
def test_a_killed_run_ends_with_the_logits_of_an_unbroken_one(train, tmp_path, learner):
    arguments, out = (*TINY, "--learner", learner), tmp_path / "out"
    assert exit_code(start([*arguments, *EVERY_EPOCH, "--out", out], MID_RUN, signal.SIGKILL)) == -9
    position = torch.load(out / "checkpoint.pt", weights_only=True)["position"]
    assert position["step"] > 0
    assert position["state"] == (learner != "joint")
    assert "Resuming" in assert_resumes(train, out, arguments).err


@pytest.mark.parametrize(
    "moment",
    [
        ("training.engine:Engine", "step", 1),
        ("training.dump:Recorder", "add", 5),
        ("training.loop", "save_checkpoint", 2),  # after a part, before the checkpoint that commits it
        ("storage.folder:RunFolder", "finish", 1),
        ("storage.folder:RunFolder", "tidy", 1),
        ("storage.folder:run_folder", "remove_parts", 1),
    ],
    ids=lambda moment: moment[1],
)
def test_a_kill_at_any_other_moment(train, tmp_path, moment):
    arguments, out = (*TINY, "--learner", "bic"), tmp_path / "out"
    assert exit_code(start([*arguments, "--out", out], moment, signal.SIGKILL)) == -9
    assert_resumes(train, out, arguments)


def test_a_kill_while_a_part_is_half_written(train, tmp_path):
    moment = ("pyarrow.parquet:ParquetWriter", "close", 1)
    assert exit_code(start([*TINY, "--out", tmp_path / "out"], moment, signal.SIGKILL)) == -9
    (part,) = (tmp_path / "out/parts").iterdir()
    assert not part.read_bytes()[4:].endswith(b"PAR1")  # it has no footer yet
    assert_resumes(train, tmp_path / "out", TINY)


@pytest.mark.parametrize(
    ("number", "code", "settings"),
    [
        (signal.SIGINT, 130, ("--network", "mlp", "--calibrate", "vs+rc", "--entropy", 0.1)),
        (signal.SIGTERM, 143, ("--set", "optimizer=adamw", "--set", "patience=1", "--set", "crop=pad")),
        (signal.SIGTERM, 143, ("--calibrate", "ms", "--set", "calibrator_fit=paper", "--set", "head=full")),
    ],
)
def test_a_signal_stops_at_the_next_step_and_loses_none(train, tmp_path, number, code, settings):
    arguments, out = (*TINY, *settings), tmp_path / "out"
    assert exit_code(start([*arguments, "--out", out], ("training.engine:Engine", "step", 3), number)) == code
    assert torch.load(out / "checkpoint.pt", weights_only=True)["position"]["step"] == 3
    assert exit_code(start([*arguments, "--out", out], MID_RUN, number)) == code
    assert_resumes(train, out, arguments)


def test_a_streaming_run_resumes_with_another_number_of_workers(train, tmp_path):
    data = class_folders(tmp_path / "data", "abcd", 20)
    arguments = ("--dataset", data, "--set", "crop=resized", "--epochs", 2, "--batch-size", 4)
    child = start([*arguments, "--workers", 2, "--out", tmp_path / "out"], MID_RUN, signal.SIGTERM)
    assert exit_code(child) == 143
    assert_resumes(train, tmp_path / "out", arguments)


def test_a_lock_keeps_a_second_process_out_and_ends_with_the_first(train, tmp_path):
    out = tmp_path / "out"
    holder = start([*TINY, "--out", out], ("training.engine:Engine", "step", 1), signal.SIGSTOP)
    try:
        while holder.is_alive() and not (out / "run.json").exists():
            time.sleep(0.01)
        assert_refused(train(*TINY, out=out), "another process", out, code=1)
    finally:
        holder.kill()
        holder.join()
    assert train(*TINY, out=out).code == 0


def test_a_finished_run_is_found_and_other_settings_are_refused(train, tmp_path):
    arguments = (*TINY, "--lr", 0.1)
    path = train(*arguments, out=tmp_path).paths[0]
    written = path.stat().st_mtime_ns
    assert train(*arguments, "--workers", 1, out=tmp_path).paths == [path]
    assert_refused(train(*TINY, "--lr", 0.5, out=tmp_path), "lr = 0.1, not 0.5")
    (tmp_path / "run.json").unlink()
    assert_refused(train(*arguments, out=tmp_path), "run.json")
    assert path.stat().st_mtime_ns == written


def test_data_may_move_but_not_change(train, tmp_path):
    first, moved, other = (class_folders(tmp_path / place / "pets", "ab", 8) for place in "xyz")
    save_digit(other / "a" / "extra.png", 0)
    path = train("--dataset", first, "--epochs", 1, out=tmp_path / "out").paths[0]
    assert train("--dataset", moved, "--epochs", 1, out=path.parent).paths == [path]
    assert_refused(train("--dataset", other, "--epochs", 1, out=path.parent), "labels found now differ")


def test_a_nan_stops_the_run_and_keeps_its_finished_states(train, calib, tmp_path, monkeypatch):
    step = Engine.step

    def diverging(engine, state, batch):
        return step(
            engine, state, batch._replace(images=batch.images * np.inf) if state.number == 2 else batch
        )

    with monkeypatch.context() as patch:
        patch.setattr(Engine, "step", diverging)
        assert_refused(train(*TINY, *EVERY_EPOCH, out=tmp_path), "NaN", "state 2, epoch 1", "--lr", code=1)
    records = calib("report", tmp_path, "--per-state", "--format", "json").json
    assert [record["state"] for record in records] == [0, 1]
    assert np.array_equal(logits_of(train(*TINY, out=tmp_path)), logits_of(train(*TINY)))


def test_a_rate_that_is_too_high_ends_the_same_way(train):
    assert_refused(train(*TINY, "--network", "mlp", "--lr", 1e30), "NaN", "state 0", code=1)


def in_folders(root, first):
    """As bitmaps, so that every file keeps its name and size."""
    for digit, name in enumerate("ab"):
        for index in range(6):
            save_digit(root / name / f"{index}.bmp", digit + first, index)


def in_parquet(root, first):
    in_folders(files := root.with_name("files"), first)
    paths = sorted(files.glob("*/*"))
    images = [{"bytes": path.read_bytes()} for path in paths]
    root.mkdir(exist_ok=True)
    pd.DataFrame({"image": images, "label": [0] * 6 + [1] * 6}).to_parquet(root / "train-0.parquet")


@pytest.mark.parametrize("write", [in_folders, in_parquet])
@pytest.mark.parametrize("is_finished", [True, False])
def test_images_may_be_written_again_but_not_replaced(train, tmp_path, monkeypatch, write, is_finished):
    write(data := tmp_path / "pets", 0)
    (grid := tmp_path / "grid.toml").write_text(f'dataset = "{data}"\nepochs = 1\n')
    (cell,) = read_grid(grid, tmp_path, {})
    with monkeypatch.context() as patch:
        if not is_finished:
            patch.setattr(RunFolder, "finish", lambda *_: None)
        train("--config", grid, out=cell.folder.path)
    write(data, 2)
    assert not cell.is_finished(thorough=False)
    assert_refused(train("--config", grid, out=cell.folder.path), "examples found now differ")
    write(data, 0)
    assert ("already finished" if is_finished else "Resuming") in train(
        "--config", grid, out=cell.folder.path
    ).err
    assert cell.is_finished(thorough=False)


def test_a_result_outlives_its_data(train, tmp_path):
    in_folders(data := tmp_path / "land", 0)
    arguments = ("--dataset", "eurosat", "--data-dir", data, "--network", "mlp", "--states", 1, "--epochs", 1)
    train(*arguments, out=tmp_path / "out")
    shutil.rmtree(data)
    assert "already finished" in train(*arguments, out=tmp_path / "out").err


def test_a_large_set_is_known_by_all_its_sizes_and_some_of_its_contents(tmp_path, monkeypatch):
    monkeypatch.setattr("calib_trainers.datasets.inputs._MOST_BYTES", 8)
    for path in (paths := [tmp_path / str(number) for number in range(10)]):
        path.write_bytes(b"same")
    digests = {contents_digest(paths)}
    for number, content in ((3, b"other"), (0, b"else")):
        paths[number].write_bytes(content)
        digests.add(contents_digest(paths))
    assert len(digests) == 3
