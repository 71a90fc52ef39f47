"""Fitting the layer W z + b that a trainer keeps between states, as Li et al. do."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Floats, Ints, Mask
from ..calibrators.base import Affine
from ..errors import InputError
from ..layout import ModelOutput
from ..notices import warn
from ..numerics.blocks import Vector
from ..options import FitOptions
from ..store.dataset import Arrays, Dataset
from ..store.index import RowIndex
from ..store.schema import Split
from .calibration import FittedStep
from .fit import fit_chain
from .method import SCOPES, Method, parse_methods
from .rows import FitRows, Inventory

_OFFLINE = "Train without it, and then use `calib apply`."


def parse_layer(name: str, settings: Mapping[str, Any]) -> Method:
    """Refuses a method that reads more than the logits of validation rows and the class counts."""
    method, *others = parse_methods([name], FitOptions(settings=tuple(settings.items())))
    if others or not method.steps:
        raise InputError(f"--calibrate takes one method that fits something, such as vs+rc, not '{name}'.")
    if set(name.split("+")[:-1]) & set(SCOPES):
        raise InputError(f"--calibrate takes one suffix, at the end, as in th+ts+rc, not '{name}'.")
    for step in method.steps:
        needs = step.calibrator.needs
        if needs.features or needs.gallery or needs.arrivals or step.scope in ("train", "exemplars"):
            raise InputError(
                f"--calibrate fits on the logits of validation rows, and {step.name} reads features or "
                f"train rows. {_OFFLINE}"
            )
        if step.suffix is None and step.scope in ("mem", "rc"):  # reports learn of old rows from the name
            raise InputError(
                f"{step.name} reads old validation rows, so say which: --calibrate {name}+mem for those in "
                f"the memory, or {name}+rc for a replay buffer beyond it."
            )
    return method


def check_layer(method: Method) -> None:
    """Refuse, before any training, a method that is not linear. A plugin may not suit made-up rows."""
    if any(":" in step.name for step in method.steps):
        return
    labels = np.arange(40) % 4
    logits = np.eye(4)[labels] + np.random.default_rng(0).normal(size=(40, 4))
    rows = validation_rows(
        logits,
        labels=labels,
        sample_ids=np.arange(40),
        origin=labels // 2,
        kept=np.ones(40, np.bool_),
        class_names=list("abcd"),
        class_origin=np.arange(4) // 2,
        counts=np.arange(1.0, 5.0),
        prior="uniform",
    )
    _as_layer(fit_chain(method, rows).steps, 4)


def validation_rows(
    logits: Floats,
    *,
    labels: Ints,
    sample_ids: Ints,
    origin: Ints,
    kept: Mask,
    class_names: Sequence[str],
    class_origin: Ints,
    counts: Floats,
    prior: str,
) -> FitRows:
    """All of a state's validation rows, as `calib apply` would find them. The classes are the whole run's."""
    seen = slice(logits.shape[1])
    model = ModelOutput("logits", class_names[seen])
    dataset = Dataset.of_arrays({Split.VAL: Arrays(labels, logits)}, model, class_origin[seen], counts)
    index = RowIndex.of(dataset.index.state, dataset.index.split, sample_ids, origin, labels, kept)
    footer = replace(dataset.footer, prior=prior)
    dataset = replace(dataset, index=index, footer=footer, class_origin=class_origin)
    inventory = replace(Inventory.of(dataset), has_memory=True, keeps_no_validation=False)
    return FitRows(dataset, dataset.states[0], inventory)


def fit_layer(method: Method, rows: FitRows) -> tuple[Vector, Vector]:
    """W, (K, K), and b, (K,)."""
    calibration = fit_chain(method, rows)
    for warning in calibration.warnings.values():
        warn(re.sub(r" (\+rc with )?--rc-fraction.*", "", warning))  # advice on a flag that training lacks
    return _as_layer(calibration.steps, len(rows.classes))


def _as_layer(steps: Sequence[FittedStep], n_classes: int) -> tuple[Vector, Vector]:
    weight, bias = np.eye(n_classes), np.zeros(n_classes)
    for position, step in enumerate(steps):
        fitted = step.fitted
        if not isinstance(fitted, Affine) or type(fitted).scores is not Affine.scores or fitted.n_features:
            raise InputError(f"--calibrate fits a layer W z + b, and {step.name} is not one. {_OFFLINE}")
        if position and not fitted.ignores_row_offset:  # a later step is fitted on log-probabilities
            raise InputError(f"--calibrate fits a layer W z + b, so {step.name} can only be the first step.")
        own = np.eye(n_classes) * fitted.scale + (0 if fitted.matrix is None else fitted.matrix)
        weight, bias = own @ weight, own @ bias + (0 if fitted.bias is None else fitted.bias)
    return weight, bias
