"""A convolutional network for images of about 32 pixels, sized for two CPU cores."""

from torch import nn

from .base import Backbone

# Filters, kernel, stride. Strides do the shrinking: on a CPU, pooling and normalising a map of full
# size would cost more than the convolutions do.
_CONVOLUTIONS = ((32, 4, 2), (64, 3, 2), (64, 3, 1), (128, 3, 2))


class Small(Backbone):
    n_features = 128

    def __init__(self, channels: int, side: int) -> None:
        super().__init__(channels, side)
        layers: list[nn.Module] = []
        for filters, kernel, stride in _CONVOLUTIONS:
            convolution = nn.Conv2d(channels, filters, kernel, stride, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]
            channels = filters
        self.layers = nn.Sequential(*layers[:-1])
