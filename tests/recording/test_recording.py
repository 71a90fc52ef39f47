"""`calib.record` and `calib.AvalanchePlugin`."""

from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, TensorDataset

import calib_cli as calib
from tests.made_up import footer

LABELS = torch.arange(60) % 4
INPUTS = torch.eye(4, 6)[LABELS] + 0.3 * torch.randn(60, 6, generator=torch.Generator().manual_seed(0))
LOADER = DataLoader(TensorDataset(INPUTS, LABELS), 16)


class Network(nn.Module):
    """Its head is not the last layer to be defined, and it drops out while it trains."""

    def __init__(self, wrap=lambda logits: logits):
        super().__init__()
        self.head, self.body, self.wrap = nn.Linear(5, 4), nn.Sequential(nn.Linear(6, 5), nn.Dropout()), wrap

    def forward(self, pixels):
        return self.wrap(self.head(self.body(pixels)))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "logits.parquet"


def assert_recorded(rows, model, inputs=INPUTS):
    features = model.body[0](inputs).detach()
    assert np.stack(rows.features) == pytest.approx(features.numpy(), abs=1e-6)
    assert np.stack(rows.logits) == pytest.approx(model.head(features).detach().numpy(), abs=1e-6)


def test_one_line_feeds_the_methods_that_read_features(path):
    model = Network()
    model.head.eval()
    calib.record(path, model, train=LOADER, val=LOADER, test=LOADER, class_names="abcd")
    for _, rows in pd.read_parquet(path).groupby("split"):
        assert_recorded(rows, model)
        assert rows.label.tolist() == LABELS.tolist()
    assert calib.report(path, ["nem", "blend"]).accuracy.min() > 0.6
    assert (model.training, model.body.training, model.head.training) == (True, True, False)
    assert not any(module._forward_pre_hooks for module in model.modules())


@pytest.mark.parametrize(
    "wrap", [lambda z: (z, None), lambda z: {"logits": z}, lambda z: SimpleNamespace(logits=z)]
)
def test_batches_and_outputs_with_names(path, wrap):
    model = Network(wrap)
    model.config = SimpleNamespace(id2label={1: "b", 0: "a", 2: "c", 3: "d"})
    examples = [
        {"image": x, "label": y, "sample_ids": f"img{n}", "extras": {"site": "north"}}
        for n, (x, y) in enumerate(zip(INPUTS, LABELS, strict=True))
    ]
    calib.record(path, model, test=DataLoader(examples, 16))
    assert_recorded(rows := pd.read_parquet(path), model)
    assert rows.loc[59, ["sample_id", "site", "label"]].tolist() == ["img59", "north", 3]
    assert footer(path)["class_names"] == list("abcd")


def test_states_of_one_recorder_and_a_named_layer(path):
    with calib.Recorder(path) as recorder:
        for state, layer in enumerate(["body", (model := Network()).body[0]]):
            calib.record(recorder, model, test=DataLoader(INPUTS, 16), state=state, features=layer)
    rows = pd.read_parquet(path)
    assert np.array_equal(np.stack(rows.features), INPUTS.repeat(2, 1))
    assert (rows.state.tolist(), rows.label.count()) == ([0] * 60 + [1] * 60, 0)


@pytest.mark.parametrize(
    ("wrap", "options", "words"),
    [
        (lambda z: z.repeat(1, 2), {}, "features=False"),
        (lambda z: z, {"features": "haed"}, "Did you mean 'head'"),
        (lambda z: {"scores": z}, {}, "returns no logits"),
        (lambda z: z, {"test": [{"pixels": INPUTS, "path": "a"}]}, "unexpected keyword argument 'path'"),
        (lambda z: [z, z.relu()], {}, "not plainly task heads"),
        (lambda z: z, {"test": [(LABELS, LABELS, LABELS)]}, "an index or the input"),
        (lambda z: z, {"test": [(LABELS, INPUTS, INPUTS, LABELS)]}, "an index or the input"),
        (lambda z: z, {"test": None}, "nothing to record"),
    ],
)
def test_refusals(path, wrap, options, words):
    with pytest.raises(calib.InputError, match=words):
        calib.record(path, model := Network(wrap), **{"test": LOADER} | options)
    assert model.training
    assert not path.exists()


