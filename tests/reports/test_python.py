"""`calib.plot`, and what `calib.report` shows."""

import inspect
import pickle
import subprocess
import sys
from typing import get_args

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.special import expit, softmax

import calib_cli
from calib_cli.api import PlotName
from calib_cli.commands.common import with_groups_expanded
from calib_cli.commands.report import report
from calib_cli.options import flags_of
from calib_cli.reports.options import Layout, Pictures
from calib_cli.reports.plots.catalogue import CAPTIONS
from tests.made_up import overconfident
from tests.reports.runs import AGGARWAL, accuracy_of, write_run

LOGITS, LABELS = overconfident(600, 3, dtype=np.float64)
NAMES = ["cat", "dog", "eel"]


def titles(figure):
    return [axes.get_title() for axes in figure.axes if axes.get_title()]


def ece(probabilities):
    confidence = probabilities.max(axis=1)
    excess = (probabilities.argmax(axis=1) == LABELS) - confidence
    return np.abs(np.histogram(confidence, 15, (0, 1), weights=excess)[0]).sum() / len(LABELS)


def test_raw_stands_beside_calibrated_however_the_scores_are_given():
    words, frame = np.array(NAMES)[LABELS], pd.DataFrame(LOGITS, columns=NAMES)
    fitted = calib_cli.fit("ts", frame, words)
    calibrated = softmax(LOGITS / fitted.diagnostics[0]["details"]["temperature"], axis=1)
    expected = [f"raw\nECE {ece(softmax(LOGITS, axis=1)):.1%}", f"ts\nECE {ece(calibrated):.1%}"]
    assert titles(calib_cli.plot(frame[NAMES[::-1]], words, calibrator=fitted)) == expected
    assert titles(calib_cli.plot({"raw": LOGITS, "ts": calibrated}, LABELS)) == expected
    as_a_file = calib_cli.plot(frame.assign(label=words), calibrator=fitted, rename={"ts (saved)": "ts"})
    assert titles(as_a_file) == expected


@pytest.mark.parametrize("columns", [0, slice(None)], ids=["a risk", "multi-label"])
def test_a_calibrator_of_lone_scores(columns):
    truth = (np.random.default_rng(0).random(LOGITS.shape) < expit(LOGITS / 3))[:, columns]
    fitted = calib_cli.fit("ts", risks := expit(LOGITS[:, columns] / 2), truth)
    errors = [calib_cli.evaluate(p, truth)["positive_ece"] for p in (risks, fitted.predict_proba(risks))]
    assert titles(calib_cli.plot(risks, truth, calibrator=fitted)) == [
        f"{name}\npositive ECE {error:.1%}" for name, error in zip(["raw", "ts"], errors, strict=True)
    ]


@pytest.mark.slow
def test_every_plot_can_be_asked_for(run, tmp_path):
    assert {*get_args(PlotName)} == {*CAPTIONS}
    other = write_run(tmp_path / "b.parquet", AGGARWAL, draw=3, seed=0, learner="bic")
    for what in {*CAPTIONS} - {"unknown"}:
        by = "origin" if what == "groups" else None
        assert calib_cli.plot([run, other], what=what, methods="raw,th", by=by).axes, what
    for what in ("smooth-reliability", "risk-coverage", "accuracy-ece", "groups"):
        by = LABELS if what == "groups" else None
        assert calib_cli.plot({"a": LOGITS, "b": LOGITS / 3}, LABELS, what=what, by=by).axes, what


def test_a_callers_axes_are_in_the_units_of_the_data(run):
    figure = Figure()
    left, right = axes = figure.subplots(1, 2)
    assert calib_cli.plot(run, what="states", ax=axes, rename={"raw": "$\\mine{$"}) is figure
    assert figure.axes == [left, right]
    assert left.lines[0].get_ydata() == pytest.approx([100 * accuracy_of(run, state) for state in range(3)])
    assert left.get_legend().texts[0].get_text() == "$\\mine{$"
    figure.draw_without_rendering()  # which fails if that is taken for a formula


