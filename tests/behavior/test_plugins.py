import pickle

import numpy as np
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from worlds import BANDS, ladder, ladder_effect, learner, share

from skstrategic import offers
from skstrategic.behavior import ChoiceMixture, input_gradient


@pytest.mark.parametrize(
    "model",
    [
        MLPClassifier(),
        GaussianProcessClassifier(),
        make_pipeline(StandardScaler(), LogisticRegression()),
    ],
    ids=["network", "process", "logistic"],
)
def test_untuned_classifiers_find_the_strategic_policy(world, pilot, model):
    fitted = learner(behavior_model=model).fit(*pilot)
    assert share(world, fitted) > 0.95
    assert type(fitted.behavior_model_) is type(model)
    assert not hasattr(model, "classes_")
    n_inputs = fitted.behavior_model_.n_features_in_
    assert input_gradient(fitted.behavior_model_, np.full((1, n_inputs), 0.5))[0, 2, 2] > 0
    restored = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(
        restored.predict_response(pilot[0][:9]), fitted.predict_response(pilot[0][:9])
    )


def test_a_gaussian_process_copes_with_a_long_log(world):
    model = learner(behavior_model=GaussianProcessClassifier())
    assert share(world, model.fit(*world.deploy("pilot", 20_000, 0))) > 0.95


@pytest.mark.parametrize("highest", [0, 1])
def test_classifiers_cope_with_levels_that_nobody_reported(pilot, highest):
    X, y = (part[pilot[0].band <= highest] for part in pilot)
    model = learner(manipulable="band", behavior_model=LogisticRegression()).fit(X, y)
    np.testing.assert_allclose(model.predict_response(X).sum(axis=1), 1, atol=1e-6)


def test_a_forest_is_refused_before_the_data_are_read():
    with pytest.raises(ValueError, match=r"RandomForestClassifier.*MLPClassifier"):
        learner(behavior_model=RandomForestClassifier()).fit(None, None)


def test_known_costs_need_no_experiment():
    population = ladder(cost_spread=0)
    model = learner(behavior_model=ChoiceMixture(population.cost_matrix, np.inf), exploration=0)
    model.fit(*population.deploy(None, 2000, 0))
    np.testing.assert_allclose(model.behavior_model_.cost_, population.cost_matrix, atol=0.01)
    moved = model.predict_response(population.deploy(None, 50, 1)[0], np.tile([0, 0, 0.6], (50, 1)))
    assert moved[:, 2].min() > 0.99


@pytest.mark.parametrize(
    ("model", "message"),
    [(ChoiceMixture(cost=[[0, 1], [1, 0]]), "3 by 3"), (ChoiceMixture(sharpness=0), "sharpness=0")],
)
def test_impossible_costs_are_refused(pilot, model, message):
    with pytest.raises(ValueError, match=message):
        learner(behavior_model=model).fit(*pilot)


class Stubborn(LogisticRegression):
    """Says that everyone reports the lowest level, whatever they are offered."""

    def fit(self, X, y):
        super().fit(X, y)
        self.coef_, self.intercept_ = 0 * self.coef_, np.array([9.0, 0, 0])
        return self


def test_the_classifier_drives_the_policy_and_its_forecast(pilot):
    X = pilot[0]
    model = learner(behavior_model=Stubborn(), exploration=0).fit(*pilot)
    pays = ladder_effect(X.assign(band=0))
    lowest = offers(model, X)[:, 0]
    assert lowest[pays > 1].mean() > 0.9 > 0.1 > lowest[pays < -1].mean()
    assert model.history_.share_treated.item() == pytest.approx(lowest.mean(), abs=0.01)


def test_fitted_behaviour_models_can_be_printed_and_called(pilot, fitted):
    X, shown = pilot[0][:50], pilot[1].filter(like="offer_")[:50]
    assert "never react" in str(fitted.behavior_model_)
    np.testing.assert_array_equal(
        fitted.behavior_model_.predict_proba(X, shown), fitted.predict_response(X, shown)
    )
    with pytest.raises(ValueError, match="not a fitted classifier"):
        fitted.behavior_inputs(X, shown)
    for solver in ("plan", "spg"):
        model = learner(behavior_model=LogisticRegression(), solver=solver).fit(*pilot)
        direct = model.behavior_model_.predict_proba(model.behavior_inputs(X, shown))
        np.testing.assert_allclose(direct, model.predict_response(X, shown), atol=1e-6)


@pytest.mark.parametrize("solver", ["plan", "spg"])
def test_a_frozen_classifier_is_used_as_it_is(solver):
    population = ladder(BANDS)
    X, y = population.deploy("pilot", 2000, 0)
    shown = y.filter(like="offer_")
    own = LogisticRegression(C=100).fit(shown, y.level)  # its classes are in alphabetical order
    model = learner(behavior_model=FrozenEstimator(own), solver=solver).fit(X, y)
    expected = own.predict_proba(shown)[:, [1, 2, 0]]
    np.testing.assert_allclose(model.predict_response(X, shown), expected, atol=1e-6)
    assert share(population, model) > 0.9
    for inputs, labels, message in [
        (shown.iloc[:, ::-1], y.level, "in that order"),
        (shown.assign(age=X.age), y.level, "just the columns"),
        (shown, y.level + "er", "not among the levels"),
    ]:
        wrong = FrozenEstimator(LogisticRegression().fit(inputs, labels))
        with pytest.raises(ValueError, match=message):
            model.set_params(behavior_model=wrong).fit(X, y)