def test_the_features_are_not_those_of_a_second_head(path):
    second = nn.Linear(6, 4)
    model = Network(lambda z: (z, second(INPUTS)))
    model.second = second
    calib.record(path, model, test=[{"x": INPUTS, "y": LABELS}])
    assert_recorded(rows := pd.read_parquet(path), model)
    assert rows.label.tolist() == LABELS.tolist()


@pytest.mark.parametrize("parts", [(torch.arange(60), INPUTS, LABELS), (INPUTS, LABELS, 0 * LABELS)])
def test_batches_of_three_parts(path, parts):
    calib.record(path, model := Network(), test=DataLoader(TensorDataset(*parts), 59))
    assert_recorded(rows := pd.read_parquet(path), model)
    assert rows.label.tolist() == LABELS.tolist()


class Tasks(Network):
    """Its heads are the two halves of `head`."""

    def __init__(self, wrap):
        super().__init__(wrap)
        self.heads = nn.ModuleList([nn.Linear(5, 2), nn.Linear(5, 2)])
        for n, half in enumerate(self.heads):
            half.load_state_dict({key: whole.chunk(2)[n] for key, whole in self.head.state_dict().items()})

    def forward(self, pixels):
        features = self.body(pixels)
        return self.wrap([head(features) for head in self.heads], features)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda heads, _: heads,
        lambda heads, features: (heads, features),
        lambda heads, _: {"logits": heads},
        lambda heads, features: {"logits": torch.cat(heads, dim=1), "features": features},
    ],
)
def test_task_heads_are_joined(path, wrap):
    calib.record(path, model := Tasks(wrap), test=LOADER)
    assert_recorded(rows := pd.read_parquet(path), model)
    calib.record(bare := path.with_name("bare.parquet"), model, test=LOADER, features=False)
    assert np.array_equal(np.stack(pd.read_parquet(bare).logits), np.stack(rows.logits))


@pytest.mark.parametrize(
    ("wrap", "words"),
    [
        (lambda heads, _: tuple(heads), "task heads as a list"),
        (lambda heads, features: [heads[0], features], "not plainly task heads"),
        (lambda heads, features: (features, heads[0]), "returns the logits first"),
        (lambda heads, _: [*heads, heads[0]], "may be an auxiliary one"),
        (lambda heads, _: dict(enumerate(heads)), "under the key 'logits'"),
    ],
)
def test_outputs_that_may_or_may_not_be_task_heads(path, wrap, words):
    with pytest.raises(calib.InputError, match=words):
        calib.record(path, Tasks(wrap), test=LOADER)


def test_a_head_that_returns_a_dict_is_told_from_a_later_one(path):
    class Head(nn.Linear):
        def forward(self, features):
            return {"logits": super().forward(features)}

    model = Network(lambda output: output | {"other": model.second(INPUTS)})
    model.head, model.second = Head(5, 4), Head(6, 4)
    calib.record(path, model, test=[(INPUTS, LABELS)])
    assert np.array_equal(np.stack(pd.read_parquet(path).features), model.body[0](INPUTS).detach())


class Proxies(nn.Linear):
    """Two rows of weights a class, as in PODNet."""

    def forward(self, features):
        return {"logits": super().forward(features).unflatten(1, (4, 2)).mean(dim=2)}


@pytest.mark.parametrize(
    ("head", "wrap"), [(Proxies(5, 8), lambda output: output), (nn.Linear(5, 7), lambda z: z[:, :4])]
)
def test_a_head_with_more_rows_than_there_are_logits(path, head, wrap):
    model = Network(wrap)
    model.head = head
    calib.record(path, model, test=[(INPUTS, LABELS)])
    rows = pd.read_parquet(path)
    assert np.array_equal(np.stack(rows.features), model.body[0](INPUTS).detach())
    assert np.stack(rows.logits).shape == (60, 4)


def test_a_loader_for_each_task(path):
    loaders = [DataLoader(TensorDataset(INPUTS[rows], LABELS[rows]), 16) for rows in np.s_[:20, 20:]]
    calib.record(path, model := Network(), test=loaders)
    assert_recorded(pd.read_parquet(path), model)


def test_the_training_that_follows_draws_the_same_random_numbers(path):
    model, before = Network(), torch.get_rng_state()
    calib.record(path, model, train=DataLoader(LOADER.dataset, 16, shuffle=True), test=LOADER)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_named_run(path):
    calib.record(path, Network(), test=LOADER, run={"learner": "foster", "seed": np.int64(1)})
    assert footer(path)["run"] == {"learner": "foster", "seed": 1}
    with pytest.raises(calib.InputError, match="to the Recorder"), calib.Recorder(path) as recorder:
        calib.record(recorder, Network(), test=LOADER, run={"seed": 2})


