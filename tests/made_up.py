"""Made-up runs with a known structure, and ways to read and bend their files."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import calib_cli as calib


def record_run(path, *, states=3, step=2, keep_val=True, full_width=False, order=None, run=None, seed=0):
    """A class-incremental run whose model is overconfident and favours the newest classes."""
    rng = np.random.default_rng(seed)
    n_classes = states * step
    order = np.arange(n_classes) if order is None else np.asarray(order)
    origin = np.argsort(order) // step
    centres = np.abs(rng.normal(size=(n_classes, 8)))
    with calib.Recorder(path, run=run, class_names=[f"c{k}" for k in range(n_classes)]) as recorder:
        for state in range(states):
            width = n_classes if full_width else (state + 1) * step
            for code, split in enumerate(("train", "val", "test")):
                for label in np.flatnonzero(origin <= state):
                    new = origin[label] == state
                    n_rows = {"train": 30 + 7 * label if new else 6, "val": 15, "test": 25}[split]
                    features = centres[label] + 0.6 * rng.normal(size=(n_rows, 8))
                    logits = (
                        9 - 1.5 * ((features[:, None] - centres) ** 2).sum(axis=2) + 2.0 * (origin == state)
                    )
                    kept = {"train": 6, "val": 4 * keep_val, "test": 0}[split]
                    recorder.add(
                        state=state,
                        split=split,
                        logits=logits[:, :width],
                        labels=np.full(n_rows, label),
                        features=features,
                        sample_ids=100_000 * code + 1000 * label + np.arange(n_rows),
                        kept=np.arange(n_rows) < kept,
                    )
    return path


def overconfident(n_rows, n_classes, seed=0, dtype=np.float32):
    """Logits that are twice the true log-odds, and labels drawn from the truth."""
    rng = np.random.default_rng(seed)
    truth = 2 * rng.normal(size=(n_rows, n_classes))
    return (2 * truth).astype(dtype), (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)


def footer(path):
    return json.loads(pq.read_metadata(path).metadata[b"calib"])


def rows_of(path, state, split):
    """Logits and labels, read with pandas alone."""
    frame = pq.read_table(path).to_pandas()
    frame = frame[(frame.state == state) & (frame.split == split)].sort_values("sample_id")
    return np.stack(frame.logits).astype(np.float64), frame.label.to_numpy(int)


def rewrite(source, target, change):
    """A copy with its footer, in which `change` has edited the DataFrame."""
    table = pq.read_table(source)
    changed = pa.Table.from_pandas(change(table.to_pandas()), preserve_index=False)
    pq.write_table(changed.replace_schema_metadata(table.schema.metadata), target)
    return target


def numbers(record):
    """The measured part of a report's record."""
    return {key: value for key, value in record.items() if isinstance(value, float)}
