"""The convolutional network of Mnih et al. (2015)."""

from torch import nn

from calib_cli.errors import InputError

from .base import Backbone

_CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))  # filters, kernel, stride


class Dqn(Backbone):
    n_features = 512

    def __init__(self, channels: int, side: int) -> None:
        super().__init__(channels, side)
        layers: list[nn.Module] = []
        for filters, kernel, stride in _CONVOLUTIONS:
            layers += [nn.Conv2d(channels, filters, kernel, stride), nn.ReLU(inplace=True)]
            channels, side = filters, (side - kernel) // stride + 1
        if side < 1:
            raise InputError("the dqn network needs images of at least 36 pixels. Raise --image-size.")
        self.layers = nn.Sequential(*layers, nn.Flatten(), nn.Linear(channels * side * side, self.n_features))
