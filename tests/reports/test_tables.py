"""The layouts of the tables, and their formats."""

import csv
import io
import re
import shutil
import subprocess

import numpy as np
import pytest

from calib_cli.reports.published.figures import description
from calib_cli.reports.tables.model import Quantity
from calib_cli.results.result import Estimate
from calib_cli.store.run_folder import part_path
from calib_trainers import presets
from tests.reports.runs import AGGARWAL, HOSTILE, LI, accuracy_of, ece_of, markdown_tables, write_run


def test_the_default_is_a_plain_table_in_percent(calib, run):
    out = calib("report", run).out
    header, _, row = out.splitlines()[2:5]
    figures = dict(zip(header.split(), row.split(), strict=False))
    assert figures["accuracy"] == f"{50 * (accuracy_of(run, 1) + accuracy_of(run, 2)):.2f}"
    assert figures["ECE"] == f"{50 * (ece_of(run, 1, 20) + ece_of(run, 2, 20)):.2f}"
    assert "20 bins" in out
    assert "\x1b" not in out


def test_per_state_has_a_row_for_each_state(calib, run):
    ((_, (_, *rows)),) = markdown_tables(calib, run, "--per-state")
    assert [row[1:3] for row in rows] == [[str(n), f"{100 * accuracy_of(run, n):.2f}"] for n in range(3)]


def test_aggarwals_layout(calib, tmp_path):
    changes = [
        {"memory": 1000},
        {"memory": 500},
        {"memory": 500, "learner": "icarl"},
        {"imbalance": "strong"},
    ]
    for n, change in enumerate(changes):
        write_run(tmp_path / f"{n}.parquet", AGGARWAL | change, draw=n, seed=0)
    tables = dict(markdown_tables(calib, tmp_path, "--tables", "-m", "raw,th"))
    assert list(tables) == [
        f"{m} (%), {i} imbalance" for i in ("soft", "strong") for m in ("Accuracy", "ECE")
    ]
    header, small, large = tables["Accuracy (%), soft imbalance"]
    assert header == ["memory", "data set", "icarl raw", "icarl th", "ft raw", "ft th"]
    assert small[:2] == ["500", "toy"]
    expected = 50 * sum(accuracy_of(tmp_path / "0.parquet", state) for state in (1, 2))
    assert large[:5] == ["1000", "toy", "-", "-", f"{expected:.1f}"]
    assert large[5].startswith("**")  # th undoes the bias towards new classes


@pytest.mark.slow
def test_lis_layout_fits_its_methods_only_on_runs_without_their_own(calib, tmp_path):
    changes = [{}, {"dataset": "eurosat"}, {"entropy": 0.1}, {"calibrate": "vs+rc"}]
    for n, change in enumerate(changes):
        write_run(tmp_path / f"{n}.parquet", LI | change, draw=n, seed=0)
    write_run(tmp_path / "joint.parquet", LI, draw=9, states=1, seed=0, learner="joint")
    tables = dict(markdown_tables(calib, tmp_path, "--tables"))
    header, *rows = tables["Accuracy (%)"]
    assert header == ["learner", "method", "mnist", "eurosat"]
    assert [row[0] for row in rows if row[0]] == ["joint", "replay", "replay+HR"]
    offline = ["raw", "ts", "vs", "ms", "ts+rc", "vs+rc", "ms+rc"]
    assert [row[1] for row in rows] == [*offline[:4], *offline, "loop:vs+rc", "raw"]
    old_rows = {row[1]: row[2] for row in tables["Old-class rows used"]}
    assert (old_rows["ts"], old_rows["ts+rc"], old_rows["loop:vs+rc"]) == ("0", "16", "16†")  # 40% of 2 x 20


def test_aggarwals_baselines_stand_uncalibrated_unless_asked(calib, run, tmp_path):
    other = write_run(tmp_path / "lucir.parquet", AGGARWAL, draw=5, seed=0, learner="lucir")
    (_, (header, _)), *_ = markdown_tables(calib, run, other, "--tables")
    assert header[2:5] == ["lucir raw", "ft raw", "ft iso"]
    (_, (header, _)), *_ = markdown_tables(calib, other, "--tables", "-m", "aggarwal")
    assert header[2:4] == ["lucir raw", "lucir iso"]


