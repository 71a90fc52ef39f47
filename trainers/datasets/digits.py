"""scikit-learn's copy of the UCI handwritten digits."""

from pathlib import Path

import numpy as np

from .base import Dataset, Examples
from .images import ArrayImages


class Digits(Dataset):
    def read(self, root: Path) -> Examples:
        from sklearn.datasets import load_digits

        digits = load_digits()
        pixels = np.round(digits.images * (255 / 16)).astype(np.uint8)
        labels = digits.target.astype(np.int64)
        no_test_split = np.zeros(len(labels), dtype=bool)
        return Examples(ArrayImages(pixels), list("0123456789"), labels, no_test_split)
