"""Reading a method's name, such as `th+ts+rc`, and its settings."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import Field, asdict, dataclass, fields, replace
from itertools import takewhile
from numbers import Real
from typing import Any, get_args

import numpy as np

from ..calibrators.base import Calibrator, Scope
from ..calibrators.registry import ALIASES, CALIBRATORS
from ..errors import InputError, concerning, unknown
from ..options import FitOptions
from ..plugins import resolve
from ..store.schema import RAW

SCOPES: tuple[Scope, ...] = get_args(Scope)
Settings = Mapping[str, Mapping[str, Any]]  # by calibrator, then by key


@dataclass(frozen=True)
class Step:
    name: str
    calibrator: Calibrator
    suffix: Scope | None = None
    # `iso` and `pl` fit on train rows, as in Aggarwal et al., but under their aliases on held-out ones.
    held_out: bool = False

    @property
    def scope(self) -> Scope | None:
        return self.suffix or ("mem" if self.held_out else self.calibrator.needs.scope)

    @property
    def changed_settings(self) -> dict[str, Any]:
        defaults = {setting.name: setting.default for setting in fields(self.calibrator)}
        values = asdict(self.calibrator).items()
        return {key: value for key, value in values if _differs(value, defaults[key])}


@dataclass(frozen=True)
class Method:
    """A chain of calibrators, each fitted on the output of the one before. `raw` is the empty chain."""

    steps: tuple[Step, ...] = ()
    replays: bool = False  # +rc was given, which decision rules heed even if no step reads rows

    @property
    def name(self) -> str:
        """A suffix covers the fitted steps since the suffix before it."""
        words: list[str] = []
        pending: Scope | None = None
        later_fits = False
        for step in reversed(self.steps):
            if step.scope is not None and (step.suffix or step.held_out or pending) and step.scope != pending:
                words.insert(len(words) if later_fits else 0, pending := step.scope)
            later_fits |= step.scope is not None
            words.append(step.name)
        return "+".join(reversed(words)) or RAW

    def with_suffix(self, scope: Scope) -> "Method":
        """Set the scope of every fitted step that has no suffix yet."""
        steps = tuple(replace(s, suffix=s.suffix or scope) if s.scope else s for s in self.steps)
        return Method(steps, self.replays or scope == "rc")

    def without_train_rows(self) -> "Method":
        """Where there are none, `iso` reads held-out rows too, and so is the whole name of `isotonic`."""
        return replace(self, steps=tuple(replace(step, held_out=False) for step in self.steps))


def join_names(earlier: str, added: str) -> str:
    """The name of a file's method after one more. `earlier` comes from the file, so it is never parsed."""
    if RAW in (earlier, added):
        return added if earlier == RAW else earlier
    uncovered = takewhile(lambda word: word not in SCOPES, reversed(earlier.split("+")))
    defaults = [
        scope for word in uncovered if word in CALIBRATORS and (scope := CALIBRATORS[word].needs.scope)
    ]
    # A suffix of `added` would claim the earlier steps too, unless they get one of their own.
    closing = defaults[:1] if set(added.split("+")) & set(SCOPES) else []
    return "+".join([earlier, *closing, added])


def replaying(method: str) -> str:
    """The name of a method whose rules or estimate read the replay buffer, even if no step does."""
    return method if "rc" in method.split("+") else f"{method}+rc"


def split_names(names: Iterable[str]) -> list[str]:
    """["raw,th", "ts+rc"] becomes ["raw", "th", "ts+rc"]."""
    return [text.strip() for name in names for text in name.split(",")]


def parse_methods(names: Iterable[str], options: FitOptions) -> list[Method]:
    """The distinct methods among `names`, each of which may be a list with commas."""
    texts = split_names(names)
    settings = _parse_settings(options)
    methods = [parse_method(text, settings, seed=options.seed) for text in texts]
    used = {step.name for method in methods for step in method.steps}
    if unused := [name for name in settings if name not in used]:
        resolve("method", unused[0], CALIBRATORS, Calibrator)
        raise InputError(f"--set names {unused[0]}, which is not among the methods ({', '.join(texts)}).")
    if options.rc:
        methods = [method.with_suffix("rc") for method in methods]
    return list({(method.name, method.replays): method for method in methods}.values())


def parse_method(text: str, settings: Settings | None = None, *, seed: int = 0) -> Method:
    method = Method()
    for position, word in enumerate(word.strip() for word in text.split("+")):
        if word in SCOPES and position == 0:
            raise InputError(f"'{word}' is a suffix, not a method. Put a method before it, as in ts+{word}.")
        if word in SCOPES:
            method = method.with_suffix(word)
        elif (name := ALIASES.get(word, word)) not in CALIBRATORS and ":" not in name:
            raise unknown("method", word, [*CALIBRATORS, *ALIASES, *(SCOPES if position else ())])
        elif name != RAW:
            kind = resolve("method", name, CALIBRATORS, Calibrator)
            calibrator = _configure(name, kind, (settings or {}).get(name, {}), seed)
            step = Step(name, calibrator, held_out=word in ALIASES and kind.needs.scope == "train")
            method = replace(method, steps=(*method.steps, step))
    return method


def _parse_settings(options: FitOptions) -> Settings:
    given: list[tuple[str, object]] = []
    for assignment in options.set or ():
        target, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes METHOD.KEY=VALUE, such as vs.ridge=0, not '{assignment}'.")
        given.append((target, text.strip()))
    settings: dict[str, dict[str, object]] = {}
    for target, value in (*given, *options.settings):
        name, _, key = str(target).strip().rpartition(".")
        if not (name and key):
            raise InputError(
                f"a setting is given as METHOD.KEY=VALUE, such as vs.ridge=0, not as '{target}'."
            )
        settings.setdefault(ALIASES.get(name, name), {})[key.replace("-", "_")] = value
    return settings


def _configure(name: str, kind: type[Calibrator], given: Mapping[str, Any], seed: int) -> Calibrator:
    settings = {setting.name: setting for setting in fields(kind)}
    with concerning(name):
        if wrong := [key for key in given if key not in settings]:
            raise unknown("setting", wrong[0], settings)
        values = {key: _convert(value, settings[key]) for key, value in given.items()}
        try:
            return kind(**({"seed": seed} if "seed" in settings else {}) | values)
        except TypeError as error:
            raise InputError(f"cannot be created: {error}. Give every setting a default.") from error


def _convert(value: Any, setting: Field[Any]) -> Any:
    """Text and numbers take the type of the setting's default. Any other value stays as it is."""
    default, is_bounded = setting.default, "lowest" in setting.metadata
    if not (is_bounded or isinstance(value, str | Real | np.bool_)):
        return value
    if isinstance(default, str):
        return str(value)
    if isinstance(value, str) and value in ("None", "null") and not is_bounded:
        return None
    try:
        if isinstance(default, bool):
            return {"true": True, "false": False}[str(value).lower()]
        if isinstance(default, int | float):
            return type(default)(str(value))
        return json.loads(value) if isinstance(value, str) else value
    except (KeyError, ValueError):
        if isinstance(default, int | float):
            raise InputError(
                f"setting '{setting.name}' takes a value like {default}, not '{value}'."
            ) from None
        return value


def _differs(value: Any, default: Any) -> bool:
    return isinstance(value, np.ndarray) or bool(value != default)
