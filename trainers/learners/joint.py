"""Training on everything at once: the upper bound."""

from .base import Learner


class Joint(Learner):
    """Cross-entropy. The run gives this learner a stream merged into one state."""
