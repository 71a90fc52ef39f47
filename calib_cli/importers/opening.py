"""Opening whatever a command is given."""

from dataclasses import dataclass
from pathlib import Path

from ..arrays import Floats, Ints
from ..store.reader import LogitFile
from ..store.run_folder import open_unfinished
from .options import ReadOptions
from .per_class import read_per_class


@dataclass(frozen=True)
class TopLabelFile:
    """Predictions without their scores. Labels index `class_names`; a missing true label is -1."""

    name: str
    label: Ints
    predicted: Ints
    confidence: Floats
    class_names: list[str]


def open_input(path: Path, options: ReadOptions, name: str | None = None) -> LogitFile | TopLabelFile:
    """Open a file of any supported format, or an unfinished run's folder. Messages call it `name`."""
    if path.is_dir():
        file = open_unfinished(path)
    else:
        file = LogitFile.open(path, name=name, classes_per_state=options.classes_per_state)
    if options.counts is not None:
        file = file.with_counts(read_per_class(options.counts, file.class_names, "the counts"))
    return file
