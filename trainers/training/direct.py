"""Plain SGD on the MLP, with the network's gradients written out.

On a CPU, autograd's graph and the optimiser's bookkeeping take a sixth of so small a step. These are the
same operations in the same order, so they give the same weights.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from ..learners import Learner
from ..learners.derpp import DerPP
from ..learners.ft import FineTuning
from ..learners.joint import Joint
from ..learners.naive import Naive
from ..learners.replay import Replay
from ..networks import Activations
from ..networks.mlp import Mlp, dropout_mask

_ON_LOGITS_ALONE = (FineTuning, Naive, Joint, Replay, DerPP)  # the loss of a subclass may reach further


class DirectStep:
    def __init__(self, learner: Learner) -> None:
        self._parameters = [parameter.detach() for parameter in learner.network.parameters()]
        self._gradient = torch.empty_like(self._parameters[0])  # reused, so that it stays in the cache

    @staticmethod
    def suits(learner: Learner) -> bool:
        settings = learner.settings
        is_plain = (settings.optimizer, settings.momentum, settings.weight_decay) == ("sgd", 0, 0)
        is_mlp = type(learner.network.backbone) is Mlp and settings.backbone_lr_factor == 1
        trains_network_alone = type(learner) in _ON_LOGITS_ALONE and not settings.has_paper_fit
        return is_plain and is_mlp and trains_network_alone

    def __call__(self, images: Tensor, loss_of: Callable[[Activations], Tensor], rate: float) -> Tensor:
        weight, bias, head_weight, head_bias = self._parameters
        inputs = images.flatten(1)
        hidden = functional.linear(inputs, weight, bias)
        features = hidden.mul_(dropout_mask(hidden)).relu_()
        logits = functional.linear(features, head_weight, head_bias).requires_grad_()
        loss = loss_of(Activations(logits, features))

        (of_logits,) = torch.autograd.grad(loss, logits)
        of_hidden = (of_logits @ (2 * head_weight)).mul_(features.sign())  # dropout doubles what it keeps
        gradients = (
            torch.mm(of_hidden.T, inputs, out=self._gradient),
            of_hidden.sum(dim=0),
            of_logits.T @ features,
            of_logits.sum(dim=0),
        )
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.add_(gradient, alpha=-rate)
        return loss.detach()
