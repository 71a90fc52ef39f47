"""From the parts of other people's files to one dataset, with one line that says how they were read."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import (
    UNKNOWN,
    UNLABELLED,
    Floats,
    Ints,
    Mask,
    as_features,
    as_float32,
    as_floats,
    as_per_class,
    check_logits,
)
from ..classes.labels import Matching, named_by
from ..classes.names import ClassFinder, is_usual_order, order_by_name, told_apart, value_of
from ..errors import InputError, choice, concerning
from ..kinds import floored_message, kind_of, to_logits
from ..layout import Layout
from ..notices import counted, note, warn
from ..numerics.blocks import release_pages
from ..options import ReadOptions, not_for_labels
from ..readers.recognition import read_tables
from ..store.appending import Appender, Run
from ..store.arrow import as_arrow, check_weights, take, weights_in
from ..store.builder import DatasetBuilder
from ..store.dataset import Dataset, digest_of
from ..store.index import with_arrivals
from ..store.schema import PRIORS, Footer, Split
from . import states
from .class_files import read_class_names, read_per_class
from .labels import decode_labels
from .long_table import convert_labels
from .parts import OTHER, Part, as_part
from .survey import Survey, batches_of, survey
from .top_label import TopLabelFile, as_right_or_wrong, read_top_label


def open_foreign(path: Path, options: ReadOptions, name: str) -> Dataset | TopLabelFile:
    """One file of any format but calib's own."""
    with concerning(name):
        tables = read_tables(path, options)
    if len(tables) > 1:  # beside keys that name a split, those that name none are the test rows
        options = replace(options, default_split="test")
    parts = [as_part(table, name, options, is_alone=len(tables) == 1) for table in tables]
    if any(part.reading.predicted for part in parts) and not options.needs_scores:
        return read_top_label(parts, options)
    dataset = convert(parts, options, name)
    footer = replace(dataset.footer, digest=digest_of(dataset))
    footer, index, _ = with_arrivals(name, footer, dataset.index, None, unknown_labels=options.unknown_labels)
    return replace(dataset, footer=footer, index=index, unknown_labels=options.unknown_labels)


def convert(
    parts: Sequence[Part],
    options: ReadOptions,
    name: str,
    *,
    destination: Path | None = None,
    class_order: Path | None = None,
    run: Run | None = None,
    prior: str | None = None,
    doubts_states: bool = False,
) -> Dataset:
    """The parts as one dataset, after the states of any `run`. Messages call the whole `name`.

    `doubts_states` says that the order of some files is all that made them states.
    """
    if any(part.reading.label_names for part in parts):
        if class_order or prior:
            raise not_for_labels("--prior" if prior else "--class-order")
        return convert_labels(parts, options, name, destination, run)
    if all(part.reading.is_echo for part in parts):
        label, doubt = parts[0].reading.label[0], parts[0].reading.doubt or ("",)
        raise InputError(f"{name}: {doubt[0]}. If it is true, give --label-column {shlex.quote(label)}")
    if any(part.reading.is_top_label for part in parts):
        parts = [as_right_or_wrong(part, options) for part in parts]
        options = replace(options, kind="probabilities", classes=None, label_base=0, positive_class=None)
    found = survey(parts, options)
    if options.weight_column is not None:
        _check_weights(parts, options.weight_column)
    parts, labels, matching = _with_labels(parts, found, options, name)
    names = list(matching.class_names or map(str, range(found.n_classes)))
    if is_run := len(found.widths) > 1:
        states.check_sequence(parts, labels, found, options, name, of_files=doubts_states)
    if options.unknown_labels is not None and not found.is_binary:
        is_named = named_by(options.unknown_labels, [value_of(name) for name in names])
        labels = [_beyond_the_head(*each, is_named) for each in zip(parts, labels, strict=True)]
    if matching.base == 1:
        options = replace(options, label_base=1)
    firsts = _first_of_each_state(parts)
    layouts = {state: _layout(part, found, state, names, options) for state, part in firsts.items()}
    _, model_order = layouts[max(found.widths, key=lambda state: (found.widths[state], state))]
    counts = _counts(parts, names, model_order, options.counts)
    is_stated = not run and bool(options.classes_per_state or class_order)
    arrival = states.stated_arrival(names, options, class_order) if is_stated else None
    footer = Footer(
        class_names=None if matching.class_names is None else names,
        class_origin=None if arrival is None else arrival.tolist(),
        input_kind=kind_of(found.form),
        prior=None if prior is None else choice("prior", prior, PRIORS),
    )
    with concerning(name):
        widths = dict.fromkeys(found.widths, 2) if found.is_binary else found.widths
        builder = (
            Appender(name, footer, destination, run, widths)
            if run
            else DatasetBuilder(name, footer, destination)
        )
    floored = sum(_add(builder, found, *each) for each in zip(parts, labels, strict=True))
    for state, own in counts.items():
        builder.set_counts(state, own)
    for state, (layout, order) in layouts.items():
        builder.set_layout(state, layout, order)
    with concerning(name):
        dataset = builder.build(states.first_unmasked(parts, found) if is_run else 0)
    if is_run and not (run or is_stated):
        states.check_classes_arrive(parts, dataset.class_origin, name, of_files=doubts_states)
    note(f"{name}: {'; '.join(_summary(parts, labels, found, names, matching.remark))}.")
    if floored:
        warn(f"{name}: {floored_message(floored)}")
    if destination is not None and options.unknown_labels is not None:
        dataset = dataset.with_unknown(options.unknown_labels, len(run.file.index) if run else 0)
    return replace(dataset, roles=parts[-1].roles)