@pytest.mark.slow
def test_mixed_runs_get_both_layouts_and_their_own_methods(calib, run, tmp_path):
    other = write_run(tmp_path / "li.parquet", LI, draw=5, seed=0)
    headers = [lines[0][:3] for _, lines in markdown_tables(calib, run, other, "--tables")]
    assert ["memory", "data set", "ft raw"] in headers
    assert ["learner", "method", "mnist"] in headers


def test_nothing_is_fitted_once_any_input_is_calibrated(calib, run, tmp_path):
    calib("apply", "-m", "ts", run, "-o", tmp_path / "ts.parquet")
    (_, (header, _)), *_ = markdown_tables(calib, run, tmp_path / "ts.parquet", "--tables")
    assert header[2:] == ["ft raw", "ft ts"]


@pytest.mark.parametrize(
    ("metric", "values", "marks"),
    [
        ("accuracy", [0.5, 0.7, None, 0.700001], [False, True, False, True]),
        ("ece", [0.2, 0.1], [False, True]),
        ("nll", [np.inf, 3.0], [False, True]),
        ("accuracy", [0.5, 0.5], [False, False]),
    ],
)
def test_the_best_value_is_marked(metric, values, marks):
    assert [cell.best for cell in Quantity.of(metric).ranked([Estimate.of([v]) for v in values])] == marks


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags", [[], ["--tables", "--intervals"], ["--published"], ["--per-state", "--diagram"]]
)
def test_a_dozen_methods_fit_eighty_columns(calib, seeds, tmp_path, flags):
    long = write_run(tmp_path / ("long-name-" * 12) / "logits.parquet", draw=7)
    methods = "raw,iso,pl,th,mb,bic,ts,vs,svs,ts+rc,vs+rc,th+ts+mem"
    out = calib("report", *seeds[:2], long, "-m", methods, *flags).out
    assert max(map(len, out.splitlines())) <= 80
    assert set(methods.split(",")) <= set(out.split())


def test_csv_holds_what_json_does(calib, run):
    records = calib("report", run, "-m", "raw,th", "--format", "json").json
    rows = list(csv.DictReader(io.StringIO(calib("report", run, "-m", "raw,th", "--format", "csv").out)))
    assert rows == [{key: "" if v is None else str(v) for key, v in record.items()} for record in records]


def test_aggarwals_figures_stand_under_the_matching_row(calib, tmp_path):
    path = write_run(tmp_path / "a.parquet", AGGARWAL, seed=0, dataset="ilsvrc", memory=5000, network="small")
    (_, (_, ours, theirs)), *_ = markdown_tables(calib, path, "--published", "-m", "raw,th,ts")
    assert ours[:3] == ["5000", "ilsvrc", "ours"]
    assert theirs == ["", "", "paper", "38.7", "**45.0**", "-"]  # their Table 2
    out = calib("report", path, "--published", "-m", "raw", "--format", "markdown").out
    assert "network small, not resnet18" in out
    assert "Aggarwal et al., Tables 2 to 5" in out
    assert "another data set" not in out


def test_lis_calibrated_figures_stand_beside_the_loop_and_not_the_offline_fit(calib, tmp_path):
    write_run(tmp_path / "a.parquet", LI, seed=0)
    write_run(tmp_path / "b.parquet", LI, draw=1, seed=0, calibrate="ts+rc")
    (_, (header, *rows)), *_ = markdown_tables(calib, tmp_path, "--published", "-m", "raw,ts+rc")
    assert header[2:] == ["mnist ours", "mnist paper"]
    theirs = {row[1]: row[3] for row in rows[:-1]}
    assert (theirs["raw"], theirs["ts+rc"], theirs["loop:ts+rc"]) == ("90.97 ± 0.66", "-", "93.87 ± 0.81")
    records = calib("report", tmp_path, "--published", "-m", "raw", "--format", "json").json
    assert [r["accuracy"] for r in records if r["published"] and r["learner"] == "replay+HR"] == [0.9071]
    write_run(tmp_path / "c.parquet", LI, draw=2, seed=0, calibrate="ts+rc", calibrator_fit="paper")
    (_, (_, *rows)), *_ = markdown_tables(calib, tmp_path, "--published", "-m", "raw")
    theirs = {row[1]: row[3] for row in rows[:-1]}
    assert (theirs["loop:ts+rc"], theirs["loop:ts+rc (paper's fit)"]) == ("-", "93.87 ± 0.81")


