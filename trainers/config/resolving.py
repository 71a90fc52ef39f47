"""Reading settings, and completing them from their preset."""

import dataclasses
import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from calib_cli.errors import InputError, unknown
from calib_cli.notices import note, warn

from .. import presets
from ..catalog import DATASETS, FROZEN_HEAD, LEARNERS, NETWORKS
from ..settings import RUNS, TCIL, Environment, Settings, TrainingJob, data_root, is_plugin
from ..storage.folder import RunFolder
from . import checks
from .defaults import defaults_for

_PLACES = ("dataset", "learner", "network", "data_dir", "cache_dir", "out")


def resolve(values: Mapping[str, Any], runs: Path = RUNS) -> TrainingJob:
    """Complete `values` (any fields of Settings and Environment) from their preset.

    Without `out`, the run's folder is in `runs`.

    Raises:
        InputError: listing every mistake that can be seen without reading the data.
    """
    checks.refuse(checks.url_problems({"out": runs} | {key: values[key] for key in _PLACES if key in values}))
    wants_paper_entropy = values.get("entropy") == "paper"
    values, of_calibrator, method_problems = _split_calibrator_settings(_with_state_sizes(values))
    values, own, own_problems = _split_learner_settings(values)
    given, problems = checks.convert_all({**values, "entropy": 0} if wants_paper_entropy else values)
    network = given.get("network", Settings.network)
    if network not in NETWORKS.entries and "/" not in network and Path(network).is_dir():
        given["network"] = f"./{network}"  # the slash marks a pretrained one
    problems += [*method_problems, *own_problems, *_unknown_names(given)]
    if "dataset" not in values:
        problems.append("name the data with --dataset; `--dataset digits` needs no download.")
    checks.refuse(problems)

    given["dataset"], given["data_dir"] = _locate(given["dataset"], given.get("data_dir"))
    place = {f.name: given.pop(f.name) for f in dataclasses.fields(Environment) if f.name in given}
    environment = Environment(**place)
    given |= {"of_learner": tuple(sorted(own.items())), "of_calibrator": tuple(sorted(of_calibrator.items()))}
    editions = _complete(given, environment)
    if wants_paper_entropy:
        editions = {n: dataclasses.replace(s, entropy=_paper_entropy(s)) for n, s in editions.items()}
    job = _as_it_began({n: TrainingJob(settings, environment, runs) for n, settings in editions.items()})
    checks.refuse(list(checks.conflicts(job.settings)))
    return job