def _with_labels(
    parts: Sequence[Part], found: Survey, options: ReadOptions, name: str
) -> tuple[Sequence[Part], list[Ints], Matching]:
    """The parts with their classes in one order, each one's labels, and how those were read."""
    listed = read_class_names(options.classes, options) if options.classes else _shared_names(parts, options)
    if listed is not None and len(listed) != found.n_classes:
        raise InputError(
            f"{options.classes or name}: it names {counted(len(listed), 'class', 'classes')}, but the "
            f"scores have {found.n_classes}. List one name for each with --classes FILE, without a header."
        )
    if listed is not None:
        parts = [_aligned(part, listed, renaming=options.classes is not None) for part in parts]
    sets = [(part.labels, part.favoured) for part in parts if part.labels is not None]
    decoded, matching = decode_labels(sets, found.n_classes, listed, options.label_base)
    labels = [np.full(len(p.scores), UNLABELLED) if p.labels is None else decoded.pop(0) for p in parts]
    return parts, labels, matching


def _beyond_the_head(part: Part, labels: Ints, is_named: Mask) -> Ints:
    """Only a test row can keep the label of a class that a later, wider state brings."""
    is_beyond = (labels >= part.reading.scores.width) & (part.split != Split.TEST)
    return np.where(is_beyond & is_named[labels.clip(min=0)], UNKNOWN, labels)


def _check_weights(parts: Sequence[Part], name: str) -> None:
    """Here, where a row still has its number in its file."""
    for part in parts:
        if name in part.extras:
            with concerning(part.scores.source):
                check_weights(weights_in(as_arrow(part.extras[name], name), name), f"column '{name}'")


def _shared_names(parts: Sequence[Part], options: ReadOptions) -> list[str] | None:
    """One order for all the parts. The classes of a narrower head come first, since they arrived first."""
    lists = [told_apart(own) for part in parts if (own := part.class_names or part.reading.headings)]
    if not lists:
        return None
    widest = max(lists, key=len)
    if (
        parts[0].reading.scores.is_lone
        and options.expected
        and set(widest) == set(options.expected.class_names)
    ):
        return list(options.expected.class_names)
    if parts[0].reading.scores.is_lone and set(widest) == {"0", "1"}:
        return ["0", "1"]
    narrower = {len(own): ClassFinder(own) for own in lists if len(own) < len(widest)}
    return sorted(widest, key=lambda name: sum(find(value_of(name)) is None for find in narrower.values()))


def _aligned(part: Part, class_names: list[str], *, renaming: bool) -> Part:
    headings = part.reading.headings
    with concerning(part.scores.source):
        if part.class_names and headings:  # the file's own list names its columns, unless they do themselves
            order = order_by_name(headings, part.class_names, renaming=True)
            headings = part.class_names if order is None else headings
        own = headings if renaming else headings or part.class_names
        order = order_by_name(told_apart(own), class_names, renaming=renaming) if own else None
    return replace(part, order=order)


def _first_of_each_state(parts: Sequence[Part]) -> dict[int, Part]:
    return {state: part for part in reversed(parts) for state in np.unique(part.state).tolist()}


