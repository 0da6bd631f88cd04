"""The user's effect estimator really is the model."""

import numpy as np
import pytest
from econml import dml, grf, metalearners, orf
from econml.iv.dml import OrthoIV
from econml.policy import DRPolicyForest, DRPolicyTree
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from worlds import BANDS, TOP_ONLY, Rule, height, ladder, ladder_effect, learner, share

from skstrategic import DriftWarning, PolicyScorer, export_policy, load_policy, offers, policy_value
from skstrategic.baselines import CutoffPolicy

LINEAR = LinearRegression()


class Constant:
    def __init__(self, value):
        self.value = value

    def fit(self, Y, T, *, X):
        return self

    def effect(self, X):
        return np.full(len(X), self.value)


def cutoff(estimator, **params):
    return CutoffPolicy(cate_estimator=estimator, random_state=0, **params)


@pytest.mark.parametrize("wrap", [lambda m: m, FrozenEstimator], ids=["refitted", "frozen"])
@pytest.mark.parametrize("solver", ["plan", "spg"])
def test_the_estimator_drives_the_policy_and_its_forecast_under_faking(wrap, solver):
    X, y = ladder(faking=1.0).deploy("pilot", 2000, 0)
    harm, gain = (
        learner(cate_estimator=wrap(Constant(value)), solver=solver, exploration=0).fit(X, y)
        for value in (-1.0, 0.7)
    )
    assert offers(harm, X).mean() < 0.02
    for table in (gain.history_, gain.impact(X).rename(columns=lambda c: c.removesuffix("_after"))):
        assert table.value.item() == pytest.approx(0.7 * table.share_treated.item())
        assert table.share_treated.item() > 0.9


@pytest.mark.parametrize("cv", [2, KFold(3)])
def test_a_known_untreated_outcome_does_not_inflate_the_effect(cv):
    population = ladder(effect=lambda X: 0 * X.age + 2, untreated=None)
    X, y = population.deploy(None, 1000, 0)
    estimator = dml.LinearDML(model_y=RandomForestRegressor(10), cv=cv)
    model = cutoff(estimator, untreated_outcome=0).fit(X, y)
    assert model.effect(X).mean() == pytest.approx(2, abs=0.1)


@pytest.mark.parametrize(("low", "high"), [(0, 1), (-40, 10)])
def test_a_discrete_outcome_keeps_its_units(low, high):
    X, y = ladder(faking=1.0).deploy("pilot", 3000, 0)
    good = np.random.default_rng(0).random(len(y)) < 0.3 + 0.4 * y.treatment
    model = learner(
        cate_estimator=dml.LinearDML(model_y=LogisticRegression(), discrete_outcome=True)
    )
    model.fit(X, y.assign(outcome=np.where(good, high, low)))
    assert model.effect(X).mean() == pytest.approx(0.4 * (high - low), rel=0.12)
    with pytest.raises(ValueError, match=r"discrete_outcome=True, but .* values, not two"):
        model.fit(X, y)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (DRPolicyTree(), "advises a treatment"),
        (DRPolicyForest(), "advises a treatment"),
        (OrthoIV(), "needs an instrument"),
        (grf.CausalIVForest(), "needs an instrument"),
        (FrozenEstimator(LINEAR), r"has no effect\(X\)"),
        (Constant(np.nan), "not a finite number"),
    ],
)
def test_an_estimator_of_something_else_is_refused(pilot, estimator, message):
    with pytest.raises(ValueError, match=message):
        cutoff(estimator).fit(*pilot)


@pytest.mark.parametrize(
    "make",
    [
        lambda models: dml.LinearDML(model_y=models),
        lambda models: metalearners.TLearner(models=models),
        lambda models: dml.LinearDML(model_y=LINEAR, cv=KFold(2, shuffle=True)),
    ],
)
def test_everything_inside_an_estimator_is_seeded(pilot, make):
    X, y = (part[:500] for part in pilot)
    estimator = make([RandomForestRegressor(3, min_samples_leaf=m) for m in (5, 20)])
    np.testing.assert_array_equal(*(cutoff(estimator).fit(X, y).effect(X) for _ in range(2)))


