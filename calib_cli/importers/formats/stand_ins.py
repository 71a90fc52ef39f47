"""The allow-list for pickles: harmless stand-ins for the functions that NumPy pickles name."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import InputError
from ..table import Column
from .raw_arrays import array_over, element_count


class Pending:
    """An object that a pickle creates first and describes afterwards."""

    def __init__(self, make: Callable[..., Any]) -> None:
        self._make = make
        self.value: Any = None

    def complete(self, state: tuple[Any, ...]) -> None:
        self.value = self._make(*state)


def _dtype(code: str, *_: object) -> Pending:
    if not re.fullmatch(r"[biufOSU]\d{1,6}", code):
        raise InputError(f"it holds an array of type {code[:20]}, not of numbers or text. Leave that out.")

    def with_byte_order(_version: int, order: str, *_: object) -> np.dtype[Any]:
        return np.dtype("O" if code[0] == "O" else code).newbyteorder(">" if order == ">" else "<")

    return Pending(with_byte_order)


def _array(_version: int, shape: tuple[int, ...], dtype: Any, fortran_order: bool, data: Any) -> Column:
    if not isinstance(dtype, np.dtype):
        raise TypeError("an array has no type")
    if dtype.kind == "O":
        if not isinstance(data, list) or len(data) != element_count(shape):
            raise ValueError("the shape and the size of an array disagree")
        return np.fromiter(data, object, len(data)).reshape(shape)
    raw = _latin1(data) if isinstance(data, str) else memoryview(data)  # text, from Python 2
    array = array_over(raw, dtype, shape, "F" if fortran_order is True else "C")
    if array.nbytes != len(raw):
        raise ValueError("the shape and the size of an array disagree")
    return array


def _from_buffer(data: Any, dtype: Any, shape: tuple[int, ...], order: str, axes: Any = None) -> Column:
    array = _array(1, shape, dtype, order == "F", data)
    return array if axes is None else array.transpose(axes)


def _scalar(dtype: Any, data: Any) -> Any:
    return _array(1, (), dtype, False, data).item()


def _latin1(text: str = "", _encoding: str = "latin1") -> bytes:
    """How protocols up to 2 spell bytes."""
    return str.encode(text, "latin1")


def _empty_dict(_default_factory: object = None) -> dict[Any, Any]:
    return {}


ALLOWED: dict[str, Any] = {
    "numpy.ndarray": None,  # only ever an argument
    "numpy.dtype": _dtype,
    "_codecs.encode": _latin1,
    "collections.OrderedDict": _empty_dict,
    "collections.defaultdict": _empty_dict,
}
for _core in ("numpy.core", "numpy._core"):  # NumPy 1 and 2
    ALLOWED[f"{_core}.multiarray._reconstruct"] = lambda *_: Pending(_array)
    ALLOWED[f"{_core}.multiarray.scalar"] = _scalar
    ALLOWED[f"{_core}.numeric._frombuffer"] = _from_buffer
for _builtins in ("__builtin__", "builtins"):
    ALLOWED[f"{_builtins}.bytes"] = _latin1
    ALLOWED[f"{_builtins}.list"] = ALLOWED[f"{_builtins}.dict"] = None  # what a defaultdict would make
