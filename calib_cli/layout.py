"""How a model's scores were written when calib first read them, so that new rows need no guessing.

A logit file keeps a `Layout` for each state, and a saved calibrator that of the state it was fitted on.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, NamedTuple, get_args

Kind = Literal["logits", "log-probabilities", "probabilities"]
KINDS: tuple[Kind, ...] = get_args(Kind)
Form = Kind | Literal["percentages"]  # as scores are written; percentages are of the kind probabilities


@dataclass(frozen=True)
class Layout:
    one_column: bool | None = None  # whether two classes came as one score a row; None if that is not known
    scored_class: int = 1  # the class that such a score stands for
    order_is_known: bool = True  # False if a lone score left it open which class its model lists first
    stated_form: Form | None = None  # only where the scores alone would be taken for another
    score_columns: tuple[str, ...] = ()  # a heading for each class, or one for all; empty for an array
    label_column: str | None = None
    label_base: int | None = None  # as the user stated it, or 1 where the labels showed that
    ignore_labels: str | None = None  # as the user stated it
    unknown_labels: str | None = None  # likewise
    correct_values: str | None = None  # likewise, where `label_column` has grades
    other_columns: tuple[str, ...] = ()  # which had no role, and so get none in new rows
    is_confidence: bool = False  # a lone score is the chance that an answer is right, which is class 1
    labels: tuple[str, ...] = ()  # of multi-label data, in the model's order. Each score is a lone one

    def as_saved(self) -> dict[str, Any]:
        """Those keys that differ from the defaults."""
        defaults = asdict(Layout())
        return {key: value for key, value in asdict(self).items() if value != defaults[key]}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> "Layout":
        """Raises `ValueError` or `TypeError` for what `as_saved` cannot have written."""
        one_column = saved.get("one_column")
        layout = cls(
            one_column=None if one_column is None else bool(one_column),
            scored_class=(0, 1).index(saved.get("scored_class", 1)),
            order_is_known=bool(saved.get("order_is_known", True)),
            stated_form=saved.get("stated_form"),
            score_columns=tuple(map(str, saved.get("score_columns", ()))),
            label_column=_text(saved.get("label_column")),
            label_base=saved.get("label_base"),
            ignore_labels=_text(saved.get("ignore_labels")),
            unknown_labels=_text(saved.get("unknown_labels")),
            correct_values=_text(saved.get("correct_values")),
            other_columns=tuple(map(str, saved.get("other_columns", ()))),
            is_confidence=bool(saved.get("is_confidence", False)),
            labels=tuple(map(str, saved.get("labels", ()))),
        )
        if layout.stated_form not in (None, "percentages", *KINDS) or layout.label_base not in (None, 0, 1):
            raise ValueError("stated_form or label_base is out of range")
        return layout


def _text(saved: Any) -> str | None:
    return None if saved is None else str(saved)


class ModelOutput(NamedTuple):
    """What new scores are expected to be."""

    kind: Kind
    class_names: Sequence[str] = ()  # in the order of the model's columns; empty if they may have changed
    layout: Layout = Layout()
