"""Checks of settings. They give every problem, so that a user can fix them all at once."""

import math
import re
import types
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from calib_cli.errors import InputError, unknown

from ..model_files import takes_text
from ..settings import TCIL, Environment, Settings, is_plugin

FIELD_TYPES: dict[str, Any] = typing.get_type_hints(Settings) | typing.get_type_hints(Environment)
del FIELD_TYPES["of_learner"], FIELD_TYPES["of_calibrator"]  # these are given one by one


_AT_LEAST = {
    "seed": 0,
    "states": 1,
    "memory": 0,
    "memory_per_class": 1,
    "first_epochs": 1,
    "first_milestones": 1,
    "max_classes": 2,
    "train_per_class": 1,
    "test_per_class": 1,
    "samples_per_domain": 10,
    "image_size": 4,
    "weight_decay": 0,
    "batch_size": 2,  # batch normalisation needs two rows
    "epochs": 1,
    "milestones": 1,
    "min_lr": 0,
    "restart_epochs": 1,
    "plateau_epochs": 1,
    "patience": 1,
    "alpha": 0,
    "beta": 0,
    "entropy": 0,
    "workers": 0,
    "cache_gb": 0,
    "backbone_lr_factor": 0,
    "state_sizes": 1,
    "checkpoint_seconds": 0,
}
_POSITIVE = ("lr", "first_lr", "lr_factor", "calibrator_lr", "std")
_FRACTIONS = ("val_fraction", "momentum", "blur")
_OF_STEPS = (
    *("optimizer", "lr", "momentum", "weight_decay", "batch_size", "epochs", "patience", "head", "entropy"),
    *("schedule", "milestones", "lr_factor", "min_lr", "restart_epochs", "plateau_epochs", "decay_by_state"),
    *("first_epochs", "first_lr", "first_milestones"),
)
_OF_PAPER_FIT = ("naive", "replay", "derpp", "joint", "ft")  # they have no teacher, and predict by their head
_TYPE_NAMES = {
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    str: "text",
    Path: "a path",
}


def refuse(problems: list[str]) -> None:
    """Raise one error that holds all of `problems`, if there are any."""
    if len(problems) > 1:
        raise InputError("\n  ".join([f"{len(problems)} settings are wrong:", *problems]))
    if problems:
        raise InputError(problems[0])


def url_problems(places: Mapping[str, Any]) -> list[str]:
    """An address where a name or a path belongs. It is not repeated, since it may hold credentials."""
    return [
        f"{name} is an address, and training reads and writes only local files. Give a path."
        for name, value in places.items()
        if re.match(r"[A-Za-z][A-Za-z0-9+]+:/", str(value))  # `Path` drops the second slash
    ]


