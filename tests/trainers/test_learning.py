"""Whole runs on real digits: what is learnt, and what the file then holds."""

import sys

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from calib_cli.errors import InputError
from calib_trainers.training.engine import Engine
from calib_trainers.weights import load_model

from .support import TINY, assert_refused, final_accuracy, footer_of, logits_of, opened, rows_of

pytestmark = pytest.mark.slow

WITH_MEMORY = ["ft", "icarl", "bic", "lucir", "replay", "derpp"]


@pytest.fixture(scope="module")
def runs(calib, tmp_path_factory):
    common = ("train", "--dataset", "digits", "--memory", 100, "--device", "cpu", "--keep-weights")
    return {
        learner: calib(*common, "--learner", learner, "--out", tmp_path_factory.mktemp(learner))
        for learner in [*WITH_MEMORY, "naive", "joint"]
    }


@pytest.mark.parametrize("learner", [*WITH_MEMORY, "joint"])
def test_it_clearly_beats_naive(runs, learner):
    assert final_accuracy(runs["naive"]) < 0.35
    assert final_accuracy(runs[learner]) > 0.7


@pytest.mark.parametrize("learner", WITH_MEMORY)
def test_a_state_trains_on_its_new_rows_and_on_what_the_last_one_kept(runs, learner):
    remembered, seen = set(), {"val": set(), "test": set()}
    for state, rows in rows_of(runs[learner]).groupby("state"):
        train = rows[rows.split == "train"]
        assert set(train[train.origin < state].sample_id) == remembered
        assert 90 <= rows.kept.sum() <= 100
        assert not rows[rows.split == "test"].kept.any()
        assert (rows.origin == rows.label // 2).all()
        assert {len(logits) for logits in rows.logits} == {2 * state + 2}
        for split, earlier in seen.items():
            assert set(rows[(rows.split == split) & (rows.origin < state)].sample_id) == earlier
            seen[split] = set(rows[rows.split == split].sample_id)
        remembered = set(train[train.kept].sample_id)


def test_a_tenth_of_the_budget_holds_validation_rows_of_every_class(runs):
    kept = rows_of(runs["ft"]).query("state == 4 and kept and split == 'val'")
    assert sorted(kept.label) == list(range(10))


def test_joint_has_one_state_and_only_its_test_rows_keep_their_origin(runs):
    rows = rows_of(runs["joint"])
    assert set(rows.state) == set(footer_of(runs["joint"])["class_origin"]) == {0}
    assert (rows.origin == np.where(rows.split == "test", rows.label // 2, 0)).all()


@pytest.mark.parametrize("learner", WITH_MEMORY)
def test_kept_weights_give_the_stored_logits(runs, learner):
    model = load_model(runs[learner].paths[0].parent / "weights/state-002.pt")
    rows = rows_of(runs[learner]).query("state == 2 and split == 'test'")
    images = opened(dataset="digits")[0].inputs
    pixels = np.stack([model.geometry.fit(images.open(index)) for index in rows.sample_id])
    with torch.no_grad():
        np.testing.assert_allclose(model(torch.tensor(pixels)).logits, np.stack(rows.logits), atol=1e-4)


@pytest.mark.parametrize("learner", WITH_MEMORY)
def test_a_class_may_be_smaller_than_its_quota(train, learner):
    rows = rows_of(train(*TINY, "--learner", learner, "--imbalance", "strong", "--memory", 5000))
    assert rows.query("split == 'train'").kept.all()


@pytest.mark.parametrize(
    ("learner", "memory"), [*((name, 3) for name in WITH_MEMORY if name != "bic"), ("ft", 0)]
)
def test_a_budget_may_be_smaller_than_the_class_count(train, learner, memory):
    outcome = train(*TINY, "--learner", learner, "--memory", memory)
    assert rows_of(outcome).groupby("state").kept.sum().tolist() == [memory] * 3


def test_nem_and_blend_cope_with_a_class_that_has_no_exemplar(train, calib):
    path = train(*TINY, "--memory", 3).paths[0]
    records = calib("report", path, "--methods", "nem,blend", "--format", "json").json
    assert [np.isfinite(record["nll"]) for record in records] == [True, True]


def test_states_need_not_divide_the_classes_and_a_last_batch_may_be_one_row(train):
    n_first = len(opened(dataset="digits", states=3)[1].states[0].train)
    outcome = train("--dataset", "digits", "--states", 3, "--epochs", 1, "--batch-size", n_first - 1)
    assert footer_of(outcome)["class_origin"] == [0, 0, 0, 0, 1, 1, 1, 2, 2, 2]


def test_a_seed_fixes_the_logits_and_nothing_else_in_the_record(train):
    first, again, other = (train(*TINY, "--class-order", "seed", "--seed", seed) for seed in (1, 1, 2))
    assert np.array_equal(logits_of(first), logits_of(again))
    assert not np.array_equal(logits_of(first)[:100], logits_of(other)[:100])
    assert footer_of(first)["run"] | {"seed": 2} == footer_of(other)["run"]


def test_entropy_regularisation_lowers_confidence(train):
    def confidence(weight):
        rows = rows_of(train(*TINY, "--entropy", weight, "--epochs", 5)).query("state == 2")
        return np.exp(log_softmax(np.stack(rows.logits), axis=1).max(axis=1)).mean()

    assert confidence(1) < confidence(0) - 0.1


@pytest.mark.parametrize("method", ["ts", "vs+rc --set vs.ridge=30", "ms+mem", "th+ts+rc", "bic+mem"])
def test_a_dropped_layer_is_what_apply_would_have_fitted(train, calib, method):
    offline = calib("apply", "-m", *method.split(), train(*TINY).paths[0])
    in_loop = train(*TINY, "--calibrate", *method.split(), "--no-keep-calibrator")
    stored = [np.stack(rows_of(outcome).query("state == 2").logits) for outcome in (in_loop, offline)]
    np.testing.assert_allclose(np.exp(log_softmax(stored[0], axis=1)), np.exp(stored[1]), atol=1e-3)


def test_a_kept_layer_changes_later_states_and_takes_new_classes_as_the_identity(train):
    kept = train(*TINY, "--calibrate", "ms+rc", "--keep-weights")
    dropped = train(*TINY, "--calibrate", "ms+rc", "--no-keep-calibrator")
    for state, is_same in ((0, True), (1, False)):
        features = [np.stack(rows_of(run).query(f"state == {state}").features) for run in (kept, dropped)]
        assert np.array_equal(*features) == is_same
    weight = load_model(kept.paths[0].parent / "weights/state-001.pt").learner.calibration.weight
    assert torch.equal(weight[4:], torch.eye(6)[4:])
    assert not torch.equal(weight[:4], torch.eye(6)[:4])


PLUGINS = """
import numpy as np
from sklearn.datasets import load_digits
from torch import nn
from torch.nn import functional
from calib_trainers.datasets import ArrayImages, Dataset, Examples
from calib_trainers.learners.ft import FineTuning
from calib_trainers.networks import Backbone

class Smoothed(FineTuning):
    def loss(self, state, batch, outputs):
        return functional.cross_entropy(outputs.logits, batch.labels, label_smoothing=0.1)

class Hoarder(FineTuning):
    exemplars = np.arange(2000) % 4

class Narrow(Backbone):
    n_features = 7
    def __init__(self, channels, side):
        super().__init__(channels, side)
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(channels * side * side, 7))

class FourDigits(Dataset):
    def read(self, root):
        data = load_digits(n_class=4)
        images = ArrayImages((data.images * 15).astype(np.uint8))
        return Examples(images, "abcd", data.target, np.zeros(len(data.target), bool))
"""


def test_a_users_own_classes(train, tmp_path, monkeypatch):
    (tmp_path / "ideas.py").write_text(PLUGINS)
    monkeypatch.syspath_prepend(tmp_path)
    own = ("--dataset", "ideas:FourDigits", "--network", "ideas:Narrow", "--epochs", 2, "--keep-weights")
    outcome = train(*own, "--learner", "ideas:Smoothed")
    assert footer_of(outcome)["class_names"] == list("abcd")
    assert len(rows_of(outcome).features[0]) == 7
    assert_refused(train(*own, "--learner", "ideas:Narrow"), "derives from")
    assert_refused(train(*own, "--learner", "ideas:Hoarder", "--set", "head=full"), "budget", code=1)

    ideas, weights = sys.modules.pop("ideas"), outcome.paths[0].parent / "weights/state-001.pt"
    with pytest.raises(InputError, match="Pass that class"):
        load_model(weights)
    assert "ideas" not in sys.modules
    assert load_model(weights, learner=ideas.Smoothed, network=ideas.Narrow).class_names == list("abcd")


@pytest.mark.parametrize("extra", [("--learner", "derpp"), ("--entropy", 0.1, "--calibrate", "ts")])
def test_the_written_out_gradients_are_autograds(train, monkeypatch, extra):
    arguments = (*TINY, "--network", "mlp", "--set", "momentum=0", "--set", "weight_decay=0", *extra)
    with monkeypatch.context() as patch:
        patch.delattr("torch.Tensor.backward")
        direct = logits_of(train(*arguments))
    monkeypatch.setattr("calib_trainers.training.direct._ON_LOGITS_ALONE", ())
    np.testing.assert_allclose(direct, logits_of(train(*arguments)), atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("learner", "weights"), [("ft", [1]), ("replay", [1, 1]), ("derpp", [1, 0.25, 0.5])])
def test_the_stored_counts_are_the_labels_that_the_loss_saw(train, monkeypatch, learner, weights):
    seen, step = np.zeros((3, 6)), Engine.step

    def counting(engine, state, batch):
        parts = weights if state.number else [1]
        for weight, labels in zip(parts, batch.labels.chunk(len(parts)), strict=True):
            seen[state.number] += weight * np.bincount(labels, minlength=6)
        return step(engine, state, batch)

    monkeypatch.setattr(Engine, "step", counting)
    outcome = train(*TINY, "--learner", learner, "--set", "alpha=0.25")
    for state, labels in zip(footer_of(outcome)["states"], seen, strict=True):
        assert state["class_counts"] == pytest.approx(labels[: state["width"]] / 2, abs=1e-3)


def test_scoring_the_future_adds_the_next_states_test_rows_and_changes_no_other(calib, train):
    usual = train(*TINY)
    ahead = train(*TINY, "--score-future")
    rows = rows_of(ahead)
    is_future = rows.origin > rows.state
    assert set(zip(rows.state[is_future], rows.origin[is_future], rows.split[is_future], strict=True)) == {
        (0, 1, "test"),
        (1, 2, "test"),
    }
    assert np.concatenate(rows.logits[~is_future].to_list()) == pytest.approx(logits_of(usual), abs=1e-5)
    assert ahead.err == usual.err
    records = calib("report", *ahead.paths, "--unknown-labels", "any", "--per-state", "--format", "json").json
    assert [record["unknown_rows"] for record in records] == is_future.groupby(rows.state).sum().tolist()
