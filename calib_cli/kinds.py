"""Logits, log-probabilities or probabilities: telling them apart, and turning each into logits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import FLOAT32_MAX, Floats, as_floats, check_logits
from .classes.labels import TELLING
from .classes.multi_label import LabelLists
from .errors import InputError, unknown
from .layout import KINDS, Form, Kind, Layout, ModelOutput
from .notices import counted, warn

ZERO_FLOOR = 1e-12
SLACK = 1e-3  # saved probabilities overshoot 1 a little
_SUM_SLACK = 0.02  # and sum to 1 only as well as their precision allows
_CHUNK = 1 << 20
_FEW_ROWS = 5  # of logits, which can sum to about 1 by chance
_FEW_STRAYS = 0.01  # the share of rows with several labels that may as well be damage
_MISCALLED = (
    "the scores are called probabilities, but some lie outside 0 to 1. Say what they are with --kind."
)
_SUMMING: tuple[Form, ...] = ("probabilities", "log-probabilities", "percentages")
_ALIASES = {"logit": "logits", "probs": "probabilities", "logprobs": "log-probabilities"}


def parse_kind(name: str) -> Kind:
    spelt = _ALIASES.get(name.replace("-", "").replace("_", ""), name.replace("_", "-"))
    for kind in KINDS:
        if kind == spelt:
            return kind
    raise unknown("kind", name, KINDS)


def parse_form(name: str) -> Form:
    return "percentages" if name in ("percent", "percentages") else parse_kind(name)


def kind_of(form: Form) -> Kind:
    return "probabilities" if form == "percentages" else form


def as_scores(values: Any) -> Floats:
    """Checked scores shaped (n, columns); a vector becomes one column."""
    scores = as_floats(values, "scores")
    if scores.ndim == 1:
        scores = scores[:, None]
    if scores.ndim != 2 or scores.shape[1] == 0:
        raise InputError(f"scores must be shaped (rows, classes), but are {scores.shape}.")
    check_logits(scores)
    return scores


def as_cells(values: Any) -> Floats:
    """Checked multi-label scores, (n, labels), as one column: those of the first row, then the next's."""
    scores = as_floats(values, "scores")
    if scores.ndim != 2 or scores.shape[1] < 2:
        raise InputError(f"multi-label scores must be shaped (rows, labels), but are {scores.shape}.")
    if scores.size and not -FLOAT32_MAX <= scores.min() <= scores.max() <= FLOAT32_MAX:
        row = (~(np.abs(scores) <= FLOAT32_MAX)).any(axis=1).argmax()
        raise InputError(f"row {row}: a score is empty, NaN or infinite. Give each label a finite one.")
    return scores.reshape(-1, 1)


def sum_to_one(scores: Floats) -> bool:
    """Whether every row of shares does, as nearly as the rounding that they show allows."""
    excess = scores.sum(axis=1, dtype=np.float64) - 1
    if np.abs(excess).max() <= _SUM_SLACK:
        return True
    for step in (0.1, 0.01, 0.001, 0.0001):
        if np.abs(scores / step - np.rint(scores / step)).max() < 0.01:
            # Any score may have been rounded down, but only those above 0 can have been rounded up.
            movable = np.where(excess > 0, np.count_nonzero(scores, axis=1), scores.shape[1])
            is_coarse = step == 0.1 and (scores == np.rint(scores)).all()  # 0 and 1 are decisions
            return not is_coarse and bool((np.abs(excess) <= movable * step / 2 + 1e-6).all())
    return False


def prove_multi_label(labels: NDArray[Any] | LabelLists, scores: Floats, kind: str | None) -> bool:
    """Rows with several labels do. So do rows with none, beside shares that one class a row cannot have.

    Beside `scores` that sum to 1, such a row is more likely damaged, and is reported.
    """
    if isinstance(labels, list):
        sizes = np.array([len(own) for own in labels if own is not None])
    else:
        sizes = np.count_nonzero(labels == 1, axis=1)
        sizes = sizes[(sizes > 0) | (labels == 0).all(axis=1)]  # the other rows' labels are missing
    if (sizes == 1).all() or (summary := ScoreSummary(scores)).fitting:
        return False
    n_odd, is_shown = int((sizes != 1).sum()), isinstance(labels, list) or sizes.max() > 1
    if is_shown and not summary.within_unit and n_odd <= max(1, _FEW_STRAYS * len(sizes)):
        raise InputError(
            f"there are several labels, or none, in only {n_odd:,} of {len(sizes):,} rows. If it is "
            "multi-label data, give --multi-label (multi_label= in Python). If not, give each row one class."
        )
    if is_shown or (summary.within_unit and kind is None):
        return True
    if np.mean(sizes == 0) > 0.5:
        raise InputError(
            "most rows of its labels are all 0. If it is multi-label data, give --multi-label (multi_label= "
            "in Python). If those rows are unlabelled, give one class index a row, and -1 for them."
        )
    return False