def _layout(
    part: Part, found: Survey, state: int, names: list[str], options: ReadOptions
) -> tuple[Layout, Ints]:
    """How a state's scores were written, and the recorded column of each of its model's."""
    layout, columns = found.layouts.get(part.scores.source, Layout()), part.reading.scores.columns
    order: Ints = np.arange(2 if found.is_binary else found.widths[state])
    if found.is_binary:
        is_stated = bool(options.classes or part.class_names)
        is_known = is_stated or is_usual_order(names)
        layout = replace(layout, scored_class=0 if part.order else 1, order_is_known=is_known)
    elif part.order and options.classes:  # which states the model's order
        columns = [columns[at] for at in part.order] if len(columns) > 1 else columns
    elif part.order:
        order = np.argsort(part.order)
    base = None if part.reading.is_top_label else options.label_base
    layout = replace(layout, is_confidence=part.reading.is_top_label, label_base=base)
    if not part.table.named:
        return layout, order
    labels = [
        name for name in part.reading.label if name in part.table.columns and not part.reading.predicted
    ]
    return replace(
        layout,
        score_columns=tuple(columns),
        label_column=labels[0] if len(labels) == 1 else None,
        ignore_labels=options.ignore_labels,
        unknown_labels=options.unknown_labels,
        correct_values=options.correct_values,
        other_columns=tuple(name for name, role in part.roles.items() if role in (OTHER, "weight")),
    ), order


def _add(builder: DatasetBuilder, found: Survey, part: Part, labels: Ints) -> int:
    """Returns the number of rows in which a zero probability was floored."""
    n_floored = 0
    for state, split, rows in batches_of(part):
        scores = as_floats(part.scores.take(rows), "scores")
        with part.scores.locating(rows):
            logits, floored = to_logits(scores, found.form)
            if scores.shape[1] == 1 and not found.is_binary:
                logits = logits[:, 1:]
            logits = as_float32(logits if part.order is None else logits[:, part.order])
            if found.overflows:
                check_logits(logits)
            is_beyond = labels[rows] >= logits.shape[1]
            if split != Split.TEST and is_beyond.any():
                raise InputError(
                    f"row {is_beyond.argmax()}: label {labels[rows][is_beyond][0]} is out of range for "
                    f"{logits.shape[1]} classes. Only a test row can be of a class that its state lacks, "
                    "unless --unknown-labels any is given."
                )
        more: dict[str, Any] = {role: values[rows] for role, values in part.per_row.items()}
        more["sample_ids"] = part.first_id + rows if part.ids is None else take(part.ids, rows)
        more["extras"] = {name: take(column, rows) for name, column in part.extras.items()}
        if part.features is not None:
            features = part.features.take(rows)
            with part.features.locating(rows):
                more["features"] = as_features(as_float32(features), len(rows))
        with concerning(builder.name):
            builder.add(state, split, logits, labels[rows], **more)
        n_floored += floored
        release_pages()  # of long columns
    return n_floored


def _counts(
    parts: Sequence[Part], class_names: list[str], order: Ints, listed: Path | None
) -> dict[int, Floats]:
    """By state."""
    given = None if listed is None else read_per_class(listed, class_names, "the counts", order)
    counts: dict[int, Floats] = {}
    for part in parts:
        if (own := part.counts if given is None else given) is not None:
            with concerning(part.scores.source):
                own = as_per_class(own, "the counts")
            if given is None and part.order and len(own) == part.reading.scores.width:
                own = own[part.order]  # they follow the file's own columns
            counts |= dict.fromkeys(np.unique(part.state).tolist(), own)
    return counts


def _summary(
    parts: Sequence[Part], labels: list[Ints], found: Survey, names: list[str], reading: str | None
) -> Iterator[str]:
    sizes = np.bincount(np.concatenate([part.split[part.rows] for part in parts]), minlength=len(Split))
    rows = " and ".join(f"{sizes[split]:,} {split}" for split in Split if sizes[split])
    states = f" in {len(found.widths)} states" if len(found.widths) > 1 else ""
    positive = names[0 if parts[0].order else 1]
    classes = f"class {positive} of two" if found.is_binary else f"{found.n_classes:,} classes"
    what = "confidences in answers" if parts[0].reading.is_top_label else f"{found.form} of {classes}"
    yield f"read as {what}, {rows} {'row' if sizes.sum() == 1 else 'rows'}{states}"
    yield from list(dict.fromkeys(remark for part in parts for remark in part.remarks))[:8]
    if reading:
        yield reading
    if all(part.labels is None for part in parts):
        yield "no labels found (see --label-column)"
    elif unlabelled := sum(int((each == UNLABELLED).sum()) for each in labels):
        yield f"{unlabelled:,} unlabelled"
    if unknown := sum(int((each == UNKNOWN).sum()) for each in labels):
        yield f"{unknown:,} of unknown classes"