def convert_all(values: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the values that are valid, in their fields' types, and a message for each other."""
    valid, problems = {}, []
    for name, value in values.items():
        try:
            if name not in FIELD_TYPES:
                raise unknown("setting", name, FIELD_TYPES)
            valid[name] = convert(name, value, FIELD_TYPES[name])
        except InputError as error:
            problems.append(str(error))
    return valid, problems


def convert(name: str, value: object, kind: Any) -> object:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        # TOML has no null, so "none" switches an optional setting off.
        return None if value in (None, "none") else convert(name, value, arguments[0])
    if origin is Literal:
        if value not in arguments:
            raise unknown(name, str(value), arguments)
        return value
    if origin is tuple:
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(convert(name, item, arguments[0]) for item in items)
    if kind is Path and isinstance(value, str | Path):
        return Path(value).expanduser()
    if kind is float and type(value) is int:
        value = float(value)
    if type(value) is not kind or (isinstance(value, float) and not math.isfinite(value)):
        raise InputError(f"{name} must be {_TYPE_NAMES[kind]}, not {value!r}.")
    if isinstance(value, int | float):
        _check_range(name, value)
    return value


def _check_range(name: str, value: float) -> None:
    if value < _AT_LEAST.get(name, -math.inf):
        raise InputError(f"{name} must be at least {_AT_LEAST[name]}, not {value}.")
    if name in _POSITIVE and value <= 0:
        raise InputError(f"{name} must be above 0, not {value}.")
    if name in _FRACTIONS and not 0 <= value < 1:
        raise InputError(f"{name} must be at least 0 and below 1, not {value}.")


def ignored_settings(settings: Settings, *, takes_steps: bool) -> Iterator[tuple[str, Sequence[str]]]:
    """Why this run has no use for some settings, and their names. They are no mistake in a grid."""
    if not takes_steps:
        yield f"{settings.learner} takes no gradient steps", _OF_STEPS
    if settings.network == "none" or takes_text(settings):
        yield "This run has no images", ("image_size", "mean", "std", "crop", "flip", "skip_unreadable")
    elif settings.freeze:
        # Resized crops still choose the view that is scored.
        yield "A frozen run augments nothing", ("flip",) if settings.crop == "resized" else ("flip", "crop")
    if settings.crop != "resized":
        yield "This run takes no resized crops", ("shrink",)
    if settings.dataset != "atari" and not is_plugin(settings.dataset):
        yield "This run reads no replay logs", ("sampling",)
    if settings.freeze or settings.network == "none":
        yield "This run trains no backbone", ("backbone_lr_factor",)
    if takes_steps and settings.schedule != "steps":
        yield "This run's schedule has no steps", ("first_milestones",)
    if settings.calibrate is None:
        yield "This run fits no calibrator", ("calibrator_fit", "calibrator_lr")
    elif not settings.has_paper_fit:
        yield "This run's calibrator is fitted until it converges", ("calibrator_lr",)
    if settings.domains:
        yield "A run on domains has all classes from the start", ("class_order",)
    if settings.states == 1 or settings.learner == "joint":
        yield "This run has one state", ("blur",)


def conflicts(settings: Settings) -> Iterator[str]:
    """Problems between settings that are each valid alone."""
    if not {len(settings.mean), len(settings.std)} <= {1, 3}:
        yield "mean and std must each hold one number, or three for red, green and blue."
    if settings.schedule == "steps" and not settings.milestones:
        yield "the steps schedule needs milestones, such as --set 'milestones=[30, 60]'."
    if not settings.keep_calibrator and settings.calibrate is None:
        yield "--no-keep-calibrator has no calibrator to drop; add --calibrate."
    if settings.state_sizes and len(settings.state_sizes) != settings.states:
        yield f"state_sizes is not of {settings.states} states. Give only one of the two."
    if settings.revision is not None and not settings.is_pretrained:
        yield f"{settings.network} has no revision, not being a pretrained network. Leave that setting out."
    if settings.calibrate == TCIL and (settings.freeze or settings.network == "none"):
        yield "--calibrate tcil perturbs images, and this run learns from features. Use ts, or drop --freeze."
    readers = {
        "the plateau schedule": settings.schedule == "plateau",
        "patience": settings.patience is not None,
        "--calibrate": settings.calibrate is not None,
    }
    if settings.val_fraction == 0 and any(readers.values()):
        names = " and ".join(name for name, reads in readers.items() if reads)
        yield f"val_fraction is 0, but {names} cannot work without validation rows; raise it."
    if settings.calibrate == TCIL and not (settings.memory or settings.memory_per_class):
        yield "--calibrate tcil fits on exemplars, and this run keeps none. Use a learner with --memory."
    if settings.has_paper_fit:
        yield from _against_paper_fit(settings)


def _against_paper_fit(settings: Settings) -> Iterator[str]:
    if not re.fullmatch(r"(ts|vs|ms)(\+rc)?", str(settings.calibrate)) or settings.of_calibrator:
        yield "the paper's fit is of ts, vs or ms, alone or with +rc, and without settings of their own."
    if settings.learner not in _OF_PAPER_FIT and not is_plugin(settings.learner):
        yield f"the paper's fit does not suit {settings.learner}. Use one of {', '.join(_OF_PAPER_FIT)}."
    elif settings.head != "full":
        yield "the paper's fit reads the logits of all classes from the start. Add --set head=full."
