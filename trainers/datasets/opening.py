"""Finding a data set on disk, in whichever layout it has."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from calib_cli.errors import InputError

from ..catalog import DATASETS
from ..settings import Environment, Settings
from .base import Dataset, Examples
from .folders import read_folders
from .hub import read_hub

_GENERAL_LAYOUTS = (
    "class folders, with or without train/ and val/ or test/ above them",
    "train-*.parquet, as on the Hugging Face hub",
)


def dataset_of(settings: Settings) -> Dataset:
    name = settings.dataset
    is_folder = name not in DATASETS.entries and ":" not in name
    return Dataset(settings) if is_folder else DATASETS.load(name, Dataset)(settings)


def open_examples(settings: Settings, environment: Environment) -> Examples:
    dataset, root = dataset_of(settings), environment.data_dir
    examples = _read(dataset, root)
    if examples is None and environment.download and dataset.torchvision_name:
        _download(dataset.torchvision_name, dataset, root)
        examples = _read(dataset, root)
    if examples is None:
        raise _missing(dataset, root)
    return examples


def _read(dataset: Dataset, root: Path) -> Examples | None:
    try:
        return dataset.read(root) or read_hub(root) or read_folders(root)
    except OSError as error:
        raise InputError(
            f"cannot read {error.filename or root}: {error.strerror or error}. "
            "Check that the data set is complete and readable."
        ) from error


def _download(name: str, dataset: Dataset, root: Path) -> None:
    from torchvision import datasets

    try:
        with redirect_stdout(sys.stderr):  # stdout is for the result's path alone
            getattr(datasets, name)(str(root), download=True)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"cannot download {dataset.settings.dataset}: {error}. "
            f"Get it from {dataset.source} and put it in {root}."
        ) from error


def _missing(dataset: Dataset, root: Path) -> InputError:
    cause = "" if root.is_dir() else ", which is not a folder"
    lines = [f"found no {dataset.settings.dataset} data in {root}{cause}. The layouts read are:"]
    lines += [f"  - {layout}" for layout in (*dataset.layouts, *_GENERAL_LAYOUTS)]
    if dataset.source:
        fix = "Pass --download, or get it" if dataset.torchvision_name else "Get it"
        lines.append(f"{fix} from {dataset.source} and name its folder with --data-dir.")
    return InputError("\n".join(lines))
