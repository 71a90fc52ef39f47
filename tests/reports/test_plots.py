"""The numbers behind each plot, and that they are what gets drawn."""

import re
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.image import imread

from calib_cli.options import ScoreOptions
from calib_cli.reports.options import Layout
from calib_cli.reports.plots import model, svg
from calib_cli.reports.plots.catalogue import overview_plots, setup_plots
from calib_cli.reports.plots.figure import plot_style, to_figure
from calib_cli.reports.plots.model import Axis, Boxes, Chart, Line, Look, Panel, Text
from calib_cli.results.curves import merged, metric_curve, reliability
from tests.reports.runs import (
    AGGARWAL,
    SIZES,
    accuracy_of,
    charts_of,
    ece_of,
    series_of,
    stored_test_rows,
    write_run,
)


@pytest.fixture(scope="module")
def charts(run):
    return charts_of(series_of([run], ["raw", "th"]))


def lines(panel):
    return [mark for mark in panel.marks if isinstance(mark, Line)]


def labels(chart):
    return [label for _, label in chart.legend]


def test_reliability_by_hand(calib, tmp_path):
    rows = zip([0, 1, 0, 0, 0, 2], [0.62, 0.64, 0.94, 0.95, 0.96, 0.99], strict=True)
    path = tmp_path / "a.csv"
    path.write_text("true_label,pred_label,confidence\n" + "".join(f"{y},0,{p}\n" for y, p in rows))
    series = series_of([path])
    (panel,) = charts_of(series)["reliability"].panels
    bars, gaps, _ = panel.marks
    assert bars.top == pytest.approx([0.5, 0.75])
    assert gaps.top == pytest.approx([0.63, 0.96], abs=1e-6)
    assert bars.x == pytest.approx([9.5 / 15, 14.5 / 15])
    assert panel.strip.marks[0].top.tolist() == [2, 4]
    assert panel.title == "raw\nECE 18.3%"
    assert merged(reliability(series[0]), 15).accuracy == pytest.approx([4 / 6])

    text = calib("report", path, "--diagram", "--bins", "10").out.splitlines()
    top = next(n for n, line in enumerate(text) if line.startswith("1|"))
    bars = ["".join(line.ljust(22)[2 + 2 * n] for line in text[top : top + 10]) for n in (5, 6, 9)]
    assert bars == [" " * 10, "    .#####", "..########"]
    assert text[top + 11].split() == ["3", "7"]


def test_reliability_says_that_it_pools_seeds_and_gives_their_own_ece(calib, seeds):
    confidence = np.concatenate([stored_test_rows(path, 2)[1].max(axis=1) for path in seeds])
    (series,) = series_of(seeds)
    assert reliability(series).counts.tolist() == np.histogram(confidence, 20, (0, 1))[0].tolist()
    errors = [100 * ece_of(path, 2, 20) for path in seeds]
    mean, sd = np.mean(errors), np.std(errors, ddof=1)
    assert mean > 100 * reliability(series).ece + 0.1
    chart = charts_of([series])["reliability"]
    assert chart.panels[0].title == f"raw\nECE {mean:.1f} ± {sd:.1f}%"
    assert labels(chart)[-1] == "one seed; bars pool 3 seeds"
    assert f"ECE {mean:.2f} +- {sd:.2f}%" in calib("report", *seeds, "--diagram").out


def test_the_smooth_diagram_comes_with_its_metric(charts, run):
    assert "smooth-reliability" not in charts
    series = series_of([run], scoring=ScoreOptions(metrics=("smooth_ece",)))
    (panel,) = charts_of(series)["smooth-reliability"].panels
    curve, density = lines(panel)[-1], panel.strip.marks[0].high
    drawn = ~np.isnan(curve.y)
    assert np.average(curve.y[drawn], weights=density[drawn]) == pytest.approx(accuracy_of(run, 2), abs=0.02)
    assert panel.title == f"raw\nsmooth ECE {series[0].results[0].states[-1].metrics['smooth_ece']:.1%}"


