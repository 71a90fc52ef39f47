"""Every supported way to save scores `z` and labels `y` in one file, written by the tools that people use."""

import bz2
import gzip
import io
import json
import lzma
import pickle
from collections import OrderedDict, defaultdict

import numpy as np
import pandas as pd
import torch

from tests.importers.support import safetensors_bytes


def _saved(save) -> bytes:
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def _wide(z, y, heading="logit_{}") -> pd.DataFrame:
    return pd.DataFrame(z, columns=[heading.format(j) for j in range(z.shape[1])]).assign(label=y)


def _listed(z, y) -> pd.DataFrame:
    return pd.DataFrame({"logits": z.tolist(), "label": y})


def _csv(z, y, **how) -> bytes:
    return _wide(z, y).to_csv(**how).encode()


def _tensors(z, y) -> dict:
    return {"outputs": torch.tensor(z), "targets": torch.tensor(y)}


def _views(z, y) -> dict:
    """Tensors that share a storage, with offsets and strides."""
    both = torch.tensor(np.column_stack([y, z])).T.contiguous().T
    return {"logits": both[:, 1:], "labels": both[:, 0]}


def _records(z, y) -> np.ndarray:
    return np.array(list(zip(z, y, strict=True)), [("scores", "f8", z.shape[1:]), ("target", "i4")])


LAYOUTS = {
    "npz": lambda z, y: _saved(lambda f: np.savez(f, logits=z, labels=y)),
    "npz compressed": lambda z, y: _saved(lambda f: np.savez_compressed(f, predictions=z, ground_truth=y)),
    "npz positional": lambda z, y: _saved(lambda f: np.savez(f, z, y)),
    "npz column labels": lambda z, y: _saved(lambda f: np.savez(f, scores=z, y_true=y[:, None])),
    "npz one-hot": lambda z, y: _saved(lambda f: np.savez(f, logits=z, y=np.eye(z.shape[1])[y])),
    "npz fortran big-endian": lambda z, y: _saved(
        lambda f: np.savez(f, logits=np.asfortranarray(z, ">f8"), labels=y.astype(">i2"))
    ),
    "npy of a dict": lambda z, y: _saved(lambda f: np.save(f, {"logits": z, "labels": y})),
    "npy of records": lambda z, y: _saved(lambda f: np.save(f, _records(z, y))),
    "csv": lambda z, y: _csv(z, y, index=False),
    "csv with index": _csv,
    "csv reversed": lambda z, y: _wide(z, y).iloc[:, ::-1].to_csv(index=False).encode(),
    "csv numbered": lambda z, y: _wide(z, y, "{}").to_csv().encode(),
    "csv of lists": lambda z, y: _listed(z, y).to_csv().encode(),
    "csv german": lambda z, y: _csv(z, y, sep=";", decimal=",", float_format="%.9f"),
    "tsv": lambda z, y: _csv(z, y, sep="\t", index=False),
    "spaces": lambda z, y: _wide(z, y).to_string(index=False, float_format="%.9f").encode(),
    "csv gzip": lambda z, y: gzip.compress(_csv(z, y)),
    "csv bzip2": lambda z, y: bz2.compress(_csv(z, y)),
    "csv xz": lambda z, y: lzma.compress(_csv(z, y), preset=0),
    "jsonl of lists": lambda z, y: _listed(z, y).to_json(orient="records", lines=True).encode(),
    "jsonl wide": lambda z, y: _wide(z, y).to_json(orient="records", lines=True).encode(),
    "json records": lambda z, y: _listed(z, y).to_json(orient="records", indent=1).encode(),
    "json arrays": lambda z, y: json.dumps({"logits": z.tolist(), "labels": y.tolist()}).encode(),
    "parquet of lists": lambda z, y: _listed(z, y).to_parquet(),
    "parquet renamed": lambda z, y: _listed(z, y).set_axis(["Scores", "Target"], axis=1).to_parquet(),
    "parquet wide": lambda z, y: _wide(z, y).set_axis(np.arange(len(y)) * 7).to_parquet(row_group_size=7),
    "safetensors": lambda z, y: safetensors_bytes(logits=z, labels=y),
    "pt": lambda z, y: _saved(lambda f: torch.save(_tensors(z, y), f)),
    "pt pair": lambda z, y: _saved(lambda f: torch.save(tuple(_tensors(z, y).values()), f)),
    "pt views": lambda z, y: _saved(lambda f: torch.save(_views(z, y), f)),
    "pt of arrays": lambda z, y: _saved(lambda f: torch.save({"logits": z, "labels": y, "epoch": 3}, f)),
    "pt legacy": lambda z, y: _saved(
        lambda f: torch.save(_tensors(z, y), f, _use_new_zipfile_serialization=False)
    ),
    "pickle of tensors": lambda z, y: pickle.dumps(OrderedDict(_tensors(z, y))),
    "pickle of lists": lambda z, y: pickle.dumps(defaultdict(list, logits=list(z), labels=list(y))),
    **{f"pickle {p}": lambda z, y, p=p: pickle.dumps((z, y), protocol=p) for p in range(6)},
}
