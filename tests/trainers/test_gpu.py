"""Training on a GPU. `make gpu-check` runs these."""

import signal

import numpy as np
import pandas as pd
import pytest
import torch

from calib_trainers.catalog import NETWORKS
from calib_trainers.training.engine import Engine
from calib_trainers.weights import load_model
from tests.gpu import DEVICE, cuda_only, needs_device

from .children import exit_code, start
from .support import (
    HEADS,
    STEPPING,
    TINY,
    assert_refused,
    class_folders,
    digits_table,
    final_accuracy,
    footer_of,
    logits_of,
    opened,
    rows_of,
    tiny_dinov2,
)

ON_DEVICE = ("--device", DEVICE)
MID_RUN = ("training.engine:Engine", "step", 19)

pytestmark = needs_device


@pytest.mark.parametrize("amp", ["bf16", "fp16"])
@pytest.mark.parametrize("learner", STEPPING)
def test_every_learner_learns_in_mixed_precision(train, learner, amp):
    forgetting = ("--states", 1) if learner == "naive" else ("--memory", 100)
    outcome = train("--dataset", "digits", *forgetting, "--learner", learner, "--amp", amp, *ON_DEVICE)
    assert footer_of(outcome)["run"]["environment"]["device"] == DEVICE
    assert final_accuracy(outcome) > (0.3 if learner == "lwf" else 0.65)  # it has no memory; naive gets 0.14


@pytest.mark.parametrize("learner", HEADS)
def test_every_head_gives_what_it_does_on_a_cpu(train, tmp_path, learner):
    arguments = ("--dataset", digits_table(tmp_path / "digits.npz"), "--learner", learner, "--states", 2)
    arguments += ("--set", "units=500") if learner == "ranpac" else ()
    expected, found = (logits_of(train(*arguments, "--device", device)) for device in ("cpu", DEVICE))
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.parametrize("learner", ["lucir", "derpp"])
def test_a_killed_deterministic_run_ends_with_the_logits_of_an_unbroken_one(train, tmp_path, learner):
    arguments, out = (*TINY, "--learner", learner, "--deterministic", *ON_DEVICE), tmp_path / "out"
    child = start([*arguments, "--set", "checkpoint_seconds=0", "--out", out], MID_RUN, signal.SIGKILL)
    assert exit_code(child) == -9
    resumed = train(*arguments, out=out)
    assert "Resuming at state 1" in resumed.err
    pd.testing.assert_frame_equal(rows_of(resumed), rows_of(train(*arguments)), check_exact=True)


@pytest.mark.parametrize(("first", "second"), [(DEVICE, "cpu"), ("cpu", DEVICE)])
def test_a_run_moves_between_devices(train, tmp_path, first, second):
    arguments = (*TINY, "--learner", "bic", "--epochs", 5, "--set", "optimizer=adamw", "--lr", 0.003)
    moment = ("training.engine:Engine", "step", 45)
    assert exit_code(start([*arguments, "--device", first, "--out", tmp_path], moment, signal.SIGTERM)) == 143
    assert final_accuracy(train(*arguments, "--device", second, out=tmp_path)) > 0.8


@pytest.mark.parametrize("network", sorted(NETWORKS.entries.keys() - {"none", "resnet110", "resnet50"}))
def test_deterministic_runs_repeat(train, network):
    arguments = (*TINY, "--states", 1, "--network", network, "--image-size", 40, "--lr", 0.001, *ON_DEVICE)
    first, second = (logits_of(train(*arguments, "--deterministic")) for _ in range(2))
    assert np.array_equal(first, second)


def test_a_deterministic_run_trains_resized_position_embeddings(train, tmp_path):
    pytest.importorskip("timm")
    pytest.importorskip("transformers")
    data, network = class_folders(tmp_path / "data", "ab", 8), tiny_dinov2(tmp_path / "model")
    arguments = ("--dataset", data, "--network", network, "--epochs", 1, "--deterministic", *ON_DEVICE)
    assert np.array_equal(logits_of(train(*arguments)), logits_of(train(*arguments)))


def test_stored_outputs_are_those_of_float32(train):
    """TF32, the default of a GPU's convolutions, is off by a thousandth."""
    settings = {"dataset": "digits", "network": "resnet32", "states": 1, "epochs": 1, "image_size": 32}
    outcome = train(
        *(f"--set={key}={value}" for key, value in settings.items()), "--keep-weights", *ON_DEVICE
    )
    rows, images = rows_of(outcome).query("split == 'test'"), opened(**settings)[0].inputs
    model = load_model(outcome.paths[0].parent / "weights/state-000.pt")
    pixels = np.stack([images.pixels(index, model.geometry, None) for index in rows.sample_id])
    with torch.no_grad():
        expected = model(torch.tensor(pixels)).features.numpy()
    assert np.linalg.norm(np.stack(rows.features) - expected) < 1e-5 * np.linalg.norm(expected)


@cuda_only
@pytest.mark.parametrize("learner", STEPPING)
def test_a_step_never_waits_for_the_device(train, monkeypatch, learner):
    step = Engine.step

    def watched(engine, state, batch):
        torch.cuda.set_sync_debug_mode("error")
        try:
            return step(engine, state, batch)
        finally:
            torch.cuda.set_sync_debug_mode("default")

    monkeypatch.setattr(Engine, "step", watched)
    outcome = train(*TINY, "--learner", learner, "--entropy", 0.1, "--amp", "fp16", *ON_DEVICE)
    assert outcome.code == 0, outcome.err


@cuda_only
def test_a_full_device_is_explained(train):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(2**28 / torch.cuda.mem_get_info()[1])
    try:
        outcome = train(*TINY, "--network", "resnet50", "--image-size", 224, *ON_DEVICE)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert_refused(outcome, "out of memory", "--batch-size", code=1)


@cuda_only
def test_compiled_streaming_and_calibrated(train):
    extras = ("--compile", "--set", "crop=resized", "--set", "patience=3", "--calibrate", "vs+rc")
    assert final_accuracy(train(*TINY, "--epochs", 10, *extras, *ON_DEVICE)) > 0.4


def test_the_papers_fit_runs_on_the_device(train):
    fit = ("--calibrate", "vs+rc", "--set", "calibrator_fit=paper", "--set", "head=full")
    assert final_accuracy(train(*TINY, "--epochs", 10, *fit, *ON_DEVICE)) > 0.4
