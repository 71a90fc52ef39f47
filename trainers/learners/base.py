"""The base type of learners, and the settings that one declares for itself."""

import inspect
import sys
import types
import typing
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from ..arrays import Counts, Ints, no_ids
from ..networks import Activations, Backbone, Head, Network
from ..networks.calibration import build_layer
from ..settings import Settings
from ..stream import TrainingState

# ids -> the network's own outputs for every class of the run, in evaluation mode, on the CPU
Scorer = Callable[[Ints], Activations]


class Minibatch(NamedTuple):
    ids: Tensor  # (n,)
    images: Tensor  # (n, channels, side, side), augmented and normalised; or tokens; or frozen features
    labels: Tensor  # (n,)


class Learner(nn.Module):
    """Cross-entropy on the current state, until a subclass says otherwise.

    The loop owns the optimiser, evaluation, dumping and checkpoints. It trains every parameter that requires
    a gradient. Of calib's own learners a checkpoint holds `state_dict()`, and of a user's all attributes.
    An annotated attribute with a plain default, such as `margin: float = 0.5`, is a setting.
    """

    takes_steps: ClassVar[bool] = True  # or else it learns in `end_state` alone, from frozen features
    drawn_counts: Counts | None = None  # set by the loop: each class's rows in a mean epoch of the last state

    def __init__(self, settings: Settings, backbone: Backbone, n_classes: int) -> None:
        super().__init__()
        self.settings = settings
        for name, value in settings.of_learner:
            setattr(self, name, value)
        self.n_classes = n_classes
        self.network = Network(backbone, self.build_head(backbone.n_features))
        self.calibration = build_layer(settings, n_classes)

    @classmethod
    def setting_types(cls) -> dict[str, Any]:
        """The type of each public attribute that has a default, and a type that TOML can spell."""
        found: dict[str, Any] = {}
        for base in reversed(cls.__mro__):
            if base not in nn.Module.__mro__:
                found |= _annotated_defaults(base)
        return {name: kind for name, kind in found.items() if _is_plain(kind)}

    @classmethod
    def own_settings(cls, settings: Settings) -> dict[str, Any]:
        """The value of each in this run."""
        return {name: getattr(cls, name) for name in cls.setting_types()} | dict(settings.of_learner)

    def build_head(self, n_features: int) -> Head:
        return Head(n_features, self.n_classes)

    @classmethod
    def objection(cls, settings: Settings, *, domain_incremental: bool) -> str | None:
        """Why this learner cannot do such a run, if it cannot."""
        return None

    @property
    def exemplars(self) -> Ints:
        """Ids of the training examples in memory."""
        return no_ids()

    @property
    def held_out(self) -> Ints:
        """Ids of the validation examples in memory."""
        return no_ids()

    def start_state(self, state: TrainingState, score: Scorer) -> None:
        """Runs once before a state's first epoch, and not again on resuming."""

    def epoch(self, state: TrainingState, rng: np.random.Generator) -> Ints:
        """Ids as (parts, n). A step takes a run of columns, and its batch is those parts end to end."""
        return rng.permutation(np.concatenate([state.train, self.exemplars]))[None]

    def weight_of_part(self, part: int) -> float:
        """What a row of that part of `epoch` weighs in the loss."""
        return 1.0

    def loss(self, state: TrainingState, batch: Minibatch, outputs: Activations) -> Tensor:
        """The logits cover the classes seen so far, or with a full head all of them."""
        return functional.cross_entropy(outputs.logits, batch.labels)

    def end_state(self, state: TrainingState, score: Scorer) -> None:
        """Runs after a state's last epoch and before its outputs are stored."""

    def predict(self, outputs: Activations, n_seen: int) -> Tensor:
        """The logits (n, n_seen) that the learner predicts with, before any calibration layer."""
        return outputs.logits[:, :n_seen]

    def class_counts(self, state: TrainingState, trained_on: Ints) -> Counts:
        """How many examples of each class the head was fitted to, each as often as an epoch drew it."""
        if self.drawn_counts is not None:
            return self.drawn_counts
        return np.bincount(state.labels[trained_on], minlength=state.n_seen)


def _annotated_defaults(cls: type) -> dict[str, Any]:
    """Resolved one at a time, since another attribute's type may be imported only for a type checker."""
    namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    found: dict[str, Any] = {}
    for name, annotation in inspect.get_annotations(cls).items():
        if not name.startswith("_") and hasattr(cls, name):
            holder = type("Holder", (), {"__annotations__": {name: annotation}})
            with suppress(NameError):
                found |= typing.get_type_hints(holder, localns=namespace)
    return found


def _is_plain(kind: Any) -> bool:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return arguments[1:] == (type(None),) and _is_plain(arguments[0])
    if origin is tuple:
        return arguments[1:] == (...,) and _is_plain(arguments[0])
    return origin is Literal or kind in (bool, int, float, str)
