import joblib
import numpy as np
import pandas as pd
import pytest
from econml import dml, dr, grf, metalearners
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from worlds import (
    OLD_CUTOFF,
    Rule,
    height,
    history,
    ladder,
    ladder_effect,
    learner,
    pilot_around,
    share,
)

from skstrategic import PolicyScorer, make_log, policy_value
from skstrategic._outcome.linear import LinearOutcome
from skstrategic.baselines import CutoffPolicy
from skstrategic.simulation import make_coupon, make_synthetic

LINEAR = LinearRegression()
FOREST = {"n_estimators": 20, "min_samples_leaf": 20}
ESTIMATORS = {
    "LinearDML": lambda: dml.LinearDML(model_y=LINEAR, discrete_treatment=True),
    "LinearDML, continuous": lambda: dml.LinearDML(model_y=LINEAR),
    "SparseLinearDML": lambda: dml.SparseLinearDML(model_y=LINEAR),
    "NonParamDML": lambda: dml.NonParamDML(model_y=LINEAR, model_t=LINEAR, model_final=LINEAR),
    "CausalForestDML": lambda: dml.CausalForestDML(model_y=LINEAR, n_jobs=1, **FOREST),
    "DRLearner": lambda: dr.DRLearner(model_regression=LINEAR),
    "LinearDRLearner": lambda: dr.LinearDRLearner(model_regression=LINEAR),
    "ForestDRLearner": lambda: dr.ForestDRLearner(model_regression=LINEAR, n_jobs=1, **FOREST),
    "TLearner": lambda: metalearners.TLearner(models=LINEAR),
    "XLearner": lambda: metalearners.XLearner(models=LINEAR),
    "DomainAdaptationLearner": lambda: metalearners.DomainAdaptationLearner(
        models=LINEAR, final_models=LINEAR
    ),
    "CausalForest": lambda: grf.CausalForest(n_jobs=1, **FOREST),
}


def error(model, X, truth=ladder_effect):
    return np.sqrt(np.mean((model.effect(X) - truth(X)) ** 2))


def test_the_default_is_exact_on_linear_effects():
    X, y = ladder(noise=0).deploy(None, 1000, 0)
    assert error(CutoffPolicy().fit(X, y), X) < 1e-4


def test_the_default_learns_curved_effects():
    def curved(X):
        return 2 * np.sin(2 * X.income) * height(X) + X.age**2

    X, y = ladder(effect=curved).deploy(None, 6000, 0)
    assert error(CutoffPolicy(random_state=0).fit(X, y), X, curved) < 0.2 * curved(X).std()


@pytest.mark.parametrize(
    "effect",
    [lambda X: 4 * np.tanh((X.income + X.age + X.band) / 2), lambda X: 3 * X.income.abs() + X.age],
    ids=["saturating", "kinked"],
)
def test_a_log_too_short_for_a_network_still_shows_simple_curves(effect):
    X, y = ladder(effect=effect, noise=0.2).deploy(None, 590, 0)
    assert error(CutoffPolicy(random_state=0).fit(X, y), X, effect) < 0.28


def test_repeated_rows_do_not_vouch_for_a_network_that_learned_them_by_heart():
    X, y = make_synthetic(n_features=20, n_levels=3).deploy(None, 300, 0)
    y["outcome"], rows = np.random.default_rng(0).normal(size=300), X.index.repeat(5)
    assert CutoffPolicy(random_state=0).fit(X.loc[rows], y.loc[rows])._state.outcome.network is None


def test_a_baseline_that_the_offers_follow_is_not_mistaken_for_an_effect():
    population = ladder(
        inert=1.0, untreated=lambda X: 5.0 * (X.age > 0), effect=lambda X: 0 * X.age
    )
    X, y = population.deploy(Rule(lambda X: 0.1 + 0.8 * (X.age > 0)), 500, 0)
    assert abs(CutoffPolicy(random_state=0).fit(X, y).effect(X).mean()) < 0.4


def log_of(level, shown, outcome, rng):
    """Treat by the offers; ``outcome`` is a function of the treatment."""
    X = pd.DataFrame({"level": level})
    treated = rng.random(len(level)) < shown[range(len(level)), level]
    return X, make_log(X, outcome=outcome(treated), treatment=treated, offers=shown, manipulable=0)


def test_the_forecast_holds_where_those_who_move_cheaply_also_gain_more():
    rng, n = np.random.default_rng(0), 12_000
    start, effort = rng.random(n) < 0.2, 0.5 * rng.lognormal(0, 0.6, n)
    gain = 1 - 4 * np.log(effort / 0.5)
    shown = np.where(rng.random((n, 1)) < 0.15, rng.random((n, 2)), [0, 1])
    level = np.where(np.ptp(shown, axis=1) > effort, shown.argmax(axis=1), start)
    log = log_of(level, shown, lambda treated: treated * gain + rng.normal(size=n), rng)
    model = learner(max_loss=0).fit(*log)
    truth = np.mean((start | (effort < 1)) * gain)
    assert model.history_.realised_value.item() == pytest.approx(
        np.mean(log[1].treatment * gain), abs=0.1
    )
    assert policy_value(lambda X: X.level, *log).value == pytest.approx(truth, abs=0.1)


def test_a_lottery_that_draws_better_people_does_not_flatter_the_policy():
    rng, n = np.random.default_rng(0), 6000
    level, drawn = rng.integers(2, size=n), rng.random(n) < 0.05
    shown, gain = np.where(drawn[:, None], 0.5, [0, 1]), np.where(drawn, 3, 1)
    X, y = log_of(level, shown, lambda treated: treated * gain + rng.normal(size=n), rng)
    effect = CutoffPolicy(random_state=0).fit(X, y).effect(X[level == 1])
    assert effect.mean() == pytest.approx(1.1, abs=0.3)


