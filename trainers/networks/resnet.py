"""torchvision's ImageNet ResNets, from random weights."""

from typing import ClassVar

from torch import nn

from .base import Backbone


class ResNet18(Backbone):
    torchvision_name: ClassVar[str] = "resnet18"

    def __init__(self, channels: int, side: int) -> None:
        from torchvision.models import get_model

        super().__init__(channels, side)
        net = get_model(self.torchvision_name)
        if channels != 3:
            net.conv1 = nn.Conv2d(channels, 64, kernel_size=7, stride=2, padding=3, bias=False)
        _drop_last_relu(net.layer4[-1])
        stem = (net.conv1, net.bn1, net.relu, net.maxpool)
        self.layers = nn.Sequential(*stem, net.layer1, net.layer2, net.layer3, net.layer4)
        self.n_features = net.fc.in_features


class ResNet50(ResNet18):
    torchvision_name = "resnet50"


def _drop_last_relu(block: nn.Module) -> None:
    """A block uses one ReLU module throughout, so the inner uses move to the norms before them."""
    *inner, _ = (name for name, _ in block.named_children() if name.startswith("bn"))
    for name in inner:
        setattr(block, name, nn.Sequential(getattr(block, name), nn.ReLU(inplace=True)))
    block.relu = nn.Identity()
