"""A weight of 2 is a repeated row."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from econml.dml import LinearDML
from econml.metalearners import TLearner
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from worlds import TOP_ONLY, ladder, learner

from skstrategic import PolicyScorer, diagnose, offers, policy_value
from skstrategic.baselines import CutoffPolicy
from skstrategic.simulation import make_coupon


def is_heavy(X):
    return np.sin(1e4 * X.age) > 0.5  # as good as random


@pytest.fixture(scope="module")
def logs(world):
    """One log with weights that change every answer, and the same with its rows repeated."""
    X, y = world.deploy("pilot", 1500, 0)
    weight = 1 + 3 * ((y.level == 0) | is_heavy(X))
    rows = X.index.repeat(weight)
    repeats = X.loc[rows].reset_index(drop=True), y.loc[rows].reset_index(drop=True)
    return (X, y.assign(sample_weight=weight)), repeats, (X, y)


def gaps(measure, logs):
    """Give how far the weighted log, and the one without weights, are from the repeated one."""
    weighted, repeats, plain = (np.asarray(measure(*log), float) for log in logs)
    return np.abs(weighted - repeats).mean(), np.abs(plain - repeats).mean()


@pytest.mark.parametrize(
    "estimator",
    [None, LinearDML(model_y=LinearRegression()), TLearner(models=LinearRegression())],
    ids=["default", "DML", "TLearner"],
)
def test_in_the_effect(logs, estimator):
    def effect(X, y):
        """Add noise to the treated that the weights select on."""
        y = y.assign(outcome=y.outcome + 3 * y.treatment * is_heavy(X))
        model = CutoffPolicy(cate_estimator=estimator, random_state=0).fit(X, y)
        return model.effect(logs[0][0]).mean()

    weighted, plain = gaps(effect, logs)
    assert weighted < 0.25 * plain


@pytest.mark.parametrize("behavior", [None, LogisticRegression()], ids=["default", "classifier"])
def test_in_the_response(logs, behavior):
    X, shown = logs[0][0], logs[0][1].filter(like="offer_")
    weighted, plain = gaps(
        lambda *log: learner(behavior_model=behavior).fit(*log).predict_response(X, shown), logs
    )
    assert weighted < 0.02 < 0.05 < plain


def test_in_the_people_whom_a_cap_is_shared_among(pilot):
    X, y = pilot
    rich = (X.income > 0).to_numpy()
    model = learner(max_treated=0.3).fit(X, y, sample_weight=1 + 9 * rich)
    treated = (model.predict_response(X) * offers(model, X)).sum(axis=1)
    assert np.average(treated, weights=1 + 9 * rich) == pytest.approx(0.3, abs=0.04)


def test_in_the_value_and_its_interval(logs):
    X, y = logs[-1]
    weight = 1 + 3 * (X.income > 0)
    rows = X.index.repeat(weight)
    logs = (X, y.assign(sample_weight=weight)), (X.loc[rows], y.loc[rows]), (X, y)
    weighted, repeats, plain = (policy_value(TOP_ONLY, *log) for log in logs)
    assert abs(weighted.value - repeats.value) < 0.25 * abs(plain.value - repeats.value)
    assert weighted.share_treated == pytest.approx(repeats.share_treated, abs=0.02)
    assert np.ptp(weighted.interval) == pytest.approx(np.ptp(repeats.interval), rel=0.35)
    pd.testing.assert_frame_equal(*(diagnose(*log).by_level for log in logs[:2]))


def test_a_log_of_counts_does_as_well_as_its_rows():
    population = make_coupon()
    logs = [population.deploy([0, p], 8000, t) for t, p in enumerate([0.2, 0.5, 0.7, 0.9])]
    y = pd.concat([y for _, y in logs]).round()[["level", "treatment", "outcome", "offer_0"]]
    y["offer_1"] = np.repeat([0.2, 0.5, 0.7, 0.9], 8000)
    counts = y.value_counts().rename("sample_weight").reset_index()
    rows, cells = (policy_value(lambda X: 0.7 * X.level, t[["level"]], t) for t in (y, counts))
    assert len(counts) < 200
    assert cells.value == pytest.approx(rows.value, abs=0.05)


def test_the_keyword_fills_the_column_and_zero_drops_a_row(pilot):
    X, y = (part[:700] for part in pilot)
    weight = np.resize([0, 1, 2.5], 700)
    column = learner().fit(X[weight > 0], y.assign(sample_weight=weight)[weight > 0])
    for method in (learner().fit, learner().partial_fit):
        np.testing.assert_array_equal(offers(method(X, y, weight), X), offers(column, X))
    weighted = y.assign(sample_weight=weight)
    assert column.score(X, y, weight) == column.score(X, weighted) != column.score(X, y)
    scorer = PolicyScorer(X, y)
    assert scorer(column, X, y, weight) == scorer(column, X, weighted) != scorer(column, X, y)


def test_a_pipeline_scores_under_metadata_routing(pilot):
    X, y = (part[:700] for part in pilot)
    pipeline, weight = make_pipeline(StandardScaler(), learner()).fit(X, y), 1 + (X.income > 0)
    plain, weighted = pipeline.score(X, y), pipeline.score(X, y, sample_weight=weight)
    with sklearn.config_context(enable_metadata_routing=True):
        assert pipeline.score(X, y) == plain
        pipeline[-1].set_score_request(sample_weight=True)
        pipeline[0].set_fit_request(sample_weight=False)
        assert pipeline.score(X, y, sample_weight=weight) == weighted > plain


@pytest.mark.parametrize(
    ("column", "keyword", "message"),
    [
        (-1.0, None, "sample_weight is -1 in row 0"),
        (np.nan, None, "sample_weight is nan in row 0"),
        (0.0, None, "zero or nearly so"),
        (1 / 2500, None, "counts, not shares"),
        (1.0, 2.0, "differs from y's column"),
        (1.0, [1, 2], "one value for each"),
    ],
)
def test_bad_weights_are_named(pilot, column, keyword, message):
    with pytest.raises(ValueError, match=message):
        learner().fit(pilot[0], pilot[1].assign(sample_weight=column), keyword)


def test_weights_undo_the_thinning_of_a_log():
    X, y = ladder(effect=lambda X: 0 * X.age + 2, untreated=None, noise=1).deploy("pilot", 9000, 0)
    y["sample_weight"] = np.where(y.outcome < 1, 8.0, 1.0)
    kept = np.random.default_rng(0).random(len(y)) < 1 / y.sample_weight
    assert learner().fit(X[kept], y[kept]).effect(X).mean() == pytest.approx(2, abs=0.15)
    assert policy_value(lambda X: 1, X[kept], y[kept]).value == pytest.approx(2, abs=0.15)
