"""What `calib.fit` takes as a method, and what its result predicts and shows."""

import json
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import calib_cli
from tests.made_up import overconfident

LOGITS, LABELS = overconfident(400, 3, dtype=np.float64)
NAMES = ["cat", "dog", "eel"]
TOP = LOGITS.argmax(axis=1)


@pytest.mark.parametrize(
    ("classes", "class_names", "without_rows"),
    [
        (NAMES, None, None),
        (["eel", "cat", "dog"], ["eel", "cat", "dog"], 1),
        ([0, 1, 2], NAMES, None),
        ([0, 1, 2], NAMES, 2),
        ([1, 2, 3], [1, 2, 3], 1),
        ([1, 2, 3], None, None),
        ([1, 2, 3], NAMES, 1),
        ([3, 4, 9], [3, 4, 9], 2),
        (["0", "1", "2"], None, 2),
    ],
)
def test_it_predicts_in_the_terms_of_its_labels(tmp_path, classes, class_names, without_rows):
    rows, expected = np.not_equal(LABELS, without_rows), np.array(classes)[TOP].tolist()
    labels = pd.Series(np.array(classes)[LABELS[rows]])
    fitted = calib_cli.fit("ts", LOGITS[rows], labels, class_names=class_names)
    fitted.save(path := tmp_path / "cal.json")
    assert fitted.predict(LOGITS).tolist() == calib_cli.load(path).predict(LOGITS).tolist() == expected


def test_one_hot_labels_are_names_only_under_headings():
    one_hot = np.eye(3)[LABELS]
    assert np.array_equal(calib_cli.fit("ts", LOGITS, one_hot, class_names=NAMES).predict(LOGITS), TOP)
    fitted = calib_cli.fit("ts", LOGITS, pd.DataFrame(one_hot, columns=NAMES), class_names=NAMES)
    assert np.array_equal(fitted.predict(LOGITS), np.array(NAMES)[TOP])


@pytest.mark.parametrize("classes", [[-1, 1], [False, True], ["no", "yes"]])
def test_a_lone_score_predicts_either_label(classes):
    scores, labels = LOGITS[:, 1] - LOGITS[:, 0], np.array(classes)[LABELS % 2]
    assert calib_cli.fit("ts", scores, labels).predict([-9.0, 9.0, 8.0]).tolist() == [*classes, classes[1]]


def test_one_from_the_command_predicts_names_and_one_saved_without_labels_indices(calib, tmp_path):
    table, saved = tmp_path / "val.csv", tmp_path / "cal.json"
    frame = pd.DataFrame(LOGITS, columns=[f"logit_{name}" for name in NAMES])
    frame.assign(label=np.array(NAMES)[LABELS]).to_csv(table, index=False)
    calib("fit", table, "-m", "temperature", "-o", saved)
    assert np.array_equal(calib_cli.load(saved).predict(frame), np.array(NAMES)[TOP])
    document = json.loads(saved.read_text())
    assert document["method"] == document["steps"][0]["name"] == "ts"
    del document["crc32"], document["class_labels"]
    saved.write_text(json.dumps(document))
    assert np.array_equal(calib_cli.load(saved).predict(frame), TOP)
    saved.write_text(json.dumps(document | {"class_labels": ["cat"]}))
    with pytest.raises(calib_cli.InputError, match="damaged"):
        calib_cli.load(saved)


def test_printed_it_shows_its_steps_and_rules():
    fitted = calib_cli.fit("th+ts", LOGITS, LABELS, counts=[5, 6, 7], class_names=NAMES, coverage=0.9)
    text, temperature = " ".join(str(fitted).split()), fitted.diagnostics[1]["details"]["temperature"]
    assert text.startswith("Calibration: th+ts Input Logits of 3 classes (cat, dog, eel).")
    assert "Fitted on 400 rows; loss" in text
    assert f"T = {temperature:.5g}" in text
    assert "hold the true class at least 90%" in text
    assert "corrected confidence (NLL -" in repr(calib_cli.fit("auto", LOGITS, LABELS))


def test_it_shows_a_label_shift_and_the_rules_that_lapse_with_it():
    rules = {"max_error": 0.3, "false_alarms": 0.1, "min_recall": 0.8, "positive": 1}
    fitted = calib_cli.fit("vs", LOGITS, LABELS, **rules)
    adapted = " ".join(str(fitted.adapt(LOGITS[LABELS == 0].repeat(5, axis=0))).split())
    assert "shares have moved" in adapted
    for lapse in ("No row is accepted", "Every row is flagged", "No row is flagged as unknown"):
        assert lapse in adapted
        assert lapse not in str(fitted)


def test_class_names_stay_text():
    names = ["<b>R&D</b>", "$5 to $9", "\x1b[31m"]
    fitted = calib_cli.fit("ts", LOGITS, LABELS, class_names=names, min_recall=0.5, positive=names[0])
    table = ElementTree.fromstring(fitted._repr_html_())
    assert {element.tag for element in table.iter()} == {"table", "tr", "th", "td"}
    assert "".join(table.itertext()).count(names[0]) == 2
    assert "\x1b" not in str(fitted)


@pytest.mark.parametrize("scores", [LOGITS, LOGITS.tolist(), pd.DataFrame(LOGITS)], ids=type)
def test_a_call_without_a_method_is_shown_the_right_one(scores):
    with pytest.raises(calib_cli.InputError, match=r'as in calib.fit\("auto", logits, labels\)') as error:
        calib_cli.fit(scores, LABELS)
    assert len(str(error.value)) < 200


@pytest.mark.parametrize(("alias", "name"), [("isotonic", "iso"), ("sigmoid", "pl"), ("platt", "pl")])
def test_scikit_learns_names_fit_on_held_out_rows_though_there_are_train_rows(alias, name):
    plain = calib_cli.fit(name, LOGITS, LABELS)
    fitted = calib_cli.fit(alias, LOGITS, LABELS, train_logits=9 * LOGITS[:99], train_labels=LABELS[:99])
    assert np.array_equal(fitted.predict_proba(LOGITS), plain.predict_proba(LOGITS))
    assert (fitted.method, calib_cli.fit(alias, LOGITS, LABELS).method) == (f"{name}+mem", name)


def test_aliases_in_chains_and_settings(calib, run_file):
    def report(methods):
        return calib("report", run_file, "-m", methods, "--format", "json").json

    usual = report("iso,iso+mem,th+ts+rc,pl+rc,ts+current+pl+mem")
    assert report("iso,isotonic,th+temperature+rc,platt+rc,temperature+sigmoid") == usual
    with pytest.raises(calib_cli.InputError, match="ts: unknown setting 'nothing'"):
        calib_cli.fit("ts", LOGITS, LABELS, settings={"temperature.nothing": 1})
