"""--min-recall keeps its promise, and each rule keeps its own within each group."""

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

import calib_cli as calib

pytestmark = pytest.mark.filterwarnings("ignore::calib_cli.CalibWarning")


def risks(rng, n, shift=0.0):
    """Logits and labels. `shift` is what the logits fail to say."""
    z = rng.normal(-1, 2.5, n)
    return z, (rng.random(n) < expit(z + shift)).astype(int)


def test_the_threshold_is_the_order_statistic_of_the_binomial_test():
    z, y = risks(np.random.default_rng(0), 1000)
    missed = (binom.cdf(np.arange(y.sum()), y.sum(), 0.1) <= 0.05).sum() - 1
    flagged = calib.fit("raw", z, y, min_recall=0.9).decide(z)["flagged"]
    assert np.array_equal(flagged, z >= np.sort(z[y == 1])[missed])


@pytest.mark.parametrize(("method", "weighted"), [("raw", False), ("raw", True), ("pl", False)])
def test_recall_holds_in_95_of_100_draws(method, weighted):
    rng = np.random.default_rng(1)
    z_new, y_new = risks(rng, 20_000)
    weigh = (lambda z: 1 + 2 * expit(-z)) if weighted else np.ones_like
    recalls = []
    for _ in range(100):
        z, y = risks(rng, 600)
        fitted = calib.fit(method, z, y, min_recall=0.9, sample_weight=weigh(z))
        positives = z_new[y_new == 1]
        recalls.append(np.average(fitted.decide(positives)["flagged"], weights=weigh(positives)))
    assert np.mean(np.array(recalls) < 0.9) <= 0.08
    assert np.mean(recalls) < 0.96


def test_it_flags_no_more_than_mapie():
    control = pytest.importorskip("mapie.risk_control")
    z, y = risks(np.random.default_rng(2), 3000)
    controller = control.BinaryClassificationController(
        lambda x: np.column_stack([expit(-x[:, 0]), expit(x[:, 0])]), control.recall, 0.9, 0.95
    )
    theirs = controller.calibrate(z[:, None], y).predict(z[:, None]).astype(bool)
    ours = calib.fit("raw", z, y, min_recall=0.9).decide(z)["flagged"]
    assert not (ours & ~theirs).any()
    assert 0.9 < ours[y == 1].mean() > theirs[y == 1].mean() - 0.04


def test_too_few_positives_flag_every_row():
    z, y = risks(np.random.default_rng(3), 100)
    with pytest.warns(
        calib.CalibWarning, match=f"takes 59 positive validation rows, and there are {y.sum()}"
    ):
        assert calib.fit("raw", z, y, min_recall=0.95).decide(z - 50, kind="logits")["flagged"].all()


def test_the_class_to_look_for():
    rng = np.random.default_rng(4)
    y = rng.integers(3, size=900)
    z = rng.normal(size=(900, 3)) + 3 * np.eye(3)[y]
    with pytest.raises(calib.InputError, match="--positive"):
        calib.fit("ts", z, y, min_recall=0.9)
    flagged = calib.fit("ts", z, y, min_recall=0.9, class_names="abc", positive="c").decide(z)["flagged"]
    assert flagged[y == 2].mean() > 0.9 > 0.1 > flagged[y < 2].mean()


def two_groups(rng, n):
    """The smaller group's logits are weaker, and too low."""
    is_small = rng.random(n) < 0.25
    z, y = risks(rng, n)
    return np.where(is_small, z + rng.normal(-1.5, 2, n), z), y, np.where(is_small, "small", "large")


def test_each_rule_holds_within_each_group():
    rng = np.random.default_rng(5)
    z_new, y_new, g_new = two_groups(rng, 20_000)
    rules = {"coverage": 0.9, "max_error": 0.1, "min_recall": 0.9, "false_alarms": 0.1}

    def figures(decided, own):
        accepted, wrong = decided["accepted"] & own, decided["top"] != y_new
        return [
            decided["prediction_set"][own, y_new[own]].mean(),
            wrong[accepted].sum() / max(1, accepted.sum()),
            decided["flagged"][own & (y_new == 1)].mean(),
            decided["unknown"][own].mean(),
        ]

    draws = []
    for _ in range(40):
        z, y, g = two_groups(rng, 2000)
        decided = calib.fit("raw", z, y, groups=g, **rules).decide(z_new, groups=g_new) | {"top": z_new > 0}
        draws.append([figures(decided, g_new == name) for name in ("small", "large")])
    coverage, error, recall, alarms = np.moveaxis(draws, 2, 0)
    assert coverage.mean(axis=0) == pytest.approx(0.9, abs=0.01)
    assert (error > 0.1).mean(axis=0).max() <= 0.1
    assert (recall < 0.9).mean(axis=0).max() <= 0.1
    assert alarms.mean(axis=0).max() < 0.105
    pooled = figures(calib.fit("raw", z, y, **rules).decide(z_new) | {"top": z_new > 0}, g_new == "small")
    assert pooled[0] < 0.85
    assert pooled[2] < 0.85


def test_recall_holds_for_each_label():
    rng, shifts = np.random.default_rng(6), np.array([-1.5, 0, 1.5])

    def draw(n):
        z = rng.normal(-1, 2.5, (n, 1)) + rng.normal(size=(n, 3))
        return z, (rng.random((n, 1)) < expit(z + shifts)).astype(int)

    z_new, y_new = draw(10_000)
    flags = [calib.fit("pl", *draw(600), min_recall=0.9).decide(z_new)["flagged"] for _ in range(30)]
    recalls = (flags * y_new).sum(axis=1) / y_new.sum(axis=0)
    assert (recalls < 0.9).mean() <= 0.08
    assert recalls.mean() < 0.96


def test_small_groups_are_named_with_what_they_need():
    z, y = risks(np.random.default_rng(7), 500)
    with pytest.warns(
        calib.CalibWarning, match=r"takes 59 validation rows a group\. 1 of 2 .*: tiny \(has 7\)"
    ):
        calib.fit("raw", z, y, groups=["tiny"] * 7 + ["big"] * 493, max_error=0.05)
