"""Decision rules and drift through report, fit and export."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import calib_cli
from tests.conftest import ROOT
from tests.made_up import overconfident, record_run, rewrite, rows_of

RULES = "--coverage", "0.8", "--max-error", "0.4"


def table(n_rows, seed):
    logits, labels = overconfident(n_rows, 3, seed)
    return pd.DataFrame(logits, columns=["logit_a", "logit_b", "logit_c"]).assign(
        label=np.array([*"abc"])[labels]
    )


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table(400, 0).to_csv("val.csv", index=False)
    table(300, 1).to_csv("test.csv", index=False)
    return tmp_path


@pytest.fixture
def costs(tmp_path):
    names = [f"c{k}" for k in range(6)]
    matrix = pd.DataFrame((1 - np.eye(6)) * np.arange(1, 7)[:, None], names, names).assign(abstain=0.6)
    matrix.to_csv(path := tmp_path / "costs.csv")
    return path, matrix


@pytest.mark.slow
def test_report_fit_export_and_python_agree(calib, run_file, costs):
    flags = "-m", "blend", "--rc-fraction", "1", "--rc", *RULES, "--costs", costs[0]
    saved = run_file.with_name("cal.json")
    *_, record = calib("report", run_file, *flags, "--per-state", "--format", "json").json
    assert calib("fit", run_file, *flags, "-o", saved).code == 0
    exported = calib("export", run_file, "--calibrator", saved, "--format", "jsonl").out
    assert calib("export", run_file, *flags, "--format", "jsonl").out == exported

    rows = pd.read_json(io.StringIO(exported), lines=True)
    truth, old = "c" + rows.label.astype(str), rows.label < 4
    covered = pd.Series([name in members for name, members in zip(truth, rows.prediction_set, strict=True)])
    wrong = rows.label != rows.prediction
    expected = {
        "mean_set_size": rows.prediction_set.map(len).mean(),
        "mean_cost": np.mean([costs[1].loc[cell] for cell in zip(truth, rows.action, strict=True)]),
    }
    for prefix, among in (("", old | ~old), ("old_", old), ("new_", ~old)):
        expected[f"{prefix}coverage"] = covered[among].mean()
        expected[f"{prefix}accepted"] = rows.accepted[among].mean()
        expected[f"{prefix}accepted_error"] = wrong[among & rows.accepted].mean()
    assert {key: record[key] for key in expected} == pytest.approx(expected)
    assert set(rows.action) > {"abstain"}

    stored = pd.read_parquet(run_file).query("state == 2 and split == 'test'")
    decided = calib_cli.load(saved).decide(np.stack(stored.logits), np.stack(stored.features))
    assert decided["action"].tolist() == rows.action.tolist()
    assert decided["accepted"].tolist() == rows.accepted.tolist()
    assert decided["prediction_set"].sum(axis=1).tolist() == rows.set_size.tolist()


@pytest.mark.slow
def test_no_test_label_reaches_a_rule_or_an_estimate(calib, run_file):
    def shuffle(frame):
        test = (frame.split == "test") & (frame.state == 2)
        frame.loc[test, "label"] = np.random.default_rng(0).permutation(frame.label[test])
        return frame.drop(columns="origin")

    flags = "-m", "blend", *RULES, "--prior", "estimate", "-o", "-"
    shuffled = rewrite(run_file, run_file.with_name("shuffled.parquet"), shuffle)
    assert calib("fit", shuffled, *flags).json == calib("fit", run_file, *flags).json


@pytest.mark.slow
def test_rules_keep_to_the_memory_unless_told_to_replay(calib, run_file):
    def drop(frame):
        return frame[(frame.split != "val") | frame.kept | (frame.origin == frame.state)]

    flags = "-m", "ts", "--coverage", "0.8", "-o", "-"
    within = calib("fit", run_file, *flags).json
    assert within["old_rows"] == 16
    assert calib("fit", rewrite(run_file, run_file.with_name("few.parquet"), drop), *flags).json == within
    assert calib("fit", run_file, *flags, "--rc", "--rc-fraction", "1").json["old_rows"] == 60
    assert calib("report", run_file, "--coverage", "0.8", "--rc", "--format", "json").json[0]["beyond_budget"]


@pytest.mark.slow
def test_a_method_that_reads_no_rows_can_replay_them_for_its_rules(calib, run_file):
    flags = "report", run_file, "-m", "th,th+rc", "--format", "json"
    found = [
        (r["method"], r["old_rows"], r["beyond_budget"]) for r in calib(*flags, "--coverage", "0.8").json
    ]
    assert [(name, beyond) for name, _, beyond in found] == [("th", False), ("th+rc", True)]
    assert found[0][1] < found[1][1]
    assert [record["method"] for record in calib(*flags).json] == ["th"]


@pytest.mark.parametrize("flags", [("--coverage", "0.8"), ("--prior", "estimate")])
def test_replayed_rows_are_owned_up_to_when_saved_too(calib, run_file, flags):
    method, saved = ("-m", "th+rc", "--rc-fraction", "1", *flags), run_file.with_name("cal.json")
    calib("fit", run_file, *method, "-o", saved)
    for source in (method, ("--calibrator", saved)):
        (record,) = calib("report", run_file, *source, "--format", "json").json
        assert (record["method"], record["old_rows"], record["beyond_budget"]) == ("th+rc", 60, True)


def test_no_row_is_accepted_as_a_class_before_it_arrives(calib, run_file):
    rule = "--max-error", "0.6", "--rc", "--rc-fraction", "1", "--accept-class"
    *earlier, last = calib("report", run_file, *rule, "c5", "--per-state", "--format", "json").json
    assert [(record["accepted"], record["accepted_error"]) for record in earlier] == [(0, None)] * 2
    exported = pd.read_csv(io.StringIO(calib("export", run_file, *rule, "c5").out))
    assert 0 < last["accepted"] == pytest.approx(exported.accepted.mean())
    assert "unknown class 'c9'" in calib("report", run_file, *rule, "c9").err


def test_without_old_rows_every_old_class_is_in_every_set(calib, tmp_path):
    path = record_run(tmp_path / "run.parquet", states=2, keep_val=False)
    result = calib("report", path, "--coverage", "0.9", "--prior", "estimate", "--format", "json")
    assert result.json[0]["old_coverage"] == 1
    assert "takes 9 validation rows of old classes, and there are 0" in result.err
    assert "+rc with --rc-fraction 1 would add 30" in result.err
    assert "--prior estimate does nothing" in result.err


def test_the_cut_is_fitted_without_each_row(calib, run_file, monkeypatch):
    from calib_cli.calibrators.temperature import Temperature

    sizes, fit = [], Temperature.fit
    monkeypatch.setattr(Temperature, "fit", lambda self, rows: sizes.append(len(rows)) or fit(self, rows))
    assert calib("fit", run_file, "-m", "ts", "--coverage", "0.8", "-o", "-").code == 0
    assert sizes == [30, 24, 24, 24, 24, 24]


@pytest.mark.slow
def test_rules_are_refused_rows_that_were_fitted_on(calib, run_file):
    saved = run_file.with_name("cal.json")
    calib("fit", run_file, "-m", "vs+rc", "-o", saved)
    (copy,) = calib("apply", run_file, "-m", "vs").paths
    for arguments in ((run_file, "--calibrator", saved), (copy,)):
        result = calib("report", *arguments, *RULES)
        assert (result.code, "fit" in result.err) == (2, True)
    other = record_run(run_file.with_name("other.parquet"), seed=1)
    assert calib("report", other, "--calibrator", saved, *RULES, "--format", "json").json[0]["coverage"] > 0.7


def test_a_plain_file_is_fitted_on_whole_and_known_again(calib, here):
    assert "Fitted ts on 400 rows" in calib("fit", "val.csv", "-m", "ts", "-o", "cal.json").err
    pd.read_csv("val.csv").sample(frac=1, random_state=0).to_parquet("shuffled.parquet")
    pd.concat([table(50, 2), table(400, 0), table(70, 3)]).to_csv("all.csv", index=False)
    said = {
        name: calib("report", name, "--calibrator", "cal.json").err
        for name in ("shuffled.parquet", "all.csv", "test.csv")
    }
    assert "fitted on these rows" in said["shuffled.parquet"]
    assert "fitted on these rows" in said["all.csv"]
    assert "fitted on" not in said["test.csv"]
    rule = "--calibrator", "cal.json", "--holdout", "0.5", "--coverage", "0.9"
    assert [calib("report", name, *rule).code for name in ("val.csv", "test.csv")] == [2, 0]


@pytest.mark.parametrize("is_fit_weighted", [True, False])
def test_fitted_rows_are_known_under_other_weights(calib, here, is_fit_weighted):
    (rows := table(400, 0).assign(weight=[0, 1, 2, 1] * 100)).to_csv("val.csv", index=False)
    pd.concat([rows.assign(split="val"), table(50, 1).assign(weight=1, split="test")]).to_csv(
        "both.csv", index=False
    )
    weighted = "--weight-column", "weight"
    fitting, scoring = (weighted, ()) if is_fit_weighted else ((), weighted)
    calib("fit", "val.csv", "-m", "ts", *fitting, "-o", "cal.json")
    saved = "--calibrator", "cal.json", *scoring
    assert "fitted on these rows" in calib("report", "val.csv", *saved).err
    assert "known not to have been fitted on" in calib("report", "both.csv", *saved, *RULES).err


def test_rows_that_are_called_test_are_never_fitted_on(calib, here):
    table(100, 0).assign(split="test").to_csv("named.csv", index=False)
    result = calib("fit", "named.csv", "-m", "ts", "-o", "cal.json")
    assert (result.code, "--holdout" in result.err) == (2, True)


def test_a_plain_parquet_file_is_fitted_on_whole(calib, here):
    logits, labels = overconfident(100, 3)
    pd.DataFrame({"logits": list(logits), "label": labels}).to_parquet("plain.parquet")
    assert calib("fit", "plain.parquet", "-m", "ts", "-o", "-").json["steps"][0]["rows"] == 100


def test_a_missed_gate_leaves_the_saved_calibrator(calib, run_file):
    saved = run_file.with_name("cal.json")
    assert calib("fit", run_file, "-m", "blend", "--gate", "accuracy>=0.6", "-o", saved).paths == [saved]
    good, (record,) = (
        saved.read_bytes(),
        calib("report", run_file, "--calibrator", saved, "--format", "json").json,
    )
    missed = calib("fit", run_file, "-m", "blend", "--max-ece", "0", "--gate", "coverage>=0.5", "-o", saved)
    assert (missed.code, missed.out, saved.read_bytes()) == (3, "", good)
    assert f"ECE {record['ece']:.6g} is above" in missed.err
    assert "coverage could not be computed" in missed.err


@pytest.mark.slow
def test_rows_without_labels_by_month(calib, here):
    table(2000, 6).to_csv("val.csv", index=False)
    calib("fit", "val.csv", "-m", "ts", "--coverage", "0.9", "-o", "cal.json")
    usual, skewed = table(1000, 4), table(3000, 5).query("label == 'a'")
    rows = pd.concat([usual.assign(date="2024-01-09"), skewed.assign(date="2024-02-11")])
    rows.drop(columns="label").to_csv("new.csv", index=False)
    flags = "report", "new.csv", "--calibrator", "cal.json", "--by", "date:month"
    january, february = calib(*flags, "--format", "json").json
    assert (january["prior_moved"], february["prior_moved"], january["accuracy"]) == (0, 1, None)
    assert february["estimated_shares"]["a"] > 0.95
    right = usual.iloc[:, :3].idxmax(axis=1).str[-1] == usual.label
    assert january["expected_accuracy"] == pytest.approx(right.mean(), abs=0.04)
    gated = calib(*flags, "--gate", "prior_moved<=0")
    assert (gated.code, "cannot see" in " ".join(gated.out.split())) == (3, True)
    assert "fitted for other class shares" in gated.err


def test_new_rows_take_the_names_of_their_calibrator(calib, here):
    risks = np.random.default_rng(0).beta(1, 4, 400)
    labels = np.where(np.random.default_rng(1).random(400) < risks, "yes", "no")
    pd.DataFrame({"score": risks, "label": labels}).to_csv("val.csv", index=False)
    pd.DataFrame({"score": risks}).to_csv("new.csv", index=False)
    assert calib("fit", "val.csv", "-m", "raw", "-o", "cal.json").code == 0
    line = "report", "new.csv", "--calibrator", "cal.json", "--format", "json"
    (usual,), (other,) = calib(*line).json, calib(*line, "--positive", "no").json
    assert (usual["positive"], other["positive"]) == ("yes", "no")
    assert usual["estimated_shares"]["yes"] == pytest.approx(np.mean(labels == "yes"))
    assert other["mean_predicted"] == pytest.approx(1 - risks.mean())


@pytest.mark.slow
def test_labelled_rows_can_be_gated_on_drift(calib, here):
    gate, rows = ("--gate", "prior_moved<=0"), table(600, 2)
    table(600, 3).query("label != 'a'").to_csv("moved.csv", index=False)
    rows.assign(split=["val", "test"] * 300).to_csv("both.csv", index=False)
    assert calib("fit", "both.csv", "-m", "ts", "-o", "cal.json", *gate).code == 0
    assert calib("report", "both.csv", "-m", "raw,ts", *gate).code == 0
    assert calib("report", "both.csv", *gate).code == 0
    assert calib("report", "test.csv", "--calibrator", "cal.json", *gate).code == 0
    missed = calib("report", "moved.csv", "--calibrator", "cal.json", *gate)
    assert (missed.code, "prior_moved 1 is above" in missed.err) == (3, True)


def test_a_saved_correction_is_known_to_be_stale(calib, here):
    val, test = table(400, 0), table(600, 1)
    skewed = test.query("label != 'a'").iloc[:, :3]
    calib_cli.fit("ts", val.iloc[:, :3].to_numpy(), val.label, class_names=[*"abc"]).adapt(
        skewed.to_numpy()
    ).save("cal.json")
    for rows, is_stale in ((skewed, False), (test.iloc[:, :3], True)):
        rows.to_csv("new.csv", index=False)
        said = calib("report", "new.csv", "--calibrator", "cal.json")
        assert (said.code, "a correction for other class shares" in said.err) == (0, is_stale)


@pytest.mark.slow
def test_an_estimate_with_a_saved_calibrator(calib, here):
    calib("fit", "val.csv", "-m", "ts", "-o", "cal.json")
    (skewed := table(1000, 5).query("label != 'c'")).to_csv("skewed.csv", index=False)
    flags = "skewed.csv", "--calibrator", "cal.json"
    (before,), (after,) = (
        calib("report", *flags, *more, "--format", "json").json for more in ((), ("--prior", "estimate"))
    )
    assert after["accuracy"] > before["accuracy"] + 0.05
    assert after["settings"] == "prior=estimate,saved"
    logits = skewed.iloc[:, :3].to_numpy()
    calib("export", *flags, "--prior", "estimate", "--what", "probabilities", "-o", "p.npy")
    assert np.load("p.npy") == pytest.approx(
        calib_cli.load("cal.json").adapt(logits).predict_proba(logits), abs=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["raw", "ts"])
def test_apply_writes_the_corrected_rows(calib, here, method):
    parts = table(400, 0).assign(split="val"), table(1000, 5).query("label != 'c'").assign(split="test")
    pd.concat(parts).to_csv("both.csv", index=False)
    (record,) = calib("report", "both.csv", "-m", method, "--prior", "estimate", "--format", "json").json
    logits, labels = rows_of(
        *calib("apply", "both.csv", "-m", method, "--prior", "estimate").paths, 0, "test"
    )
    assert record["prior_moved"] == 1
    assert (logits.argmax(axis=1) == labels).mean() == pytest.approx(record["accuracy"])


def test_a_corrected_copy_is_not_corrected_again(calib, here):
    parts = table(400, 0).assign(split="val"), table(600, 5).query("label != 'c'").assign(split="test")
    pd.concat(parts).to_csv("both.csv", index=False)
    (copy,) = calib("apply", "both.csv", "-m", "raw", "--prior", "estimate").paths
    for flags in (("--prior", "estimate"), RULES):
        result = calib("report", copy, *flags)
        assert (result.code, "corrected for estimated class shares" in result.err) == (2, True)
    assert calib("report", copy).code == 0


def test_a_calibrator_without_a_baseline_takes_one_from_the_file(calib):
    frozen = ROOT / "tests/frozen/format-1"
    flags = "--calibrator", frozen / "calibrators/blend.json", "--prior", "estimate", "--format", "json"
    assert calib("report", frozen / "logits.parquet", *flags).json[0]["prior_moved"] == 0


def test_the_rules_have_intervals(calib, here):
    calib("fit", "val.csv", "-m", "ts", "--coverage", "0.8", "--max-error", "0.2", "-o", "cal.json")
    (record,) = calib(
        "report", "test.csv", "--calibrator", "cal.json", "--intervals", "--format", "json"
    ).json
    for key, n_rows in (("coverage", 300), ("accepted_error", 300 * record["accepted"])):
        error = np.sqrt(record[key] * (1 - record[key]) / n_rows)
        assert record[f"{key}_high"] - record[f"{key}_low"] == pytest.approx(2 * 1.96 * error, rel=0.2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("report test.csv --coverage 90", "between 0 and 1"),
        ("report test.csv --coverage 0.9", "at least 9 labelled validation rows"),
        ("report test.csv --set-score aps", "--coverage 0.9"),
        ("report test.csv --prior estimate", "--holdout"),
        ("fit val.csv --max-error 0.1 --accept-class z -o -", "unknown class 'z'"),
        ("fit val.csv --prior estimate -o -", "--calibrator FILE --prior estimate"),
        ("fit val.csv --max-ece 0.1 -o -", "--holdout 0.5"),
        ("fit val.csv --by label -o -", "how to measure a gate"),
        ("export test.csv --with all -o p.npy", "no room"),
        ("export test.csv --with country", "unknown column 'country'"),
    ],
)
def test_bad_input(calib, here, line, cause):
    result = calib(*line.split())
    assert (result.code, cause in result.err) == (2, True), result.err


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved["rules"]["sets"]["cuts"].pop(),
        lambda saved: saved["rules"]["sets"].update(score="top"),
        lambda saved: saved["rules"]["abstention"].update(only=3),
        lambda saved: saved["rules"]["abstention"].update(threshold=float("nan")),
        lambda saved: saved["rules"]["costs"]["matrix"].pop(),
        lambda saved: saved["rules"].update(veto={}),
        lambda saved: saved["baseline"].update(shares=[0, 1, 0]),
        lambda saved: saved["fitted_rows"].update(n_rows=0),
    ],
)
def test_damaged_rules_are_refused(tmp_path, damage):
    fitted = calib_cli.fit("ts", *overconfident(50, 3), coverage=0.9, max_error=0.5, costs=1 - np.eye(3))
    fitted.save(path := tmp_path / "cal.json")
    damage(saved := json.loads(path.read_text()))
    path.write_text(json.dumps(saved))
    with pytest.raises(calib_cli.InputError, match="damaged"):
        calib_cli.load(path)


def test_only_a_calibrator_with_rules_takes_the_new_format(tmp_path):
    for rules, version in (({}, 1), ({"coverage": 0.999, "max_error": 0.001}, 2)):
        calib_cli.fit("ts", *overconfident(50, 3), **rules).save(path := tmp_path / "cal.json")
        assert json.loads(path.read_text())["format"] == version
    decided = calib_cli.load(path).decide([[9, 0, 0]])  # with limits that 50 rows leave infinite
    assert (decided["prediction_set"].all(), decided["accepted"].any()) == (True, False)


def test_the_interval_of_the_mean_cost_allows_for_the_dearest_mistake(tmp_path):
    """Of 100 rows without a mistake, the rule of three leaves room for about 3 that cost 1,000."""
    labels = np.arange(100) % 2
    rows = pd.DataFrame({"logit_0": 10.0 - 20 * labels, "logit_1": 20 * labels - 10.0, "y_true": labels})
    (costs := tmp_path / "costs.csv").write_text("true,0,1\n0,0,1\n1,1000,0\n")
    record = calib_cli.report(rows, costs=costs, intervals=True).iloc[0]
    assert record.mean_cost == 0
    assert 20 < record.mean_cost_high < 50
