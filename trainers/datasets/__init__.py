"""Data sets: each reader lists its examples and leaves the pixels on disk. Needs no torch."""

from .base import Dataset, Examples
from .images import ArrayImages, FileImages, Images
from .opening import open_examples

__all__ = ["ArrayImages", "Dataset", "Examples", "FileImages", "Images", "open_examples"]
