"""Agreement with scikit-learn and probmetrics on real logits."""

from functools import partial

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator

import calib_cli as calib

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


class Logits(ClassifierMixin, BaseEstimator):
    """A classifier whose inputs are its logits."""

    def fit(self, logits, labels):
        self.classes_ = np.unique(labels)
        return self

    def decision_function(self, logits):
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict(self, logits):
        return logits.argmax(axis=1)


@pytest.fixture(params=["densenet", "resnet20", "binary"])
def real(request, shared):
    if request.param != "binary":
        return request.getfixturevalue(request.param)
    folder = shared / "data/logits/resnet50_pneumonia"
    logits, labels = np.load(folder / "scores.npy"), np.load(folder / "targets.npy").ravel()
    return logits[::2], labels[::2], logits[1::2], labels[1::2]


@pytest.mark.parametrize(
    ("method", "theirs"), [("ts", "temperature"), ("iso", "isotonic"), ("pl", "sigmoid")]
)
def test_scikit_learn(real, method, theirs):
    logits, labels, unseen, _ = real
    wide, wide_unseen = logits.astype(np.float64), unseen.astype(np.float64)
    peer = CalibratedClassifierCV(FrozenEstimator(Logits().fit(wide, labels)), method=theirs).fit(
        wide, labels
    )
    assert (
        np.abs(
            calib.fit(method, logits, labels).predict_proba(unseen) - peer.predict_proba(wide_unseen)
        ).max()
        < 1e-3
    )


@pytest.mark.parametrize(("data", "method"), [("densenet", "svs"), ("densenet", "sms"), ("resnet20", "svs")])
def test_probmetrics(request, monkeypatch, data, method):
    import torchmin
    from probmetrics.calibrators import get_calibrator, logistic

    # In float32 and at its usual tolerance, probmetrics' sms stops 0.0025 short of its own optimum.
    monkeypatch.setattr(
        torchmin, "minimize", partial(torchmin.minimize, options={"gtol": 1e-8, "xtol": 1e-14})
    )
    monkeypatch.setattr(logistic, "multiclass_probs_to_logits", lambda p: np.log(p, dtype=np.float64))
    logits, labels, unseen, _ = request.getfixturevalue(data)
    peer = get_calibrator(method).fit(softmax(logits.astype(np.float64), axis=1), labels.astype(np.int64))
    theirs = peer.predict_proba(softmax(unseen.astype(np.float64), axis=1))
    assert np.abs(calib.fit(method, logits, labels).predict_proba(unseen) - theirs).max() < 1e-3


def test_the_published_temperature_of_a_densenet(densenet):
    logits, labels, unseen, unseen_labels = densenet
    fitted = calib.fit("ts", logits, labels)
    after = calib.evaluate(fitted.predict_proba(unseen), unseen_labels)
    assert fitted.diagnostics[0]["details"]["temperature"] == pytest.approx(2.8826, abs=5e-5)
    assert (after["ece"], after["nll"]) == pytest.approx((0.00946, 0.225086), abs=5e-6)
