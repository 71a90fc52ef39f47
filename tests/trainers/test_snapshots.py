"""A user's learner resumes as if unbroken wherever it keeps its state, or is refused."""

import pkgutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from calib_trainers.storage.tensors import read_tensors, write_tensors
from calib_trainers.training.engine import Engine
from calib_trainers.weights import load_model

from .support import TINY, assert_refused, opened, rows_of

pytestmark = pytest.mark.slow

LEARNERS = """
import collections, copy, dataclasses, random
import numpy as np
import torch
from sklearn.preprocessing import StandardScaler
from torch import nn
from torch.nn import functional
from calib_trainers.learners.ft import FineTuning

class Buffered(FineTuning):
    pass

class Prototypes(FineTuning):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.means = {}

    def end_state(self, state, score):
        super().end_state(state, score)
        for label in np.unique(state.labels[state.train]):
            self.means[label] = score(state.train[state.labels[state.train] == label]).features.mean(dim=0)

    def predict(self, outputs, n_seen):
        return outputs.features @ torch.stack(list(self.means.values())).T

class Teacher(FineTuning):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.teacher = None
        self.network.register_forward_hook(lambda module, inputs, outputs: None)

    def start_state(self, state, score):
        self.teacher = copy.deepcopy(self.network).eval().requires_grad_(False)

    def loss(self, state, batch, outputs):
        drift = functional.mse_loss(outputs.features, self.teacher(batch.images).features)
        return super().loss(state, batch, outputs) + drift

class Growing(FineTuning):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.layers = nn.ModuleList()

    def start_state(self, state, score):
        self.layers.append(nn.Sequential(nn.Dropout(), nn.Linear(self.network.backbone.n_features, 1)))
        self.network.backbone.requires_grad_(state.number == 0)

    def loss(self, state, batch, outputs):
        self.network.backbone.eval()
        sizes = sum(layer(outputs.features).square().mean() for layer in self.layers)
        return super().loss(state, batch, outputs) + 0.01 * sizes

    def predict(self, outputs, n_seen):
        return outputs.logits[:, :n_seen] + self.layers[0](outputs.features)

@dataclasses.dataclass
class Tally:
    epochs: int = 0

class Restless(FineTuning):
    history = []

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.tally, self.rng = Tally(), np.random.default_rng(0)
        self.recent = collections.defaultdict(lambda: collections.deque(maxlen=2))
        self.watched = [self.network.head.weight]

    def epoch(self, state, rng):
        self.tally.epochs += 1
        return super().epoch(state, self.rng)

    def loss(self, state, batch, outputs):
        self.history.append(np.random.rand() + random.random() + self.rng.random())
        gradient = self.watched[0].grad
        self.recent["norms"].append(0 if gradient is None else gradient.norm().item())
        weight = np.mean(self.history) + sum(self.recent["norms"]) / 10 + 1 / self.tally.epochs
        return super().loss(state, batch, outputs) * weight / 3

class Fitted(FineTuning):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.scaler = StandardScaler()

    def end_state(self, state, score):
        super().end_state(state, score)
        self.scaler.partial_fit(score(state.train).logits.numpy())

    def predict(self, outputs, n_seen):
        return (outputs.logits - torch.tensor(self.scaler.mean_).float())[:, :n_seen]

class SavesItsOwn(Fitted):
    def get_extra_state(self):
        return {key: torch.tensor(value) for key, value in vars(self.scaler).items() if key.endswith("_")}

    def set_extra_state(self, state):
        vars(self.scaler).update({key: value.numpy()[()] for key, value in state.items()})
"""


@pytest.fixture
def own(train, tmp_path, monkeypatch):
    """Trains one of those, imported anew as in another process; with `steps`, it breaks off after so many."""
    (tmp_path / "stateful.py").write_text(LEARNERS)
    monkeypatch.syspath_prepend(tmp_path)

    def run(name, *arguments, out=None, steps=None):
        sys.modules.pop("stateful", None)
        step, allowed = Engine.step, iter(range(steps or 10**6))

        def limited(*arguments):
            if next(allowed, None) is None:
                raise KeyboardInterrupt
            return step(*arguments)

        with monkeypatch.context() as patch:
            patch.setattr(Engine, "step", limited)
            common = (*TINY, "--set", "checkpoint_seconds=0", "--learner", f"stateful:{name}")
            return train(*common, *arguments, out=out)

    yield run
    sys.modules.pop("stateful", None)


