"""The scripts and the notebook in examples/ run, and calib understands what they record."""

import json
import runpy
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import calib_cli

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"
ORDER = [4, 2, 7, 6, 0, 3, 5, 8, 9, 1]
needs_avalanche = pytest.mark.skipif(find_spec("avalanche") is None, reason="needs pip install avalanche-lib")


@pytest.mark.parametrize(
    "script", ["pytorch_loop.py", pytest.param("avalanche_recipe.py", marks=needs_avalanche)]
)
def test_an_example_records_a_run(calib, path, monkeypatch, script):
    monkeypatch.setenv("WANDB_MODE", "disabled")  # Avalanche imports wandb
    runpy.run_path(str(EXAMPLES / script))["main"](str(path))

    records = calib(
        "report", path, "--methods", "raw,th,ts+rc,nem,blend", "--per-state", "--format", "json"
    ).json
    accuracies = [record["accuracy"] for record in records if record["method"] == "raw"]
    expected = []
    for state, rows in pd.read_parquet(path).query("split == 'test'").groupby("state"):
        seen = np.array(ORDER[: 2 * state + 2])
        expected.append(np.mean(seen[np.stack(rows["logits"])[:, seen].argmax(axis=1)] == rows["label"]))
    assert len(records) == 25
    assert accuracies == pytest.approx(expected)
    assert min(accuracies) > 0.5


def test_a_hugging_face_classifier_is_served_with_calibs_probabilities(shared, tmp_path):
    from huggingface_hub import hf_hub_download

    script = runpy.run_path(str(EXAMPLES / "serve_banking77.py"))
    try:
        hf_hub_download(script["ENCODER"], "config.json")
    except OSError as error:
        pytest.skip(f"needs the Hugging Face hub: {error}")
    assert script["main"](shared / "data/text/banking77", tmp_path, intents=5, per_intent=30) < 1e-4
    assert calib_cli.load(tmp_path / "cal.json").n_features == 384
    assert calib_cli.report(tmp_path / "logits.parquet", ["bal"]).accuracy[0] > 0.7


def test_the_notebook_runs_and_shows_what_its_prose_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in json.loads((EXAMPLES / "digits.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    wrong, served = names["wrong"], names["served"]
    assert wrong[names["served_accepted"]].mean() < 0.02 < wrong.mean()
    assert served == pytest.approx(names["probabilities"], abs=1e-4)
    assert served.max(axis=1).mean() == pytest.approx(1 - wrong.mean(), abs=0.04)