def test_a_lambda_featurizer_works_round_after_round(world, pilot, tmp_path):
    estimator = dml.LinearDML(model_y=LINEAR, featurizer=FunctionTransformer(lambda x: x))
    model = (
        learner(cate_estimator=estimator).fit(*pilot).partial_fit(*world.deploy("pilot", 500, 1))
    )
    export_policy(model, tmp_path / "policy.json")
    assert share(world, load_policy(tmp_path / "policy.json")) > 0.96


@pytest.mark.filterwarnings("ignore:.*penalty")
@pytest.mark.parametrize("kind", [orf.DROrthoForest, orf.DMLOrthoForest])
def test_ortho_forests_get_the_logged_propensities(kind):
    # EconML's orthogonal forests draw from NumPy's global state, whatever their random_state.
    np.random.seed(0)  # noqa: NPY002

    def jagged(X):
        return np.sin(50 * X.age) > 0

    population = ladder(inert=1.0, untreated=lambda X: 8.0 * jagged(X), effect=lambda X: 0 * X.age)
    X, y = population.deploy(Rule(lambda X: 0.2 + 0.6 * jagged(X)), 300, 0)
    blind = make_pipeline(FunctionTransformer(lambda x: x[:, :1]), LINEAR)
    forest = kind(n_trees=2, max_depth=1, model_Y=blind, n_jobs=1, verbose=0)
    model = cutoff(forest).fit(X, y)
    assert abs(model.effect(X[:6]).mean()) < 2  # the raw difference is 4.8


@pytest.fixture(scope="module")
def named():
    """A log with named levels, and a model of its own columns whose effect is 2 too low."""
    population = ladder(BANDS)
    X, y = population.deploy("pilot", 2500, 0)

    class Own:
        def effect(self, X):
            return ladder_effect(X) - 2

        def effect_interval(self, X, alpha):
            return self.effect(X) - 1 + alpha, self.effect(X) + 1 - alpha

    return population, X, y, FrozenEstimator(Own())


def test_a_frozen_estimator_gets_the_users_own_columns(named):
    population, X, y, frozen = named
    model = learner(cate_estimator=frozen, exploration=0).fit(X[:2000], y[:2000])
    with pytest.warns(DriftWarning, match="the value was"):  # the model is 2 too low
        model.partial_fit(X[2000:], y[2000:])
    np.testing.assert_allclose(model.effect(X), ladder_effect(X) - 2)
    np.testing.assert_allclose(model.effect_interval(X, 0.9)[1], ladder_effect(X) - 1.1)
    assert model.cate_estimator_ is frozen
    assert share(population.replace(effect=frozen.effect), model) > 0.96
    # The scorer corrects the frozen model with logged outcomes, which undoes most of its bias.
    scores = cross_val_score(model, X, y, cv=2, scoring=PolicyScorer(X, y, cate_estimator=frozen))
    assert scores.mean() == pytest.approx(population.value(model), abs=0.6)


def test_a_learners_own_default_model_can_be_printed_called_and_frozen(pilot, fitted):
    X, effects = pilot[0], fitted.cate_estimator_
    assert repr(effects).startswith("EffectModel(linear, 3 levels, share faked 0.0")
    np.testing.assert_array_equal(effects.effect(fitted.cate_inputs(X)), fitted.effect(X))
    again = cutoff(FrozenEstimator(effects)).fit(X[:200], pilot[1][:200])
    np.testing.assert_allclose(again.effect(X), fitted.effect(X))


def test_a_fitted_estimator_can_be_called_and_names_its_inputs(named):
    _, X, y, _ = named
    model = cutoff(dml.LinearDML(model_y=LINEAR)).fit(X, y)
    names = ["level=mid", "level=high", "income", "age"]
    assert list(model.cate_estimator_.cate_feature_names()) == list(model.cate_inputs(X)) == names
    np.testing.assert_allclose(model.cate_estimator_.effect(model.cate_inputs(X)), model.effect(X))


