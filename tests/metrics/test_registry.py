"""A new metric is a class and a line in the registry."""

import numpy as np
import pytest
from scipy.special import softmax

import calib_cli
from calib_cli.metrics.base import NUMBER, Metric, RowMean
from calib_cli.metrics.registry import METRICS
from calib_cli.results.result import Protocol
from calib_cli.results.scoring import Scorer, Wanted
from calib_cli.store.dataset import Dataset
from calib_cli.store.schema import Split
from tests.made_up import rows_of
from tests.metrics import listing


class Entropy(RowMean):
    """The entropy of the probabilities."""

    key, label, best, unit = "mean_entropy", "entropy", "lowest", NUMBER
    in_table = True

    def tally(self, block):
        p = block.exponentials / block.totals[:, None]
        return -np.vecdot(p, np.log(p))

    def per_row(self, rows):
        return rows.tallied.get(self.key)


class Deficit(Metric):
    """Says nothing of how it is resampled."""

    key, label = "deficit", "deficit"

    def value(self, rows):
        return rows.mean(rows.correct) - 1


@pytest.fixture
def register(monkeypatch):
    return lambda metric: monkeypatch.setitem(METRICS, metric.key, metric)


@pytest.mark.slow
def test_it_appears_in_records_intervals_tables_compare_and_the_docs(calib, run_file, register):
    register(Entropy())
    logits, labels = rows_of(run_file, 2, "test")
    p = softmax(logits, axis=1)
    expected = pytest.approx(-(p * np.log(p)).sum(axis=1).mean(), rel=1e-5)
    flags = run_file, "--protocol", "single", "-m", "raw,th"

    assert calib_cli.evaluate(logits, labels)["mean_entropy"] == expected
    raw, th = calib("report", *flags, "--intervals", "--format", "json").json
    assert raw["mean_entropy"] == expected
    assert raw["mean_entropy_low"] < raw["mean_entropy"] < raw["mean_entropy_high"]
    assert "mean_entropy_sd" in calib("report", *flags, "--tables", "--format", "json").json[0]
    table = calib("report", *flags, "--format", "markdown").out
    assert "| entropy |" in table
    assert f"**{min(raw['mean_entropy'], th['mean_entropy']):.3f}**" in table
    *_, compared = calib("compare", *flags, "--format", "json").json
    assert (compared["metric"], compared["a"], compared["b"]) == (
        "mean_entropy",
        expected,
        th["mean_entropy"],
    )
    assert compared["low"] < compared["difference"] < compared["high"]
    assert "| entropy |" in calib("compare", *flags, "--format", "markdown").out
    assert "| `mean_entropy`¹ | The entropy of the" in listing.render()


@pytest.mark.slow
def test_any_metric_is_resampled_as_the_built_in_ones_are(calib, run_file, register):
    register(Deficit())
    (record,) = calib("report", run_file, "--protocol", "single", "--intervals", "--format", "json").json
    for end in ("low", "high"):  # but for the unseen row
        expected = pytest.approx(record[f"accuracy_{end}"] - 1, abs=2 / record["rows"])
        assert record[f"deficit_{end}"] == expected


def test_a_costly_metric_is_not_even_tallied_unless_asked_for(run_file, register):
    class Costly(Entropy):
        when = "on request"

        def tally(self, block):
            tallied.append(len(block.labels))
            return super().tally(block)

    def scored(extras):
        file = Dataset.open(run_file)
        state, scorer = file.states[-1], Scorer(Protocol("single", 15), extras)
        for batch in file.batches(state, state.rows_of(Split.TEST)):
            scorer.add(scorer.tally(state, batch.rows, batch.logits))
        scorer.finish(state, 0)
        return scorer.states[0].metrics

    tallied = []
    register(Costly())
    assert "mean_entropy" not in scored(Wanted(intervals=True))
    assert not tallied
    assert scored(Wanted(metrics=["mean_entropy"]))["mean_entropy"] > 0
    with pytest.raises(calib_cli.InputError, match="mean_entropy"):
        scored(Wanted(metrics=["mean_entrpy"]))


def test_the_docs_list_every_metric():
    assert listing.PAGE.read_text("utf-8") == listing.render(), "run: python -m tests.metrics.listing"


def test_a_table_spares_the_passes_for_what_it_does_not_show(calib, run_file, monkeypatch):
    monkeypatch.setattr(type(METRICS["classwise_ece"]), "tally", lambda self, block: 1 / 0)
    codes = [
        calib("report", run_file, *flags).code
        for flags in (
            [],
            ["--format", "json", "--metrics", "ece"],
            ["--format", "json"],
            ["--gate", "classwise_ece<1"],
        )
    ]
    assert codes == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("wanted", "keys"),
    [
        (Wanted(metrics=["mce"], only_named=True), "mce"),
        (Wanted(metrics=["auc"], only_named=True, positive=1), "positive_rate auc"),
        (Wanted(brief=True), "accuracy balanced_accuracy ece nll brier old_accuracy new_accuracy"),
        (Wanted(brief=True, incremental=False), "accuracy balanced_accuracy ece nll brier"),
    ],
)
def test_only_what_is_asked_for_is_measured(wanted, keys):
    scorer, labels = Scorer(Protocol("single", 15), wanted), np.array([0, 1, 1])
    scorer.add_top_labels(labels, np.array([0, 1, 0]), np.array([0.9, 0.8, 0.6]), ["no", "yes"])
    assert list(scorer.states[0].metrics) == keys.split()
