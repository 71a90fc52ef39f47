"""The page, and the verdict that it leads with."""

import re
from dataclasses import replace

import numpy as np
import pytest

from calib_cli.reports.settings import AskedNames
from calib_cli.reports.verdict import Verdict, headline, verdicts
from tests.reports.runs import AGGARWAL, series_of, write_confidences, write_run


def rivals(folder, **models):
    """Methods of one set-up, each given as its confidence and how many of 100 rows it gets right."""
    paths = [
        write_confidences(folder / f"{name}.parquet", np.full(100, confidence), np.arange(100) < right)
        for name, (confidence, right) in models.items()
    ]
    found = zip(series_of(paths), models, strict=True)
    return [
        replace(one, method=name, results=[replace(one.results[0], method=name, positive=None)])
        for one, name in found
    ]


def test_a_useless_model_does_not_win_on_its_ece(tmp_path):
    verdict = Verdict.of(rivals(tmp_path, guess=(0.51, 51), raw=(0.99, 80), good=(0.85, 90)))
    assert [series.method for series in verdict.ranking] == ["good", "guess", "raw"]
    # NLL: -(0.9 ln 0.85 + 0.1 ln 0.15) = 0.336 against -(0.8 ln 0.99 + 0.2 ln 0.01) = 0.929
    assert headline([verdict]) == (
        "good is best",
        [
            "Against raw: NLL -0.593, accuracy +10.00 points, ECE -14.00 points.",
            "No other method has a lower NLL or a higher accuracy.",
            "It was picked on these test rows, so its lead may be smaller on new ones.",
        ],
    )


def test_a_more_accurate_rival_is_named(tmp_path):
    _, sentences = headline([Verdict.of(rivals(tmp_path, calm=(0.8, 80), bold=(0.9999, 85)))])
    assert sentences[-1] == "It has the lowest NLL, but bold is 5.00 points more accurate."


def test_several_set_ups_are_counted(run, tmp_path):
    other = write_run(tmp_path / "b.parquet", AGGARWAL, draw=5, seed=0, memory=99)
    assert headline(verdicts(series_of([run, other], ["raw", "th"])))[0] == "th is best in 2 of 2 set-ups"


@pytest.mark.slow
def test_a_method_that_was_renamed_for_its_rows_is_counted_as_itself(run, tmp_path):
    keeps_none = write_run(tmp_path / "b.parquet", AGGARWAL, draw=5, seed=0, learner="naive", kept=False)
    heading, sentences = headline(verdicts(series_of([run, keeps_none], ["raw", "blend"])))
    assert heading == "blend is best in 2 of 2 set-ups"
    assert "blend ran as blend+rc" in sentences[-1]


def test_a_method_that_was_asked_for_with_and_without_a_buffer_stays_two(run):
    series = series_of([run], ["mb", "mb+rc"])
    assert list(map(AskedNames(series), series)) == ["mb", "mb+rc"]
    plain, replayed = series_of([run], ["ts", "ts+rc"])  # ts is never renamed, so ts+rc was asked for
    apart = [plain, replace(replayed, setup=replace(replayed.setup, learner="naive"))]
    assert list(map(AskedNames(apart), apart)) == ["ts", "ts+rc"]


@pytest.mark.slow
def test_a_page_of_many_set_ups_draws_each_without_laying_out_a_figure(calib, run, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.__init__", None)
    other = write_run(tmp_path / "b.parquet", AGGARWAL, draw=5, seed=0, learner="icarl")
    assert calib("report", run, other, "--html", tmp_path / "r.html").code == 0
    assert (tmp_path / "r.html").read_text("utf-8").count("<figcaption>Reliability") == 2


@pytest.mark.slow
def test_the_page_leads_with_the_verdict_and_needs_nothing_else(calib, run, tmp_path):
    outcome = calib("report", run, "-m", "raw,th", "--html", tmp_path / "r.html", "--format", "json")
    raw, th = outcome.json
    page = (tmp_path / "r.html").read_text("utf-8")
    assert re.findall(r"<h[12]>(.*?)<", page) == ["th is best", "Tables", "Plots", "Settings"]
    assert f"accuracy +{100 * (th['accuracy'] - raw['accuracy']):.2f} points" in page
    assert "<dt>imbalance</dt><dd>soft</dd>" in page
    assert page.count("<figure>") == 7
    assert not re.search(r"src=|href=|<script|<link|@import|url\(|https?:", page)
