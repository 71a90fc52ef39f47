"""Recording parts as one file in format 1, and saying in one line how they were read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import UNLABELLED, Floats, Ints, as_features, as_labels, as_per_class
from ..errors import InputError, concerning
from ..kinds import as_scores, floored_message, to_logits
from ..notices import counted, note, warn
from ..store.arrival import class_origin_from_sizes
from ..store.recorder import Recorder
from ..store.schema import Split
from .class_names import read_class_names, settle_class_names
from .labels import ClassFinder, decode_labels, spelt, value_of
from .options import ReadOptions
from .parts import Part
from .per_class import read_per_class
from .score_columns import class_scored_by
from .survey import Survey, batches_of, survey
from .table import Column


def convert(
    parts: Sequence[Part], target: Path, options: ReadOptions, name: str, class_order: Path | None = None
) -> None:
    """Write `target`, or nothing if any row is bad. Messages about the whole call it `name`."""
    parts, class_names = settle_class_names(parts, options.classes)
    found = survey(parts, options.kind)
    if class_names is not None and len(class_names) != found.n_classes:
        raise InputError(
            f"{options.classes or name}: it names {counted(len(class_names), 'class', 'classes')}, but the "
            f"scores have {found.n_classes}. List one name for each with --classes FILE, without a header."
        )
    labels, reading = _labels(parts, found.n_classes, class_names, options.label_base)
    names = class_names or [str(position) for position in range(found.n_classes)]
    if found.is_binary:
        _check_scores_are_of_class_1(parts, names)
    counts = _counts(parts, names, options.counts)
    arrival = _arrival(names, options.classes_per_state, class_order)
    with (
        _speaking_of(name, instead_of=target),
        Recorder(target, class_names=class_names, class_origin=arrival, input_kind=found.kind) as recorder,
    ):
        floored = sum(
            _record(recorder, found, *each) for each in zip(parts, labels, _ids(parts), strict=True)
        )
        for state, state_counts in counts.items():
            recorder.set_counts(state, state_counts)
    note(f"{name}: {'; '.join(_summary(parts, labels, found, reading))}.")
    if floored:
        warn(f"{name}: {floored_message(floored)}")


def _record(recorder: Recorder, found: Survey, part: Part, labels: Ints, ids: Ints) -> int:
    """Returns the number of rows in which a zero probability was floored."""
    n_floored = 0
    for state, split, rows in batches_of(part):
        scores = part.scores.take(rows)
        with part.scores.locating(rows):
            logits, floored = to_logits(as_scores(scores), found.kind)
            if scores.shape[1] == 1 and not found.is_binary:
                logits = logits[:, 1:]
            logits = as_scores(_single(logits))
            if split != Split.TEST:  # only a test row can be of a class that its state lacks
                as_labels(labels[rows], logits.shape)
        more: dict[str, Any] = {role: values[rows] for role, values in part.per_row.items()}
        more["sample_ids"] = ids[rows]
        if part.features is not None:
            features = part.features.take(rows)
            with part.features.locating(rows):
                more["features"] = as_features(_single(features), len(rows))
        recorder.add(state=state, split=str(split), logits=logits, labels=labels[rows], **more)
        n_floored += floored
    return n_floored


def _single(matrix: Floats) -> Floats:
    with np.errstate(over="ignore"):  # the infinity is reported with its row
        return matrix.astype(np.float32, copy=False)


def _check_scores_are_of_class_1(parts: Sequence[Part], class_names: list[str]) -> None:
    for part in parts:
        (column,) = part.scores.columns
        if ClassFinder(class_names)(value_of(class_scored_by(column))) == 0:
            raise InputError(
                f"{part.scores.source}: '{column}' scores the first class, but a lone column must score the "
                "second. Save both columns, or list its class second in --classes FILE."
            )


def _labels(
    parts: Sequence[Part], n_classes: int, class_names: list[str] | None, base: int | None
) -> tuple[list[Ints], str | None]:
    sets = [part.labels for part in parts if part.labels is not None]
    decoded, reading = decode_labels(sets, n_classes, class_names, base)
    return [
        np.full(len(p.scores), UNLABELLED) if p.labels is None else decoded.pop(0) for p in parts
    ], reading


def _ids(parts: Sequence[Part]) -> list[Ints]:
    """Each row's `sample_id`, or else its number. Ids of any other form are numbered as they come."""
    columns = [part.per_row.get("sample_ids", np.arange(len(part.scores))) for part in parts]
    with suppress(TypeError, ValueError, OverflowError):
        return [_whole(column) for column in columns]
    seen: dict[str, int] = {}
    return [np.array([seen.setdefault(spelt(cell), len(seen)) for cell in c.tolist()]) for c in columns]


def _whole(ids: Column) -> Ints:
    return ids.astype(np.int64) if ids.dtype.kind in "iu" else np.array([int(i) for i in ids], np.int64)


def _counts(parts: Sequence[Part], class_names: list[str], listed: Path | None) -> dict[int, Floats]:
    """By state."""
    given = None if listed is None else read_per_class(listed, class_names, "the counts")
    counts: dict[int, Floats] = {}
    for part in parts:
        if (own := part.counts if given is None else given) is not None:
            with concerning(part.scores.source):
                counts |= dict.fromkeys(np.unique(part.state).tolist(), as_per_class(own, "the counts"))
    return counts


def _arrival(class_names: list[str], sizes: str | None, class_order: Path | None) -> Ints | None:
    """The state that brought each class, if the flags say."""
    if sizes is None:
        if class_order is not None:
            raise InputError("--class-order needs --classes-per-state, to tell where each state begins.")
        return None
    in_order = class_origin_from_sizes(sizes, len(class_names))
    if class_order is None:
        return in_order
    listed = [value_of(name) for name in read_class_names(class_order)]
    for find in (ClassFinder(class_names), ClassFinder(map(str, range(len(class_names))))):
        positions = [position for position in map(find, listed) if position is not None]
        if len(listed) == len(positions) == len(set(positions)) == len(class_names):
            return in_order[np.argsort(positions)]
    raise InputError(f"{class_order}: list each of the {len(class_names)} classes once, by name or from 0.")


@contextmanager
def _speaking_of(name: str, *, instead_of: Path) -> Iterator[None]:
    """The recorder blames the file that it writes, but a bad row is the fault of the input."""
    try:
        yield
    except InputError as error:
        if str(error).startswith((f"{instead_of}:", f"{instead_of},")):
            error.args = (name + str(error).removeprefix(str(instead_of)),)
        raise


def _summary(parts: Sequence[Part], labels: list[Ints], found: Survey, reading: str | None) -> Iterator[str]:
    sizes = np.bincount(np.concatenate([part.split for part in parts]), minlength=len(Split))
    rows = " and ".join(f"{sizes[split]:,} {split}" for split in Split if sizes[split])
    states = f" in {len(found.widths)} states" if len(found.widths) > 1 else ""
    classes = "class 1 of two" if found.is_binary else f"{found.n_classes:,} classes"
    yield f"read as {found.kind} of {classes}, {rows} {'row' if sizes.sum() == 1 else 'rows'}{states}"
    yield from list(dict.fromkeys(remark for part in parts for remark in part.remarks))[:8]
    if reading:
        yield reading
    if all(part.labels is None for part in parts):
        yield "no labels found (see --label-column)"
    elif unlabelled := sum(int((each == UNLABELLED).sum()) for each in labels):
        yield f"{unlabelled:,} unlabelled"
