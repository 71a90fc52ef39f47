"""A convolutional network for images of about 32 pixels, sized for two CPU cores."""

from torch import nn

from .base import Backbone

_FILTERS = (32, 64, 128)


class Small(Backbone):
    def __init__(self, channels: int, side: int) -> None:
        super().__init__(channels, side)
        # Knowing in which quarter a pattern lies is worth several points of accuracy on CIFAR-100.
        self.grid = 2 if side >= 32 else 1
        self.n_features = _FILTERS[-1] * self.grid**2
        layers: list[nn.Module] = []
        for filters in _FILTERS:
            # Pooling comes first, so that the rest works on a quarter of the map.
            convolution = nn.Conv2d(channels, filters, 3, padding=1, bias=False)
            layers += [
                convolution,
                nn.MaxPool2d(2, ceil_mode=True),
                nn.BatchNorm2d(filters),
                nn.ReLU(inplace=True),
            ]
            channels = filters
        self.layers = nn.Sequential(*layers[:-1])
