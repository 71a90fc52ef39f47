"""Networks: a backbone from the registry, and the head that the learner puts on it."""

from .base import Backbone, Head, Network, Outputs

__all__ = ["Backbone", "Head", "Network", "Outputs"]
