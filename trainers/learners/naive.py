"""Training on the current state alone: the lower bound."""

from .base import Learner


class Naive(Learner):
    """The base learner as it is: cross-entropy, and no memory."""
