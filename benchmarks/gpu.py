"""ResNet-18 at 224 pixels: a whole run, beside the same step on a batch that is already on the device.

python -m benchmarks.gpu DEVICE FOLDER, which `make gpu-check` calls.
"""

import platform
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import torch

from calib_cli.machine import usable_cores
from calib_trainers.config import resolve
from calib_trainers.hardware.host import workers_for
from calib_trainers.learners import Minibatch
from calib_trainers.stream import TrainingState
from calib_trainers.training.loop import Loop
from calib_trainers.training.run import run as train

from .measuring import print_table
from .photographs import image_folder, write_photographs

_EPOCHS = 25  # of a state in the aggarwal preset


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def _step_rate(loop: Loop, state: TrainingState, batches: Iterable[Minibatch]) -> float:
    loop.engine.start_epoch(0.0)
    start, n_images = _now(), 0
    for batch in batches:
        loop.engine.step(state, batch)
        n_images += len(batch.labels)
    return n_images / (_now() - start)


def _peers(loop: Loop, state: TrainingState, root: Path, n_steps: int) -> Iterator[tuple[str, float]]:
    size, device = loop.settings.batch_size, loop.engine.hardware.device
    (batch,) = loop.engine.feed.batches([state.train[:size]])
    yield "resident", median(_step_rate(loop, state, [batch] * n_steps) for _ in range(3))

    def uploaded(pair: list[torch.Tensor]) -> Minibatch:
        images, labels = (part.to(device, non_blocking=True) for part in pair)
        return Minibatch(labels, images.contiguous(memory_format=torch.channels_last), labels % state.n_seen)

    workers = max(workers_for(usable_cores()), 1)
    peer = image_folder(root, loop.settings, workers, training=True, pin=device.type == "cuda")
    yield "folder", max(_step_rate(loop, state, map(uploaded, islice(peer, len(peer) - 1))) for _ in range(2))


def _timed_run(values: dict[str, Any], root: Path, n_steps: int) -> dict[str, float]:
    """Images a second. The second state is the one that counts: by then cuDNN has chosen its kernels."""
    spent: dict[str, list[float]] = defaultdict(list)
    rates: dict[str, float] = {}

    def timed(name: str) -> Callable[[Loop, TrainingState], None]:
        original = getattr(Loop, name)

        def wrapper(loop: Loop, state: TrainingState) -> None:
            rates["images"] = len(state.train) + len(loop.learner.exemplars)
            start = _now()
            original(loop, state)
            if state.number:
                spent[name].append(rates["images"] / (_now() - start))
                if name == "_end_state":
                    rates.update(_peers(loop, state, root, n_steps))

        return wrapper

    with ExitStack() as stack:
        for name in ("_train_epoch", "_end_state"):
            stack.enter_context(mock.patch.object(Loop, name, timed(name)))
        train(resolve(values))
    first, *later = spent["_train_epoch"]
    epochs = _EPOCHS / (1 / first + (_EPOCHS - 1) / median(later))
    return rates | {"first": first, "later": median(later), "epochs": epochs}


def main(device: str, folder: Path) -> None:
    on_gpu = device != "cpu"
    n_classes, per_class, size, n_steps = (40, 1300, 256, 40) if on_gpu else (4, 20, 8, 2)
    root = write_photographs(folder / "photographs", n_classes, per_class)
    values = {"dataset": str(root), "preset": "aggarwal", "states": 2, "imbalance": "none", "epochs": 4}
    values |= {
        "lr": 0.01,
        "batch_size": size,
        "memory": 4 * per_class,
        "device": device,
        "out": folder / "run",
        "cache_dir": folder / "cache",
    }
    rates = _timed_run(values, root, n_steps)
    name = torch.cuda.get_device_name() if device == "cuda" else device
    print(f"\n{name}, {usable_cores()} cores, Python {platform.python_version()}, torch {torch.__version__}")
    labels = {
        "resident": "The step alone, on a batch that is on the device",
        "first": "calib train: a state's first epoch, which decodes its images",
        "later": "calib train: each later epoch, its validation included",
        "epochs": f"calib train: {_EPOCHS} epochs, worked out from those two",
        "folder": "The same step, fed by torchvision's ImageFolder",
    }
    rows = (
        [text, f"{rates[key]:,.0f}", f"{rates[key] / rates['resident']:.0%}"] for key, text in labels.items()
    )
    print_table("ResNet-18 at 224 pixels", ["", "Images a second", "Of the step alone"], rows)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