class ScoreSummary:
    """What every row of a file or an array says about its kind, gathered a batch at a time."""

    def __init__(self, scores: Floats | None = None) -> None:
        self.n_rows, self.width = 0, 0
        self.lowest, self.highest = np.inf, -np.inf
        self.fitting = set(_SUMMING)
        self._column_sums: dict[int, Floats] = {}  # by width
        self._row_sums: list[float] = []  # the extremes of each batch that could hold votes
        self._first_rows: Floats = np.empty((0, 1))
        if scores is not None:
            step = max(1, _CHUNK // scores.shape[1])
            for start in range(0, len(scores), step):
                self.add(scores[start : start + step])

    def add(self, scores: Floats) -> None:
        lone, low, high = scores.shape[1] == 1, scores.min(), scores.max()
        if not self.n_rows:
            self._first_rows = scores[:_FEW_ROWS].astype(np.float64)
        self.n_rows, self.width = self.n_rows + len(scores), max(self.width, scores.shape[1])
        self.lowest, self.highest = min(self.lowest, low), max(self.highest, high)
        tests = {
            "probabilities": lambda: self.within_unit and (lone or sum_to_one(scores)),
            "percentages": lambda: low >= 0 and high <= 100 + SLACK and (lone or sum_to_one(scores / 100)),
            "log-probabilities": lambda: high <= SLACK and (lone or sum_to_one(np.exp(scores))),
        }
        self.fitting = {form for form in self.fitting if tests[form]()}
        if self.within_unit:
            sums = scores.sum(axis=0, dtype=np.float64)
            self._column_sums[len(sums)] = sums + self._column_sums.get(len(sums), 0)
        elif self.lowest >= 0 and len(np.unique(scores[:TELLING])) > 5:
            sums = scores.sum(axis=1, dtype=np.float64)
            self._row_sums += [sums.min(), sums.max()]

    @property
    def within_unit(self) -> bool:
        return bool(self.lowest >= 0 and self.highest <= 1 + SLACK)

    def settle(self, given: str | None, called: Kind | None = None, model: ModelOutput | None = None) -> Form:
        """The one form that nothing contradicts.

        `given` is the user's word, `called` what the scores' name says, and `model` what is known of the
        model that gave them.
        """
        if given is not None:
            form = parse_form(given)
            if form == "probabilities" and self.width > 1 and "percentages" in self.fitting:
                return "percentages"
            if form == "probabilities" and self.within_unit and form not in self.fitting:
                warn("some rows do not sum to 1, so they were read as one-vs-all scores of one class a row.")
            return form
        if self.n_rows == 0:
            return "logits" if model is None else model.kind
        if model is not None:
            return self._of_known_model(called, model)
        return self._of_lone_column(called) if self.width == 1 else self._of_several(called)

    def layout(self, form: Form) -> Layout:
        """What more scores of the same model must be known by, now that these were read in `form`."""
        try:
            is_evident = self.settle(None, model=ModelOutput(kind_of(form))) == form
        except InputError:
            is_evident = False
        return Layout(one_column=self.width == 1, stated_form=None if is_evident else form)

    def _of_known_model(self, called: Kind | None, model: ModelOutput) -> Form:
        """Its own form, unless the scores prove to be in another. A batch's size must not decide that."""
        stated = model.layout.stated_form
        if called not in (None, model.kind):
            return self.settle(None, called) if called != "logits" or self.width > 1 else "logits"
        if stated == "percentages" and self.within_unit and (self.width > 1 or self.n_rows >= TELLING):
            raise _unlike("percentages", "all lie within 0 to 1")
        if stated is not None:
            return stated
        if self.width == 1:
            return self._of_known_lone_column(called, model.kind)
        if model.kind == "logits":
            proven = (form for form in _SUMMING if form in self.fitting and self._is_no_chance(form))
            return next(proven, "logits")
        first = self._first_rows
        are_shares = (first.min(axis=1) >= 0) & (first.max(axis=1) <= 1 + SLACK)
        if not self.fitting and not self.within_unit and (self.lowest >= 0 or are_shares.mean() > 0.5):
            raise _unlike(model.kind, "cannot all be that")
        return self._of_several(called, is_telling=True)

    def _of_known_lone_column(self, called: Kind | None, expected: Kind) -> Form:
        if expected != "logits":
            if fitting := [form for form in (expected, "probabilities") if form in self.fitting]:
                return fitting[0]
            raise _unlike(expected, "cannot all be that")
        if self.within_unit and self.n_rows >= TELLING and called != "logits":
            raise _unlike("logits", "all lie within 0 to 1, as probabilities do")
        return "logits"

    def _is_no_chance(self, form: Form) -> bool:
        """Whether the rows sum as `form` does too often, too exactly or too roundly to be logits."""
        first = self._first_rows
        if self.n_rows >= _FEW_ROWS:
            return True
        if form == "log-probabilities":
            return bool(np.abs(np.exp(first).sum(axis=1) - 1).max() < 2e-6)
        shares = first / 100 if form == "percentages" else first
        are_rounded = np.abs(shares - shares.round(4)).max() < 1e-7
        return bool(are_rounded or np.abs(shares.sum(axis=1) - 1).max() < 1e-6 * self.width)

    def _of_several(self, called: Kind | None, *, is_telling: bool = False) -> Form:
        is_short = self.n_rows * self.width < TELLING and not is_telling
        for form in _SUMMING:
            if form in self.fitting and (
                form != "percentages" or self.n_rows > 2 or is_telling or called == "probabilities"
            ):
                return form
        if called == "logits" and is_short:
            return "logits"
        if self.within_unit and all(np.allclose(s, 1, atol=SLACK) for s in self._column_sums.values()):
            raise InputError(
                "its columns sum to 1 and its rows do not, so it looks transposed. "
                "Save it with one row an example, or give --kind logits."
            )
        is_telling = not is_short and called != "logits"
        if self.within_unit and (is_telling or called == "probabilities"):
            raise InputError(
                "every score lies within 0 to 1, but some rows do not sum to 1, as in multi-label data. If "
                "it is, give a 0 or a 1 for each score, or --multi-label. If each row has just one class, "
                "save the scores of any class that is missing, or give --kind probabilities for "
                "one-vs-all scores, or --kind logits for similarities (kind= and multi_label= in Python)."
            )
        if called == "probabilities":
            raise InputError(_MISCALLED)
        totals = self._row_sums if is_telling and self.lowest >= 0 else []
        if totals and np.allclose(totals, totals[0], rtol=SLACK):
            raise InputError(
                f"every row sums to {totals[0]:.4g}, as votes do. Divide them by that, or give --kind logits."
            )
        return "logits"

    def _of_lone_column(self, called: Kind | None) -> Form:
        is_telling = self.n_rows >= TELLING
        if self.within_unit:
            return "probabilities"
        if "log-probabilities" in self.fitting and called == "log-probabilities":
            return "log-probabilities"
        is_percent = "percentages" in self.fitting and self.highest > 50  # no logit is so large
        if called == "probabilities":
            if is_percent and is_telling:
                return "percentages"
            raise InputError(_MISCALLED)
        if is_telling and (self.lowest >= 0 or self.highest <= 0):
            other = "log-probabilities" if self.highest <= 0 else "percentages"
            cause = "read as logits, the scores all predict the same class"
            choices = f"--kind {other}, or --kind logits" if other in self.fitting else "--kind logits"
            if is_percent or called != "logits":
                raise InputError(f"{cause}. Say what they are: {choices} (kind= in Python).")
            warn(f"{cause}. If they are {other}, say so with --kind.")
        return "logits"


def _unlike(expected: Form, how: str) -> InputError:
    return InputError(
        f"this model's scores were {expected}, but these {how}. Check them, or say what they are with --kind "
        "(kind= in Python)."
    )


def detect_kind(scores: Floats) -> Kind:
    """The kind that every row of `scores` fits, or else logits. It never asks."""
    fitting = ScoreSummary(scores).fitting
    if "probabilities" in fitting:
        return "probabilities"
    return "log-probabilities" if "log-probabilities" in fitting and scores.shape[1] > 1 else "logits"


def to_logits(scores: Floats, form: Form, scored_class: int = 1) -> tuple[Floats, int]:
    """Logits with one column a class, and the number of rows in which a zero probability was floored."""
    if form == "percentages":
        scores, form = scores / 100, "probabilities"
    values, are_probabilities = for_each_class(scores, form, scored_class)
    if not are_probabilities:
        return values, 0
    broken = np.flatnonzero((values.min(axis=1) < 0) | (values.max(axis=1) > 1 + SLACK))
    if broken.size:
        raise InputError(
            f"row {broken[0]}: a score lies outside 0 to 1, so these are not probabilities. "
            "Give the kind as logits (--kind logits)."
        )
    floored = int((values == 0).any(axis=1).sum())
    return np.log(without_zeros(values) if floored else values), floored


def for_each_class(scores: Floats, kind: Kind, scored_class: int = 1) -> tuple[Floats, bool]:
    """One column a class, and whether they hold probabilities. A single column scores one class of two."""
    if scores.shape[1] > 1:
        return scores, kind == "probabilities"
    if kind == "logits":
        other, own = np.zeros_like(scores), scores
    else:
        own = scores if kind == "probabilities" else np.exp(scores)
        other = np.maximum(1 - own, 0)
    return np.hstack([other, own] if scored_class == 1 else [own, other]), kind != "logits"


def without_zeros(probabilities: Floats) -> Floats:
    """A zero becomes `ZERO_FLOOR`, or its row's least other value if smaller, so that it overtakes none."""
    zero = probabilities == 0
    floor = probabilities.min(axis=1, keepdims=True, where=~zero, initial=ZERO_FLOOR)
    return np.where(zero, floor, probabilities)


def floored_message(n_rows: int, noun: str = "row") -> str:
    return f"a probability of exactly 0 was read as {ZERO_FLOOR:g} in {counted(n_rows, noun)}."


def as_logits(scores: Floats, form: Form) -> Floats:
    """`to_logits`, with its warning."""
    logits, floored = to_logits(scores, form)
    if floored:
        warn(floored_message(floored))
    return logits
