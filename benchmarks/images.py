"""Images a second through the ILSVRC input pipeline, beside torchvision's ImageFolder."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from time import perf_counter

import numpy as np

from calib_cli.machine import thread_count
from calib_trainers.config import resolve
from calib_trainers.feed.loader import ImageRequest, Loader
from calib_trainers.storage.caches import ShrunkCopies
from calib_trainers.training.plan import Plan, make_plan

from .measuring import print_table
from .photographs import image_folder, write_photographs

_BATCH, _BATCHES, _EPOCHS = 64, 24, 25
_VIEWS = {
    "first": "training, a state's first epoch",
    "kept": "training, a later epoch, from memory",
    "epochs": f"training, {_EPOCHS} epochs",
    "scoring": "evaluation",
}


def _rate(batches: Iterable[object]) -> float:
    start = perf_counter()
    return _BATCH * sum(1 for _ in batches) / (perf_counter() - start)


def _rates(plan: Plan, workers: int, folder: Path) -> dict[str, float]:
    """Of bytes, which the device mirrors and normalises. The first epoch makes any shrunk copies."""
    ids = np.concatenate([plan.stream.rows("train"), plan.stream.rows("val")])
    steps = np.split(np.random.default_rng(0).permutation(ids), _BATCHES)
    training, scoring = list(map(ImageRequest, steps, range(_BATCHES))), list(map(ImageRequest, steps))
    with tempfile.TemporaryDirectory(dir=folder) as cache:
        images = (
            ShrunkCopies(plan.inputs, plan.geometry, Path(cache)) if plan.geometry.shrinks else plan.inputs
        )
        with closing(Loader(images, plan.geometry, workers, cache_bytes=2 << 30)) as loader:
            first, kept, scored = (_rate(loader.load(each)) for each in (training, training, scoring))
    epochs = _EPOCHS / (1 / first + (_EPOCHS - 1) / kept)
    return {"first": first, "kept": kept, "epochs": epochs, "scoring": scored}


def _rows(root: Path, workers: int) -> Iterator[list[str]]:
    """The best of three turns."""
    values = {
        "dataset": str(root),
        "preset": "aggarwal",
        "states": 1,
        "imbalance": "none",
        "batch_size": _BATCH,
    }
    jobs = [resolve(values | {"shrink": shrink}) for shrink in (False, True)]
    plans = [make_plan(job, workers) for job in jobs]
    peers = [image_folder(root, jobs[0].settings, workers, training=mode) for mode in (True, False)]
    turns = []
    for _ in range(3):
        ours = [_rates(plan, workers, root.parent) for plan in plans]
        training, scoring = map(_rate, peers)
        turns.append([*ours, dict.fromkeys(_VIEWS, training) | {"scoring": scoring}])
    for view, label in _VIEWS.items():
        *own, peer = (max(rates[view] for rates in side) for side in zip(*turns, strict=True))
        yield [label, *(f"{rate:,.0f} ({rate / peer:.1f}x)" for rate in own), f"{peer:,.0f}"]


def run(folder: Path) -> None:
    root = write_photographs(folder / "photographs", 2, _BATCH * _BATCHES // 2)
    header = ["View", "calib", "calib, `shrink = true`", "ImageFolder"]
    print_table("Images a second at 224 pixels", header, _rows(root, thread_count()))