def curved(X):
    return 2 * np.sin(2 * X.income) + height(X)


@pytest.mark.parametrize(
    ("estimator", "effect", "widest"),
    [
        (None, ladder_effect, 0.3),
        (None, curved, 2),
        (dml.LinearDML(model_y=LINEAR), ladder_effect, 1),
    ],
    ids=["default", "curved", "DML"],
)
def test_effect_intervals_cover_the_truth(estimator, effect, widest):
    population, covered = ladder(effect=effect, inert=1.0), []
    for seed in range(8):
        X, y = population.deploy(None, 2000, seed)
        model = cutoff(estimator).fit(X, y)
        (low, high), narrow = model.effect_interval(X), model.effect_interval(X, 0.5)
        assert ((low < narrow[0]) & (narrow[1] < high)).all()
        assert np.median(high - low) < widest
        covered.append(np.mean((low <= effect(X)) & (effect(X) <= high)))
    assert np.mean(covered) > 0.87


def test_an_estimator_without_intervals_says_so(pilot):
    model = cutoff(metalearners.TLearner(models=LINEAR)).fit(*pilot)
    with pytest.raises(ValueError, match="TLearner gives no intervals"):
        model.effect_interval(pilot[0])
    with pytest.raises(ValueError, match="confidence_level=95 is not valid"):
        model.effect_interval(pilot[0], 95)


def test_a_frozen_preprocessor_and_a_frozen_learner_work(world, pilot, tmp_path):
    X, y = pilot
    model = learner(preprocessor=FrozenEstimator(StandardScaler().fit(X))).fit(X, y)
    export_policy(FrozenEstimator(model), tmp_path / "policy.json")
    assert share(world, load_policy(tmp_path / "policy.json")) > 0.96
    np.testing.assert_array_equal(offers(FrozenEstimator(model), X), offers(model, X))


def test_the_evaluator_uses_the_models_that_it_is_given(world, pilot):
    X, y = pilot
    truth, pending = world.value(TOP_ONLY), y.assign(outcome=y.outcome.where(y.level < 2))
    models = {
        "cate_estimator": dml.LinearDML(model_y=LINEAR),
        "behavior_model": LogisticRegression(),
    }
    assert policy_value(TOP_ONLY, X, y, **models).value == pytest.approx(truth, rel=0.08)
    # With no outcomes at the top level, nothing corrects the estimator there.
    found = policy_value(TOP_ONLY, X, pending, cate_estimator=Constant(-5.0))
    assert found.value == pytest.approx(-5 * found.share_treated)
    scorer = PolicyScorer(X, pending, cate_estimator=Constant(-5.0), confidence_level=0.5)
    assert scorer(TOP_ONLY, X, pending) < found.value + 0.1


def test_folds_and_confidence_can_be_chosen(world, pilot):
    X, y = (part[:1200] for part in pilot)
    by_age = list(GroupKFold(3).split(X, groups=X.age.round(1)))
    found = [policy_value(TOP_ONLY, X, y, cv=cv) for cv in (2, 3, KFold(2), by_age)]
    assert len({each.value for each in found}) == 4
    np.testing.assert_allclose([each.value for each in found], world.value(TOP_ONLY), rtol=0.1)
    narrow = policy_value(TOP_ONLY, X, y, confidence_level=0.5).interval
    assert found[0].interval[0] < narrow[0] < found[0].value < narrow[1] < found[0].interval[1]
    scores = [PolicyScorer(X, y, confidence_level=c)(TOP_ONLY, X, y) for c in (0.99, 0.5, None)]
    assert scores == sorted(set(scores))
    assert PolicyScorer(X, y, cv=3)(TOP_ONLY, X, y) != scores[-1]
    with pytest.raises(ValueError, match="every row in exactly one test set"):
        policy_value(TOP_ONLY, X, y, cv=TimeSeriesSplit(2))
