"""The DQN replay logs of Agarwal et al. (2020) as a domain-incremental set: frames -> the agent's action."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from calib_cli.errors import InputError

from ..arrays import Ints, Pixels
from ..seeding import rng_for
from .base import Dataset, Examples
from .images import Geometry, Images
from .inputs import contents_digest

_ACTIONS = (
    *("NOOP", "FIRE", "UP", "RIGHT", "LEFT", "DOWN", "UPRIGHT", "UPLEFT", "DOWNRIGHT", "DOWNLEFT"),
    *("UPFIRE", "RIGHTFIRE", "LEFTFIRE", "DOWNFIRE"),
    *("UPRIGHTFIRE", "UPLEFTFIRE", "DOWNRIGHTFIRE", "DOWNLEFTFIRE"),
)
# In order of arrival, each with its minimal action set. The logs index into these.
_GAMES: dict[str, Sequence[int]] = {
    "VideoPinball": (0, 1, 2, 3, 4, 5, 10, 11, 12),
    "Boxing": range(18),
    "Breakout": (0, 1, 3, 4),
    "StarGunner": range(18),
    "Atlantis": (0, 1, 11, 12),
}
_STACK = 4
_WINDOW = np.arange(1 - _STACK, 1)  # a sample's steps, from its last
_SIDE = 84
_CHUNK_FRAMES = 4096
_SAMPLES_PER_GAME = 200_000
_TEST_SHARE = 0.3


class Atari(Dataset):
    layouts = ("<Game>/<run>/replay_logs/$store$_{observation,action,terminal}_ckpt.49.gz",)
    source = "a copy of the DQN Replay Dataset"
    caveat = (
        "Its bucket, gs://atari-replay-datasets, is closed to the public. TensorFlow Datasets has the same "
        "logs as rlu_atari_checkpoints_ordered, and examples/atari_from_tfds.py lays those out."
    )

    def read(self, root: Path) -> Examples | None:
        folders = {game: min((root / game).glob("*/replay_logs"), default=None) for game in _GAMES}
        if not any(folders.values()):
            return None
        logs, ends, labels, is_test = [], [], [], []
        for game, folder in list(folders.items())[: self.settings.states]:
            if folder is None:
                raise InputError(f"{root / game} has no <run>/replay_logs. Add that game, or lower --states.")
            samples = _sample_ends(_log(folder, "terminal"))
            if self.settings.sampling == "random":  # the same for every seed, as any other data set is
                samples = rng_for(0, f"samples of {game}").permutation(samples)
            samples = np.sort(samples[: self.settings.samples_per_domain or _SAMPLES_PER_GAME])
            logs.append(_log(folder, "observation"))
            ends.append(samples)
            labels.append(_full_actions(_log(folder, "action"), game, int(samples[-1]) + 1)[samples])
            is_test.append(rng_for(0, game).permutation(len(samples)) < round(_TEST_SHARE * len(samples)))
        domains = np.repeat(np.arange(len(ends)), [len(samples) for samples in ends])
        return Examples(
            FrameStacks(logs, ends), _ACTIONS, np.concatenate(labels), np.concatenate(is_test), domains
        )


class FrameStacks(Images):
    """Sample j is frames `ends[j] - 3 .. ends[j]` of its game's log. Only those are held, each once."""

    needs_decoding = False

    def __init__(self, logs: Sequence[Path], ends: Sequence[Ints]) -> None:
        self._logs = logs
        self._steps = [np.unique(game[:, None] + _WINDOW) for game in ends]  # of the frames held, by game
        self._starts = np.cumsum([0, *map(len, self._steps)])
        games = zip(self._starts, self._steps, ends, strict=False)
        self._ends = np.concatenate([start + np.searchsorted(steps, game) for start, steps, game in games])

    def __len__(self) -> int:
        return len(self._ends)

    def open(self, index: int) -> Image.Image:
        return Image.fromarray(self._stack(index)[-1])

    def pixels(self, index: int, geometry: Geometry, rng: np.random.Generator | None) -> Pixels:
        frames = self._stack(index)
        if frames.shape[1:] != geometry.shape[:2]:
            plane = Geometry(geometry.side, channels=1)
            frames = np.stack([plane.fit(Image.fromarray(frame))[..., 0] for frame in frames])
        return frames.transpose(1, 2, 0)

    def gather(self, ids: Ints, geometry: Geometry) -> Pixels | None:
        if geometry.side != _SIDE:
            return None
        stacks: Pixels = self._frames.take(self._ends[ids, None] + _WINDOW, axis=0)
        return stacks.transpose(0, 2, 3, 1)  # only a view: moving single bytes would take many times as long

    def identity(self) -> str:
        return contents_digest(self._logs)

    def channels(self) -> int:
        return _STACK

    def _stack(self, index: int) -> Pixels:
        end = self._ends[index] + 1
        return self._frames[end - _STACK : end]

    @cached_property
    def _frames(self) -> Pixels:
        frames = np.empty((self._starts[-1], _SIDE, _SIDE), np.uint8)
        by_game = np.split(frames, self._starts[1:-1])
        for log, steps, out in zip(self._logs, self._steps, by_game, strict=True):
            _read_frames(log, steps, out)
        return frames