@pytest.mark.parametrize("dataset", ["mnist", "cifar100", "eurosat", "atari", "ilsvrc"])
def test_the_papers_settings_agree_with_their_presets(dataset):
    about = description("aggarwal" if dataset == "ilsvrc" else "li")
    stated = about["settings"] | (
        about["learner"]["ft"] if dataset == "ilsvrc" else about["dataset"][dataset]
    )
    preset = {"imbalance": "none"} | presets.load(presets.default_for(dataset)).values(dataset, "ft")
    assert {key: preset[key] for key in stated if key != "bins"} | {"bins": stated["bins"]} == stated


@pytest.mark.skipif(shutil.which("pdflatex") is None, reason="needs pdflatex")
def test_the_latex_compiles_and_fits_a_page_of_one_column_or_two(calib, seeds, hostile, tmp_path):
    reports = [
        [*seeds, "--published", "--intervals"],
        [*hostile, "--tables", "-m", "raw,th"],
        [*hostile, "--rows", "learner,method", "-m", "raw,th", "--caption", " ".join(HOSTILE)],
        [*seeds, "--columns", "method", "--metrics", "all", "-m", "raw,th"],
        [seeds[0], "--matrix"],
        [*seeds, "--rows", "method", "--metrics", "accuracy,ece,nll", "-m", "raw,th"],
        [*hostile, "--per-state", "-m", "raw,th,ts"],
    ]
    body = "\\clearpage\n".join(calib("report", *arguments, "--format", "latex").out for arguments in reports)
    assert body.count("\\toprule") > 6
    assert {*re.findall(r"begin\{(table\*?)\}", body)} == {"table", "table*"}
    preamble = "\\documentclass{article}\\usepackage{booktabs}\\begin{document}\n"
    two_columns = "\\clearpage\\textwidth=455pt\\columnsep=17pt\\twocolumn\n"  # as narrow as ACL's
    (tmp_path / "t.tex").write_text(preamble + body + two_columns + body + "\\end{document}\n")
    command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=nonstopmode", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    assert not re.findall(r"Overfull.*|Float too large.*", done.stdout)


def test_an_unfinished_run_is_not_ranked_in_a_papers_layout(calib, tmp_path):
    (part := part_path(tmp_path / "bic", 0)).parent.mkdir(parents=True)
    write_run(part, AGGARWAL, draw=1, states=1, seed=0, learner="bic")
    for draw, learner in ((2, "ft"), (6, "lucir")):
        write_run(tmp_path / learner / "logits.parquet", AGGARWAL, draw=draw, seed=0, learner=learner)
    assert accuracy_of(part, 0) > max(accuracy_of(tmp_path / "ft/logits.parquet", n) for n in (1, 2))
    (_, (header, row)), *_ = markdown_tables(
        calib, tmp_path, "--tables", "-m", "raw", "--metrics", "accuracy"
    )
    marked = [name for name, cell in zip(header, row, strict=True) if "**" in cell]
    assert [name.split()[0] for name in marked] in (["ft"], ["lucir"])


def test_several_folders_are_announced_together(calib, tmp_path):
    for seed in range(2):
        write_run(tmp_path / str(seed) / "logits.parquet", AGGARWAL, seed=seed, draw=seed)
    assert re.findall(r"Found \d", calib("report", tmp_path / "0", tmp_path / "1").err) == ["Found 2"]
