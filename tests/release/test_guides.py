"""Each guide does its job as written, and the end result is right."""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss

from tests.conftest import ROOT
from tests.made_up import overconfident
from tests.release.reading import follow

GUIDES = ROOT / "docs/guides"

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("clone")]


def test_calibrating_a_model(calib):
    random = np.random.default_rng(0)
    truth = softmax(random.normal(scale=4, size=(6000, 4)), axis=1)
    labels = random.multinomial(1, truth).argmax(axis=1)
    logits = 3 * np.log(truth)  # overconfident by a known temperature
    np.save("new_logits.npy", logits[:50])
    given = {"val_logits": logits[:3000], "val_labels": labels[:3000]}
    given |= {"test_logits": logits[3000:], "test_labels": labels[3000:]}
    found = follow(GUIDES / "calibrate.md", np=np, new_logits=logits[:50], **given).names["probabilities"]

    errors = np.abs(found - truth[:50])  # auto learns more than the one temperature
    assert (errors.mean() < 0.01, errors.max() < 0.08) == (True, True)
    np.testing.assert_allclose(np.load("probabilities.npy"), found, atol=1e-5)
    assert calib("report", "logits.parquet", "--max-ece", "0.05").code == 3


def test_a_model_that_gains_classes():
    random = np.random.default_rng(0)

    def month(classes):
        labels = random.choice([*classes, "oos"], 3000, p=[*[0.95 / len(classes)] * len(classes), 0.05])
        logits = 2 * random.normal(2.5 * (labels[:, None] == classes))
        rows = pd.DataFrame(softmax(logits, axis=1), columns=[f"prob_{name}" for name in classes])
        return rows.assign(label=labels, split=random.choice(["val", "test"], 3000))

    month(["billing", "refund", "delivery"]).to_csv("january.csv", index=False)
    classes = ["account", "billing", "delivery", "fraud", "refund"]
    month(classes).to_csv("february.csv", index=False)
    traffic = month(classes)
    traffic.filter(like="prob_").to_csv("traffic.csv", index=False)
    follow(GUIDES / "monthly.md")

    scores = {"logits": traffic.filter(like="prob_").to_numpy(np.float32)}
    served, accepted = onnxruntime.InferenceSession("cal.onnx").run(["probabilities", "accepted"], scores)
    assert (accepted != pd.read_csv("scored.csv").accepted).sum() <= 1
    assert accepted.mean() > 0.5
    assert (np.take(classes, served.argmax(axis=1)) != traffic.label)[accepted].mean() < 0.11


def test_a_risk_score(shared):
    rows = pd.read_csv(shutil.copy(shared / "data/tables/adult_scores.csv", ".")).query("split == 'test'")
    rows.drop(columns=["label", "split"]).to_csv("new.csv", index=False)
    done = follow(GUIDES / "risk-score.md")

    approved = pd.read_csv("scored.csv").accepted.to_numpy()
    assert (approved == done.names["approved"]).all()
    assert approved.mean() > 0.5
    assert rows[approved].groupby("sex").label.mean().max() < 0.011


def test_multi_label_data(shared):
    ecg = np.load(shutil.copy(shared / "data/multilabel/ribeiro_ecg.npz", "ecg.npz"))
    np.savez("new.npz", probs=ecg["probs"])
    names = follow(GUIDES / "multi-label.md").names

    exported = pd.read_csv("scored.csv").filter(like="prob_")
    np.testing.assert_allclose(exported, names["probabilities"], atol=1e-5)
    assert names["flagged"][ecg["labels"] == 1].mean() > 0.9


def test_a_papers_table(calib):
    for learner in ("ft", "icarl"):  # part of the guide's grid, without a process for each cell
        for seed in (0, 1):
            settings = ("--learner", learner, "--seed", seed, "--imbalance", "soft", "--epochs", 1)
            assert calib("train", "--dataset", "digits", "--device", "cpu", *settings).paths
    follow(GUIDES / "paper.md")

    table = Path("main.tex").read_text()
    assert all(text in table for text in ("Ours", "Fine-tuning", r"\pm", r"\label{tab:main}"))
    assert list(Path("figures").glob("*learners.pdf"))


def test_a_method_of_your_own(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for module in ("ideas", "smooth"):  # other tests have modules of these names
        monkeypatch.setitem(sys.modules, module, None)
        monkeypatch.delitem(sys.modules, module)
    report, *_, trained = follow(GUIDES / "own-method.md").printed
    assert ("ideas:Centre" in report, "auto" in trained) == (True, True)


def test_the_readmes_first_screen():
    logits, labels = overconfident(2000, 2)
    scores = pd.DataFrame(softmax(logits, axis=1), columns=["prob_cat", "prob_dog"])
    scores.assign(label=np.take(["cat", "dog"], labels)).to_csv("scores.csv", index=False)
    scores.to_csv("new.csv", index=False)
    given = {"val_logits": logits, "val_labels": labels, "test_logits": logits, "test_labels": labels}
    found = follow(ROOT / "README.md", **given).names["probabilities"]

    np.testing.assert_allclose(pd.read_csv("calibrated.csv").filter(like="prob_"), found, atol=0.01)
    assert log_loss(labels, found) < 0.9 * log_loss(labels, scores)
