"""Writing one state's outputs."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from calib_cli.errors import CalibError
from calib_cli.store.recorder import Recorder

from ..arrays import Ints
from ..catalog import DATASETS
from ..networks import Activations
from ..settings import Settings
from ..stream import Stream, TrainingState
from .engine import Engine

_CHUNK_ROWS = 16_384


def dump_state(
    path: Path, run: dict[str, Any], engine: Engine, stream: Stream, state: TrainingState, trained_on: Ints
) -> float:
    """Record the rows trained on and all validation and test rows so far. Returns the test accuracy."""
    learner, settings, labels = engine.learner, engine.learner.settings, stream.labels
    kept = np.concatenate([learner.exemplars, learner.held_out])
    if len(kept) > (budget := settings.memory_for(state.n_seen)):
        raise CalibError(
            f"{settings.learner} keeps {len(kept)} examples, over its budget of {budget}. "
            "Make it keep fewer, or raise --memory."
        )
    splits = {
        "train": np.sort(trained_on),
        "val": stream.rows("val", state.number),
        "test": stream.rows("test", state.number + settings.score_future),
    }
    n_right, tested = 0, stream.rows("test", state.number)
    with _recorder(path, run, stream, settings) if engine.world.is_writer else nullcontext() as recorder:
        for split, rows in splits.items():
            for start in range(0, len(rows), _CHUNK_ROWS):
                ids = rows[start : start + _CHUNK_ROWS]
                outputs = uncalibrated(engine, state, ids)  # every process scores its share
                if recorder is None:
                    continue
                logits = learner.calibration(outputs.logits)[:, : state.n_seen].numpy(force=True)
                recorder.add(
                    state=state.number,
                    split=split,
                    logits=logits,
                    labels=labels[ids],
                    features=outputs.features.numpy(force=True) if settings.features else None,
                    sample_ids=ids,
                    origin=stream.origins[ids],
                    kept=np.isin(ids, kept),
                )
                if split == "test":
                    is_right = logits.argmax(axis=1) == labels[ids]
                    n_right += int(is_right[np.isin(ids, tested)].sum())
        if recorder is not None:
            recorder.set_counts(state.number, learner.class_counts(state, trained_on))
    return n_right / max(len(tested), 1)


def uncalibrated(engine: Engine, state: TrainingState, ids: Ints) -> Activations:
    """The learner's outputs, with as many logits as its calibration layer reads."""
    return engine.predict(replace(state, n_seen=engine.learner.calibration.n_inputs(state.n_seen)), ids)


def prior_of(settings: Settings) -> str:
    """The benchmarks have balanced tests, and so has a run that was made imbalanced on purpose."""
    return "uniform" if settings.dataset in DATASETS.entries or settings.imbalance != "none" else "val"


def _recorder(path: Path, run: dict[str, Any], stream: Stream, settings: Settings) -> Recorder:
    return Recorder(
        path,
        run=run,
        class_names=stream.class_names,
        class_origin=stream.class_origin,
        input_kind="logits",
        prior=prior_of(settings),
    )
