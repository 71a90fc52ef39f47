"""Calibration in the loop (Li et al.): a layer W z + b that is fitted after each state and then kept."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..settings import Settings

_PAPER_ITERATIONS = 100  # Section 6 of the paper


class CalibrationLayer(nn.Module):
    """Does nothing without `--calibrate`. Classes that no fit has seen pass through as they are."""

    weight: Tensor  # (classes, classes); buffers, because only a fit may change them
    bias: Tensor

    def __init__(self, settings: Settings, n_classes: int) -> None:
        super().__init__()
        self.method = settings.calibrate
        self.is_kept = self.method is not None and settings.keep_calibrator
        size = 0 if self.method is None else n_classes
        self.register_buffer("weight", torch.eye(size))
        self.register_buffer("bias", torch.zeros(size))

    def forward(self, logits: Tensor) -> Tensor:
        if self.method is None:
            return logits
        width = logits.shape[1]
        with torch.autocast(logits.device.type, enabled=False):
            return functional.linear(logits, self.weight[:width, :width], self.bias[:width])

    def in_training(self, logits: Tensor) -> Tensor:
        return self.forward(logits) if self.is_kept else logits

    def n_inputs(self, n_seen: int) -> int:
        """How many logits it needs, to give those of the classes seen."""
        return n_seen

    def set_temperature(self, temperature: float, n_seen: int) -> None:
        self.weight.diagonal()[:n_seen] = 1 / temperature

    def set_map(self, weight: NDArray[Any], bias: NDArray[Any]) -> None:
        self.weight[: len(bias), : len(bias)] = torch.tensor(weight).float()  # MPS has no float64
        self.bias[: len(bias)] = torch.tensor(bias).float()


class PaperLayer(CalibrationLayer):
    """ts, vs or ms as in the code of Li et al., on the logits of all classes, the future ones included.

    `weight` is T, the diagonal of W, or W. After its first fit the run's optimiser trains it with the
    network, and the next fit goes on from there.
    """

    def __init__(self, settings: Settings, n_classes: int) -> None:
        super().__init__(settings, n_classes)
        assert self.method is not None
        n_axes = ("ts", "vs", "ms").index(self.method.partition("+")[0])
        self.weight = nn.Parameter(torch.ones((n_classes,) * n_axes))
        self.bias = nn.Parameter(torch.zeros(n_classes))  # of no use to ts
        self.rate, self.is_fitted = settings.calibrator_lr, False

    def forward(self, logits: Tensor) -> Tensor:
        if not self.is_fitted:
            return logits
        # Logits without a gradient are a target or a record, and must not gain one here.
        with torch.autocast(logits.device.type, enabled=False), torch.set_grad_enabled(logits.requires_grad):
            return self._scaled(logits)

    def _scaled(self, logits: Tensor) -> Tensor:
        if self.weight.ndim == 0:
            return logits / self.weight
        if self.weight.ndim == 1:
            return logits * self.weight + self.bias
        return functional.linear(logits, self.weight, self.bias)

    def n_inputs(self, n_seen: int) -> int:
        return len(self.bias)

    def fit(self, logits: Tensor, labels: Tensor) -> None:
        """L-BFGS without a line search, whose short steps end well before the minimum of the NLL."""
        if not (self.is_fitted and self.is_kept):
            nn.init.ones_(self.weight)  # for ms not the identity, but a uniform output
            nn.init.zeros_(self.bias)
        optimiser = torch.optim.LBFGS(self.parameters(), lr=self.rate, max_iter=_PAPER_ITERATIONS)

        def nll() -> Tensor:
            optimiser.zero_grad()
            loss = functional.cross_entropy(self._scaled(logits), labels)
            loss.backward()  # type: ignore[no-untyped-call]
            return loss

        optimiser.step(nll)  # type: ignore[no-untyped-call]
        optimiser.zero_grad()
        self.is_fitted = True

    def get_extra_state(self) -> bool:
        return self.is_fitted

    def set_extra_state(self, state: bool) -> None:
        self.is_fitted = state


def build_layer(settings: Settings, n_classes: int) -> CalibrationLayer:
    return (PaperLayer if settings.has_paper_fit else CalibrationLayer)(settings, n_classes)
