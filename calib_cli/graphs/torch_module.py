"""A traced calibration as a PyTorch module. It is imported by `to_torch`, and by nothing else."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError
from ..layout import Kind
from .program import FEATURES, GROUP, LOG_PROBABILITIES, LOGITS, Servable, trace
from .tracing import Node, Symbol, in_order

_PRIMITIVES: dict[str, Callable[..., Tensor]] = {
    "Abs": torch.abs,
    "Add": torch.add,
    "And": torch.logical_and,
    "ArgMax": partial(torch.argmax, dim=1, keepdim=True),
    "ArgMin": partial(torch.argmin, dim=1, keepdim=True),
    "ArgSort": partial(torch.argsort, dim=1, stable=True),
    "Cast": lambda x, to: x.to(getattr(torch, to)),
    "Concat": lambda *parts: torch.cat(parts, dim=1),
    "CumSum": partial(torch.cumsum, dim=1),
    "Div": torch.div,
    "Equal": torch.eq,
    "Exp": torch.exp,
    "Floor": torch.floor,
    "Gather": lambda x, indices, axis: x.index_select(1, indices) if axis else x[indices],
    "GatherElements": lambda x, indices: x.gather(1, indices),
    "Greater": torch.gt,
    "GreaterOrEqual": torch.ge,
    "Less": torch.lt,
    "LessOrEqual": torch.le,
    "Log": torch.log,
    "LogSoftmax": partial(torch.log_softmax, dim=1),
    # Many programs allow TF32 on a GPU, which keeps three digits of a product of float32.
    "MatMul": lambda x, y: (x.double() @ y.double()).to(x.dtype) if x.is_cuda else x @ y,
    "Max": torch.maximum,
    "Min": torch.minimum,
    "Mul": torch.mul,
    "Neg": torch.neg,
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Pow": torch.pow,
    "ReduceMax": partial(torch.amax, dim=1, keepdim=True),
    "ReduceMin": partial(torch.amin, dim=1, keepdim=True),
    "ReduceSum": partial(torch.sum, dim=1, keepdim=True),
    "Reshape": lambda x, width: x.reshape(-1, width),
    "ScatterElements": lambda x, indices, values: x.scatter(1, indices, values),
    "Sqrt": torch.sqrt,
    "Squeeze": partial(torch.squeeze, dim=1),
    "Sub": torch.sub,
    "Tanh": torch.tanh,
    "Unsqueeze": partial(torch.unsqueeze, dim=1),
    "Where": torch.where,
}


class _Instruction(NamedTuple):
    result: str
    op: str
    inputs: list[str]
    attributes: dict[str, Any]
    spent: list[str]  # the inputs that nothing later reads


class _Program(nn.Module):
    """Runs the primitives in turn. Its constants are buffers, which follow a device but keep their type."""

    def __init__(self, results: Mapping[str, Symbol]) -> None:
        super().__init__()
        nodes = in_order([symbol.node for symbol in results.values()])
        names = {node: node.attributes.get("name", f"{node.op.lower()}_{n}") for n, node in enumerate(nodes)}
        self.results = {key: names[symbol.node] for key, symbol in results.items()}
        self.instructions: list[_Instruction] = []
        last_reader: dict[Node, Node] = {read: node for node in nodes for read in node.inputs}
        for node in nodes:
            if node.op == "Constant":
                self.register_buffer(names[node], torch.from_numpy(node.example))
            elif node.op != "Input":
                spent = {names[read] for read in node.inputs if last_reader[read] is node}
                inputs, kept = [names[read] for read in node.inputs], set(self.results.values())
                attributes = {k: v.name if isinstance(v, np.dtype) else v for k, v in node.attributes.items()}
                self.instructions.append(
                    _Instruction(names[node], node.op, inputs, attributes, sorted(spent - kept))
                )

    def forward(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        values = {**self._buffers, **inputs}
        for result, op, names, attributes, spent in self.instructions:
            values[result] = _PRIMITIVES[op](*[values[name] for name in names], **attributes)
            for name in spent:
                del values[name]
        return {key: values[name] for key, name in self.results.items()}  # type: ignore[misc]

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """`half()` on a model that contains this one would round the parameters."""

        def keeping_type(tensor: Tensor) -> Tensor:
            moved = fn(tensor)
            return moved if moved.dtype == tensor.dtype else tensor.to(moved.device)

        return super()._apply(keeping_type, recurse)  # type: ignore[no-any-return, no-untyped-call]


class CalibrationModule(nn.Module):
    """Maps scores, (n, K) or for two classes (n,), and features, (n, D), to float32 log-probabilities."""

    def __init__(self, calibration: Servable, kind: Kind, *, decide: bool) -> None:
        super().__init__()
        self.method, self.class_names = calibration.method, calibration.class_names
        self.n_features, self.decides = calibration.n_features, decide
        self.group_names, self.label_names = calibration.group_names, list(calibration.layout.labels)
        self.by_width = nn.ModuleDict()
        widths = [calibration.n_classes]
        with suppress(InputError):  # a method that needs both logits
            calibration.check_kind(kind, one_column=True)
            if calibration.n_classes == 2:
                widths = [1, 2] if calibration.layout.order_is_known else [1]
        widths = [len(self.label_names)] if self.label_names else widths
        self._widest = max(widths)
        for width in widths:
            self.by_width[str(width)] = _Program(trace(calibration, kind, width, decide=decide))

    def forward(
        self, logits: Tensor, features: Tensor | None = None, groups: Tensor | None = None
    ) -> Tensor | dict[str, Tensor]:
        n_classes = len(self.class_names)
        if logits.ndim == 1 and n_classes == 2:
            logits = logits[:, None]
        width = 1 if "1" in self.by_width and logits.shape[-1] == 1 else self._widest
        inputs = {LOGITS: _checked(logits, LOGITS, width)}
        if self.n_features is not None:
            inputs[FEATURES] = _checked(features, FEATURES, self.n_features)
        if groups is not None and not self.group_names:
            raise InputError("this calibrator was fitted without groups. Leave them out.")
        if self.group_names:
            if groups is None or groups.shape != logits.shape[:1] or groups.is_floating_point():
                raise InputError("the calibrator needs groups=: each row's place in group_names, or -1.")
            inputs[GROUP] = groups.long()
        device = logits.device.type
        is_autocast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
        with torch.autocast(device, enabled=False) if is_autocast else nullcontext():
            results: dict[str, Tensor] = self.by_width[str(width)](inputs)
        return results if self.decides else results[LOG_PROBABILITIES]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.method!r}, classes={len(self.class_names)})"


def _checked(tensor: Tensor | None, name: str, width: int) -> Tensor:
    if tensor is None or tensor.ndim != 2 or tensor.shape[1] != width:
        given = "none" if tensor is None else tuple(tensor.shape)
        raise InputError(f"the calibrator needs {name} shaped (rows, {width}), but got {given}.")
    return tensor.float()
