"""Logits, log-probabilities or probabilities: telling them apart, and turning each into logits."""

from typing import Any, Literal, get_args

import numpy as np

from .arrays import Floats, as_floats, check_logits
from .errors import InputError, unknown
from .notices import counted, warn

Kind = Literal["logits", "log-probabilities", "probabilities"]
KINDS: tuple[Kind, ...] = get_args(Kind)

ZERO_FLOOR = 1e-12
_SLACK = 1e-3  # saved probabilities overshoot 1 a little
_SUM_SLACK = 0.02  # and sum to 1 only as well as their rounding allows
_CHUNK = 1 << 20
_ALIASES = {"logit": "logits", "probs": "probabilities", "logprobs": "log-probabilities"}


def parse_kind(name: str) -> Kind:
    spelt = _ALIASES.get(name.replace("-", "").replace("_", ""), name.replace("_", "-"))
    for kind in KINDS:
        if kind == spelt:
            return kind
    raise unknown("kind", name, KINDS)


def as_scores(values: Any) -> Floats:
    """Checked scores shaped (n, columns); a vector becomes one column."""
    scores = as_floats(values, "scores")
    if scores.ndim == 1:
        scores = scores[:, None]
    if scores.ndim != 2 or scores.shape[1] == 0:
        raise InputError(f"scores must be shaped (rows, classes), but are {scores.shape}.")
    check_logits(scores)
    return scores


def detect_kind(scores: Floats) -> Kind:
    """The kind that every row of `scores` fits. Call it once for a whole file, never for a batch."""
    step = max(1, _CHUNK // scores.shape[1])
    chunks = [scores[start : start + step] for start in range(0, len(scores), step)]
    if all(_are_probabilities(chunk) for chunk in chunks):
        return "probabilities"
    if scores.shape[1] > 1 and all(c.max() <= _SLACK and _are_probabilities(np.exp(c)) for c in chunks):
        return "log-probabilities"
    return "logits"


def _are_probabilities(scores: Floats) -> bool:
    if scores.min() < 0 or scores.max() > 1 + _SLACK:
        return False
    return scores.shape[1] == 1 or bool(np.abs(scores.sum(axis=1, dtype=np.float64) - 1).max() <= _SUM_SLACK)


def to_logits(scores: Floats, kind: Kind) -> tuple[Floats, int]:
    """Logits with one column a class, and the number of rows in which a zero probability was floored.

    A single column scores class 1 of two. A zero becomes `ZERO_FLOOR`, or its row's smallest positive
    probability where that is smaller, so that it never overtakes another class.
    """
    binary = scores.shape[1] == 1
    if kind == "log-probabilities" and binary:
        scores, kind = np.exp(scores), "probabilities"
    if kind != "probabilities":
        return (np.hstack([np.zeros_like(scores), scores]) if binary else scores), 0
    broken = np.flatnonzero((scores.min(axis=1) < 0) | (scores.max(axis=1) > 1 + _SLACK))
    if broken.size:
        raise InputError(
            f"row {broken[0]}: a score lies outside 0 to 1, so these are not probabilities. "
            "Give the kind as logits (--kind logits)."
        )
    if binary:
        scores = np.hstack([np.maximum(1 - scores, 0), scores])
    zero = scores == 0
    if zero.any():
        floor = scores.min(axis=1, keepdims=True, where=~zero, initial=ZERO_FLOOR)
        scores = np.where(zero, floor, scores)
    return np.log(scores), int(zero.any(axis=1).sum())


def floored_message(n_rows: int) -> str:
    return f"a probability of exactly 0 was read as {ZERO_FLOOR:g} in {counted(n_rows, 'row')}."


def as_logits(values: Any, kind: str | None) -> tuple[Floats, Kind]:
    """Logits from an array of scores of any kind, and that kind, which is detected if not given."""
    scores = as_scores(values)
    found = detect_kind(scores) if kind is None else parse_kind(kind)
    logits, floored = to_logits(scores, found)
    if floored:
        warn(floored_message(floored))
    return logits, found
