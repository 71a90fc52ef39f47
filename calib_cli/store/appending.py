"""Adding states to a finished run, whose classes the new rows may have in any order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..arrays import Floats, Ints
from ..classes.names import ClassFinder, are_counting, matches, value_of
from ..errors import CalibError, InputError
from ..layout import Layout
from ..notices import counted, some
from .builder import DatasetBuilder
from .dataset import Dataset
from .parquet import ParquetSource
from .remote import is_url, local_copy
from .schema import RAW, Footer, Split


class Run:
    """A file that states can be added to."""

    def __init__(self, path: Path, name: str) -> None:
        self._path = name if is_url(name) and not name.startswith("http") else path
        self._as_opened = _signature(path, by_content=is_url(self._path))
        self.file = Dataset.open(path, name=name)
        if self.file.method != RAW:
            raise InputError(f"{name}: it is calibrated ({self.file.method}). Append to the raw file.")
        if not self.file.footer.complete:
            raise InputError(f"{name}: its run had not finished. Finish it before appending.")

    def settings_with(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """It may gain settings, but a state with other values belongs to another run."""
        own = {key: value for key, value in self.file.footer.run.items() if value is not None}
        for key, value in given.items():
            if str(own.get(key, value)) != str(value):
                raise InputError(
                    f"{self.file.name} has {key}={own[key]}, not {value}. Append to the run that these "
                    "scores are of, or leave out --run."
                )
        return {**self.file.footer.run, **given}

    def check_is_unchanged(self) -> None:
        if _signature(local_copy(self._path), by_content=is_url(self._path)) != self._as_opened:
            raise CalibError(f"{self.file.name} was changed meanwhile, so nothing was added. Append again.")

    def describe(self, longer: Dataset) -> str:
        """What `longer` has added."""
        states = [state for state in longer.footer.widths if state not in self.file.footer.widths]
        new = [longer.class_names[column] for column in np.flatnonzero(longer.class_origin >= min(states))]
        kinds = "new class", "new classes"
        if longer.footer.is_multi_label:
            known = {label for layout in self.file.footer.layouts.values() for label in layout.labels}
            new = [label for label in longer.footer.layouts[max(states)].labels if label not in known]
            kinds = "new label", "new labels"
        noun, listing = "states" if len(states) > 1 else "state", f": {some(new, 10)}" if new else ""
        arrivals = counted(len(new), *kinds)
        return f"Added {noun} {some(states)} to {self.file.name}, with {arrivals}{listing}."


class Appender(DatasetBuilder):
    """Builds a run with more states, which `add` is given in terms of their own classes.

    The run's classes keep their columns, and new ones follow. The footer keeps each model's own order.

    Args:
        footer: Of the new rows. Its class names are None if their columns are merely numbered.
        widths: The number of columns in each of their states.
    """

    def __init__(
        self, name: str, footer: Footer, destination: Path | None, run: Run, widths: Mapping[int, int]
    ) -> None:
        self._run, file = run, run.file
        first = max(file.footer.widths) + 1
        self._states = {own: first + n for n, own in enumerate(sorted(widths))}
        if footer.input_kind != file.kind:
            raise InputError(
                f"it holds {footer.input_kind}, but {file.name} was made from {file.kind}. Save the same "
                "kind of scores for every state, or say what they are with --kind."
            )
        names, self._columns = _matched(file, footer.class_names, max(widths.values()))
        origin, width = np.resize(file.class_origin, len(names)), max(file.footer.widths.values())
        for own, state in self._states.items():
            present = self._columns[: widths[own]]
            _check_none_is_missing(names, present, width, file)
            origin[width:], width = state, len(present)
        are_named = footer.class_names is not None or file.footer.class_names is not None
        footer = replace(
            footer,
            run=file.footer.run,
            class_names=names if are_named else None,
            class_origin=origin.tolist(),
            prior=footer.prior or file.footer.prior,
        )
        super().__init__(name, footer, destination)

    def add(self, state: int, split: Split, logits: Floats, labels: Ints, **more: Any) -> None:
        if (more.get("features") is not None) != (file := self._run.file).has_features:
            fix = "Give them with --features" if file.has_features else "Leave them out"
            having = "no features, but" if file.has_features else "features, but no state of"
            raise InputError(f"it has {having} {file.name} has. {fix}.")
        logits = logits[:, np.argsort(self._columns[: logits.shape[1]])]
        labels = np.where(labels < 0, labels, self._columns[labels.clip(min=0)])
        super().add(self._states[state], split, logits, labels, **more)

    def set_counts(self, state: int, counts: Floats) -> None:
        in_order = np.zeros(self._columns.max() + 1)
        in_order[self._columns[: len(counts)]] = counts[: len(self._columns)]
        super().set_counts(self._states[state], in_order)

    def set_layout(self, state: int, layout: Layout, order: Ints | None = None) -> None:
        super().set_layout(self._states[state], layout, None if order is None else self._columns[order])

    def build(self, earliest: Ints | int = 0) -> Dataset:
        run = self._run.file.followed_by(super().build(earliest))
        sizes = np.bincount(run.index.state)
        digest = cache(partial(_digest, run))
        for state, earlier in product(self._states.values(), self._run.file.footer.widths):
            is_alike = (
                sizes[state] == sizes[earlier] and run.footer.widths[state] == run.footer.widths[earlier]
            )
            if is_alike and digest(state) == digest(earlier):
                raise InputError(
                    f"these scores are in {self._run.file.name} already, as state {earlier}. "
                    "Give the new files."
                )
        return run


def _matched(run: Dataset, own: Sequence[str] | None, n_classes: int) -> tuple[list[str], Ints]:
    """The classes of the longer run, and the position among them of each new column."""
    names = run.class_names
    shared = matches(names, [value_of(name) for name in own or ()])
    if not (shared or are_counting(names)) and (own is None or are_counting(own)):
        raise InputError(
            f"its classes have no names to match with those of {run.name} ({some(names)}). List them, in "
            "the order of its scores, with --classes."
        )
    if own is not None and run.footer.class_names is None and not shared:
        raise InputError(
            f"its classes have names ({some(own)}), but those of {run.name} are only numbered. Import the "
            "run again with --classes."
        )
    first = int(names[0] == "1")  # of numbered classes
    find, columns = ClassFinder(names), []
    for name in own or map(str, range(first, first + n_classes)):
        if (column := find(value_of(name))) is None or column in columns:
            column, names = len(names), [*names, name]
        columns.append(column)
    return names, np.array(columns)


def _check_none_is_missing(names: list[str], present: Ints, width: int, run: Dataset) -> None:
    """A class that was renamed looks like one that left and one that came, so neither is assumed."""
    missing = np.setdiff1d(np.arange(max(width, present.max() + 1)), present)
    if missing.size:
        new = [names[column] for column in present if column >= len(run.class_origin)]
        others = f", and has {some(new)} instead" if new else ""
        raise InputError(
            f"it lacks the scores of {some([names[column] for column in missing])} in {run.name}{others}. "
            "Spell the names alike. Give a class that was retired a column of -inf, or of probability 0."
        )


def _digest(run: Dataset, state: int) -> list[int]:
    """Sums of the logits' bits, so that neither the order of the rows nor their batches matter."""
    bits = (
        np.ascontiguousarray(batch.logits).view(np.uint32)
        for batch in run.stored_batches(state, features=False)
    )
    return list(np.sum([own.sum(axis=0, dtype=np.uint64) for own in bits], axis=0).tolist())


def _signature(path: Path, *, by_content: bool) -> object:
    if by_content:
        return ParquetSource(path).metadata
    status = path.stat()
    return status.st_ino, status.st_mtime_ns, status.st_size