def test_states(charts, run):
    accuracy, ece = (lines(panel)[0].y for panel in charts["states"].panels)
    assert accuracy == pytest.approx([100 * accuracy_of(run, state) for state in range(3)])
    assert ece == pytest.approx([100 * ece_of(run, state, 20) for state in range(3)], abs=1e-4)


def test_curves_average_the_seeds(seeds):
    accuracies = np.array([[accuracy_of(path, state) for state in range(3)] for path in seeds])
    curve = metric_curve(series_of(seeds)[0], "accuracy")
    assert curve.mean == pytest.approx(accuracies.mean(axis=0))
    assert curve.sd == pytest.approx(accuracies.std(axis=0, ddof=1))


@pytest.mark.parametrize(("plot", "kind"), [("logits", 0), ("scores", 1)])
def test_mean_scores_of_old_and_new_classes(charts, run, plot, kind):
    old, new = (line.y for line in lines(charts[plot].panels[0]))
    assert np.isnan(old[0])
    for state in (1, 2):
        *scores, classes = stored_test_rows(run, state)
        true, is_new = scores[kind][np.arange(len(classes)), classes], classes >= 2 * state
        assert (old[state], new[state]) == pytest.approx(
            (true[~is_new].mean(), true[is_new].mean()), rel=1e-5
        )


def test_accuracy_against_class_size(charts, run):
    logits, _, classes = stored_test_rows(run, 2)
    expected = [100 * np.mean(logits[classes == k].argmax(axis=1) == k) for k in range(6)]
    old, new = lines(charts["class-size"].panels[0])
    assert (old.x.tolist(), new.x.tolist()) == (SIZES[:4], SIZES[4:])
    assert [*old.y, *new.y] == pytest.approx(expected)


def test_accuracy_against_ece(charts, run):
    expected = 50 * np.sum([(ece_of(run, state, 20), accuracy_of(run, state)) for state in (1, 2)], axis=0)
    point = lines(charts["accuracy-ece"].panels[0])[0]
    assert (point.x, point.y) == pytest.approx(expected, abs=1e-4)


def test_risk_against_coverage(charts, run):
    _, probabilities, classes = stored_test_rows(run, 2)
    wrong = (probabilities.argmax(axis=1) != classes)[np.argsort(-probabilities.max(axis=1))]
    curve = lines(charts["risk-coverage"].panels[0])[0]
    expected = [100 * wrong[:120].mean(), 100 * wrong.mean()]
    assert np.interp([50, 100], curve.x, curve.y) == pytest.approx(expected, abs=1e-4)


def test_the_heat_map_has_a_cell_for_each_state_and_origin(run):
    series = series_of([run], scoring=ScoreOptions(matrix=True))
    found = {plot.name: plot.chart for plot in setup_plots(series, Layout(matrix=True))}
    assert "matrix-ece" in found
    (panel,) = found["matrix-accuracy"].panels
    logits, _, classes = stored_test_rows(run, 2)
    texts = {(mark.y, mark.x): mark.text for mark in panel.marks if isinstance(mark, Text)}
    assert list(texts) == [(state, origin) for state in range(3) for origin in range(state + 1)]
    assert texts[2, 0] == f"{100 * np.mean((logits.argmax(axis=1) == classes)[classes < 2]):.0f}"


def test_a_learner_has_one_colour_and_a_method_one_dash(run, tmp_path):
    others = [
        write_run(tmp_path / f"{name}.parquet", AGGARWAL, draw=5 + n, seed=0, learner=name, memory=memory)
        for n, (name, memory) in enumerate([("icarl", 20), ("naive", 0)])
    ]
    (plot,) = overview_plots(series_of([run, *others], ["raw", "ts", "th"]))
    assert labels(plot.chart) == ["ft", "icarl", "naive", "raw", "ts", "th"]
    drawn, key = lines(plot.chart.panels[0]), {label: look for look, label in plot.chart.legend}
    assert [(line.look.colour, line.look.dashes) for line in drawn] == [
        (key[learner].colour, key[method].dashes)
        for learner in ("ft", "icarl", "naive")
        for method in ("raw", "ts", "th")
    ]
    assert key["raw"].dashes != key["th"].dashes
    assert drawn[3].y[2] == pytest.approx(100 * accuracy_of(others[0], 2))


