"""Names stay text, whatever they would mean in a format."""

import csv
import io
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.text import Text

from calib_cli import Recorder
from calib_cli.escaping import latex_text, markdown_text
from calib_cli.main import run
from calib_cli.notices import printable
from calib_cli.reports.plots import svg
from calib_cli.reports.plots.figure import plot_style, to_bytes, to_figure
from calib_cli.reports.plots.model import Axis, Chart, Look, Panel
from calib_cli.reports.printing import print_records
from tests.reports.runs import HOSTILE, write_run


@pytest.mark.parametrize("flags", [[], ["--tables", "--diagram"], ["--rows", "dataset,learner"]])
def test_terminal(calib, hostile, flags):
    out = calib("report", *hostile, "-m", "raw", *flags).out
    assert "\x1b" not in out
    assert all(printable(name).replace("/", "") in out.replace("/", "") for name in HOSTILE)


STEERING = "\x1b[2J\x9b\u202e\r\n"


@pytest.fixture(scope="module")
def steering(tmp_path_factory):
    """A run with control characters in its name, its settings, its classes, a column's name and its cells."""
    rng, labels = np.random.default_rng(0), np.arange(40) % 2
    run = {"learner": f"a{STEERING}b", "dataset": f"c{STEERING}d", "key\x1b[2j": STEERING, "seed": 0}
    columns = {f"by{STEERING}x": [f"g{STEERING}{n // 20}" for n in range(40)], f"w{STEERING}x": 1 + labels}
    path = tmp_path_factory.mktemp("steering") / "f\x1b[2J.parquet"
    with Recorder(path, run=run, class_names=[f"{n}{STEERING}z" for n in "xy"]) as recorder:
        recorder.add(logits=rng.normal(size=(40, 2)), labels=labels, extras=columns)
    return path


@pytest.mark.parametrize("format_", ["table", "markdown", "latex", "csv", "json"])
@pytest.mark.parametrize(
    "flags",
    [
        ["report", "--diagram", "--matrix"],
        ["report", "--rows", "key\x1b[2j", "--columns", "group"],
        ["compare", "-m", "raw,raw"],
    ],
    ids=["plain", "shaped", "compare"],
)
def test_no_text_of_the_users_steers_the_terminal(steering, capsys, monkeypatch, flags, format_):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    monkeypatch.setenv("NO_COLOR", "1")
    flags = [flag for flag in flags if flag != "--diagram" or format_ == "table"]
    columns = ["--by", f"by{STEERING}x", "--weight-column", f"w{STEERING}x"]
    assert run([*flags, str(steering), *columns, "--format", format_]) == 0
    out, err = capsys.readouterr()
    assert all(line.isprintable() for line in (out + err).split("\n"))
    assert not any(line.startswith("x ") for line in out.split("\n"))  # a heading's own line break


@pytest.mark.parametrize("flags", [[], ["--tables"]])
def test_csv(calib, hostile, tmp_path, flags):
    broken_line = write_run(tmp_path / "a.parquet", draw=9, learner="a\rb,c", seed=0)
    out = calib("report", *hostile, broken_line, "-m", "raw", "--format", "csv", *flags).out
    learners = {row["learner"] for row in csv.DictReader(io.StringIO(out, newline=""))}
    assert learners == {*HOSTILE, "'=1+1", "a\rb,c"} - {"=1+1"}


@pytest.mark.parametrize(
    ("name", "latex", "markdown"),
    [
        ("<b>x</b>", r"\textless{}b\textgreater{}x\textless{}/b\textgreater{}", "&lt;b&gt;x&lt;/b&gt;"),
        ("[red]", "{[}red{]}", r"\[red\]"),
        ("50%_a&b", r"50\%\_a\&b", r"50%\_a&amp;b"),
        ("$x$", r"\$x\$", r"\$x\$"),
        ("a|b\nc", r"a\textbar{}b\textbackslash{}nc", r"a\|b\\nc"),
        ("λ≥1\u20134", r"$\lambda$$\geq$1\textendash{}4", "λ≥1\u20134"),
        ("é猫--", r"\'{e}(U+732B)-{}-", "é猫--"),
    ],
)
def test_latex_and_markdown(name, latex, markdown):
    assert (latex_text(name), markdown_text(name)) == (latex, markdown)


def test_markdown_tables_use_the_escapes(calib, hostile):
    out = calib("report", *hostile, "-m", "raw", "--tables", "--format", "markdown").out
    assert all(markdown_text(name) in out for name in HOSTILE)
    assert "<b>" not in out


@pytest.mark.slow
def test_html(calib, hostile, tmp_path):
    class Reader(HTMLParser):
        def handle_starttag(self, tag, attrs):
            tags.add(tag)

        def handle_data(self, data):
            texts.add(data)

    tags, texts = set(), set()
    calib("report", hostile[0], "--html", tmp_path / "r.html")
    Reader().feed((tmp_path / "r.html").read_text("utf-8"))
    assert "b" not in tags
    assert {"<b>x</b>", "50%_a&b", "[red]"} <= texts


def chart_of(names):
    axis = Axis(names[0], 0, len(names), dict(enumerate(names)))
    return Chart([Panel(names[1], axis, axis, [])], [(Look("#000000"), name) for name in names], (8, 4))


def test_plots_neither_drop_a_name_nor_set_it_as_a_formula():
    names = [*HOSTILE, r"$\nonsense{$"]
    with plot_style():
        figure = to_figure(chart_of(names), names[-1])
        to_bytes(figure, "png")
    assert {text.get_text() for text in figure.legends[0].texts} == set(map(printable, names))
    assert not any(text.get_parse_math() for text in figure.findobj(Text) if "$" in text.get_text())


def test_the_plots_of_the_page_keep_names_as_text():
    names = ['"><script>', *HOSTILE]
    tree = ElementTree.fromstring(f"<body>{svg.to_html(chart_of(names))}</body>")
    assert {element.tag for element in tree.iter()} == {"body", "div", "p", "svg", "path", "text", "ul", "li"}
    assert {element.text for element in tree.iter("text")} == set(map(printable, names))


@pytest.mark.slow
def test_plot_files_stay_in_their_folder_and_apart(calib, tmp_path):
    for n, name in enumerate(["../a", "/a"]):
        write_run(tmp_path / f"{n}.parquet", draw=n, states=1, seed=0, learner=name)
    assert calib("report", tmp_path, "--plots", tmp_path / "out", "--plot-format", "svg").code == 0
    assert {path.relative_to(tmp_path).as_posix() for path in tmp_path.rglob("*reliability*")} == {
        "out/a.reliability.svg",
        "out/a.reliability.2.svg",
    }


def test_csv_on_a_terminal_cannot_steer_it(capsys, monkeypatch):
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    print_records([{"learner": "a\x1b[2J", "seed": 1}], "csv")
    assert capsys.readouterr().out == "learner,seed\na\\x1b[2J,1\n"
