"""Independent random streams, each a pure function of the seed and of its place in the run."""

import zlib

import numpy as np


def rng_for(seed: int, purpose: str, *place: int) -> np.random.Generator:
    """The same arguments give the same stream, so a resumed run needs no record of it."""
    key = (zlib.crc32(purpose.encode()), *place)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def seed_for(seed: int, purpose: str, *place: int) -> int:
    return int(rng_for(seed, purpose, *place).integers(2**63))
