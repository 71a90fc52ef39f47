"""The fitted form that most methods share."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..arrays import Floats
from .base import Fitted, require_shape
from .evidence import Outputs
from .gallery import unit


@dataclass(frozen=True, eq=False)
class Affine(Fitted, kind="affine"):
    """scale * z + matrix @ z + head @ f + unit_head @ unit(f, power) + bias, leaving out what is None."""

    min_block_rows = 128

    scale: Floats | float = 1.0  # one number, or (K,)
    bias: Floats | None = None  # (K,)
    matrix: Floats | None = None  # (K, K)
    head: Floats | None = None  # (K, D)
    unit_head: Floats | None = None  # (K, D)
    power: float = 1.0

    def scores(self, outputs: Outputs) -> Floats:
        logits = outputs.logits
        scale, bias, matrix, head, unit_head = self._single if logits.dtype == np.float32 else self._double
        scores: Floats = logits * scale
        if bias is not None:
            scores += bias
        if matrix is not None:
            scores += logits @ matrix.T
        if head is not None:
            scores += outputs.required_features @ head.T
        if unit_head is not None:
            scores += unit(outputs.required_features, self.power) @ unit_head.T
        return scores

    @property
    def _double(self) -> list[Any]:
        return [self.scale, self.bias, self.matrix, self.head, self.unit_head]

    @cached_property
    def _single(self) -> list[Any]:
        return [None if part is None else np.asarray(part, np.float32) for part in self._double]

    @property
    def n_features(self) -> int | None:
        return next((np.shape(head)[-1] for head in (self.head, self.unit_head) if head is not None), None)

    @property
    def ignores_row_offset(self) -> bool:
        return np.ndim(self.scale) == 0 and self.matrix is None

    @property
    def keeps_ranking(self) -> bool:
        return self.ignores_row_offset and self.bias is None and self.n_features is None

    def check_shapes(self, n_classes: int) -> None:
        require_shape("scale", self.scale, (), (n_classes,))
        require_shape("power", self.power, ())
        require_shape("bias", self.bias, None, (n_classes,))
        require_shape("matrix", self.matrix, None, (n_classes, n_classes))
        require_shape("head", self.head, None, (n_classes, self.n_features))
        require_shape("unit_head", self.unit_head, None, (n_classes, self.n_features))
