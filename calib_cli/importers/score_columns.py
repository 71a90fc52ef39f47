"""Finding the scores among a table's columns, and the class names that their headings give."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from ..errors import InputError
from ..notices import some, warn
from . import names
from .labels import distinct, spelt
from .roles import is_blank, is_fractional, looks_like_ids, named_column, sum_to_one
from .table import SAMPLE_ROWS, Table, are_whole, holds_vectors, sample

_FIX = "Name them with --score-columns."
_AFFIXES = "|".join(sorted(names.SCORES | {"pred", "conf"}, key=len, reverse=True)).replace("_", r"[\W_]?")
_PREFIXED = re.compile(rf"\s*({_AFFIXES})(?:[\W_]+|(?=\d))(.+?)\]?\s*", re.I)
_SUFFIXED = re.compile(rf"\s*(.+?)[\W_]+({_AFFIXES})\s*", re.I)
_NUMBERED = re.compile(r"\s*(\D*)([0-9]+)\]?\s*")


@dataclass(frozen=True)
class ScoreColumns:
    columns: list[str]  # one of vectors or of binary scores, or one a class
    class_names: list[str] | None = None
    stem: str = ""  # what the headings call the scores, such as `prob`


def find_scores(table: Table, taken: Collection[str], flagged: str | None) -> ScoreColumns:
    """`taken` are the columns known to be something else."""
    free = [name for name in table.columns if name not in taken]
    if flagged is not None:
        return _as_flagged(table, free, flagged)
    vectors = [name for name in free if holds_vectors(table.columns[name])]
    scalars = [name for name in free if not holds_vectors(table.columns[name])]
    families = _families(scalars)
    for known in (*names.SCORES_BY_PREFERENCE, names.PREDICTED | names.CONFIDENCE):
        found = [ScoreColumns([name], stem=names.plain(name)) for name in names.among(vectors, known)]
        if found := found + [family for family in families if family.stem in known]:
            return _only(found)
    if rest := [n for n in vectors if not (names.is_identifier(n) or names.plain(n) in names.MEASURES)]:
        return _only([ScoreColumns([name]) for name in rest])
    return _without_affix(table, scalars)


def _as_flagged(table: Table, free: list[str], flagged: str) -> ScoreColumns:
    columns: list[str] = []
    for item in [flagged] if flagged in table.columns else map(str.strip, flagged.split(",")):
        matches = [name for name in free if fnmatchcase(name.strip().casefold(), item.casefold())]
        if item in table.columns or not matches:
            matches = [named_column(table, item)]
        numbered = all(map(_NUMBERED.fullmatch, matches))
        columns += sorted(matches, key=names.by_number) if numbered else matches
    if len(set(columns)) < len(columns):
        raise InputError("--score-columns names a column twice. Name each once.")
    if len(columns) == 1 or not table.named:
        return ScoreColumns(columns)
    if any(holds_vectors(table.columns[name]) for name in columns):
        raise InputError("--score-columns takes one column of lists, or several columns of numbers.")
    return ScoreColumns(columns, class_names_in(columns))


def _affix_and_class(name: str) -> tuple[str, str] | None:
    if names.plain(name) in names.SCORES | names.ROLES:
        return None
    if match := _PREFIXED.fullmatch(name):
        return names.plain(match[1]), match[2]
    if match := _SUFFIXED.fullmatch(name):
        return names.plain(match[2]), match[1]
    return None


def class_scored_by(column: str) -> str | None:
    """The class in a heading such as `prob_spam`."""
    found = _affix_and_class(column)
    return None if found is None else found[1]


def _families(columns: Sequence[str]) -> list[ScoreColumns]:
    """Sets of columns such as `logit_0`, `logit_1`, or `cat_prob`, `dog_prob`."""
    members = defaultdict(list)
    for name in columns:
        if found := _affix_and_class(name):
            members[found[0]].append(name)
    return [_family(group, stem) for stem, group in members.items() if len(group) > 1]


def _family(columns: list[str], stem: str = "") -> ScoreColumns:
    classes = dict(zip(columns, class_names_in(columns), strict=True))
    numbered = [name for name in columns if _NUMBERED.fullmatch(classes[name])]
    if len(numbered) == len(columns):
        columns = sorted(columns, key=lambda name: names.by_number(classes[name]))
    # `prob_max` beside `prob_0` and `prob_1` is a summary of them, not one more class.
    summaries = ("max", "min", "mean", "sum", "true", "pred", "top", "top1")
    if len(numbered) > 1 and (odd := [name for name in columns if names.plain(classes[name]) in summaries]):
        columns = sorted((name for name in columns if name not in odd), key=names.by_number)
    elif len(columns) > 2:  # beside words, most of those could be classes too
        columns = [name for name in columns if classes[name] not in ("max", "pred", "top1")]
    return ScoreColumns(columns, [classes[name] for name in columns], stem)


def class_names_in(columns: list[str]) -> list[str]:
    """The headings without what they share."""
    affixed = [found for found in map(_affix_and_class, columns) if found]
    if len(affixed) == len(columns) and len({stem for stem, _ in affixed}) == 1:
        return [name for _, name in affixed]
    numbered = [match for match in map(_NUMBERED.fullmatch, columns) if match]
    if len(numbered) == len(columns) and len({match[1] for match in numbered}) == 1:
        return [match[2] for match in numbered]
    if all(name.casefold().startswith(("class_", "label_", "out_")) for name in columns):
        return [name.partition("_")[2].strip() for name in columns]
    return [name.strip() for name in columns]


def _without_affix(table: Table, scalars: list[str]) -> ScoreColumns:
    """Columns that are numbered or named after their classes, or one binary score."""
    # A column that is called the scores but holds no numbers is best reported by its first cell.
    numeric = _numeric(table, scalars) or names.among(scalars, names.SCORES)[:1]
    numbered = defaultdict(list)
    for name in numeric:
        if table.named and (match := _NUMBERED.fullmatch(name)):
            numbered[names.plain(match[1])].append(name)
    runs = [_family(run) for stem, run in numbered.items() if len(run) > 1 and stem not in names.FEATURES]
    others = [
        name for name in numeric if is_fractional(table.columns[name]) and not _NUMBERED.fullmatch(name)
    ]
    if runs and not others:
        return _only(runs)
    if binary := names.among(numeric, names.SCORES):
        for known in names.SCORES_BY_PREFERENCE:
            if len(binary) == len(others) and (found := names.among(binary, known)):
                return _only([ScoreColumns([name], stem=names.plain(name)) for name in found])
        if len(numeric) > 1:
            raise InputError(f"it is not clear which of {some(numeric, 8)} are the scores. {_FIX}")
    _check_all_are_scores(table, numeric)
    if table.named and len(numeric) > 2 and not sum_to_one([table.columns[name] for name in numeric]):
        _check_for_strangers(table, numeric)
    return ScoreColumns(numeric, class_names_in(numeric) if table.named and len(numeric) > 1 else None)


def _numeric(table: Table, scalars: list[str]) -> list[str]:
    """The columns of numbers, less those that are plainly ids or measures."""
    fractions = [table.columns[name] for name in scalars if is_fractional(table.columns[name])]
    # `loss` is a class if the rows sum to 1 with it, as beside `win` and `draw`.
    measures = frozenset() if len(fractions) > 1 and sum_to_one(fractions) else names.MEASURES
    numeric = []
    for name in scalars:
        column = table.columns[name]
        if is_blank(column):
            useful = not table.named and (name != scalars[-1] or len(scalars) == 1)  # a trailing delimiter
        elif is_fractional(column):
            useful = names.plain(name) not in measures
        elif sample(column) is None or names.plain(name) in names.MEASURES:
            useful = False
        else:
            by_values = (bool(fractions) or name == scalars[0] != scalars[-1]) and looks_like_ids(column)
            useful = not (by_values or names.is_identifier(name) or names.plain(name) in names.ROLES)
        if useful:
            numeric.append(name)
    return numeric


def _check_all_are_scores(table: Table, numeric: list[str]) -> None:
    if not numeric:
        raise InputError(f"no scores were found among its columns ({some(list(table.columns), 8)}). {_FIX}")
    if top := names.among(numeric, names.CONFIDENCE):
        raise InputError(
            f"'{top[0]}' needs a column of predicted labels, such as pred_label. "
            "If it is the score of class 1 of two, say so with --score-columns."
        )
    samples = {name: values for name in numeric if (values := sample(table.columns[name])) is not None}
    whole = [name for name, values in samples.items() if are_whole(values) and values.any()]
    if whole and any(is_fractional(table.columns[name]) for name in numeric):
        raise InputError(
            f"column '{whole[0]}' holds whole numbers, unlike the scores beside it. If it holds the labels, "
            "name it with --label-column; if not, name the scores with --score-columns."
        )


def _check_for_strangers(table: Table, numeric: list[str]) -> None:
    """Nothing marks a column that is named after its class, so look for signs that one is something else."""
    samples = [table.columns[name][:SAMPLE_ROWS] for name in numeric]
    if len({(len(values), values.dtype) for values in samples}) == 1 and samples[0].dtype.kind == "f":
        matrix = np.nan_to_num(np.column_stack(samples)).clip(-2, 2)
        unit = (matrix.min(axis=0) >= 0) & (matrix.max(axis=0) <= 1)
        excess = matrix[:, unit].sum(axis=1, keepdims=True) - 1
        spare = np.abs(excess - matrix * unit).max(axis=0) < 1e-3
        if spare.any():
            stranger = numeric[spare.argmax()]
            raise InputError(f"the scores sum to 1 only without '{stranger}'. {_FIX}")
    for name in names.among(table.columns, names.LABEL | names.LESSER_LABEL):
        if table.columns[name].ndim == 1 and table.columns[name].dtype.kind in "OU":
            labels = {names.plain(spelt(value)) for value in distinct(table.columns[name])[0]}
            strangers = [heading for heading in class_names_in(numeric) if names.plain(heading) not in labels]
            if 0 < len(strangers) < len(numeric):
                warn(
                    f"no label names the columns {some(strangers)}, but they were read as classes. "
                    "If they are not, name the scores with --score-columns."
                )


def _only(found: list[ScoreColumns]) -> ScoreColumns:
    if len(found) > 1:
        choices = [scores.columns[0] + (" and so on" if len(scores.columns) > 1 else "") for scores in found]
        raise InputError(f"the scores could be {' or '.join(choices[:5])}. {_FIX}")
    return found[0]


def has_score_vectors(table: Table) -> bool:
    """Whether the table has a score for each class, so that predictions beside them add nothing."""
    summaries = names.ROLES | names.FEATURES
    rest = {name: column for name, column in table.columns.items() if names.plain(name) not in summaries}
    listed = any(holds_vectors(table.columns[name]) for name in names.among(table.columns, names.ROLES))
    if listed or any(map(holds_vectors, rest.values())) or _families(list(rest)):
        return True
    numeric = _numeric(table, list(rest))
    return sum_to_one([rest[name] for name in numeric]) if len(numeric) > 1 else False
