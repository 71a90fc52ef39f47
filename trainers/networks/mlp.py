"""The multilayer perceptron of Split MNIST."""

import torch
from torch import Tensor, nn

from .base import Backbone


class HalfDropout(nn.Module):
    """Dropout at 0.5 that gets eight coin tosses from each random number. The width must divide by 8.

    On a CPU, `nn.Dropout` draws one number a unit, which takes a seventh of this network's whole step.
    """

    def forward(self, x: Tensor) -> Tensor:
        if not self.training:
            return x
        noise = torch.randint(2**62, (len(x), x.shape[1] // 8), device=x.device)
        return x * (noise.view(torch.uint8) & 2).to(x.dtype)  # 0 or 2


class Mlp(Backbone):
    n_features = 512

    def __init__(self, channels: int, side: int) -> None:
        super().__init__(channels, side)
        # Dropout commutes with the ReLU that follows.
        self.layers = nn.Sequential(
            nn.Flatten(), nn.Linear(channels * side * side, self.n_features), HalfDropout()
        )
