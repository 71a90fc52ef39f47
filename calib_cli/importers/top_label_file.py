"""What is known of a model that saved only its predictions."""

from dataclasses import dataclass

from ..arrays import Floats, Ints


@dataclass(frozen=True)
class TopLabelFile:
    """Predictions without their scores. Labels index `class_names`; a missing true label is -1."""

    name: str
    label: Ints
    predicted: Ints
    confidence: Floats
    class_names: list[str]