def compiled(model):
    return torch.compile(model, backend="eager")


@pytest.mark.parametrize(
    ("wrap", "features"),
    [
        (nn.DataParallel, "head"),
        (nn.DataParallel, "module.head"),
        (lambda model: compiled(nn.DataParallel(model)), "head"),
        (lambda model: nn.Sequential(compiled(model)), True),
    ],
)
def test_wrapped_models(path, wrap, features):
    wrapped = wrap(model := Network())
    if features is True:
        with torch.no_grad():
            wrapped.eval()(INPUTS)  # which compiles it without the hooks
    calib.record(path, wrapped, test=[(INPUTS, LABELS)], features=features)
    assert_recorded(pd.read_parquet(path), model)


def test_a_model_that_squeezes_a_last_batch_of_one_row(path):
    calib.record(path, model := Network(torch.squeeze), test=DataLoader(LOADER.dataset, 59))
    assert_recorded(pd.read_parquet(path), model)


def test_without_features(path):
    calib.record(path, Network(lambda z: z.repeat(1, 2)), test=LOADER, features=False)
    assert "features" not in pd.read_parquet(path)


class Examples(TensorDataset):
    def eval(self):
        return self


def experience(rows):
    return SimpleNamespace(dataset=Examples(INPUTS[rows], LABELS[rows]))


def test_the_plugin_on_a_stand_in_for_a_strategy(path):
    """Runs where Avalanche is not installed; the tests below hold the plugin to the real one."""
    stream, model = [experience(LABELS < 2), experience(LABELS >= 2)], Network()
    memory = SimpleNamespace(storage_policy=SimpleNamespace())

    class Strategy(SimpleNamespace):
        mb_y = property(lambda self: self.mbatch[1])

        def forward(self):
            return model(self.mbatch[0])

    with calib.Recorder(path) as recorder:
        plugin = calib.AvalanchePlugin(recorder, test=stream)
        strategy = Strategy(
            model=model, plugins=[plugin, memory], evaluator=None, device="cpu", eval_mb_size=7
        )
        plugin.before_training(strategy)
        assert strategy.plugins == [memory, plugin]
        for strategy.experience, exemplars in zip(stream, ([0, 1], [0, 2, 3]), strict=True):
            for _ in range(2):
                plugin.before_training_epoch(strategy)
                strategy.mbatch, strategy.mb_output = strategy.experience.dataset.tensors, torch.zeros(30, 4)
                plugin.after_training_iteration(strategy)
            memory.storage_policy.buffer = experience(exemplars).dataset
            plugin.after_training_exp(strategy)
    rows = pd.read_parquet(path).query("state == 1")
    assert_recorded(rows[rows.kept], model, INPUTS[[0, 2, 3]])
    assert rows.split.value_counts().to_dict() == {"train": 31, "test": 60}
    assert [state["class_counts"] for state in footer(path)["states"]] == [[15, 15, 0, 0], [0, 0, 15, 15]]


def test_a_memory_of_features_gives_no_exemplars(path):
    """As that of Avalanche's FeatureReplay."""
    model, policy = Network(), SimpleNamespace(buffer=Examples(INPUTS[:, :5], LABELS))
    strategy = SimpleNamespace(model=model, plugins=[], device="cpu", eval_mb_size=7, storage_policy=policy)
    strategy.experience, strategy.mbatch, strategy.mb_output = experience([0, 1]), None, None
    strategy.forward, strategy.mb_y = lambda: model(strategy.mbatch[0]), LABELS[:2]
    with calib.Recorder(path) as recorder:
        calib.AvalanchePlugin(recorder).after_training_exp(strategy)
    assert pd.read_parquet(path).kept.tolist() == [False, False]


def replayed_apart(model, new, old):
    """As MIR: a second cross-entropy, on rows that never join the batch. Other candidates only pass by."""
    cross_entropy(model(INPUTS), LABELS)
    return cross_entropy(model(INPUTS[new]), LABELS[new]) + 3 * cross_entropy(model(INPUTS[old]), LABELS[old])


def asymmetric(model, new, old):
    """As ER-ACE: the new rows' softmax has the new classes alone."""
    among_new = cross_entropy(model(INPUTS[new])[:, 2:], LABELS[new] - 2)
    return among_new + cross_entropy(model(INPUTS[old + new]), LABELS[old + new])


