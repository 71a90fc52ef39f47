"""Files with one number for each class: counts and priors."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..arrays import Floats, as_per_class
from ..errors import concerning


def read_per_class(path: Path, class_names: Sequence[str], what: str) -> Floats:
    """The numbers in the order of `class_names`."""
    with concerning(path):
        return as_per_class(np.loadtxt(path, ndmin=1), what, len(class_names))