@pytest.mark.parametrize("count", [3, 10, 11, 40])
def test_no_two_learners_share_a_colour(count):
    assert len(set(model.colours(count))) == len(set(map(model.dashes, range(count)))) == count


def test_a_file_and_the_page_put_marks_in_the_same_place():
    x, y = Axis("x", 0, 100, {0: "0", 100: "100"}, "root"), Axis("y", 1, 100, {1: "1", 100: "100"}, "log")
    box = Boxes(np.array([50.0]), 100, np.array([1.0]), np.array([100.0]), ["#111111"])
    line = Line([0, 25, np.nan, 100], [1, 10, 10, 1000], Look("#222222"))
    chart, shares = Chart([Panel("", x, y, [box, line])], []), np.array([(0, 0), (0.5, 0.5), (1, 1)])
    (axes,) = to_figure(chart).axes
    assert (axes.transData - axes.transAxes).transform(
        axes.lines[0].get_xydata()[[0, 1, 3]]
    ) == pytest.approx(shares)

    paths = ElementTree.fromstring(f"<body>{svg.to_html(chart)}</body>").iter("path")
    drawn = {path.get("stroke", path.get("fill")): path.get("d") for path in paths}
    frame, points = (np.array(re.findall(r"[\d.]+", drawn[c]), float) for c in ("#111111", "#222222"))
    assert (points.reshape(-1, 2) - frame[:2]) / (frame[2:4] - frame[:2]) == pytest.approx(shares, abs=1e-3)
    assert drawn["#222222"].count("M") == 2


@pytest.mark.slow
def test_nothing_is_cut_off_in_a_papers_column(run):
    for name, chart in charts_of(series_of([run], ["raw", "th", "th+ts+mem"])).items():
        with plot_style():
            figure = to_figure(chart, "A title that is rather too long for one narrow column", [3.3])
            FigureCanvasAgg(figure).draw()
        content = figure.get_tightbbox()
        assert min(content.x0, content.y0) >= 0, name
        assert (content.max <= figure.get_size_inches()).all(), name
        legend = figure.legends[0].get_tightbbox()
        assert not any(legend.overlaps(axes.get_tightbbox()) for axes in figure.axes), name


@pytest.fixture
def top_labels(tmp_path):
    (tmp_path / "top.csv").write_text("true_label,pred_label,confidence\n0,0,0.9\n2,0,0.6\n1,1,0.7\n")
    return tmp_path / "top.csv"


@pytest.mark.slow
@pytest.mark.parametrize(("format_", "start"), [("png", b"\x89PNG"), ("svg", b"<?xml"), ("pdf", b"%PDF")])
def test_a_file_of_top_labels_gets_its_diagram(calib, top_labels, tmp_path, format_, start):
    outcome = calib("report", top_labels, "--plots", tmp_path / "out", "--plot-format", format_)
    written = {path.stem: path.read_bytes()[: len(start)] for path in (tmp_path / "out").iterdir()}
    assert written == {"reliability": start, "risk-coverage": start}
    assert "66.67" in outcome.out
    assert "NLL" not in outcome.out


@pytest.mark.slow
def test_a_plot_has_the_size_asked_for_and_can_lose_its_title(calib, top_labels, tmp_path):
    calib("report", top_labels, "--plots", tmp_path, "--plot-size", "3.3x2.5")
    assert imread(tmp_path / "reliability.png").shape[:2] == (500, 660)
    for flags, has_title in (([], True), (["--no-plot-title"], False)):
        calib("report", top_labels, "--plots", tmp_path, "--plot-format", "svg", *flags)
        assert ("top.csv" in (tmp_path / "reliability.svg").read_text()) == has_title
