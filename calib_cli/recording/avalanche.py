"""`calib.AvalanchePlugin`. Avalanche finds a plugin's callbacks by name, so it need not be imported."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ..numerics.blocks import Vector
from ..store.recorder import Recorder
from .head import HeadInput, evaluating


class AvalanchePlugin:
    """Records a strategy's logits and features after each experience, as one state.

        with calib.Recorder("run.parquet") as recorder:
            plugin = calib.AvalanchePlugin(recorder, val=benchmark.valid_stream, test=benchmark.test_stream)
            Replay(..., plugins=[plugin]).train(benchmark.train_stream)

    A state holds the experience's training examples, the exemplars of the strategy's `storage_policy`, and
    `val` and `test` up to that experience. The strategy's metrics and random numbers are left alone.

    Args:
        features: As in `calib.record`.
    """

    def __init__(
        self, recorder: Recorder, *, val: Iterable[Any] = (), test: Iterable[Any] = (), features: Any = True
    ) -> None:
        self.recorder, self.features = recorder, features
        self.streams = {"val": list(val), "test": list(test)}
        self._state = 0
        self._counts: defaultdict[int, float] = defaultdict(float)  # over the experience's epochs
        self._n_epochs = 0
        self._criterion: Any = None
        self._losses: list[LabelCounter] = []  # of this iteration

    def before_training(self, strategy: Any, **_: Any) -> None:
        """Go last, so as to see the memory once the other plugins have updated it."""
        strategy.plugins = [*(plugin for plugin in strategy.plugins if plugin is not self), self]

    def before_training_epoch(self, strategy: Any, **_: Any) -> None:
        self._n_epochs += 1

    def before_backward(self, strategy: Any, **_: Any) -> None:
        """By now the strategy and the other plugins have added whatever they replay."""
        self._losses.append(LabelCounter(strategy.loss))

    def before_training_iteration(self, strategy: Any, **_: Any) -> None:
        """A meta-learner runs backward passes of its own, on what its criterion returns."""
        if not hasattr(strategy, "_inner_updates"):
            return
        criterion = self._criterion = strategy._criterion

        def watched(*arguments: Any, **options: Any) -> Any:
            loss = criterion(*arguments, **options)
            self._losses.append(LabelCounter(loss))
            return loss

        strategy._criterion = watched

    def after_training_iteration(self, strategy: Any, **_: Any) -> None:
        """What `th` divides by. For a loss with no cross-entropy, that is the batch's labels."""
        if self._criterion is not None:
            strategy._criterion, self._criterion = self._criterion, None
        width = strategy.mb_output.shape[1]
        drawn = [counts for loss in self._losses if (counts := loss.counts(width)) is not None]
        self._losses.clear()
        for counts in drawn or [strategy.mb_y.bincount()]:
            for label, count in enumerate(counts.tolist()):
                self._counts[label] += count

    def after_training_exp(self, strategy: Any, **_: Any) -> None:
        last_batch = strategy.mbatch, strategy.mb_output
        with evaluating(strategy.model, self.features) as head:
            width = self._record_training(strategy, head)
            for split, stream in self.streams.items():
                for origin, experience in enumerate(stream[: self._state + 1]):
                    for _inputs, outputs in _outputs(strategy, experience.dataset, head):
                        # A stream of one experience is the whole test set, whose classes tell their origins.
                        self._add(split, outputs, origin=origin if len(stream) > 1 else None)
        strategy.mbatch, strategy.mb_output = last_batch
        if self._counts:
            in_an_epoch = [round(self._counts[label] / max(self._n_epochs, 1), 3) for label in range(width)]
            self.recorder.set_counts(self._state, in_an_epoch)
        self._counts.clear()
        self._state, self._n_epochs = self._state + 1, 0

    def _record_training(self, strategy: Any, head: HeadInput | None) -> int:
        """The exemplars, then the experience's other examples. Returns the number of logits."""
        holders = (strategy, *strategy.plugins)
        policy = next((each.storage_policy for each in holders if hasattr(each, "storage_policy")), None)
        exemplars: set[int] = set()
        buffer = () if policy is None or _holds_features(policy.buffer, strategy) else policy.buffer
        for inputs, outputs in _outputs(strategy, buffer, head):
            exemplars.update(_fingerprints(inputs))
            self._add("train", outputs, kept=True)
        for inputs, outputs in _outputs(strategy, strategy.experience.dataset, head):
            others = [fingerprint not in exemplars for fingerprint in _fingerprints(inputs)]
            self._add("train", {key: rows[others] for key, rows in outputs.items()}, origin=self._state)
        return int(strategy.mb_output.shape[1])

    def _add(self, split: str, outputs: dict[str, Any], **about: Any) -> None:
        self.recorder.add(state=self._state, split=split, **outputs, **about)


