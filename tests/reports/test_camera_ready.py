"""A paper's own names and captions, and nothing of calib's that a reader has no use for."""

import re

import pytest

from tests.reports.runs import AGGARWAL, markdown_tables, write_run


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    path = tmp_path_factory.mktemp("ours") / "kd.parquet"
    return write_run(path, AGGARWAL, draw=7, seed=0, learner="ideas:KD", plugin_digests={"ideas": "ab"})


def renaming(*pairs):
    return [word for pair in pairs for word in ("--rename", pair)]


def test_renaming_changes_labels_and_nothing_else(calib, run, ours):
    flags = [run, ours, "-m", "raw,ts,ts+rc", "--rows", "learner,method", "--metrics", "last_accuracy,ece"]
    ((_, before),) = markdown_tables(calib, *flags)
    new = renaming("ideas:KD=Ours (T=2)", "ts=raw", "raw=ts", "toy=Toy", "last_accuracy=Last", "method=Fix")
    ((title, (header, *rows)),) = markdown_tables(calib, *flags, *new)
    assert (title, header) == ("Results: Toy, soft imbalance, memory 20", ["learner", "Fix", "Last", "ECE"])
    assert [row[:2] for row in rows[3:]] == [["Ours (T=2)", "ts"], ["", "raw"], ["", "raw+rc"]]
    assert [row[2:] for row in rows] == [row[2:] for row in before[1:]]


def test_a_label_with_a_setting_can_be_renamed_whole(calib, tmp_path):
    runs = [write_run(tmp_path / f"{n}.parquet", AGGARWAL, draw=n, seed=0, lr=n) for n in (1, 2)]
    (_, (header, _)), _ = markdown_tables(
        calib, *runs, "--tables", "-m", "raw", *renaming("ft lr=1=Slow", "ft=FT")
    )
    assert header[2:] == ["Slow raw", "FT lr=2 raw"]


@pytest.mark.parametrize(
    ("format_", "text"),
    [
        ("table", "=<b>\\1_"),
        ("csv", "'=<b>\\1_"),
        ("markdown", r"=&lt;b&gt;\\1\_"),
        ("latex", r"=\textless{}b\textgreater{}\textbackslash{}1\_"),
    ],
)
@pytest.mark.parametrize("command", ["report", "compare"])
def test_a_new_name_stays_text(calib, run, command, format_, text):
    out = calib(command, run, "-m", "raw,th", *renaming("th==<b>\\1_"), "--format", format_).out
    assert (text in out, re.search(r"\bth\b", out)) == (True, None)


def test_the_page_and_the_diagrams_have_the_new_names(calib, run, ours, tmp_path):
    new = renaming("ideas:KD=<i>Ours", "th=Prior")
    out = calib("report", run, ours, "-m", "raw,th", "--diagram", "--html", tmp_path / "r.html", *new).out
    page = (tmp_path / "r.html").read_text("utf-8")
    assert ("<i>Ours" in out, "<i>" in page, "&lt;i&gt;Ours</li>" in page) == (True, False, True)
    assert not re.findall(
        r"ideas:KD|(?<![<\w/])th\b", out + page[page.index("<body>") : page.index("<h2>Settings")]
    )


@pytest.mark.parametrize(
    ("pairs", "words"),
    [
        (["thh=T"], "Did you mean 'th'"),
        (["th"], "OLD=NEW"),
        (["th="], "OLD=NEW"),
        (["th=a", "th=b"], "twice"),
    ],
)
@pytest.mark.parametrize("command", ["report", "compare"])
def test_a_name_that_matches_nothing_stops_all_output(calib, run, tmp_path, command, pairs, words):
    flags = ["--html", tmp_path / "r.html", "--plots", tmp_path] if command == "report" else []
    outcome = calib(command, run, "-m", "raw,th", *flags, *renaming(*pairs))
    assert (outcome.code, outcome.out, [*tmp_path.iterdir()]) == (2, "", [])
    assert words in outcome.err


def test_a_caption_leaves_only_what_explains_a_mark(calib, run, tmp_path):
    other = write_run(tmp_path / "b.parquet", AGGARWAL, draw=1, seed=0, learner="bic", lr=1, kept=False)
    flags = ["-m", "raw,ts+rc", "--rows", "learner,method", "--caption", "Mine?", "--format", "latex"]
    outcome = calib("report", run, other, *flags)
    assert "\\caption{Mine?}\n" in outcome.out
    assert [note[:17] for note in re.findall(r"\\raggedright (.*)", outcome.out)] == [r"$^\dagger$ Fitted"]
    assert "also differ in lr" in outcome.err
    compared = calib("compare", run, "-m", "raw,th", *flags[4:], "--rename", "th=Ours").out
    assert ("\\caption{Mine?}\n" in compared, "A: raw & B: Ours" in compared) == (True, True)


@pytest.mark.parametrize("flags", [["--tables"], ["--rows", "learner"], ["--tables", "--format", "csv"]])
def test_no_internal_key_is_printed_and_its_runs_stay_apart(calib, run, ours, tmp_path, flags):
    changes = {"learner": "ideas:KD", "plugin_digests": {"ideas": "cd"}, "data_digest": "ef"}
    other = write_run(tmp_path / "b.parquet", AGGARWAL | changes, draw=8, seed=1)
    out = calib("report", run, ours, other, "-m", "raw", *flags, "--html", tmp_path / "r.html").out
    assert len({*re.findall(r"\(code (\w{6})\)", out)}) == 2
    assert "_digest" not in out + (tmp_path / "r.html").read_text("utf-8") + calib("inspect", other).out


def test_the_bootstraps_floor_is_no_figure(calib, run):
    assert calib("compare", run, "-m", "raw,th", "--metrics", "nll").out.count("]  < 0.001\n") == 1


def test_old_rows_are_shown_only_where_they_are_limited(calib, run, tmp_path):
    free = write_run(tmp_path / "a.parquet", kept=False)
    for flags in ([], ["--tables"]):
        said = [calib("report", path, "-m", "raw,ts+rc", *flags).out for path in (run, free)]
        assert [bool(re.search("memory|budget|old rows|Old-class", text)) for text in said] == [True, False]
