"""Arrays over a file's own bytes, made only once the stated shape is known to fit them."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from ..limits import BATCH_CELLS, check_promise
from ..table import Column
from .buffers import Spool

BFLOAT16 = "bfloat16"


def item_size(dtype: Any) -> int:
    return 2 if dtype is BFLOAT16 else np.dtype(dtype).itemsize


def array_over(data: Any, dtype: Any, shape: Sequence[int], order: Literal["C", "F"] = "C") -> Column:
    """The array at the start of `data`. `dtype` is NumPy's, or `BFLOAT16`."""
    count = element_count(shape)
    check_promise(count * item_size(dtype), len(data))
    if dtype is BFLOAT16:
        return _widened(np.frombuffer(data, "<u2", count)).reshape(shape, order=order)
    return np.frombuffer(data, dtype, count).reshape(shape, order=order)


def element_count(shape: Sequence[int]) -> int:
    if len(shape) > 32 or not all(isinstance(size, int) and 0 <= size < 2**63 for size in shape):
        raise ValueError("an array has an impossible shape")
    return math.prod(shape)


def _widened(halves: Column) -> Column:
    """NumPy has no bfloat16, which is the upper half of a float32."""
    spool = Spool()
    for start in range(0, len(halves), BATCH_CELLS):
        spool.write((halves[start : start + BATCH_CELLS].astype(np.uint32) << 16).data)
    return np.frombuffer(spool.view(), np.float32)
