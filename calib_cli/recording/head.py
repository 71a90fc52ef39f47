"""Catching a model's penultimate features, which are what its head reads."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

from ..errors import InputError, unknown


class _Call(NamedTuple):
    layer: Any
    input: Any
    output: Any


class HeadInput:
    """What the head was last called on.

    Unless it is named, that is the layer with a weight matrix that made the logits. Failing one, the
    features that the model returns are taken, or else the input of the last such layer.
    """

    def __init__(self, *, is_named: bool) -> None:
        self._is_named = is_named
        self._calls: list[_Call | None] = []  # None stands for one on more than a vector a row

    def __call__(self, layer: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], output: Any) -> None:
        given: Any = next(iter((*arguments, *keywords.values())), None)
        is_a_vector = hasattr(given, "shape") and sum(size > 1 for size in given.shape[1:]) <= 1
        logits = output.get("logits") if isinstance(output, Mapping) else output
        self._calls.append(_Call(layer, given, logits) if is_a_vector else None)

    def starts_with_features(self, outputs: Sequence[Any]) -> bool:
        """Whether a layer made a later one of `outputs` from the first, in the last forward pass."""
        made = [call.output for call in self._calls if call and outputs and call.input is outputs[0]]
        return any(output is later for output in made for later in outputs[1:])

    def are_heads(self, outputs: Sequence[Any]) -> bool:
        """Whether a layer made each of `outputs` in the last forward pass, and all from the same input."""
        calls, self._calls = self._calls, []
        inputs = {id(call.output): id(call.input) for call in calls if call}
        sources = {inputs.get(id(output)) for output in outputs}
        return len(sources) == 1 and None not in sources

    def features_of(self, logits: Any, returned: Any = None) -> Any:
        """(n, D), from the forward pass that gave `logits`, and perhaps `returned` features too."""
        calls, self._calls = self._calls or [None], []
        head = next((call for call in calls if call and _are_from(logits, call.output)), None)
        if head is None and not self._is_named and getattr(returned, "ndim", 0) == 2:
            return returned
        n_logits = logits.shape[1] if logits.ndim > 1 else 1
        # One that made the logits may have more rows of weights: PODNet's proxies, or classes yet to come.
        is_known = self._is_named or (head is not None and head.input.is_floating_point())
        head = head or calls[-1]
        if head and len(head.input) == len(logits) and (is_known or len(head.layer.weight) == n_logits):
            return head.input.reshape(len(logits), -1)
        layer = "the layer named" if self._is_named else "the last layer"
        raise InputError(
            f"{layer} does not turn one vector a row into the logits. Name the layer that reads the "
            "features, as in features='classifier', or give features=False."
        )


def _are_from(logits: Any, output: Any) -> bool:
    """Whether they are `output` or a slice of it."""
    return output is logits or (output is not None and output is getattr(logits, "_base", None))


def unwrapped(model: Any) -> Any:
    """What `torch.compile`, `DataParallel` and `DistributedDataParallel` were given."""
    from torch.nn.parallel import DataParallel, DistributedDataParallel

    if type(model).forward in (DataParallel.forward, DistributedDataParallel.forward):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if "_orig_mod" in model._modules else model


@contextmanager
def evaluating(model: Any, features: Any) -> Iterator[HeadInput | None]:
    """Switch off gradients and training, and listen to the head; then leave everything as it was."""
    import torch

    modules = dict(model.named_modules())
    by_name = modules | dict(unwrapped(model).named_modules())
    if features is False:
        heads = []
    elif features is True:  # any layer with a weight matrix
        heads = [m for m in modules.values() if getattr(getattr(m, "weight", None), "ndim", 0) > 1]
    elif not isinstance(features, str):
        heads = [features]
    elif features in by_name:
        heads = [by_name[features]]
    else:
        raise unknown("layer", features, [name for name in by_name if name][-12:])
    if heads and isinstance(heads[0], torch.jit.ScriptModule):
        raise InputError("a TorchScript model hides its features. Give the model itself, or features=False.")
    head = HeadInput(is_named=features is not True)
    # Each pass over a data loader draws a seed, which would change the training that follows.
    with ExitStack() as stack, torch.no_grad(), torch.random.fork_rng(devices=[]):
        for module in modules.values():
            stack.callback(setattr, module, "training", module.training)
            if isinstance(module, torch.nn.DataParallel):  # whose replicas would each see part of a batch
                stack.callback(setattr, module, "device_ids", module.device_ids)
                module.device_ids = []
        # Compiled code calls no hook that was added later. The stance came with torch 2.6.
        if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for module in heads:
            stack.enter_context(module.register_forward_hook(head, with_kwargs=True))
        model.eval()
        yield None if features is False else head
