"""What a run is (`Settings`) and where and how it is carried out (`Environment`)."""

import dataclasses
import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from calib_cli.store.remote import shown

TCIL = "tcil"  # the value of `calibrate` that needs the model, and so has no offline form
RUNS = Path("runs")
_OF_LEARNER = "learner."
_ADDRESS = re.compile(r"(?<=[A-Za-z0-9]://)\S+")  # what follows the scheme


def _optional(default: Any) -> Any:
    return dataclasses.field(default=default, metadata={"optional": True})


@dataclass(frozen=True)
class Settings:
    """A run's identity. A new field needs a default that keeps older runs as they were."""

    # The experiment
    dataset: str
    learner: str = "ft"
    network: str = "small"
    preset: str = "small"
    protocol: Literal["incremental", "final"] = "incremental"
    seed: int = 0
    states: int = 10
    memory: int = 0
    imbalance: Literal["none", "soft", "strong"] = "none"
    features: bool = True

    # The data
    max_classes: int | None = None
    class_order: str = "dataset"
    val_fraction: float = 0.1
    train_per_class: int | None = None
    test_per_class: int | None = None
    samples_per_domain: int | None = None
    skip_unreadable: bool = False
    image_size: int = 32
    crop: Literal["none", "shift", "pad", "resized"] = "none"
    flip: bool = False
    mean: tuple[float, ...] = (0.5,)
    std: tuple[float, ...] = (0.25,)

    # The optimiser
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    lr: float = 0.1
    momentum: float = 0.0
    weight_decay: float = 0.0
    batch_size: int = 128
    epochs: int = 25
    schedule: Literal["constant", "cosine", "restarts", "steps", "plateau"] = "constant"
    milestones: tuple[int, ...] = ()
    lr_factor: float = 0.1
    min_lr: float = 0.0
    restart_epochs: int = 5
    plateau_epochs: int = 5
    patience: int | None = None

    # The loss
    head: Literal["growing", "full"] = "growing"
    alpha: float = 0.5
    beta: float = 0.5
    entropy: float = 0.0
    calibrate: str | None = None
    keep_calibrator: bool = True

    # Recorded only where they are set, so that a run is the same experiment as one from before they existed.
    freeze: bool = _optional(False)
    revision: str | None = _optional(None)
    backbone_lr_factor: float = _optional(1.0)
    state_sizes: tuple[int, ...] = _optional(())
    blur: float = _optional(0.0)
    domains: str | None = _optional(None)
    input_column: str | None = _optional(None)
    label_column: str | None = _optional(None)
    shrink: bool = _optional(False)
    sampling: Literal["first", "random"] = _optional("first")
    decay_by_state: bool = _optional(False)
    score_future: bool = _optional(False)
    memory_per_class: int | None = _optional(None)
    first_epochs: int | None = _optional(None)
    first_lr: float | None = _optional(None)
    first_milestones: tuple[int, ...] = _optional(())
    calibrator_fit: Literal["converged", "paper"] = _optional("converged")
    calibrator_lr: float = _optional(0.01)  # of the paper's fit
    of_calibrator: tuple[tuple[str, Any], ...] = _optional(
        ()
    )  # such as ("vs.ridge", 0.0), where they are set
    of_learner: tuple[tuple[str, Any], ...] = _optional(())  # those that it declares, where they are set

    @property
    def is_pretrained(self) -> bool:
        """Whether the network is a name on the Hugging Face hub or a folder, either of which has a slash."""
        return "/" in self.network

    @property
    def has_own_code(self) -> bool:
        """Whether the learner or its network is the user's, and so may keep its state anywhere."""
        return is_plugin(self.learner) or is_plugin(self.network)

    @property
    def has_paper_fit(self) -> bool:
        return self.calibrate is not None and self.calibrator_fit == "paper"

    def in_state(self, number: int) -> "Settings":
        """With the epochs, rate and milestones of that state."""
        if number:
            return self
        return dataclasses.replace(
            self,
            epochs=self.first_epochs or self.epochs,
            lr=self.first_lr or self.lr,
            milestones=self.first_milestones or self.milestones,
        )

    def memory_for(self, n_classes: int) -> int:
        """The budget once so many classes have been seen."""
        return self.memory_per_class * n_classes if self.memory_per_class else self.memory

    def as_json(self) -> dict[str, Any]:
        """As they are stored and shown."""
        return {name: without_credentials(value) for name, value in self._as_given().items()}

    def _as_given(self) -> dict[str, Any]:
        values = {
            field.name: getattr(self, field.name)
            for field in dataclasses.fields(self)
            if not (field.metadata.get("optional") and getattr(self, field.name) == field.default)
        }
        values |= dict(values.pop("of_calibrator", ()))
        values |= {_OF_LEARNER + name: value for name, value in values.pop("of_learner", ())}
        return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Settings":
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in values.items()
        }
        own = [key for key in sorted(fields) if key.startswith(_OF_LEARNER)]
        of_learner = tuple((key.removeprefix(_OF_LEARNER), fields.pop(key)) for key in own)
        of_calibrator = tuple((key, fields.pop(key)) for key in sorted(fields) if "." in key)
        return cls(**fields, of_calibrator=of_calibrator, of_learner=of_learner)

    @property
    def run_name(self) -> str:
        """The settings people look for, then a digest of all that are not at their default."""
        defaults = type(self)(dataset="").as_json()
        changed = {
            name: value for name, value in self._as_given().items() if (name, value) not in defaults.items()
        }
        digest = hashlib.sha256(json.dumps(changed, sort_keys=True).encode()).hexdigest()[:8]
        memory = f"m{self.memory_per_class}each" if self.memory_per_class else f"m{self.memory}"
        words = (self.dataset, self.learner, self.imbalance, memory, f"s{self.seed}")
        return re.sub(r"[^\w.-]+", "_", "-".join((*words, digest)))


