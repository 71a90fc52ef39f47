"""The multilayer perceptron of Split MNIST."""

from torch import nn

from .base import Backbone


class Mlp(Backbone):
    n_features = 512

    def __init__(self, channels: int, side: int) -> None:
        super().__init__(channels, side)
        # Dropout commutes with the ReLU that follows.
        self.layers = nn.Sequential(
            nn.Flatten(), nn.Linear(channels * side * side, self.n_features), nn.Dropout(0.5)
        )
