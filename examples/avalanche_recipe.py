"""Record an Avalanche strategy, one state an experience. Needs `pip install avalanche-lib`.

    python examples/avalanche_recipe.py avalanche.parquet
    calib report avalanche.parquet --methods raw,th,ts+rc

Copy `CountLabels`, `RecordOutputs` and `record` into your own script; `main` is an ordinary Avalanche run.
"""

import sys
from collections.abc import Iterable
from typing import Any

import torch
from avalanche.benchmarks import benchmark_with_validation_stream, nc_benchmark
from avalanche.core import SupervisedPlugin
from avalanche.models import SimpleMLP
from avalanche.training import Replay
from avalanche.training.plugins import EvaluationPlugin
from sklearn.datasets import load_digits
from torch.utils.data import TensorDataset

import calib_cli as calib


class CountLabels(SupervisedPlugin):
    """Counts each class in the latest epoch's batches, with replayed examples as often as they were drawn."""

    def before_training_epoch(self, strategy: Any, **_: Any) -> None:
        self.counts = torch.tensor(0)

    def after_training_iteration(self, strategy: Any, **_: Any) -> None:
        self.counts = self.counts + strategy.mb_y.cpu().bincount(minlength=strategy.mb_output.shape[1])


class RecordOutputs(SupervisedPlugin):
    """Records each batch that the strategy evaluates, so any strategy's own forward pass is used."""

    def __init__(self, recorder: calib.Recorder, state: int, split: str) -> None:
        super().__init__()
        self.recorder, self.state, self.split = recorder, state, split

    def after_eval_iteration(self, strategy: Any, **_: Any) -> None:
        self.recorder.add(
            state=self.state,
            split=self.split,
            logits=strategy.mb_output,
            labels=strategy.mb_y,
            origin=strategy.experience.current_experience,
        )


def record(recorder: calib.Recorder, strategy: Any, state: int, split: str, stream: Iterable[Any]) -> None:
    """Evaluate the experiences up to `state`. Their order is fixed, so a row's number serves as its id."""
    strategy.plugins.append(RecordOutputs(recorder, state, split))
    try:
        strategy.eval(list(stream)[: state + 1])
    finally:
        strategy.plugins.pop()


def digits(rows: slice) -> TensorDataset:
    pixels, labels = load_digits(return_X_y=True)
    dataset = TensorDataset(torch.tensor(pixels[rows] / 16, dtype=torch.float32), torch.tensor(labels[rows]))
    dataset.targets = labels[rows].tolist()
    return dataset


def main(path: str) -> None:
    torch.manual_seed(0)
    order = [4, 2, 7, 6, 0, 3, 5, 8, 9, 1]
    benchmark = benchmark_with_validation_stream(
        nc_benchmark(digits(slice(1300)), digits(slice(1300, None)), 5, False, fixed_class_order=order),
        validation_size=0.25,
        shuffle=True,
        seed=0,
    )
    model = SimpleMLP(num_classes=10, input_size=64, hidden_size=64, drop_rate=0)
    counter = CountLabels()
    strategy = Replay(
        model=model,
        optimizer=torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9),
        criterion=torch.nn.CrossEntropyLoss(),
        mem_size=50,
        train_mb_size=32,
        train_epochs=8,
        eval_mb_size=256,
        plugins=[counter],
        evaluator=EvaluationPlugin(loggers=[]),
    )
    with calib.Recorder(path, run={"learner": "avalanche-replay", "dataset": "digits"}) as recorder:
        for state, experience in enumerate(benchmark.train_stream):
            strategy.train(experience)
            recorder.set_counts(state, counter.counts)  # th divides by these
            record(recorder, strategy, state, "val", benchmark.valid_stream)
            record(recorder, strategy, state, "test", benchmark.test_stream)
    print(path)


if __name__ == "__main__":
    main(sys.argv[1])
