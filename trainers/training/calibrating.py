"""Fitting a learner's calibration layer at the end of a state."""

import numpy as np
import torch

from calib_cli.errors import CalibError
from calib_cli.fitting.in_loop import fit_layer, parse_layer, validation_rows
from calib_cli.fitting.rows import in_papers_buffer

from ..arrays import Ints
from ..networks.calibration import PaperLayer
from ..stream import Stream, TrainingState
from .dump import prior_of, uncalibrated
from .engine import Engine


def refit(engine: Engine, stream: Stream, state: TrainingState, trained_on: Ints) -> None:
    learner, settings = engine.learner, engine.settings
    if isinstance(learner.calibration, PaperLayer):
        _fit_as_the_paper(learner.calibration, engine, stream, state)
        return
    assert settings.calibrate is not None
    ids = stream.rows("val", state.number)
    rows = validation_rows(
        uncalibrated(engine, state, ids).logits.numpy(force=True),
        labels=state.labels[ids],
        sample_ids=ids,
        origin=stream.origins[ids],
        kept=np.isin(ids, learner.held_out),
        class_names=stream.class_names,
        class_origin=stream.class_origin,
        counts=learner.class_counts(state, trained_on).astype(np.float64),
        prior=prior_of(settings),
    )
    method = parse_layer(settings.calibrate, dict(settings.of_calibrator))
    learner.calibration.set_map(*fit_layer(method, rows))


def _fit_as_the_paper(layer: PaperLayer, engine: Engine, stream: Stream, state: TrainingState) -> None:
    ids = state.val
    if str(layer.method).endswith("+rc"):
        ids = stream.rows("val", state.number)
        ids = ids[in_papers_buffer(ids, stream.origins[ids])]  # which thins the current state's rows too
    logits = uncalibrated(engine, state, ids).logits
    layer.fit(logits, torch.tensor(state.labels[ids], device=logits.device))
    if not layer(logits).isfinite().all():
        raise CalibError(f"the paper's fit diverged in state {state.number}. Try a lower calibrator_lr.")