@dataclass(frozen=True)
class Environment:
    """Choices that may change between the start of a run and its resumption."""

    data_dir: Path
    out: Path | None = None
    download: bool = False
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    amp: Literal["auto", "off", "bf16", "fp16"] = "auto"
    compile: bool = False
    deterministic: bool = False
    workers: int | None = None
    cache_gb: float | None = None
    cache_dir: Path | None = None
    keep_weights: bool = False
    checkpoint_seconds: float = 60.0


@dataclass(frozen=True)
class TrainingJob:
    """Everything `calib train` was asked to do."""

    settings: Settings
    environment: Environment
    runs: Path = RUNS  # holds its folder, unless `out` names one

    @property
    def folder(self) -> Path:
        return self.environment.out or self.runs / self.settings.run_name


def data_root() -> Path:
    """Where the data sets are, for a run that names no folder."""
    return Path(os.environ.get("CALIB_DATA") or "data")


def cache_root() -> Path:
    """Where frozen features and shrunk images are kept, for a run that names no folder."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser() / "calib"
    return Path(os.environ.get("CALIB_CACHE") or usual)


def without_credentials(value: Any) -> Any:
    """A setting's value, with no password and no query in any address. A digest tells two queries apart."""
    if isinstance(value, list):
        return list(map(without_credentials, value))
    return _ADDRESS.sub(_public_part, value) if isinstance(value, str) else value


def _public_part(address: re.Match[str]) -> str:
    public = shown(f"https://{address[0]}").removeprefix("https://")  # which knows only calib's own schemes
    query = address[0].partition("?")[2].encode(errors="backslashreplace")
    return f"{public} (query {hashlib.sha256(query).hexdigest()[:8]})" if query else public


def is_plugin(name: str) -> bool:
    """Whether a learner, network, data set or calibrator is the user's `module:Class`."""
    return ":" in name and "/" not in name
