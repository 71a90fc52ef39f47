"""Calibration in the loop: a user's method, and the fit of Li et al.'s code."""

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch.nn import functional

import calib_cli
from calib_trainers.networks.calibration import PaperLayer
from calib_trainers.weights import load_model

from .support import TINY, assert_refused, footer_of, logits_of, rows_of

# Plain SGD on the MLP, as on Split MNIST.
LI = (*TINY, "--preset", "li-mnist", "--image-size", 8, "--learner", "derpp", "--memory", 60, "--lr", 0.01)
PAPER = (*LI, "--set", "calibrator_fit=paper")
METHODS = """
from dataclasses import dataclass
import calib_cli as calib

@dataclass(frozen=True)
class Times(calib.Calibrator):
    factor: float = 2.0

    def fit(self, evidence):
        return calib.Affine(scale=self.factor)

class Cubes(calib.Fitted):
    def scores(self, outputs):
        return outputs.logits**3

class Cube(calib.Calibrator):
    def fit(self, evidence):
        return Cubes()
"""


def test_a_users_method_takes_settings_and_must_be_linear(train, tmp_path, monkeypatch):
    (tmp_path / "in_the_loop.py").write_text(METHODS)
    monkeypatch.syspath_prepend(tmp_path)
    own = ("--calibrate", "in_the_loop:Times", "--set", "in_the_loop:Times.factor=3", "--keep-weights")
    run = train(*TINY, *own, "--no-keep-calibrator")
    np.testing.assert_allclose(logits_of(run), 3 * logits_of(train(*TINY)), atol=1e-4)
    assert "in_the_loop:Times" in footer_of(run)["run"]["plugin_digests"]
    settings = load_model(run.paths[0].parent / "weights/state-000.pt").learner.settings
    assert settings.of_calibrator == (("in_the_loop:Times.factor", 3),)
    assert_refused(train(*TINY, "--calibrate", "in_the_loop:Cube"), "Cube is not one")
    assert_refused(train(*TINY, "--calibrate", "bic"), "bic+mem", "bic+rc")


def test_the_papers_matrix_starts_from_ones_and_takes_100_short_steps(train):
    rows = rows_of(train(*LI, "--learner", "joint")).query("split == 'val'")
    logits, labels = torch.tensor(np.stack(rows.logits)), torch.tensor(rows.label.to_numpy()).long()
    weight, bias = torch.ones(6, 6, requires_grad=True), torch.zeros(6, requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], lr=0.01, max_iter=100)

    def nll():
        optimiser.zero_grad()
        (loss := functional.cross_entropy(logits @ weight + bias, labels)).backward()
        return loss

    optimiser.step(nll)
    found = rows_of(train(*PAPER, "--learner", "joint", "--calibrate", "ms")).query("split == 'val'")
    np.testing.assert_allclose(np.stack(found.logits), (logits @ weight + bias).detach(), atol=0.02)


def test_the_papers_layer_is_trained_between_its_fits_on_the_authors_buffer(train, monkeypatch):
    before, after, sizes, fit = [], [], [], PaperLayer.fit

    def noting(layer, logits, labels):
        before.append(layer.weight.item())
        fit(layer, logits, labels)
        after.append(layer.weight.item())
        sizes.append(np.bincount(labels // 2, minlength=3))

    monkeypatch.setattr(PaperLayer, "fit", noting)
    rows = rows_of(run := train(*PAPER, "--calibrate", "ts+rc")).query("state == 2 and split == 'val'")
    assert before[0] == 1
    assert before[1] != after[0]
    assert calib_cli.report(run.paths[0]).old_rows[0] == sizes[2][:2].sum()
    assert sizes[2] == pytest.approx(np.bincount(rows.origin) * [1, 0.4, 0.4], abs=1)


def test_a_saved_model_with_the_papers_matrix_gives_the_stored_logits(train):
    run = train(*PAPER, "--calibrate", "ms+rc", "--keep-weights")
    rows = rows_of(run).query("state == 1 and split == 'test'")
    model = load_model(run.paths[0].parent / "weights/state-001.pt")
    pixels = np.round(load_digits().images[rows.sample_id, :, :, None] * 255 / 16).astype(np.uint8)
    np.testing.assert_allclose(model(torch.tensor(pixels)).logits.detach(), np.stack(rows.logits), atol=1e-3)


def test_a_method_for_new_classes_is_refused_before_a_joint_run_trains(train):
    outcome = train(*TINY, "--learner", "joint", "--calibrate", "bic+mem")
    assert_refused(outcome, "old and new classes")
    assert "Training" not in outcome.err