def test_one_axes_is_divided_among_the_panels_and_its_neighbour_is_left_alone():
    figure = Figure((12, 3))
    given, neighbour = figure.subplots(1, 2)
    place, before = given.get_position().padded(1e-9), neighbour.get_position().bounds
    calib_cli.plot({"a": LOGITS, "b": LOGITS / 3}, LABELS, ax=given)
    ours = [axes.get_position() for axes in figure.axes if axes is not neighbour]
    assert [place.count_contains(box.corners()) for box in ours] == [4] * 4
    assert [box.count_overlaps(ours) for box in ours] == [1] * 4
    assert (neighbour.get_position().bounds, neighbour.has_data()) == (before, False)


def test_it_shows_itself_and_leaves_the_users_settings():
    with mpl.rc_context({"font.size": 31}):
        before = mpl.rcParams.copy()
        image, _ = calib_cli.plot(LOGITS, LABELS, size=(3, 2))._repr_png_()
        assert dict.items(mpl.rcParams) == dict.items(before)
    assert image.startswith(b"\x89PNG")


@pytest.mark.slow
def test_it_needs_no_pyplot_which_would_show_it_again():
    code = "import calib_cli, sys; calib_cli.plot([0.2, 0.7, 0.9], [0, 1, 1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert ("matplotlib.figure" in modules, "matplotlib.pyplot" in modules) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "keywords", "words"),
    [
        ([LOGITS], {}, "go with their labels"),
        (["a.csv", "raw,ts"], {}, "For a file"),
        ([LOGITS, LABELS], {"methods": "ts"}, "rows that are drawn"),
        ([LOGITS, LABELS], {"holdout": 0.5}, "holdout is not for"),
        ([LOGITS, LABELS], {"features": LOGITS}, "is for a calibrator"),
        (["a.csv"], {"sample_weight": LABELS}, "is for scores"),
        ([LOGITS, LABELS], {"what": "states"}, "several states"),
        ([LOGITS, LABELS], {"what": "reliable"}, "Did you mean 'reliability'"),
        ([LOGITS, LABELS], {"rename": {"ts": "T"}}, "label to rename 'ts'"),
        ([LOGITS, LABELS], {"ax": Figure().subplots(2)}, "1 panel"),
    ],
)
def test_mistakes_are_explained(arguments, keywords, words):
    with pytest.raises(calib_cli.InputError, match=words):
        calib_cli.plot(*arguments, **keywords)


def test_a_report_holds_the_json_and_shows_the_terminals_columns(calib, run):
    frame = calib_cli.report(run, "raw,th")
    assert frame.to_dict("records") == calib("report", run, "-m", "raw,th", "--format", "json").json
    header = calib("report", run, "-m", "raw,th").out.splitlines()[2]
    assert header.split() == ["method", "accuracy", "balanced", "old", "new", "ECE", "NLL", "Brier"]
    frame["mine"] = 1
    shown = pd.Series(frame._repr_html_()).str.findall("<th>([a-z_]+)</th>")[0]
    assert " ".join(shown) == "method accuracy balanced_accuracy ece nll brier old_accuracy new_accuracy mine"
    assert "more columns" in repr(frame)
    assert "bins" in repr(frame[["bins"]])
    assert b"calib_cli" not in (stored := pickle.dumps(frame))
    assert pickle.loads(stored).equals(frame)


def test_each_flag_that_is_not_about_output_is_a_keyword():
    flags = inspect.signature(with_groups_expanded(report)).parameters.keys() - {"import_"}
    of_output = {field.name for group in (Layout, Pictures) for field in flags_of(group)}
    assert flags - of_output <= inspect.signature(calib_cli.report).parameters.keys()


@pytest.mark.parametrize("wrap", [pd.Series, np.asarray])
def test_report_sends_scores_and_labels_to_evaluate(wrap):
    with pytest.raises(calib_cli.InputError, match=r"calib\.evaluate\(scores, labels\)"):
        calib_cli.report(wrap(LOGITS[:, 0]), wrap(LABELS))
