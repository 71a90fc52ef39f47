"""The CIFAR ResNets of He et al. (2016), section 4.2: 6n + 2 layers, shortcuts without weights."""

from typing import ClassVar

from torch import Tensor, nn
from torch.nn import functional

from .base import Backbone


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    """Starts with the ReLU of the layer before, so that the last block ends without one."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.added = outputs - inputs
        first = _convolution(inputs, outputs, stride=2 if self.added else 1)
        self.residual = nn.Sequential(first, nn.ReLU(inplace=True), _convolution(outputs, outputs))

    def forward(self, maps: Tensor) -> Tensor:
        maps = maps.relu()
        residual: Tensor = self.residual(maps)
        if self.added:
            maps = functional.pad(maps[:, :, ::2, ::2], (0, 0, 0, 0, 0, self.added))
        return residual + maps


class ResNet32(Backbone):
    n_features = 64
    blocks_per_stage: ClassVar[int] = 5

    def __init__(self, channels: int, side: int) -> None:
        super().__init__(channels, side)
        widths = [width for width in (16, 32, 64) for _ in range(self.blocks_per_stage)]
        self.layers = nn.Sequential(_convolution(channels, 16), *map(_Block, [16, *widths], widths))


class ResNet110(ResNet32):
    blocks_per_stage = 18