@pytest.mark.parametrize("name", ["Prototypes", "Teacher", "Growing", "Restless", "SavesItsOwn"])
def test_a_resumed_run_is_the_unbroken_one(own, tmp_path, name):
    assert own(name, out=tmp_path / "out", steps=19).code == 130
    (tmp_path / "out/parts/state-000.parquet").unlink()  # so that an earlier model is put back first
    resumed = own(name, out=tmp_path / "out")
    assert "Resuming at state 1" in resumed.err
    pd.testing.assert_frame_equal(rows_of(resumed), rows_of(own(name)), check_exact=True)


@pytest.mark.parametrize("name", ["Prototypes", "Teacher", "Growing"])
def test_its_kept_model_gives_the_stored_logits(own, name):
    outcome = own(name, "--keep-weights")
    path, rows = outcome.paths[0].parent / "weights/state-001.pt", rows_of(outcome).query("state == 1")
    model, images = (
        load_model(path, learner=getattr(sys.modules["stateful"], name)),
        opened(dataset="digits")[0].inputs,
    )
    pixels = torch.tensor(np.stack([images.pixels(index, model.geometry, None) for index in rows.sample_id]))
    with torch.no_grad():
        np.testing.assert_allclose(model(pixels).logits, np.stack(rows.logits), rtol=1e-4, atol=1e-4)


def test_what_no_checkpoint_can_hold_is_named(own, tmp_path):
    assert "cannot be resumed" in own("Fitted", out=tmp_path / "out", steps=19).err
    assert_refused(own("Fitted", out=tmp_path / "out"), "self.scaler (StandardScaler)", "get_extra_state")
    assert own("Fitted").code == 0


@pytest.mark.parametrize("name", ["pathlib:Path", "torch.fx:GraphModule", "unimported:Layer"])
def test_a_checkpoint_makes_no_other_class_and_imports_nothing(own, tmp_path, name):
    (tmp_path / "unimported.py").write_text("from torch.nn import Linear as Layer\n")
    own("Prototypes", out=tmp_path / "out", steps=3)
    content = read_tensors(path := tmp_path / "out/checkpoint.pt")
    content["processes"][0][0]["root"] = ("object", 0, name, None, [])
    write_tensors(path, content)
    assert_refused(own("Prototypes", out=tmp_path / "out"), name)
    assert "unimported" not in sys.modules


@pytest.mark.parametrize(
    ("name", "cause"), [("Prototypes", "self.means"), ("Growing", "layers.0"), ("Buffered", None)]
)
def test_an_older_checkpoint_resumes_only_if_it_holds_the_learner(own, tmp_path, name, cause):
    own(name, out=tmp_path / "out", steps=19)
    content = read_tensors(path := tmp_path / "out/checkpoint.pt")
    del content["processes"], content["trained"]
    write_tensors(path, content)
    if cause:
        assert_refused(own(name, out=tmp_path / "out"), "does not fit", cause)
    else:
        pd.testing.assert_frame_equal(rows_of(own(name, out=tmp_path / "out")), rows_of(own(name)))


@pytest.mark.parametrize(
    "name",
    [
        *("learners.base:Minibatch", "learners.lucir:CosineHead", "stream.states:TrainingState"),
        *("learners.ft:FineTuning", "learners.icarl:ICaRL", "learners.bic:BiC", "learners.lucir:Lucir"),
        *("learners.naive:Naive", "learners.replay:Replay", "learners.derpp:DerPP", "learners.joint:Joint"),
        *("learners.ncm:Ncm", "learners.slda:StreamingLda", "learners.fecam:FeCam", "learners.ranpac:RanPac"),
        *("memory:RankedMemory", "memory:Reservoir", "networks.calibration:CalibrationLayer"),
        "networks.calibration:PaperLayer",
        *("networks.base:Activations", "networks.base:Head", "networks.base:Network"),
        *("networks.identity:Identity", "networks.mlp:Mlp", "networks.mlp:HalfDropout", "networks.dqn:Dqn"),
        *("networks.small:Small", "networks.resnet:ResNet18", "networks.resnet:ResNet50"),
        *(f"networks.cifar_resnet:{name}" for name in ("ResNet32", "ResNet110", "_Block")),
        *("networks.pretrained.text:PretrainedText", "networks.pretrained.vision:PretrainedVision"),
    ],
)
def test_the_classes_that_stored_snapshots_name_are_where_they_were(name):
    kind = pkgutil.resolve_name(f"calib_trainers.{name}")
    assert f"{kind.__module__}:{kind.__qualname__}" == f"calib_trainers.{name}"
