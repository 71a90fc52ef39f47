"""Learners: each supplies a loss, and hooks at the start and the end of a state."""

from .base import Batch, Learner, Scorer

__all__ = ["Batch", "Learner", "Scorer"]
