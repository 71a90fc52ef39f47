"""Apply a saved calibrator in plain NumPy, as a pattern for a port to another language.

This covers the kinds of step `affine`, `structured` and `hierarchical`, which most methods give. The others:

- `isotonic` gives class k `np.interp(z[:, k], x[k], y[k])`, and `sigmoid` gives it
  `1 / (1 + exp(-slope[k] * z[:, k] - intercept[k]))`. Each row is then divided by its sum. With two classes
  there is one map, of `z[:, 1] - z[:, 0]`, which gives the probability of class 1.
- `groups` gives a row of group g `z + scales[g] * maximum(z, -80) + offsets[g]`. The last g is for any other.
- `mixture`, `dirichlet`, `beta` and `rectified` are the `scores` of ensemble.py, dirichlet.py, beta.py and
  dual_memory.py in calib_cli/calibrators.
"""

import json
from pathlib import Path

import numpy as np


def log_softmax(z):
    z = z - z.max(axis=1, keepdims=True)
    return z - np.log(np.exp(z).sum(axis=1, keepdims=True))


def hierarchical(p, z, f):
    x, cosine = p["scale"] * z + p["bias"], []
    if "head" in p:
        root = np.sign(f) * np.sqrt(np.abs(f))
        cosine = [root / np.linalg.norm(root, axis=1, keepdims=True) @ p["head"].T + p["head_bias"]]
        x = x + p["cosine_weight"] * cosine[0]
    log = np.maximum(log_softmax(p["factor"] * x + p["log_prior"]), -80)
    soft = np.log(np.exp(log) + p["floor"])
    u = (soft - soft.mean(axis=1, keepdims=True) - p["centre"]) / p["spreads"][0]
    v = (log - log.mean(axis=1, keepdims=True)) / p["spreads"][1]
    terms = [soft, -np.log(1 + soft - log), np.exp(log), np.exp(log / 2), 1, u, v, *cosine]
    score = sum(c * term for c, term in zip(p["coefficients"], terms, strict=False))
    if "matrix" in p:
        score = score + u @ p["matrix"]
    corrected, plain = (np.exp(np.maximum(log_softmax(s), -80)) for s in (score, x + p["log_prior"]))
    return np.log(p["share"] * corrected + (1 - p["share"]) * plain)


def apply(path, z, f=None):
    """Probabilities from logits z and features f. For a calibrator of probabilities, pass their logarithm."""
    for step in json.loads(Path(path).read_text())["steps"]:
        p = {name: np.array(value) for name, value in step["parameters"].items() if value is not None}
        if step["kind"] == "hierarchical":
            z = hierarchical(p, z, f)
            continue
        if step["kind"] == "structured":  # svs and sms; the others are "affine"
            z = np.log(
                (1 - p["smoothing"]) * np.exp(log_softmax(z / p["temperature"])) + p["smoothing"] / z.shape[1]
            )
        u = None if f is None else np.sign(f) * np.abs(f) ** p["power"]
        unit = None if f is None else u / np.linalg.norm(u, axis=1, keepdims=True)
        products = [
            x @ p[name].T for name, x in [("matrix", z), ("head", f), ("unit_head", unit)] if name in p
        ]
        z = log_softmax(p["scale"] * z + p.get("bias", 0) + sum(products))
    return np.exp(z)
