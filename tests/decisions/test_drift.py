"""Estimating the class shares: by hand, against QuaPy, and knowing when to do nothing."""

import pickle

import numpy as np
import pytest
from scipy.special import softmax

import calib_cli as calib
from calib_cli.decisions.label_shift import expectation_maximisation


def test_em_by_hand():
    """A test that is right 80% of the time comes out positive on 0.2 + 0.6 q of the rows."""
    p, weights = np.array([[0.8, 0.2], [0.2, 0.8]]), np.array([0.35, 0.65])
    assert expectation_maximisation(p, weights, np.full(2, 0.5)) == pytest.approx([0.25, 0.75], abs=1e-5)


def drawn(n_rows, shares, seed, lean=0.0):
    """Logits that are calibrated for equal shares, but for `lean`."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(shares), n_rows, p=np.divide(shares, np.sum(shares)))
    return 1.5 * (rng.normal(size=(n_rows, len(shares))) + 1.5 * np.eye(len(shares))[labels]) + lean, labels


@pytest.mark.slow
def test_em_agrees_with_quapy():
    peer = pytest.importorskip("quapy.method.aggregative").EMQ
    p, source = softmax(drawn(2000, [5, 1, 1, 3], seed=0)[0], axis=1), np.array([0.2, 0.3, 0.25, 0.25])
    expected, _ = peer.EM(source, p, epsilon=1e-9)
    assert expectation_maximisation(p, np.full(2000, 1 / 2000), source) == pytest.approx(expected, abs=1e-5)


def test_a_shift_is_found_and_corrected():
    shares = np.array([8, 4, 2, 1, 1]) / 16
    fitted, (logits, labels) = calib.fit("ts", *drawn(5000, np.ones(5), 0)), drawn(5000, shares, 1)
    adapted = fitted.adapt(logits)
    assert adapted.drift.moved
    assert adapted.drift.shares == pytest.approx(shares, abs=0.025)
    best = ((logits + np.log(shares)).argmax(axis=1) == labels).mean()
    assert (
        (fitted.predict(logits) == labels).mean() + 0.04
        < (adapted.predict(logits) == labels).mean()
        > best - 0.005
    )


def test_a_new_estimate_replaces_the_last():
    fitted = calib.fit("ts", *drawn(2000, np.ones(4), 0))
    skewed, usual = drawn(2000, [9, 1, 1, 1], 1)[0], drawn(2000, np.ones(4), 2)[0]
    once = fitted.adapt(skewed)
    assert np.array_equal(once.adapt(skewed).predict_proba(usual), once.predict_proba(usual))
    assert np.array_equal(once.adapt(usual).predict_proba(usual), fitted.predict_proba(usual))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n_classes", "n_val", "n_new", "prior"),
    [(2, 500, 2000, None), (30, 60, 3000, "uniform"), (30, 1000, 20, None), (10, 300, 1000, "uniform")],
)
def test_a_models_own_lean_is_seldom_taken_for_a_shift(n_classes, n_val, n_new, prior):
    lean, equal = np.random.default_rng(0).normal(0, 0.7, n_classes), np.ones(n_classes)
    alarms = [
        calib.fit("raw", *drawn(n_val, equal, seed, lean), prior=prior)
        .adapt(drawn(n_new, equal, 1000 + seed, lean)[0])
        .drift.moved
        for seed in range(200)
    ]
    assert np.mean(alarms) <= 0.025  # the level is 1%


def test_weights_say_which_rows_the_shares_are_of():
    fitted, (logits, labels) = calib.fit("ts", *drawn(4000, [1, 1], 0)), drawn(4000, [1, 1], 1)
    drift = fitted.adapt(logits, sample_weight=np.where(labels, 1, 3)).drift
    assert drift.shares == pytest.approx([0.75, 0.25], abs=0.03)


def test_the_public_cifar100_logits(resnet20):
    val, labels, test, truth = resnet20
    fitted, few = calib.fit("ts", val, labels), truth % 5 == 0
    assert not fitted.adapt(test).drift.moved
    before, after = (
        (each.predict(test[few]) == truth[few]).mean() for each in (fitted, fitted.adapt(test[few]))
    )
    assert after > before + 0.08


def test_promises_are_doubted_after_a_shift():
    fitted = calib.fit("ts", *drawn(1000, np.ones(3), 0), coverage=0.9)
    with pytest.warns(calib.CalibWarning, match="fitted for other class shares"):
        fitted.adapt(drawn(1000, [9, 1, 1], 1)[0])


def test_estimates_from_miscalibrated_probabilities_are_called_rough():
    val, new = (drawn(2000, [1, 1], seed, lean=np.array([0, 2])) for seed in (0, 1))
    assert not calib.fit("auto", *val).adapt(new[0]).warnings
    with pytest.warns(calib.CalibWarning, match="are rough"):
        calib.fit("ts", *val).adapt(new[0])


def test_it_needs_labelled_rows_of_old_classes_and_new():
    logits, labels = drawn(200, [0, 0, 1, 1], 0)
    with pytest.raises(calib.InputError, match="Fit it again"):
        calib.fit("ts", logits, labels, new_classes=[2, 3]).adapt(logits)
    with pytest.raises(calib.InputError, match="call `adapt`"):
        calib.fit("ts", logits, labels, prior="estimate")


@pytest.mark.parametrize("prior", [None, "uniform"])
def test_the_baseline_against_its_definition(prior):
    logits, labels = drawn(500, [5, 2, 1], 0)
    baseline, p = (
        calib.fit("raw", logits.astype(np.float32), labels, prior=prior).baseline,
        softmax(logits, 1),
    )
    weights = np.full(500, 1 / 500) if prior is None else 1 / (3 * np.bincount(labels)[labels])
    residuals, truth = p - weights @ p, np.eye(3)[labels] - 1 / 3
    assert baseline.mean == pytest.approx(weights @ p, rel=1e-5)
    assert baseline.variance == pytest.approx(weights @ residuals**2, rel=1e-4)
    if prior:
        residuals -= truth * (weights @ (residuals * truth)).sum() / (weights @ truth**2).sum()
    assert baseline.noise == pytest.approx(weights**2 @ residuals**2, rel=1e-4)


def test_a_calibrator_keeps_none_of_the_callers_arrays():
    random = np.random.default_rng(0)
    logits = random.normal(size=(300, 3))
    labels = (logits + random.gumbel(size=(300, 3))).argmax(axis=1)
    saved, fitted = calib.fit("ts", logits, labels).as_json(), calib.fit("ts", logits, labels)
    logits[:], labels[:] = 0, 0
    assert fitted.as_json() == saved == pickle.loads(pickle.dumps(fitted)).as_json()
