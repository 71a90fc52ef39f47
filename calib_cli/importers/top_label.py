"""Tables with only a true label, a predicted label and a confidence."""

from collections.abc import Sequence

import numpy as np

from ..arrays import UNLABELLED, Floats, Ints
from ..errors import InputError
from ..notices import counted, note, some, warn
from ..store.schema import Split
from . import names, roles
from .class_names import read_class_names
from .labels import Labels, Value, decode_labels, distinct, is_missing, spelt
from .options import ReadOptions
from .parts import read_splits
from .score_columns import has_score_vectors
from .table import Table, holds_vectors, locating, numbers, sample
from .top_label_file import TopLabelFile

_SLACK = 1e-3  # saved probabilities overshoot 1 a little


def read_top_label(tables: Sequence[Table], name: str, options: ReadOptions) -> TopLabelFile | None:
    """The test rows of such a table; None if the file has the scores themselves."""
    table = next((table for table in tables if table.split in (None, Split.TEST)), tables[0])
    with locating(name, table.lines):
        found = top_label_columns(table, options)
        if found is None:
            return None
        label, predicted, confidence = found
        if len({len(table.columns[column]) for column in found}) > 1:
            raise InputError(
                f"'{label}', '{predicted}' and '{confidence}' differ in length. Save them again."
            )
        confidences = _confidences(table, confidence)
        rows = _test_rows(table, len(confidences))
    sets = [Labels(name, table.lines, table.columns[column]) for column in (label, predicted)]
    (truths, guesses), class_names = _decode(sets, options)
    if (guesses == UNLABELLED).any():
        with locating(name, table.lines):
            raise InputError(f"row {guesses.argmin()}: '{predicted}' is empty. Fill it in or remove the row.")
    columns = f"labels in '{label}', predictions in '{predicted}', confidences in '{confidence}'"
    summary = [f"read as top-label predictions, {counted(len(rows), 'test row')}", columns, *table.remarks]
    note(f"{name}: {'; '.join(summary)}.")
    return TopLabelFile(name, truths[rows], guesses[rows], confidences[rows], class_names)


def top_label_columns(table: Table, options: ReadOptions) -> tuple[str, str, str] | None:
    """The columns of true labels, predicted labels and confidences, if those are all that it has."""
    predicted = roles.sole_column(table, names.PREDICTED)
    if options.score_columns or predicted is None or has_score_vectors(table):
        return None
    label = roles.find_labels(table, options.label_column)
    confidence = names.among(table.columns, names.CONFIDENCE)
    scores = names.among(table.columns, names.PROBABILITIES | names.OTHER_SCORES)
    if not confidence and len(scores) == 1 and not _is_binary_score(table, label, predicted, scores[0]):
        confidence = scores
    if len(confidence) != 1:
        return None
    if len(label) != 1:
        raise InputError(
            "it has predictions and confidences but no true labels. Name them with --label-column."
        )
    return label[0], predicted, confidence[0]


def _is_binary_score(table: Table, label: list[str], predicted: str, score: str) -> bool:
    """Whether a threshold on the score gives the prediction, which no confidence would."""
    values, codes = distinct(table.columns[predicted])
    scores = numbers(table.columns[score], score)
    truths = distinct(table.columns[label[0]])[0] if len(label) == 1 else []
    if sum(not is_missing(value) for value in {*values, *truths}) > 2 or len(scores) != len(codes):
        return False
    if len(values) == 1:
        return bool(scores.min() < 0.5)  # the confidence in one of two classes is never less
    first, second = scores[codes == 0], scores[codes != 0]
    return bool(first.max() < second.min() or second.max() < first.min())


def _confidences(table: Table, column: str) -> Floats:
    values = numbers(table.columns[column], column).astype(np.float64)
    broken = np.flatnonzero(~((values >= 0) & (values <= 1 + _SLACK)))
    if broken.size:
        raise InputError(
            f"row {broken[0]}: '{column}' is {values[broken[0]]:g}, but a confidence lies within 0 to 1. "
            "Correct it; percentages need dividing by 100."
        )
    return np.minimum(values, 1)


def _test_rows(table: Table, n_rows: int) -> Ints:
    state = roles.sole_column(table, names.STATE)
    if state and sample(table.columns[state]) is not None and len(distinct(table.columns[state])[0]) > 1:
        raise InputError("it mixes the predictions of several states. Save one file for each state.")
    split = roles.sole_column(table, names.SPLIT)
    if split is None or holds_vectors(table.columns[split]) or len(table.columns[split]) != n_rows:
        return np.arange(n_rows)
    rows = np.flatnonzero(read_splits(table.columns[split], split) == Split.TEST)
    if not rows.size:
        raise InputError(f"it has no test rows. Drop the column '{split}' to measure the rows that it has.")
    return rows


def _decode(sets: list[Labels], options: ReadOptions) -> tuple[list[Ints], list[str]]:
    if options.classes is not None:
        class_names = read_class_names(options.classes)
        return decode_labels(sets, len(class_names), class_names, options.label_base)[0], class_names
    truths, guesses = ({value for value in labels.distinct[0] if value is not None} for labels in sets)
    # A word such as `none` is a class if the model predicts it.
    known = {value for value in truths if not is_missing(value)} | guesses
    truths &= known
    respelt = _in_another_case(guesses, truths)
    _check_written_alike(sets[0].source, truths, {respelt.get(value, value) for value in guesses})
    ordered = sorted(known - respelt.keys(), key=lambda value: names.by_number(spelt(value)))
    positions: dict[Value, int] = {value: position for position, value in enumerate(ordered)}
    positions |= {guess: positions[truth] for guess, truth in respelt.items()}
    decoded = [labels.translated(lambda value: positions.get(value, UNLABELLED)) for labels in sets]
    return decoded, [spelt(value) for value in ordered]


def _in_another_case(guesses: set[float | str], truths: set[float | str]) -> dict[float | str, float | str]:
    """The true label that each guess respells. Empty if letter case tells any two classes apart."""
    ours, theirs = ({spelt(value).casefold(): value for value in side} for side in (guesses, truths))
    if len(ours) < len(guesses) or len(theirs) < len(truths):
        return {}
    return {guess: theirs[key] for key, guess in ours.items() if theirs.get(key, guess) != guess}


def _check_written_alike(name: str, truths: set[float | str], guesses: set[float | str]) -> None:
    """Otherwise every row would count as wrong."""
    if not truths or not guesses:
        return
    several = min(len(truths), len(guesses)) > 1
    if {*map(type, truths)}.isdisjoint(map(type, guesses)) or (several and truths.isdisjoint(guesses)):
        true, predicted = (some(sorted(map(spelt, side))) for side in (truths, guesses))
        raise InputError(
            f"{name}: its true labels ({true}) and its predictions ({predicted}) have no class in common. "
            "Write both the same way."
        )
    if several and {frozenset(truths), frozenset(guesses)} == {
        frozenset(range(base, base + len(truths))) for base in (0, 1)
    }:
        warn(
            f"{name}: one of its true and predicted labels seems to count from 0 and the other from 1, but "
            "they were compared as written. If so, number both the same way."
        )
