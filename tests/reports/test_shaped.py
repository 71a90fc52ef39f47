"""The table that the user shapes, and the matrix of states and origins."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from calib_cli.reports.tables.latex import to_latex
from calib_cli.reports.tables.model import Column, ResultTable, Row, TableCell
from calib_cli.store.run_folder import part_path
from tests.reports.runs import AGGARWAL, LI, accuracy_of, markdown_tables, stored_test_rows, write_run

LAST = ["--metrics", "last_accuracy"]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """Two learners on two data sets, at two seeds."""
    folder = tmp_path_factory.mktemp("sweep")
    for draw, (learner, dataset, seed) in enumerate(product(["ft", "icarl"], "ab", [0, 1])):
        settings = {"learner": learner, "dataset": dataset, "seed": seed}
        write_run(folder / f"{learner}-{dataset}-{seed}.parquet", AGGARWAL | settings, draw=draw)
    return folder


def table_of(calib, *arguments):
    ((_, lines),) = markdown_tables(calib, *arguments)
    return lines


def bold(rows):
    return [[cell.startswith("**") for cell in row] for row in rows]


@pytest.mark.slow
def test_a_cell_is_the_mean_and_spread_of_its_seeds(calib, sweep):
    flags = ["--tables", "--rows", "learner,method", "--columns", "dataset", "--best", "none"]
    header, *rows = table_of(calib, sweep, "-m", "raw,th", "--metrics", "last_accuracy,nll", *flags)
    assert header == ["learner", "method", "a last accuracy", "a NLL", "b last accuracy", "b NLL"]
    assert [row[:2] for row in rows] == [["ft", "raw"], ["", "th"], ["icarl", "raw"], ["", "th"]]
    seeds = [100 * accuracy_of(sweep / f"icarl-b-{seed}.parquet", 2) for seed in (0, 1)]
    assert rows[2][4] == f"{np.mean(seeds):.2f} ± {np.std(seeds, ddof=1):.2f}"
    assert not np.any(bold(rows))


@pytest.mark.slow
@pytest.mark.parametrize(("best", "marks"), [([], 2), (["--best", "learner"], 2), (["--best", "overall"], 1)])
def test_the_best_is_marked_within_each_learner_or_overall(calib, sweep, best, marks):
    _, *rows = table_of(calib, sweep, "-m", "raw,th", "--columns", "dataset", *LAST, *best)
    for column in (2, 3):
        values = np.array([float(row[column].split()[0].strip("*")) for row in rows]).reshape(marks, -1)
        assert [row[column] for row in bold(rows)] == (
            values == values.max(1, keepdims=True)
        ).ravel().tolist()


@pytest.mark.slow
def test_methods_compete_along_a_row_and_data_sets_never(calib, sweep):
    flags = ["--rows", "dataset", "--columns", "learner,method", "--best", "overall"]
    header, *rows = table_of(calib, sweep, "-m", "raw,th", *LAST, *flags)
    assert header == ["data set", "ft raw", "ft th", "icarl raw", "icarl th"]
    assert np.sum(bold(rows), axis=1).tolist() == [1, 1]


def test_seeds_and_metrics_can_be_rows_too(calib, sweep):
    flags = ["--rows", "seed,metric", "--columns", "method", "--metrics", "ece,last_accuracy"]
    _, *rows = table_of(calib, *sorted(sweep.glob("ft-a-*")), "-m", "raw", *flags)
    assert [row[:2] for row in rows] == [
        ["0", "ECE"],
        ["", "last accuracy"],
        ["1", "ECE"],
        ["", "last accuracy"],
    ]
    assert rows[3][2] == f"{100 * accuracy_of(sweep / 'ft-a-1.parquet', 2):.2f}"


@pytest.mark.slow
def test_any_setting_heads_the_columns_and_none_is_averaged_away(calib, tmp_path):
    for n, (lr, epochs) in enumerate(product([10, 0.5, 2], [1, 3])):
        write_run(tmp_path / f"{n}.parquet", AGGARWAL, draw=n, states=2, seed=0, lr=lr, epochs=epochs)
    header, *rows = table_of(calib, tmp_path, "-m", "raw", "--columns", "lr", *LAST)
    assert header == ["learner", "epochs", "method", "lr 0.5", "lr 2", "lr 10"]
    assert rows[1][5].strip("*") == f"{100 * accuracy_of(tmp_path / '1.parquet', 1):.2f}"
    records = calib("report", tmp_path, "-m", "raw", "--columns", "lr", *LAST, "--format", "json").json
    assert [record["lr"] for record in records] == [10, 10, 0.5, 0.5, 2, 2]


def test_protocols_share_a_table_that_says_what_differs(calib, run, tmp_path):
    other = write_run(tmp_path / "li.parquet", LI, draw=5, seed=0)
    third = write_run(tmp_path / "m.parquet", AGGARWAL, draw=6, seed=0, learner="icarl", memory=50)
    out = calib("report", run, other, third, "-m", "raw", "--columns", "dataset", "--format", "markdown").out
    assert out.count("###") == 1
    assert "For toy: Mean over the states" in out
    assert "For mnist: Last state, mean over" in out
    assert "also differ in memory" in out


def test_figures_compete_only_if_they_mean_the_same(calib, run, tmp_path):
    other = write_run(tmp_path / "li.parquet", LI, draw=5, seed=0, dataset="toy", imbalance="soft")
    _, *rows = table_of(calib, run, other, "-m", "raw", "--rows", "learner", "--metrics", "ece,last_accuracy")
    assert np.sum(bold(rows), axis=0).tolist() == [0, 0, 1]


def test_a_run_that_got_less_far_wins_nothing(calib, run, tmp_path):
    short = write_run(tmp_path / "a.parquet", AGGARWAL, draw=5, states=2, seed=0, learner="bic")
    rival = write_run(tmp_path / "b.parquet", AGGARWAL, draw=6, seed=0, learner="lucir")
    assert accuracy_of(short, 1) > accuracy_of(rival, 2) > accuracy_of(run, 2)
    _, *rows = table_of(calib, run, short, rival, "--rows", "learner", *LAST)
    assert [row[0] for row in rows] == ["ft", "bic", "lucir"]  # and no methods, which have no place
    assert [marks[1] for marks in bold(rows)] == [False, False, True]


def test_an_unfinished_run_wins_nothing_even_with_all_the_classes(calib, tmp_path):
    (part := part_path(tmp_path / "bic", 0)).parent.mkdir(parents=True)
    write_run(part, AGGARWAL, draw=1, states=1, seed=0, learner="bic")
    done = write_run(tmp_path / "ft.parquet", AGGARWAL, draw=0, states=1, seed=0)
    assert accuracy_of(part, 0) != accuracy_of(done, 0)
    _, *rows = table_of(calib, tmp_path / "bic", done, "--rows", "learner", *LAST)
    assert (len(rows), np.any(bold(rows))) == (2, False)


def test_settings_can_be_named_however_the_run_spelt_them(calib, tmp_path):
    for n in range(2):
        write_run(tmp_path / f"{n}.parquet", AGGARWAL | {"LR": n, "n-heads": 8 * n}, draw=n, states=2, seed=0)
    flags = [tmp_path, "--rows", "LR,n-heads", *LAST]
    assert [row[:2] for row in table_of(calib, *flags)] == [["lr", r"n\_heads"], ["0", "0"], ["1", "8"]]
    records = calib("report", *flags, "--format", "json").json
    assert [(record["lr"], record["n_heads"]) for record in records] == [(0, 0), (1, 8)]


def test_only_a_file_without_a_seed_goes_by_its_name(calib, run, tmp_path):
    nameless = write_run(tmp_path / "mine.parquet", AGGARWAL, draw=5, learner="bic", seed=None)
    header, ours, theirs = table_of(calib, run, nameless, "--rows", "learner", *LAST)
    assert (header[:-1], ours[1], theirs[1].endswith("mine.parquet")) == (["learner", "file"], "", True)


def test_a_metric_that_no_file_has_is_not_left_blank_in_silence(calib, run):
    assert "forward_transfer cannot be known" in calib("report", run, "--metrics", "ece,forward_transfer").err
    assert not calib("report", run, "--metrics", "ece,all").err


@pytest.mark.slow
def test_results_beyond_the_memory_budget_are_marked(calib, run, tmp_path):
    keeps_none = write_run(tmp_path / "b.parquet", AGGARWAL, draw=5, seed=0, learner="naive", kept=False)
    given = [run, keeps_none, "-m", "raw,blend", *LAST]
    _, *rows = table_of(calib, *given, "--rows", "learner,method")
    assert [row[1] for row in rows] == ["raw", "blend", "raw", "blend†"]
    header, *rows = table_of(calib, *given, "--columns", "method")
    assert header[-2:] == ["raw", "blend"]
    assert [row[-1].endswith("†") for row in rows] == [False, True]
    assert [row[-2] for row in table_of(calib, *given)[1:]] == ["raw", "blend", "raw", "blend+rc†"]
    assert "beyond the memory budget" in calib("report", *given, "--rows", "learner").out


@pytest.mark.slow
def test_the_chosen_metrics_stand_in_their_order_in_every_layout(calib, run):
    chosen = ["-m", "raw", "--metrics", "brier,forgetting"]
    assert table_of(calib, run, *chosen)[0] == ["method", "Brier", "forgetting"]
    titles = [title for title, _ in markdown_tables(calib, run, *chosen, "--tables")]
    assert titles == ["Brier, soft imbalance", "Forgetting (%), soft imbalance"]
    assert {"smooth ECE", "AURC", "NLL"} < set(table_of(calib, run, "--metrics", "all")[0])


@pytest.mark.slow
def test_latex_is_one_labelled_tabular(calib, sweep):
    metrics = ["--metrics", "last_accuracy,average_accuracy,ece,forgetting"]
    flags = ["--columns", "dataset", "--format", "latex", "--caption", "100% ours.", "--label", "tab:main"]
    out = calib("report", sweep, "-m", "raw,th", *metrics, *flags).out
    assert out.count(r"\begin{tabular}") == 1
    assert r"\caption{100\% ours.}" in out
    assert re.findall(r"\\label\{(.*)\}", out) == ["tab:main"]


def grid(groups, learners):
    columns = [Column(f"metric{n}", group) for group, size in groups.items() for n in range(size)]
    cells = [TableCell("12.34", ("± 0.56",))] * len(columns)
    rows = [Row((f"learner{n}", f"method{m}"), cells) for n in range(learners) for m in range(7)]
    return ResultTable("Title", ("learner", "method"), columns, rows)


def test_a_split_cuts_no_group_of_columns_or_rows():
    out = to_latex([grid({"a": 3, "b": 5, "c": 4, "d": 3}, learners=9)] * 2)
    tabulars = out.split(r"\begin{tabular}")[1:]
    spans = {found for part in tabulars for found in re.findall(r"multicolumn\{(\d)\}\S*\{(\w)\}", part)}
    assert spans == {("3", "a"), ("5", "b"), ("4", "c"), ("3", "d")}
    assert all(part.count("method0") == part.count("method6") < 9 for part in tabulars)
    assert re.findall(r"\\label\{(.*)\}", out) == ["tab:title", "tab:title:2"]


def test_a_first_label_with_too_many_rows_is_cut_between_learners():
    table = grid({"a": 1}, learners=3)
    rows = [replace(row, labels=("soft", *row.labels)) for row in table.rows]
    parts = replace(table, rows=rows).slices(lambda part: len(part.rows) <= 15)
    assert [len(part.rows) for part in parts] == [14, 7]


def test_only_a_group_that_cannot_fit_alone_is_cut():
    panels = grid({"a": 2, "b": 6, "c": 3}, learners=1).panels(lambda panel: len(panel.columns) <= 4)
    assert ["".join(column.group for column in panel.columns) for panel in panels] == [
        "aa",
        "bbb",
        "bbb",
        "ccc",
    ]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--rows", "lerner"], "Did you mean 'learner'?"),
        (["--columns", "lerner", "--format", "json"], "Did you mean 'learner'?"),
        (["--rows", "method", "--columns", "method"], "stands twice"),
        (["--best", "memory"], "--best takes overall, none"),
        (["--rows", "method", "--published"], "keeps the papers' layouts"),
        (["--caption", "x", "--format", "csv"], "no place for --caption"),
        (["--label", "a}b", "--format", "latex"], "--label takes letters"),
        (["--plots", "p", "--plot-size", "800x600"], "2 to 30 inches"),
        (["--no-plot-title"], "Add --plots DIR"),
    ],
)
def test_a_layout_that_cannot_be_is_refused(calib, run, flags, message):
    outcome = calib("report", run, "-m", "raw", *flags)
    assert (outcome.code, outcome.out) == (2, "")
    assert message in " ".join(outcome.err.split())


def accuracy_on(path, state, origin):
    logits, _, labels = stored_test_rows(path, state)
    return np.mean((logits.argmax(axis=1) == labels)[labels // 2 == origin])


def test_the_matrix_has_each_state_and_origin(calib, seeds):
    flags = ["-m", "raw", "--matrix", "--tables", "--metrics", "accuracy"]
    _, (_, (header, *rows)) = markdown_tables(calib, *seeds, *flags)
    assert header == ["state", "origin 0", "origin 1", "origin 2"]
    assert rows[0][2:] == ["-", "-"]
    assert rows[2][2] == f"{100 * np.mean([accuracy_on(path, 2, 1) for path in seeds]):.2f}"


@pytest.mark.slow
def test_a_matrix_says_whose_it_is(calib, seeds, tmp_path):
    keeps_none = write_run(tmp_path / "b.parquet", AGGARWAL, draw=5, seed=7, kept=False)
    given = [seeds[1], keeps_none, "-m", "ts+rc", "--matrix", "--metrics", "ece"]
    assert [title for title, _ in markdown_tables(calib, *given)[1:]] == [
        "ECE (%) of ts+rc: ft, toy, soft imbalance, memory 20, seed 1",
        "ECE (%) of ts+rc†: ft, toy, soft imbalance, memory 20, seed 7",
    ]
    records = calib("report", *given, "--format", "json").json
    assert {(record["seed"], record["beyond_budget"]) for record in records} == {(1, False), (7, True)}


def test_the_records_of_a_matrix_are_its_cells(calib, seeds):
    records = calib("report", *seeds[:2], "--matrix", "--format", "json").json
    assert len(records) == 2 * 6
    for record in records:
        expected = accuracy_on(seeds[record["seed"]], record["state"], record["origin"])
        assert record["accuracy"] == pytest.approx(expected)
        assert 0 < record["ece"] < 1