def without_a_softmax(model, new, old):
    return model(INPUTS[new]).square().mean()


@pytest.mark.parametrize(
    ("loss", "counts"),
    [
        (replayed_apart, [3, 1.5, 1, 0.5]),  # six rows, of which the old have three quarters of the weight
        (asymmetric, [2, 1, 2, 1]),
        (without_a_softmax, [0, 0, 2, 1]),
    ],
)
@pytest.mark.parametrize("is_meta", [False, True])
def test_the_plugin_counts_what_the_loss_trains_on(path, loss, counts, is_meta):
    model, new, old = Network(), [2, 3, 6], [0, 1, 4]
    strategy = SimpleNamespace(
        model=model, plugins=[], device="cpu", eval_mb_size=7, experience=experience(new), _criterion=loss
    )
    strategy.mbatch, strategy.mb_y, strategy.mb_output = None, LABELS[new], torch.zeros(3, 4)
    strategy.forward = lambda: model(strategy.mbatch[0])
    if is_meta:
        strategy._inner_updates = None
    with calib.Recorder(path) as recorder:
        plugin = calib.AvalanchePlugin(recorder)
        for _ in range(2):
            plugin.before_training_epoch(strategy)
            plugin.before_training_iteration(strategy)
            if is_meta:
                strategy._criterion(model, new, old).backward()
            else:
                strategy.loss = loss(model, new, old)
                plugin.before_backward(strategy)
                strategy.loss.backward()
            plugin.after_training_iteration(strategy)
        plugin.after_training_exp(strategy)
    assert footer(path)["states"][0]["class_counts"] == counts
    assert strategy._criterion is loss


@pytest.mark.slow
@pytest.mark.skipif(find_spec("avalanche") is None, reason="needs pip install avalanche-lib")
@pytest.mark.parametrize("name", ["Naive", "Replay", "DER", "BiC", "ER_ACE", "MIR"])
def test_the_plugin_records_what_avalanche_evaluates_and_changes_nothing(path, name, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")  # Avalanche imports wandb
    from avalanche import training
    from avalanche.benchmarks import nc_benchmark
    from avalanche.evaluation.metrics import accuracy_metrics
    from avalanche.training.plugins import EvaluationPlugin

    def scheduler(*arguments, verbose, **options):  # BiC passes an argument that PyTorch has dropped
        return torch.optim.lr_scheduler.MultiStepLR(*arguments, **options)

    monkeypatch.setattr("avalanche.training.plugins.bic.MultiStepLR", scheduler)
    data = TensorDataset(INPUTS, LABELS)
    data.targets = LABELS.tolist()
    benchmark = nc_benchmark(data, data, 2, False, shuffle=False)

    def trained(*plugins):
        torch.manual_seed(0)
        np.random.seed(0)
        model, memory = Network(), {} if name == "Naive" else {"mem_size": 12}
        strategy = getattr(training, name)(
            model=model,
            optimizer=torch.optim.SGD(model.parameters(), lr=0.3),
            criterion=nn.CrossEntropyLoss(),
            train_mb_size=6,
            train_epochs=3,
            plugins=list(plugins),
            evaluator=EvaluationPlugin(accuracy_metrics(stream=True), loggers=[]),
            **memory | ({"stage_2_epochs": 3, "val_percentage": 0.3} if name == "BiC" else {}),
            **{"ER_ACE": {"batch_size_mem": 6}, "MIR": {"batch_size_mem": 3, "subsample": 6}}.get(name, {}),
        )
        for each in benchmark.train_stream:
            strategy.train(each)
        return strategy

    with calib.Recorder(path) as recorder:
        strategy = trained(calib.AvalanchePlugin(recorder, test=benchmark.test_stream))
    assert torch.equal(strategy.model.head.weight, trained().model.head.weight)
    accuracy = next(
        value for key, value in strategy.eval(benchmark.test_stream).items() if "eval_phase" in key
    )
    assert calib.report(path, ["raw"], per_state=True).accuracy.iloc[-1] == pytest.approx(accuracy)
    assert pd.read_parquet(path).query("state == 1").kept.any() == (name != "Naive")


def test_a_shuffling_loader_is_recorded_whole_and_in_order(path):
    model = Network()
    calib.record(path, model, test=DataLoader(LOADER.dataset, 16, shuffle=True, drop_last=True))
    assert_recorded(pd.read_parquet(path), model)