def _log(folder: Path, field: str) -> Path:
    return folder / f"$store$_{field}_ckpt.49.gz"


def _sample_ends(terminal_log: Path) -> Ints:
    """The steps i whose frames i - 3 .. i are of one episode: none of the first three ends it."""
    ended = np.concatenate([[0], np.cumsum(_read_array(terminal_log) != 0)])  # before each step
    steps = np.arange(_STACK - 1, len(ended) - 1)
    ends: Ints = steps[ended[steps] == ended[steps - (_STACK - 1)]]
    if not len(ends):
        raise InputError(f"{terminal_log} has no episode of {_STACK} frames. Fetch it again.")
    return ends


def _full_actions(action_log: Path, game: str, n_steps: int) -> Ints:
    indices, minimal = _read_array(action_log, n_steps), np.array(_GAMES[game])
    if not 0 <= indices.min() <= indices.max() < len(minimal):
        raise InputError(
            f"{action_log} holds actions {indices.min()} to {indices.max()}, but the minimal action set of "
            f"{game} has {len(minimal)}. Check that the log is of this game."
        )
    actions: Ints = minimal[indices]
    return actions


def _read_array(path: Path, n_rows: int | None = None) -> NDArray[Any]:
    with _opened(path) as (file, shape, dtype):
        count = n_rows or shape[0]
        return np.frombuffer(file.read(count * dtype.itemsize), dtype, count)


def _read_frames(path: Path, steps: Ints, out: Pixels) -> None:
    """The frames at `steps`, which ascend. The log's 7 GB pass by in chunks, up to the last one needed."""
    with _opened(path) as (file, shape, dtype):
        if shape[1:3] != out.shape[1:] or dtype != np.uint8:
            raise InputError(f"{path} holds {dtype} of shape {shape}. Give bytes, {_SIDE} x {_SIDE} a step.")
        for start in range(0, steps[-1] + 1, _CHUNK_FRAMES):
            count = min(_CHUNK_FRAMES, steps[-1] + 1 - start)
            chunk = np.frombuffer(file.read(count * _SIDE**2), np.uint8).reshape(count, _SIDE, _SIDE)
            here = slice(*np.searchsorted(steps, [start, start + count]))
            out[here] = chunk[steps[here] - start]


@contextmanager
def _opened(path: Path) -> Iterator[tuple[gzip.GzipFile, tuple[int, ...], np.dtype[Any]]]:
    """A gzipped .npy at its first row, with its shape and type."""
    try:
        with gzip.open(path) as file:
            np.lib.format.read_magic(file)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            yield file, shape, dtype
    except InputError:
        raise
    except (OSError, EOFError, zlib.error, ValueError) as error:
        raise InputError(f"{path} is missing, truncated or not a gzipped .npy. Fetch it again.") from error
