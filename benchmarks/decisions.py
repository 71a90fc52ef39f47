"""python -m benchmarks.decisions DATA [--runs FOLDER] [--design]

Prediction sets and estimated class shares, on incremental runs of CIFAR-100 and on a public model's logits.
"""

import argparse
import os
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import calib_cli as calib
from calib_cli.decisions.label_shift import expectation_maximisation
from calib_cli.fitting.rows import ReplayBuffer, select
from calib_cli.store.dataset import Dataset
from calib_cli.store.schema import Split

from .measuring import CALIB, print_table

REPORT_SEEDS, DESIGN_SEEDS = [0, 1, 2], [10]
LEVEL = 0.9
DRAWS = 10  # of the classes that remain, for each seed
SET_KEYS = ["coverage", "old_coverage", "new_coverage", "mean_set_size"]


def trained(seed: int, runs: Path, data: Path) -> Path:
    folder = runs / f"ft-cifar100-soft-{seed}"
    if not (folder / "logits.parquet").exists():
        flags = f"--preset small --learner ft --dataset cifar100 --imbalance soft --seed {seed}".split()
        environment = os.environ | {"CALIB_DATA": str(data / "images")}
        subprocess.run([*CALIB, "train", *flags, "--out", folder], env=environment, check=True)
    return folder / "logits.parquet"


def sets(path: Path) -> Iterator[dict]:
    """A row for each state after the first."""
    file = Dataset.open(path)
    for state in file.states[1:]:
        test, truth, _ = rows_of(file, state, state.rows_of(Split.TEST))
        for scope, which in (("current", "the state's own rows"), ("mem", "the same rows as calib")):
            val, labels, _ = rows_of(file, state, state.rows[select(state.index, scope, ReplayBuffer())])
            members = calib.fit("raw", val, labels, coverage=LEVEL).decide(test)["prediction_set"]
            hits, is_new = members[np.arange(len(truth)), truth], state.is_new[truth]
            figures = hits.mean(), hits[~is_new].mean(), hits[is_new].mean(), members.sum(axis=1).mean()
            yield {
                "rule": f"raw, one quantile of {which}",
                "state": state.number,
                **dict(zip(SET_KEYS, figures, strict=True)),
            }
    for score, methods in (("lac", ["raw", "auto"]), ("aps", ["auto"]), ("raps", ["auto"])):
        table = calib.report(path, methods, coverage=LEVEL, set_score=score, per_state=True).query(
            "state > 0"
        )
        yield from table.assign(rule=table.method + f", {score}")[["rule", "state", *SET_KEYS]].to_dict(
            "records"
        )