class LabelCounter:
    """Counts the labels that `loss` trains on, wherever in a training step they came from.

    The gradient of a cross-entropy with respect to its log-probabilities is minus each row's target times
    that row's weight. So the backward pass itself says which classes were drawn, and how much each counted.
    This listens to the log-softmaxes under `loss`, and changes no gradient.
    """

    def __init__(self, loss: Any) -> None:
        self._gradients: dict[Any, Any] = {}
        self._hooks = [node.register_prehook(self._listener(node)) for node in _log_softmaxes(loss)]

    def _listener(self, node: Any) -> Any:
        def listen(gradients: tuple[Any, ...]) -> None:
            self._gradients[node] = gradients[0]

        return listen

    def counts(self, width: int) -> Vector | None:
        """After the backward pass: the rows of each class, where the mean row counts as one.

        A softmax over only some classes is left out, since it sets none of them against the others.
        """
        for hook in self._hooks:
            hook.remove()
        targets = [
            -gradient.detach().cpu().double().numpy()
            for gradient in self._gradients.values()
            if gradient is not None and gradient.shape[1:] == (width,)
        ]
        # A term such as an entropy has other signs, and a step that overflowed is skipped.
        targets = [rows for rows in targets if np.isfinite(rows).all() and rows.any() and (rows >= 0).all()]
        if not targets:
            return None
        rows = np.concatenate(targets)
        counts: Vector = rows.sum(axis=0) * rows.any(axis=1).sum() / rows.sum()
        return counts


def _log_softmaxes(loss: Any) -> Iterator[Any]:
    """The last on each path of the autograd graph."""
    waiting: list[Any] = [getattr(loss, "grad_fn", None)]
    seen = {None}
    while waiting:
        node = waiting.pop()
        if node in seen:
            continue
        seen.add(node)
        if node.name().startswith("LogSoftmaxBackward"):
            yield node
        else:
            waiting += [earlier for earlier, _ in node.next_functions]


def _outputs(strategy: Any, dataset: Any, head: HeadInput | None) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Each batch's inputs, and arguments of `Recorder.add`, by the strategy's own pass for evaluation.

    The order is fixed, so that a row's number serves as its id in every state.
    """
    from torch.utils.data import DataLoader

    if len(dataset) == 0:
        return
    collate = getattr(dataset, "collate_fn", None)
    for batch in DataLoader(dataset.eval(), strategy.eval_mb_size, collate_fn=collate):
        strategy.mbatch = [part.to(strategy.device) for part in batch[:3]]
        strategy.mb_output = strategy.forward()
        features = {} if head is None else {"features": head.features_of(strategy.mb_output)}
        for plugin in strategy.plugins:
            if plugin is not strategy.evaluator and hasattr(plugin, "after_eval_forward"):
                plugin.after_eval_forward(strategy)  # where BiC corrects the logits
        yield batch[0], {"logits": strategy.mb_output, "labels": strategy.mb_y, **features}


def _holds_features(buffer: Any, strategy: Any) -> bool:
    """As that of feature replay does, where the model takes inputs of another shape."""
    return len(buffer) > 0 and buffer.eval()[0][0].shape != strategy.experience.dataset.eval()[0][0].shape


def _fingerprints(inputs: Any) -> list[int]:
    """A storage policy does not tell which of the experience's examples it took."""
    return [hash(example.tobytes()) for example in inputs.numpy()]
