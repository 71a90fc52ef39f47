"""Small runs to report on, and plain NumPy to check the reports against."""

import numpy as np
import pyarrow.parquet as pq
from scipy.special import softmax

from calib_cli import Recorder
from calib_cli.pipeline.job import Request
from calib_cli.pipeline.runner import gather
from calib_cli.readers.finding import find
from calib_cli.reports.options import Layout
from calib_cli.reports.plots.catalogue import setup_plots
from calib_cli.results.series import into_series

AGGARWAL = {"learner": "ft", "dataset": "toy", "imbalance": "soft", "memory": 20, "protocol": "incremental"}
LI = {"learner": "replay", "dataset": "mnist", "imbalance": "none", "memory": 2000, "protocol": "final"}
HOSTILE = ["<b>x</b>", "[red]", "50%_a&b", "$x$", "=1+1", "_a|b\\^~{#é猫\x1b[2J"]
SIZES = [30, 12, 20, 8, 26, 16]  # training examples of each class when it arrives
EXEMPLARS = 4


def write_run(path, settings=None, *, draw=0, states=3, class_names=None, first_id=0, kept=True, **more):
    """Two classes a state, with a bias towards the new ones. `draw` seeds the logits."""
    rng = np.random.default_rng(draw)
    with Recorder(path, run=(settings or {}) | more, class_names=class_names) as recorder:
        for state in range(states):
            classes = np.arange(2 * state + 2)
            is_new = classes >= 2 * state
            counts = {"train": np.where(is_new, SIZES[: len(classes)], EXEMPLARS), "val": 10, "test": 40}
            for split, count in counts.items():
                labels = np.repeat(classes, count)
                logits = 2 * rng.normal(size=(len(labels), len(classes))) + 2 * is_new
                logits[np.arange(len(labels)), labels] += 3
                ids = first_id + np.arange(len(labels))
                recorder.add(
                    state=state, split=split, logits=logits, labels=labels, sample_ids=ids, kept=kept
                )
    return path


def write_confidences(path, confidence, correct):
    """A two-class file with these top-label confidences, whose labels are all 0."""
    with Recorder(path) as recorder:
        logits = np.log(np.column_stack([confidence, 1 - np.asarray(confidence)]))
        recorder.add(logits=np.where(np.c_[correct], logits, logits[:, ::-1]), labels=np.zeros(len(logits)))
    return path


def stored_test_rows(path, state):
    """The logits, probabilities and labels of a state's test rows, read without calib."""
    table = pq.read_table(path, filters=[("state", "=", state), ("split", "=", "test")])
    logits = np.array(table["logits"].to_pylist())
    return logits, softmax(logits, axis=1), table["label"].to_numpy()


def accuracy_of(path, state):
    logits, _, labels = stored_test_rows(path, state)
    return np.mean(logits.argmax(axis=1) == labels)


def ece_of(path, state, bins):
    _, probabilities, labels = stored_test_rows(path, state)
    confidence = probabilities.max(axis=1)
    excess = (probabilities.argmax(axis=1) == labels) - confidence
    return np.abs(np.histogram(confidence, bins, (0, 1), weights=excess)[0]).sum() / len(labels)


def series_of(paths, methods=(), **options):
    return into_series(gather(find(paths), Request(methods, profiles=True, **options)))


def markdown_tables(calib, *arguments):
    """Each table's title, and its lines as lists of cells."""
    outcome = calib("report", *arguments, "--format", "markdown")
    assert outcome.code == 0, outcome.err
    tables = []
    for block in outcome.out.split("### ")[1:]:
        lines = [
            [cell.strip() for cell in line[1:-1].split("|")] for line in block.splitlines() if line[:1] == "|"
        ]
        tables.append((block.splitlines()[0], [lines[0], *lines[2:]]))
    return tables


def charts_of(series):
    return {plot.name: plot.chart for plot in setup_plots(series, Layout())}