def test_a_few_unlikely_movers_among_exact_outcomes_do_not_bend_the_effect():
    X, y = history(make_coupon(), [None, *[[0, 0.75]] * 4], 1000)
    state = CutoffPolicy().fit(X, y)._state
    rows = state.buffer.sample
    moved = rows.level * np.ptp(rows.offers, axis=0) / (2 + np.ptp(rows.offers, axis=0))
    unlikely = np.flatnonzero((rows.round > 0) & (rows.level == 1) & (rows.outcome == 10))[:4]
    moved[unlikely] = 0.002
    start = np.array([1 - rows.level + moved, rows.level - moved])
    linear = LinearOutcome.untrained(rows, False).fit(rows, start, rows.outcome / 5)
    effect = 5 * linear.predict(rows.features[:, :1])[0].effect.table()[..., 0]
    np.testing.assert_allclose(effect, [[-5, -5], [3.75, 3.75]], atol=0.5)


def test_a_known_untreated_outcome_improves_the_estimate():
    population, errors = ladder(untreated=None, noise=3.0), []
    for known in (None, 0.0):
        logs = (population.deploy(None, 400, seed) for seed in range(8))
        errors.append(
            np.mean([error(CutoffPolicy(untreated_outcome=known).fit(X, y), X) for X, y in logs])
        )
    assert errors[1] < 0.85 * errors[0]


@pytest.mark.filterwarnings("ignore:The number of features in the final model")
@pytest.mark.filterwarnings("ignore:Could not generate out-of-bag")
@pytest.mark.parametrize("name", ESTIMATORS)
def test_econml_estimators_are_fitted_on_copies(world, name):
    X, y = world.deploy("pilot", 4000, 0)
    estimator = ESTIMATORS[name]()
    before = joblib.hash(estimator)
    models = [CutoffPolicy(cate_estimator=estimator, random_state=0).fit(X, y) for _ in range(2)]
    assert joblib.hash(estimator) == before
    assert type(models[0].cate_estimator_) is type(estimator)
    assert error(models[0], X) < (1.3 if "Forest" in name else 0.4)
    np.testing.assert_allclose(models[0].effect(X), models[1].effect(X))


def test_estimators_get_the_logged_propensities():
    """No model of the treatment could learn these offers, and the baseline follows them."""

    def jagged(X):
        return np.sin(50 * X.age) > 0

    population = ladder(inert=1.0, untreated=lambda X: 4.0 * jagged(X))
    X, y = population.deploy(Rule(lambda X: 0.2 + 0.6 * jagged(X)), 6000, 0)
    for name, unbiased in (("LinearDML", True), ("LinearDRLearner", True), ("TLearner", False)):
        model = CutoffPolicy(cate_estimator=ESTIMATORS[name](), random_state=0).fit(X, y)
        assert (abs(np.mean(model.effect(X) - ladder_effect(X))) < 0.3) == unbiased


@pytest.mark.parametrize("name", ["LinearDML", "LinearDRLearner", "TLearner"])
def test_certain_offers_do_not_bias_an_estimator(world, name):
    X, y = world.deploy(OLD_CUTOFF, 3000, 0)
    model = CutoffPolicy(cate_estimator=ESTIMATORS[name](), random_state=0)
    with pytest.warns(UserWarning, match="too few offers lie strictly between 0 and 1"):
        model.fit(X, y)
    assert error(model.partial_fit(*pilot_around(OLD_CUTOFF, world, 4000, 0.5)), X) < 0.4


def test_an_estimator_can_use_a_known_untreated_outcome():
    X, y = ladder(untreated=None).deploy([1, 1, 1], 1500, 0)
    model = CutoffPolicy(
        cate_estimator=ESTIMATORS["LinearDML"](), untreated_outcome=0, random_state=0
    )
    assert error(model.fit(X, y), X) < 0.3


def test_faking_is_allowed_for_on_top_of_an_estimator():
    population = ladder(faking=1.0)
    model = learner(cate_estimator=ESTIMATORS["LinearDML"]())
    assert share(population, model.fit(*population.deploy("pilot", 8000, 0))) > 0.94
    assert model.history_.faking_share.item() > 0.85


def test_nested_parameters_can_be_searched(pilot):
    estimator = ESTIMATORS["LinearDML"]()
    grid = {"cate_estimator__cv": [3], "cate_estimator__model_y__fit_intercept": [False]}
    search = GridSearchCV(
        learner(cate_estimator=estimator), grid, scoring=PolicyScorer(*pilot), cv=2
    )
    best = search.fit(*pilot).best_estimator_
    assert (best.cate_estimator_.cv, best.cate_estimator_.model_y.fit_intercept) == (3, False)
    assert best.get_params()["cate_estimator__cv"] == 3
    assert (estimator.cv, estimator.model_y.fit_intercept) == (2, True)
    with pytest.raises(ValueError, match="Invalid parameter 'folds'"):
        best.set_params(cate_estimator__folds=3)


def test_anything_else_is_refused_as_an_estimator(pilot):
    with pytest.raises(ValueError, match="not an EconML estimator"):
        learner(cate_estimator=LINEAR).fit(*pilot)


def test_the_default_model_learns_jumps_and_interactions():
    def effect(X):
        return 3.0 * (X.income > 0.3) - 2.0 * (X.age > 0) * (X.band == 2) + X.income * X.age

    X, y = ladder(effect=effect, inert=1.0).deploy(None, 6000, 0)
    errors = CutoffPolicy(random_state=0).fit(X, y).effect(X) - effect(X)
    assert np.sqrt(np.mean(errors**2)) < 0.2 * effect(X).std()
