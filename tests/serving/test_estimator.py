"""`CalibratedClassifier` among scikit-learn's own tools."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, GroupKFold, TimeSeriesSplit, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import calib_cli as calib
from calib_cli import CalibratedClassifier
from calib_cli.calibrators.registry import CALIBRATORS

X, Y = make_classification(400, 12, n_informative=4, n_redundant=8, n_classes=3, random_state=0)
WORDS = np.array(["spam", "eggs", "ham"])[Y]
WEIGHTS, GROUPS = 1 + 4.0 * (Y == 1), np.arange(400) % 7
WITH_GROUPS = np.column_stack([X, GROUPS])


@pytest.mark.slow
def test_scikit_learns_own_checks():
    check_estimator(CalibratedClassifier(LogisticRegression()))


@pytest.mark.parametrize(("ours", "theirs"), [("ts", "temperature"), ("iso", "isotonic"), ("pl", "sigmoid")])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_agrees_with_calibrated_classifier_cv(ours, theirs, n_classes):
    model, y = RidgeClassifier(), Y % n_classes
    expected = CalibratedClassifierCV(model, method=theirs, ensemble=False).fit(X, y).predict_proba(X)
    fitted = CalibratedClassifier(model, theirs).fit(X, y)
    assert fitted.predict_proba(X) == pytest.approx(expected, abs=1e-4)
    assert fitted.calibration_.method == ours


@pytest.mark.slow
def test_in_a_search_over_a_pipeline_with_words_for_labels():
    pipeline = make_pipeline(StandardScaler(), CalibratedClassifier(GaussianNB(), cv=3))
    grid = {"calibratedclassifier__method": ["raw", "auto"]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=2).fit(pd.DataFrame(X), WORDS)
    assert search.best_params_ == {"calibratedclassifier__method": "auto"}
    assert search.best_estimator_[-1].calibration_.class_names == ["eggs", "ham", "spam"]
    assert np.mean(search.predict(X) == WORDS) > 0.5


def test_a_frozen_estimator_is_calibrated_on_all_the_rows():
    model, weights = GaussianNB().fit(X[:200], WORDS[:200]), np.arange(200) % 4
    fitted = CalibratedClassifier(FrozenEstimator(model), "vs").fit(X[200:], WORDS[200:], weights)
    scores, labels = model.predict_proba(X), np.searchsorted(model.classes_, WORDS)
    expected = calib.fit("vs", scores[200:], labels[200:], sample_weight=weights).predict_proba(scores)
    assert fitted.predict_proba(X) == pytest.approx(expected)
    assert log_loss(WORDS, fitted.predict_proba(X)) < log_loss(WORDS, scores)
    with pytest.raises(ValueError, match="has no class bacon"):
        fitted.fit(X[:2], ["ham", "bacon"])


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_a_pipelines_classifier_and_groups_the_splitter(routing):
    weights, groups = 1 + 9.0 * (Y == 1), np.arange(400) % 3
    params = {"logisticregression__sample_weight": weights}
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    options = {"groups": groups, "cv": GroupKFold(3), "params": params, "method": "decision_function"}
    held_out = calib.fit("ts", cross_val_predict(pipeline, X, Y, **options), Y, sample_weight=weights)
    expected = held_out.predict_proba(pipeline.fit(X, Y, **params).decision_function(X))
    with sklearn.config_context(enable_metadata_routing=routing):
        if routing:
            pipeline[0].set_fit_request(sample_weight=False)
            pipeline[1].set_fit_request(sample_weight=True)
        fitted = CalibratedClassifier(pipeline, "ts", cv=GroupKFold(3)).fit(X, Y, weights, groups)
    assert fitted.predict_proba(X) == pytest.approx(expected, abs=1e-5)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


class ByLastColumn(GroupKFold):
    """With ensemble=False, CalibratedClassifierCV accepts groups but does not hand them to its splitter."""

    def split(self, rows, y=None, groups=None):
        return super().split(rows, y, rows[:, -1])


def ours_and_theirs(model, *, by_groups=False):
    ours, theirs = (GroupKFold(3), ByLastColumn(3)) if by_groups else (3, 3)
    return (
        CalibratedClassifier(model, "ts", cv=ours),
        CalibratedClassifierCV(model, method="temperature", ensemble=False, cv=theirs),
    )


@pytest.mark.parametrize("weighs_the_model", [True, False])
def test_routed_through_a_pipeline_as_calibrated_classifier_cv_is(routing, weighs_the_model):
    model = RidgeClassifier().set_fit_request(sample_weight=weighs_the_model)
    scaler = StandardScaler().set_fit_request(sample_weight=False)
    ours, theirs = (
        make_pipeline(scaler, each.set_fit_request(sample_weight=True))
        for each in ours_and_theirs(model, by_groups=True)
    )
    expected = theirs.fit(WITH_GROUPS, Y, sample_weight=WEIGHTS, groups=GROUPS).predict_proba(WITH_GROUPS)
    ours = pickle.loads(pickle.dumps(ours)).fit(WITH_GROUPS, Y, sample_weight=WEIGHTS, groups=GROUPS)
    assert ours.predict_proba(WITH_GROUPS) == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("is_routed", [False, True])
def test_in_a_search_by_groups_it_scores_as_calibrated_classifier_cv_does(is_routed):
    def scores(calibrated):
        weights = {"sample_weight" if is_routed else "calibrated__sample_weight": WEIGHTS}
        if is_routed:
            calibrated.set_fit_request(sample_weight=True).estimator.set_fit_request(sample_weight=True)
        search = GridSearchCV(
            Pipeline([("calibrated", calibrated)]),
            {"calibrated__estimator__alpha": [1, 1000]},
            scoring=lambda model, rows, y: -log_loss(y, model.predict_proba(rows)),
            cv=GroupKFold(2),
            error_score="raise",
        )
        return search.fit(WITH_GROUPS, Y, groups=GROUPS, **weights).cv_results_["mean_test_score"]

    with sklearn.config_context(enable_metadata_routing=is_routed):
        # Without routing, a search keeps the groups to itself.
        ours, theirs = ours_and_theirs(RidgeClassifier(), by_groups=is_routed)
        assert scores(ours) == pytest.approx(scores(theirs), abs=1e-4)


def test_the_estimator_may_have_weights_of_its_own_under_an_alias(routing):
    own, model = 1 + 4.0 * (Y == 2), RidgeClassifier().set_fit_request(sample_weight=True)
    options = {"params": {"sample_weight": own}, "method": "decision_function"}
    held_out = calib.fit("ts", cross_val_predict(model, X, Y, **options), Y, sample_weight=WEIGHTS)
    expected = held_out.predict_proba(model.fit(X, Y, own).decision_function(X))
    fitted = CalibratedClassifier(model.set_fit_request(sample_weight="own"), "ts")
    assert fitted.fit(X, Y, WEIGHTS, own=own).predict_proba(X) == pytest.approx(expected, abs=1e-5)


def test_routed_weights_of_a_frozen_estimator_and_metadata_that_nothing_requested(routing):
    frozen = FrozenEstimator(RidgeClassifier().fit(X[:200], Y[:200]))
    ours, theirs = (each.fit(X, Y, WEIGHTS).predict_proba(X) for each in ours_and_theirs(frozen))
    assert ours == pytest.approx(theirs, abs=1e-4)
    for each in ours_and_theirs(RidgeClassifier()):
        with pytest.raises(UnsetMetadataPassedError):
            each.fit(X, Y, WEIGHTS)
        with pytest.raises(TypeError, match="not routed"):
            each.fit(X, Y, groups=GROUPS)


def test_the_counts_are_not_weighted_where_the_estimator_was_not(routing):
    model = GaussianNB().set_fit_request(sample_weight=False)
    implied, stated = (
        CalibratedClassifier(model, "th", counts=counts, prior="uniform").fit(X, Y, WEIGHTS).predict_proba(X)
        for counts in (None, np.bincount(Y))
    )
    assert implied == pytest.approx(stated)


def test_it_warns_of_an_estimator_that_takes_no_weights():
    with pytest.warns(calib.CalibWarning, match="only the calibrator is weighted"):
        CalibratedClassifier(KNeighborsClassifier(), "ts").fit(X, Y, 1 + Y)


def test_splits_that_leave_rows_out_a_kernel_and_a_class_of_one_row():
    assert (
        CalibratedClassifier(GaussianNB(), "ts", cv=TimeSeriesSplit(3)).fit(X, Y).calibration_.steps[0].n_rows
        == 300
    )
    rows, y = X[:100] / 9, Y[:100]
    on_kernel = CalibratedClassifier(SVC(kernel="precomputed"), "ts").fit(rows @ rows.T, y)
    expected = CalibratedClassifier(SVC(kernel="linear"), "ts").fit(rows, y).predict_proba(rows)
    assert on_kernel.predict_proba(rows @ rows.T) == pytest.approx(expected, abs=1e-3)
    rare = CalibratedClassifier(RidgeClassifier(), "ts").fit(X, np.append(np.arange(3, 11), Y[8:]))
    assert (rare.predict_proba(X).shape, rare.calibration_.steps[0].n_rows) == ((400, 11), 392)


def test_labels_that_spell_one_number_stay_apart():
    fitted = CalibratedClassifier(GaussianNB(), "raw").fit(X, labels := np.array(["1", "01", "1.0"])[Y])
    model = GaussianNB().fit(X, labels)
    assert np.array_equal(fitted.predict(X), model.predict(X))
    assert np.array_equal(fitted.calibration_.predict(model.predict_proba(X)), model.predict(X))


@pytest.mark.slow
def test_every_method_can_be_named():
    model = FrozenEstimator(make_pipeline(StandardScaler(), LogisticRegression()).fit(X[:200], WORDS[:200]))
    for method in CALIBRATORS:
        fitted = CalibratedClassifier(model, method, counts=[60, 70, 70], new_classes=["spam"])
        assert fitted.fit(X[200:], WORDS[200:]).score(X, WORDS) > 0.5, method


def test_a_saved_calibration_is_matched_to_the_classes_by_name():
    model = LogisticRegression().fit(X, WORDS)
    backwards = model.decision_function(X)[:, ::-1]
    saved = calib.fit("vs", backwards + np.arange(3), WORDS, class_names=model.classes_[::-1], coverage=0.9)
    fitted = CalibratedClassifier(FrozenEstimator(model), saved).fit(X, WORDS)
    assert fitted.predict_proba(X) == pytest.approx(saved.predict_proba(backwards)[:, ::-1])
    assert np.array_equal(
        fitted.decide(X)["prediction_set"], saved.decide(backwards)["prediction_set"][:, ::-1]
    )


def test_bad_arguments():
    with pytest.raises(ValueError, match="Did you mean 'isotonic'"):
        CalibratedClassifier(GaussianNB(), "isotonics").fit(X, Y)
    with pytest.raises(ValueError, match="such as GroupKFold"):
        CalibratedClassifier(GaussianNB()).fit(X, Y, groups=np.arange(400) % 9)


PAIRWISE = SVC(decision_function_shape="ovo")


@pytest.mark.parametrize("model", [PAIRWISE, make_pipeline(PAIRWISE), GridSearchCV(PAIRWISE, {}, cv=2)])
def test_scores_of_three_pairs_are_not_taken_for_those_of_three_classes(model):
    with pytest.raises(ValueError, match="no score for each class"):
        CalibratedClassifier(model).fit(X[:50], Y[:50])
