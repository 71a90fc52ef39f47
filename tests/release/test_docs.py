"""The docs' commands run, their links lead somewhere, and the reference matches --help."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import ROOT
from tests.made_up import overconfident
from tests.release import reference

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), ROOT / "sample_data/README.md"]
# These need a data set, a cluster or an installation, so only their flags are checked.
NOT_RUN = re.compile(
    r"ilsvrc|--download|torchrun|sbatch|dask |--scheduler|--jobs|pip |make |git |source |cd |runs/lucir"
)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def command_lines(page):
    return [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """The files of a clone that the docs use."""
    for folder in ("sample_data", "grids"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("logits.*.parquet"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "README.md",
        *(f"docs/{n}.md" for n in ("format", "methods", "pipelines", "reports", "sweeps", "training")),
    ],
)
def test_the_commands_run(calib, clone, name):
    if name == "docs/reports.md":  # it speaks of the reader's own run
        (clone / "runs").mkdir()
        for folder in (clone, clone / "runs"):
            shutil.copy(clone / "sample_data/logits.parquet", folder)
        calib("apply", "-m", "th", "logits.parquet")
    lines = [line for line in command_lines(ROOT / name) if not NOT_RUN.search(line)]
    assert lines
    for line in lines:
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line], stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode in ((0, 3) if "--max-ece" in line else (0,)), f"{line}\n{done.stderr}"


@pytest.mark.slow
def test_the_importing_page_runs(calib, clone):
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
    for line in command_lines(ROOT / "docs/importing.md"):
        result = calib(*shlex.split(line)[1:])
        assert result.code == 0, f"{line}\n{result.err}"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["groups", "multi-label"])
def test_the_guides_to_groups_and_labels_run(calib, shared, clone, name):
    adult, ecg = shared / "data/tables/adult_scores.csv", shared / "data/multilabel/ribeiro_ecg.npz"
    for source, copy in ((adult, "adult_scores.csv"), (adult, "new.csv"), (ecg, "ecg.npz")):
        shutil.copy(source, copy)
    np.savez("new.npz", probs=np.load(ecg)["probs"][:5])
    for line in command_lines(ROOT / f"docs/{name}.md"):
        result = calib(*shlex.split(line)[1:])
        assert result.code == 0, f"{line}\n{result.err}"


@pytest.mark.slow
def test_the_python_page_runs(clone):
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(blocks(ROOT / "docs/python.md", "python"))],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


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