def read_config(path: Path) -> dict[str, Any]:
    """Read a TOML file of settings; `batch-size` and `batch_size` are the same key."""
    checks.refuse(checks.url_problems({"the file of settings": path}))
    try:
        table = tomllib.loads(path.read_text("utf-8"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}. Check --config.") from error
    except ValueError as error:
        raise InputError(f"{path} is not TOML: {error}. Write `key = value` lines.") from error
    return as_settings(table)


def as_settings(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML makes a table of a dotted key, such as `ranpac.units`."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict) and key != "group":
            flat |= {f"{key}.{name}": entry for name, entry in value.items()}
        else:
            flat[key] = value
    return {key.replace("-", "_"): value for key, value in flat.items()}


def parse_assignment(text: str) -> tuple[str, Any]:
    """Split `key=value`. The value is read as TOML, and a bare word as text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set takes key=value, such as momentum=0.9, not {text!r}.")
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        parsed = value
    return key.strip().replace("-", "_"), parsed


def as_arguments(values: Mapping[str, Any]) -> list[str]:
    """For `calib train`. The JSON of a number, text or list is also its TOML."""
    settings = (
        f"{key}={json.dumps(value, ensure_ascii=False, default=str)}" for key, value in values.items()
    )
    return [word for setting in settings for word in ("--set", setting)]


def _split_calibrator_settings(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """The other settings; those like `vs.ridge` that are not at their default; and what is wrong."""
    name = values.get("calibrate")
    if not isinstance(name, str) or name in (TCIL, "none"):
        return dict(values), {}, []
    from calib_cli.fitting.in_loop import check_layer, parse_layer

    prefixes = tuple(f"{word}." for word in name.split("+"))
    own = {key: value for key, value in values.items() if key.startswith(prefixes)}
    others = {key: value for key, value in values.items() if key not in own}
    try:
        method = parse_layer(name, own)
        check_layer(method)
    except InputError as error:
        return others, {}, [str(error)]
    changed = {f"{s.name}.{key}": value for s in method.steps for key, value in s.changed_settings.items()}
    return others, {key: changed[key] for key in own.keys() & changed.keys()}, []


def _split_learner_settings(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any], list[str]]:
    """The run's settings; the learner's that are not at their default; and what is wrong with those.

    The learner's are named bare, or as `learner.NAME`. A bare name that the run has too is the run's.
    """
    name = values.get("learner", Settings.learner)
    is_known = isinstance(name, str) and (name in LEARNERS.entries or is_plugin(name))
    if not is_known or (values.keys() <= checks.FIELD_TYPES.keys() and not is_plugin(name)):
        return dict(values), {}, []
    from ..learners import Learner

    learner = LEARNERS.load(name, Learner)
    declared, own, problems = learner.setting_types(), {}, []
    common = {key: value for key, value in values.items() if key in checks.FIELD_TYPES}
    for key, value in sorted(values.items(), key=lambda item: "." in item[0]):  # so that the longer name wins
        if key in common:
            continue
        prefix, _, bare = key.rpartition(".")
        try:
            if bare not in declared or prefix not in ("", "learner", name):
                raise unknown("setting", key, [*declared, *checks.FIELD_TYPES])
            own[bare] = checks.convert(f"learner.{bare}", value, declared[bare])
        except InputError as error:
            problems.append(str(error))
    for key in sorted(common.keys() & declared.keys() - own.keys()):
        warn(f"{key} is the run's setting, and leaves {name}'s own as it is. That one is learner.{key}.")
    return common, {key: value for key, value in own.items() if value != getattr(learner, key)}, problems


def _as_it_began(editions: Mapping[int, TrainingJob]) -> TrainingJob:
    """Today's job, unless the same command began a run when its preset was different."""
    today = editions[presets.EDITION]
    if all(job == today for job in editions.values()):
        return today
    for edition, job in editions.items():
        if RunFolder(job.folder).edition_of(job.settings) != edition:
            continue
        changed = [(key, new) for key, new in vars(today.settings).items() if new != vars(job.settings)[key]]
        if changed:
            flags = " ".join(f"--set {key}={str(new).lower()}" for key, new in changed)
            note(
                f"{job.folder} began before the {job.settings.preset} preset changed, and stays as it was. "
                f"For a run with today's, add {flags}{', with another --out' if job.environment.out else ''}."
            )
        return job
    return today


def _unknown_names(given: Mapping[str, Any]) -> Iterator[str]:
    for registry in (LEARNERS, DATASETS, NETWORKS):
        name = given.get(registry.kind)
        if name is None or name in registry.entries or ":" in name:
            continue
        if registry is DATASETS and _own_folder(name, given.get("data_dir")):
            continue
        if registry is DATASETS and (os.sep in name or Path(name).suffix):
            yield f"{name} is not a folder or a file. --dataset takes a name, a folder of images or a table."
        elif registry is NETWORKS:
            if "/" not in name:
                yield f"{unknown('network', name, registry.entries)} Or give a Hugging Face OWNER/NAME."
        else:
            yield str(unknown(registry.kind, name, registry.entries))
    if "preset" in given and given["preset"] not in presets.names():
        yield str(unknown("preset", given["preset"], presets.names()))


def _own_folder(dataset: str, data_dir: Path | None) -> Path | None:
    """The folder or file that `--dataset PATH` names. Its bare name beside `--data-dir` means the same."""
    if dataset in DATASETS.entries:
        return None
    if data_dir is not None and data_dir.resolve().name == dataset:
        return data_dir
    return next((f for f in (Path(dataset).expanduser(), data_root() / dataset) if f.exists()), None)


def _locate(dataset: str, data_dir: Path | None) -> tuple[str, Path]:
    """A folder is known by its name alone, because a run's identity holds no path."""
    if folder := _own_folder(dataset, data_dir):
        if folder.resolve().name == "digits":
            raise InputError(
                f"{folder} is named like scikit-learn's digits, which are read from no folder. Rename it."
            )
        return folder.resolve().name, folder
    return dataset, data_dir or data_root() / dataset.rpartition(":")[2]


def _complete(given: dict[str, Any], environment: Environment) -> dict[int, Settings]:
    """The settings by each edition of the presets, the latest first."""
    dataset, learner = given["dataset"], given.get("learner", Settings.learner)
    own_data = dataset not in DATASETS.entries and "preset" not in given
    forced = dict(_forced_settings(learner))
    for key, value in forced.items():
        if given.get(key, value) != value:
            note(f"{learner} always runs with {key} = {value}.")
    if given.get("memory_per_class"):
        if "memory" in forced:
            note(f"{learner} keeps no examples, so it ignores memory_per_class.")
            forced["memory_per_class"] = None
        elif given.get("memory"):
            note("memory_per_class takes the place of memory.")
        forced["memory"] = 0  # until the plan has counted the classes
    if given.get("calibrate") == TCIL:
        if given.get("keep_calibrator"):
            raise InputError("--calibrate tcil never changes training. Leave out --keep-calibrator.")
        forced["keep_calibrator"] = False

    name, adapted = defaults_for(given | forced, environment)
    if "revision" in adapted:  # a branch or a tag that was asked for may move, so its commit is recorded
        forced["revision"] = adapted["revision"]
    defaults = {
        n: _checked(presets.load(name).values(dataset, learner, n, own_data=own_data)) | adapted
        for n in range(presets.EDITION, 0, -1)
    }
    editions = {n: Settings(**{**usual, **given, **forced, "preset": name}) for n, usual in defaults.items()}
    settings = editions[presets.EDITION]
    usual = vars(Settings(dataset)) | defaults[presets.EDITION]
    takes_steps = not FROZEN_HEAD.items() <= forced.items()
    for reason, keys in checks.ignored_settings(settings, takes_steps=takes_steps):
        if ignored := [key for key in keys if getattr(settings, key) != usual[key]]:
            note(f"{reason}, so it ignores {', '.join(ignored)}.")
    return editions


def _checked(of_preset: Mapping[str, Any]) -> dict[str, Any]:
    defaults, problems = checks.convert_all(of_preset)
    checks.refuse(problems)
    return defaults


def _forced_settings(learner: str) -> Mapping[str, Any]:
    if learner in LEARNERS.entries:
        return LEARNERS.entries[learner].forced
    from ..learners import Learner

    return {} if LEARNERS.load(learner, Learner).takes_steps else FROZEN_HEAD


def _with_state_sizes(values: Mapping[str, Any]) -> dict[str, Any]:
    """`states` may list each state's number of classes, as 50,10,10 or as a list."""
    states = values.get("states", values.get("state_sizes") or None)
    if isinstance(states, str) and re.fullmatch(r"\s*\d+(\s*,\s*\d+)*\s*", states):
        states = [int(size) for size in states.split(",")] if "," in states else int(states)
    if isinstance(states, list | tuple):
        return {**values, "states": len(states), "state_sizes": states}
    return dict(values) if states is None else {**values, "states": states}


def _paper_entropy(settings: Settings) -> float:
    weights = presets.load(settings.preset).paper_entropy
    if settings.learner not in weights:
        raise InputError(
            f"Li et al. give no entropy weight for {settings.learner} with the {settings.preset} "
            "preset. Give a number, such as --entropy 0.025."
        )
    return weights[settings.learner]
