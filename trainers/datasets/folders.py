"""The general layout of one folder a class."""

import os
from pathlib import Path

from .base import Examples

_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")


def read_folders(root: Path) -> Examples | None:
    """Read class folders, with or without `train/` and `test/` or `val/` above them."""
    if not (root / "train").is_dir() or not (train := labelled_files(root / "train")):
        # `train` may be a class: the vehicle.
        files = labelled_files(root)
        return Examples.from_files(files) if files else None
    candidates = (labelled_files(root / name) for name in ("test", "val", "validation", "valid"))
    return Examples.from_files(train, next(filter(None, candidates), []))


def labelled_files(root: Path) -> list[tuple[str, str]]:
    """(path, class name) of every image in the folders under `root`."""
    folders = [entry for entry in _visible(root) if entry.is_dir()]
    return [(path, folder.name) for folder in folders for path in image_files(folder.path)]


def image_files(folder: str | Path) -> list[str]:
    return [entry.path for entry in _visible(folder) if entry.name.lower().endswith(_SUFFIXES)]


def _visible(folder: str | Path) -> list[os.DirEntry[str]]:
    """Sorted, because a sample's id must not depend on the file system."""
    if not Path(folder).is_dir():
        return []
    with os.scandir(folder) as entries:
        return sorted((e for e in entries if not e.name.startswith(".")), key=lambda e: e.name)
