"""What became of each test row. Every metric but the class-wise ECE follows from these few numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ..arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Outcomes:
    """One entry a row. The last four are None where only the top label and its confidence are known."""

    label: Ints
    predicted: Ints
    confidence: Floats
    in_top5: Mask | None = None
    nll: Floats | None = None
    brier: Floats | None = None
    true_score: Floats | None = None  # the true class's logit, as given

    def __len__(self) -> int:
        return len(self.label)

    @property
    def correct(self) -> Mask:
        return np.equal(self.label, self.predicted)

    def take(self, rows: Ints | Mask) -> "Outcomes":
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return Outcomes(**{name: values[rows] for name, values in columns.items() if values is not None})

    @classmethod
    def concatenate(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        known = [field.name for field in fields(cls) if getattr(parts[0], field.name) is not None]
        return cls(**{name: np.concatenate([getattr(part, name) for part in parts]) for name in known})
