"""Small trees in the exact layouts of the large data sets."""

import gzip
import pickle
import struct

import numpy as np
from PIL import Image

from calib_trainers.datasets.ilsvrc import devkit_wnids

from .support import class_folders, digits, save_digit

# The last three are the first of iCaRL's order; the devkit's first validation image is a 490.
WNIDS = ("n01751748", "n01494475", "n02877765", "n04536866")
ILSVRC_LAYOUTS = ("folders", "devkit", "kaggle")
GAMES = ("VideoPinball", "Boxing", "Breakout", "StarGunner", "Atlantis")


def ilsvrc(root, layout):
    images = root / "ILSVRC/Data/CLS-LOC" if layout == "kaggle" else root
    class_folders(images / "train", WNIDS, 4, ".JPEG", size=(300, 240))
    # ImageNet holds all three of these.
    save_digit(images / "train" / WNIDS[0] / "0000.JPEG", 0, mode="L")
    save_digit(images / "train" / WNIDS[1] / "0000.JPEG", 1, mode="CMYK")
    save_digit(images / "train" / WNIDS[2] / "0000.JPEG", 2, mode="RGBA", kind="PNG")
    stems = [f"ILSVRC2012_val_{number:08d}" for number in range(1, 5)]
    for digit, (stem, wnid) in enumerate(zip(stems, WNIDS, strict=True)):
        save_digit(images / "val" / (wnid if layout == "folders" else "") / f"{stem}.JPEG", digit, 100)
    if layout == "devkit":
        ids = [490, *(devkit_wnids().index(wnid) + 1 for wnid in WNIDS[1:])]
        truth = root / "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt"
        truth.parent.mkdir(parents=True)
        truth.write_text("".join(f"{number}\n" for number in ids))
    if layout == "kaggle":
        lines = [f"{stem},{wnid} 1 2 30 40 {wnid} 5 6 7 8 " for stem, wnid in zip(stems, WNIDS, strict=True)]
        (root / "LOC_val_solution.csv").write_text("\n".join(["ImageId,PredictionString", *lines[::-1]]))
    return root


def idx(folder, suffix):
    folder.mkdir(parents=True, exist_ok=True)
    for split, rows in (("train", slice(0, 5)), ("t10k", slice(5, 7))):
        images = np.concatenate([digits(digit)[rows] for digit in range(10)])
        labels = np.repeat(np.arange(10, dtype=np.uint8), len(images) // 10)
        files = {
            f"{split}-images-idx3-ubyte": struct.pack(">4I", 2051, *images.shape) + images.tobytes(),
            f"{split}-labels-idx1-ubyte": struct.pack(">2I", 2049, len(labels)) + labels.tobytes(),
        }
        for name, content in files.items():
            (folder / f"{name}{suffix}").write_bytes(gzip.compress(content) if suffix else content)


def cifar(root, n_classes, repeats=1):
    """Every class once in each batch. An image has a digit in its red plane and nothing in the others."""
    if n_classes == 10:
        folder, meta, key = root / "cifar-10-batches-py", "batches.meta", "label"
        batches = [*(f"data_batch_{number}" for number in range(1, 6)), "test_batch"]
    else:
        folder, meta, key, batches = root / "cifar-100-python", "meta", "fine_label", ["train", "test"]
    folder.mkdir(parents=True)
    labels = list(range(n_classes)) * repeats
    data = np.zeros((len(labels), 3072), dtype=np.uint8)
    data[:, :1024] = [digits(n % 10)[n // 10].repeat(4, 0).repeat(4, 1).ravel() for n in range(len(labels))]
    (folder / meta).write_bytes(pickle.dumps({f"{key}_names": [f"c{n}" for n in range(n_classes)]}))
    for name in batches:
        (folder / name).write_bytes(pickle.dumps({"data": data, f"{key}s": labels}))
    return root


def atari(root, n_steps=24, actions=4):
    """Step i shows a digit, has i in its corner pixel and takes action i % 4. An episode ends at step 9."""
    for number, game in enumerate(GAMES):
        frames = np.stack([Image.fromarray(image).resize((84, 84)) for image in digits(number)[:n_steps]])
        frames[:, 0, 0] = np.arange(n_steps)
        fields = {
            "observation": frames,
            "action": np.arange(n_steps, dtype=np.int32) % actions,
            "terminal": (np.arange(n_steps) == 9).astype(np.uint8),
        }
        folder = root / game / "1" / "replay_logs"
        folder.mkdir(parents=True)
        for field, array in fields.items():
            with gzip.open(folder / f"$store$_{field}_ckpt.49.gz", "wb", compresslevel=1) as file:
                np.save(file, array)
    return root