def rows_of(file: Dataset, state, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    batches = list(file.batches(state, rows, features=True))
    logits, features = (
        np.concatenate([getattr(b, part) for b in batches]) for part in ("logits", "features")
    )
    return logits, state.index_of(rows).label, features


def shifts(fitted: calib.Calibration, logits, labels, features, seed: int) -> Iterator[dict]:
    """Accuracy on test rows whose class shares were changed by dropping some."""
    rng, n_classes = np.random.default_rng(seed), fitted.n_classes
    cases = {
        "No shift": [np.ones(n_classes)],
        "Shares spread 20 to 1": [rng.permutation(np.geomspace(0.05, 1, n_classes)) for _ in range(DRAWS)],
        "A fifth of the classes": [rng.permutation(n_classes) < n_classes // 5 for _ in range(DRAWS)],
    }
    for case, draws in cases.items():
        for shares in draws:
            kept = rng.random(len(labels)) < shares[labels]
            rows = logits[kept], None if features is None else features[kept]
            p, adapted, source = (
                fitted.predict_proba(*rows).astype(float),
                fitted.adapt(*rows),
                fitted.baseline.shares,
            )
            plain = expectation_maximisation(p, np.full(len(p), 1 / len(p)), source)
            scores = {
                "uncorrected": p,
                "plain EM": p * plain / source,
                "estimate": adapted.predict_proba(*rows),
                "true shares": p * shares / source,
            }
            accuracy = {name: (each.argmax(axis=1) == labels[kept]).mean() for name, each in scores.items()}
            expected = scores["estimate"].max(axis=1).mean()
            yield {"case": case, "moved": adapted.drift.moved, "expected": expected, **accuracy}


def shifts_of_run(path: Path, seed: int) -> Iterator[dict]:
    """The last state, with the calibrator that `calib fit` saves."""
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "blend.json")
        subprocess.run(
            [*CALIB, "fit", path, "-m", "blend", "-o", saved], check=True, stdout=subprocess.DEVNULL
        )
        fitted = calib.load(saved)
    file = Dataset.open(path)
    yield from shifts(fitted, *rows_of(file, file.states[-1], file.states[-1].rows_of(Split.TEST)), seed)


def shifts_of_public(data: Path, seed: int) -> Iterator[dict]:
    """Half of the 10,000 rows are fitted on."""
    logits, labels = (
        np.load(data / f"logits/resnet20_cifar100/{name}.npy") for name in ("scores", "targets")
    )
    val, test = np.split(np.random.default_rng(seed).permutation(len(labels)), 2)
    yield from shifts(calib.fit("auto", logits[val], labels[val]), logits[test], labels[test], None, seed)


def unshifted_states(path: Path) -> pd.Series:
    """What `--prior estimate` does to each state's accuracy."""
    before, after = (
        calib.report(path, ["raw", "blend"], per_state=True, prior=p) for p in (None, "estimate")
    )
    return after.accuracy - before.accuracy


def print_sets(table: pd.DataFrame) -> None:
    for title, states in (
        ("the states after the first", table),
        ("the last state", table[table.state == table.state.max()]),
    ):
        means = states.groupby(["rule", "seed"], sort=False)[SET_KEYS].mean() * [100, 100, 100, 1]
        rows = [
            [
                rule,
                *(f"{own[key].mean():.1f} ({', '.join(f'{v:.1f}' for v in own[key])})" for key in SET_KEYS),
            ]
            for rule, own in means.groupby("rule", sort=False)
        ]
        print_table(
            f"Sets at {LEVEL:.0%} in {title}: mean (each seed)",
            ["Rule", "Coverage", "Old", "New", "Set size"],
            rows,
        )


def print_shifts(table: pd.DataFrame) -> None:
    columns, rows = ["uncorrected", "plain EM", "estimate", "true shares", "expected"], []
    for (model, case), own in table.groupby(["model", "case"], sort=False):
        gains = 100 * (own.estimate - own.uncorrected).groupby(own.seed).mean()
        figures = [f"{100 * own[column].mean():.1f}" for column in columns]
        rows.append(
            [model, case, *figures, ", ".join(f"{g:+.1f}" for g in gains), f"{own.moved.sum()} of {len(own)}"]
        )
    print_table("Accuracy under a shift", ["Model", "Test rows", *columns, "gain by seed", "moved"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(
        description="Measure sets and drift. Finished runs are not trained again."
    )
    parser.add_argument("data", type=Path, help="holds images/ and logits/")
    parser.add_argument(
        "--runs", type=Path, default=Path("runs/decisions"), help="holds ft-cifar100-soft-SEED"
    )
    parser.add_argument("--design", action="store_true", help="use the seed that rules may be tuned on")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", calib.CalibWarning)
    seeds = DESIGN_SEEDS if arguments.design else REPORT_SEEDS
    paths = {seed: trained(seed, arguments.runs, arguments.data) for seed in seeds}
    print_sets(pd.DataFrame(row | {"seed": seed} for seed, path in paths.items() for row in sets(path)))
    shifted = [
        row | {"model": "ft, blend", "seed": seed}
        for seed, path in paths.items()
        for row in shifts_of_run(path, seed)
    ]
    for seed in [] if arguments.design else seeds:
        shifted += [
            row | {"model": "ResNet-20, auto", "seed": seed} for row in shifts_of_public(arguments.data, seed)
        ]
    print_shifts(pd.DataFrame(shifted))
    changes = pd.concat(map(unshifted_states, paths.values()))
    print(f"\nWith no shift, {(changes != 0).sum()} of {len(changes)} states change, raw or blend.")
    print(f"The mean change is {100 * changes.mean():+.2f} points, and the worst {100 * changes.min():+.2f}.")


if __name__ == "__main__":
    main()
