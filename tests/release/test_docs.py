"""The reference pages' commands run, their links lead somewhere, and the list of flags matches --help."""

import re
import runpy
import shutil

import numpy as np
import pytest

import calib_cli
from tests.conftest import ROOT
from tests.made_up import overconfident
from tests.release import reference
from tests.release.reading import blocks, command_lines, follow

PAGES = sorted(
    page
    for pattern in ("*.md", "docs/**/*.md", "benchmarks/**/*.md", "sample_data/*.md")
    for page in ROOT.glob(pattern)
)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["format", "methods", "pipelines", "python", "serving", "sweeps"])
def test_a_page_runs(clone, name):
    assert follow(ROOT / f"docs/{name}.md").steps


@pytest.mark.slow
def test_the_reports_page_runs(clone):
    """It speaks of the reader's own run."""
    (clone / "runs").mkdir()
    for folder in (clone, clone / "runs"):
        shutil.copy(clone / "sample_data/logits.parquet", folder)
    follow(ROOT / "docs/reports.md")
    assert "\\begin{tabular}" in (clone / "table.tex").read_text()


@pytest.mark.slow
def test_the_importing_page_runs(clone):
    """It speaks of the reader's own files, so they are made up first."""
    logits, labels = overconfident(400, 20)
    for name in ("z", "vz", "state0", "state1"):
        np.save(f"{name}.npy", logits)
    for name in ("y", "vy"):
        np.save(f"{name}.npy", labels)
    for name in ("test_0", "test_1", "val_0", "val_1"):
        width = 10 * (1 + int(name[-1]))
        np.savez(f"{name}.npz", logits=logits[labels < width, :width], labels=labels[labels < width])
    np.savetxt("order.txt", np.arange(20)[::-1], fmt="%d")
    header = ",".join(["label", *(f"logit_{column}" for column in range(20))])
    np.savetxt("predictions.csv", np.column_stack([labels, logits]), "%g", ",", header=header, comments="")
    assert follow(ROOT / "docs/importing.md").steps == 4


@pytest.mark.parametrize("method", ["ts", "sms", "th+vs", "bal", "nem", "blend", "auto"])
def test_a_saved_calibrator_is_applied_without_calib(tmp_path, method):
    logits, labels = overconfident(600, 5)
    features = np.random.default_rng(0).normal(np.eye(5, 7)[labels])
    about = {"counts": [5, 4, 3, 2, 1], "train_features": features, "train_labels": labels}
    fitted = calib_cli.fit(method, logits, labels, features=features, **about)
    fitted.save(tmp_path / "cal.json")
    apply = runpy.run_path(ROOT / "examples/without_calib.py")["apply"]
    found = apply(tmp_path / "cal.json", logits, features)
    assert found == pytest.approx(fitted.predict_proba(logits, features), abs=1e-5)


@pytest.mark.slow
def test_the_readmes_table_is_what_its_command_prints(calib, clone):
    (shown,) = blocks(ROOT / "README.md", "console")
    command, *expected = shown.splitlines()
    printed = calib(*command.split()[2:]).out
    assert all(line in printed for line in expected)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_flags_exist_and_links_lead_somewhere(page):
    commands = reference.commands()
    for name, rest in re.findall(r"\bcalib ([a-z]+)([^|)'#\n]*)", "\n".join(command_lines(page))):
        known = {flag for p in commands[name].params for flag in (*p.opts, *p.secondary_opts)}
        assert set(re.findall(r"(?<= )--?[a-z][\w-]*", rest)) <= known, rest
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


def test_the_reference_is_current():
    assert reference.PAGE.read_text() == reference.render(), "run: python -m tests.release.reference"


def test_no_summary_is_cut_short_in_the_list_of_commands(calib, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert "..." not in calib("--help").out.partition("Commands:")[2]
