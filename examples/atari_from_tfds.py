"""Lay out the Atari episodes of TensorFlow Datasets as the replay logs that `--dataset atari` reads.

It follows that set's builder, and has not been run on its files.
"""

import gzip
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

for game in ("VideoPinball", "Boxing", "Breakout", "StarGunner", "Atlantis"):
    splits = tfds.load(f"rlu_atari_checkpoints_ordered/{game}_run_1")
    steps = [step for episode in tfds.as_numpy(splits[max(splits)]) for step in episode["steps"]]
    (folder := Path("data/atari", game, "1/replay_logs")).mkdir(parents=True)
    for field, key in (("observation", "observation"), ("action", "action"), ("terminal", "is_last")):
        with gzip.open(folder / f"$store$_{field}_ckpt.49.gz", "wb") as file:
            np.save(file, np.stack([step[key] for step in steps]))
