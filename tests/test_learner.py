import pickle
from copy import deepcopy

import joblib
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.neural_network import MLPClassifier
from worlds import STEEP, height, ladder, ladder_effect, learner, run, share

from skstrategic import offers
from skstrategic._solvers import selection
from skstrategic.baselines import CutoffPolicy
from skstrategic.simulation import make_coupon, make_synthetic


def test_one_fit_on_a_pilot_nears_the_best_and_beats_the_cutoff(world, pilot, fitted):
    assert share(world, fitted) > 0.97
    assert share(world, CutoffPolicy().fit(*pilot)) < 0.85


def test_three_rounds_suffice_in_the_papers_design():
    population, model = make_synthetic(), learner()
    run(model, population, 3, 3000)
    assert share(population, model) > 0.985


def test_costly_moves_get_a_staircase():
    population = ladder(cost=STEEP, cost_spread=0.05, effect=lambda X: 3 * height(X) - 1)
    model = learner().fit(*population.deploy("pilot", 4000, 0))
    assert share(population, model) > 0.95
    assert population.value(model) > 1.05 * max(map(population.value, ([0, 0, 1], [0, 1, 1])))


def test_nothing_is_lost_where_nobody_reacts():
    population, model = ladder(inert=1.0), learner()
    run(model, population, 4)
    assert population.value(model) > 0.98 * population.cutoff_value()
    assert model.history_.share_moved.iloc[-1] < 0.03


def test_each_person_is_drawn_to_their_own_peak():
    def peaked(X):
        return 4 * np.exp(-((height(X) - 1 - np.tanh(2 * X.income)) ** 2)) - 2

    population = ladder(effect=peaked)
    assert share(population, learner().fit(*population.deploy("pilot", 6000, 0))) > 0.93


@pytest.mark.parametrize("faking", [0, 0.5, 1])
def test_faking_is_measured_and_allowed_for(faking):
    population = ladder(faking=faking)
    model = learner().fit(*population.deploy("pilot", 8000, 0))
    assert model.history_.faking_share.item() == pytest.approx(faking, abs=0.15)
    assert share(population, model) > 0.95


def test_fakers_carry_the_whole_shape_of_their_start_with_them():
    def uneven(X):
        return np.take([-4, 3, 3.5], X.band) + 2 * X.income * (X.band - 1)

    population = ladder(faking=1.0, effect=uneven, noise=2)
    assert share(population, learner().fit(*population.deploy("pilot", 2000, 0))) > 0.94


def test_the_coupon_is_offered_at_random():
    X, y = make_coupon().deploy("pilot", 20_000, 0)
    low, high = offers(learner(exploration=0).fit(X, y), X)[0]
    assert low < 0.05
    assert high == pytest.approx(0.75, abs=0.15)


def test_predictions_have_scikit_learns_form(pilot, fitted):
    X = pilot[0]
    proba = fitted.predict_proba(X)
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    np.testing.assert_array_equal(fitted.predict(X), proba[:, 1] > 0.5)
    np.testing.assert_array_equal(proba[:, 1], offers(fitted, X)[np.arange(len(X)), X.band])
    np.testing.assert_allclose(fitted.predict_proba(X[7:8]), proba[7:8])
    assert np.abs(fitted.effect(X) - ladder_effect(X)).mean() < 0.15
    assert fitted.levels_.tolist() == [0, 1, 2]
    assert fitted.feature_names_in_.tolist() == ["band", "income", "age"]
    assert fitted.behavior_model_.cost_[0, 2] == pytest.approx(0.5, abs=0.1)


def test_the_same_seed_gives_the_same_policy(pilot, fitted):
    expected = fitted.predict_proba(pilot[0])
    np.testing.assert_array_equal(clone(fitted).fit(*pilot).predict_proba(pilot[0]), expected)
    assert (learner(random_state=1).fit(*pilot).predict_proba(pilot[0]) != expected).any()


def test_history_follows_the_truth(world):
    model = learner()
    run(model, world, 3)
    history, truth = model.history_, world.summary(model)
    assert history["round"].tolist() == [1, 2, 3]
    assert history.value.iloc[-1] == pytest.approx(truth.value, rel=0.06)
    assert history.share_treated.iloc[-1] == pytest.approx(truth.share_treated, abs=0.03)
    assert history.log_loss.iloc[-1] < history.log_loss.iloc[0]
    assert (history.gradient_norm >= 0).all()


@pytest.mark.parametrize("verbose", [0, 1])
def test_verbose_shows_a_progress_bar(pilot, capsys, verbose):
    learner(verbose=verbose).fit(pilot[0][:300], pilot[1][:300])
    assert ("100%" in capsys.readouterr().err) == verbose


def test_a_pickled_learner_resumes_exactly(world, fitted):
    X, y = world.deploy(fitted, 1500, 1)
    resumed = pickle.loads(pickle.dumps(fitted)).partial_fit(X, y)
    expected = deepcopy(fitted).partial_fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(resumed.predict_proba(X), expected)


@pytest.mark.parametrize(
    ("owner", "step"),
    [(selection, "polish"), (MLPClassifier, "_backprop")],
    ids=["ours", "theirs"],
)
def test_an_interruption_leaves_the_learner_as_it_was(world, fitted, monkeypatch, owner, step):
    def interrupt(*args):
        raise KeyboardInterrupt

    model = deepcopy(fitted).set_params(behavior_model=MLPClassifier())
    before = joblib.hash(model)
    monkeypatch.setattr(owner, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(*world.deploy(fitted, 1500, 1))
    assert joblib.hash(model) == before


def test_a_warm_up_ignores_the_response(world, pilot):
    model = learner(warmup_rounds=5, exploration=0).fit(*pilot)
    assert world.value(model) == pytest.approx(world.cutoff_value(), rel=0.03)


def test_a_level_that_nobody_reported_still_gets_offers(world):
    X, y = world.deploy(None, 1500, 0)
    model = learner(manipulable="band").partial_fit(X[X.band < 2], y[X.band < 2])
    assert offers(model, X).shape == (1500, 3)
    run(model, world, 3, first=1)
    assert share(world, model) > 0.9


def test_the_cost_of_treating_is_taken_off(world, pilot):
    X, y = pilot
    X = X.assign(fee=np.where(np.arange(len(X)) % 2, 0.0, 20.0))
    best = offers(learner(cost="fee", exploration=0).fit(X, y), X).max(axis=1)
    assert best[X.fee > 0].mean() < 0.02
    assert best[X.fee == 0].mean() > 0.9
    assert offers(learner(cost=20.0).fit(X, y), X).mean() < 0.02


def test_an_unfitted_learner_says_so(pilot):
    for method in ("predict_proba", "effect", "explain", "update_outcomes"):
        with pytest.raises(NotFittedError, match="not fitted"):
            getattr(learner(), method)(pilot[0])


def test_the_policy_turns_strategic_as_soon_as_the_warm_up_ends(world):
    model = learner(warmup_rounds=7)
    for t in range(7):
        assert t == 0 or share(world, model) < 0.85
        model.partial_fit(*world.deploy("pilot", 800, t))
    assert share(world, model) > 0.95
