"""Rules, objectives and score bands."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from worlds import STEEP, Rule, height, history, ladder, ladder_effect, learner, run, share

from skstrategic import compare_policies, decide, offers, policy_value
from skstrategic._core.constraints import Constraints
from skstrategic.simulation import make_banded, simulate


@given(arrays(float, (4, 3), elements=st.floats(-1, 2)), st.booleans(), st.booleans())
def test_projected_and_random_offers_obey_the_rules(raw, monotone, binary):
    rules = Constraints(np.array([0, 1, 1, 2]), monotone, binary)
    lawful = rules.project(raw)
    np.testing.assert_allclose(rules.project(lawful), lawful)
    others = rules.random_offers(3, np.random.default_rng(0))
    for shown in (lawful, others):
        assert ((shown >= 0) & (shown <= 1)).all()
        assert (shown[1] == shown[2]).all()
        assert not monotone or (np.diff(shown, axis=0) >= 0).all()
        assert not binary or np.isin(shown, [0, 1]).all()


@pytest.mark.parametrize("solver", ["plan", "spg"])
@pytest.mark.parametrize("rule", ["monotone", "binary_offers", "ineligible"])
def test_rules_hold_for_every_policy_and_pilot(solver, rule):
    population = ladder(effect=lambda X: 3 - 4 * (height(X) - 1) ** 2 + X.income)
    model = learner(solver=solver, **{rule: "barred" if rule == "ineligible" else True})
    for t in range(2):
        X, y = population.deploy("pilot" if t else None, 800, t)
        X = X.assign(barred=X.age > 1)
        model.partial_fit(X, y)
        shown = np.array([offers(model, X, explore=e, random_state=0) for e in (0, "auto", 0.5)])
        assert (np.diff(shown) >= 0).all() == (rule == "monotone")
        assert np.isin(shown, [0, 1]).all() == (rule == "binary_offers")
        assert (shown[:, X.barred] == 0).all() == (rule == "ineligible")


def ranking_under(cap, population):
    """Treat the highest effects, with the threshold at which the true share meets the cap."""
    rules = (Rule(lambda X, bar=bar: ladder_effect(X) > bar) for bar in np.arange(0, 9, 0.05))
    return next(rule for rule in rules if population.summary(rule).share_treated <= cap)


@pytest.mark.parametrize("binary", [False, True])
def test_the_cap_holds_after_people_respond(world, binary):
    history = simulate(learner(max_treated=0.5, binary_offers=binary), world, 4, 2000)
    np.testing.assert_allclose(history.share_treated[2:], 0.5, atol=0.03)
    assert history.value.iloc[-1] > world.value(ranking_under(0.5, world))


def test_the_cap_holds_while_people_act_on_earlier_policies():
    population = ladder(
        lag=0.6, cost=0.4, faking=1.0, effect=lambda X: 3 * X.band - 5 + X.income, start=[6, 3, 1]
    )
    published = [[0.5] * 3, [0.9, 0.1, 0.1], [0, 0, 1], [0, 0, 1]]
    model = learner(max_treated=0.05, monotone=True).fit(*history(population, published, 1200))
    assert population.deploy(model, 20_000, 9, earlier=published)[1].treatment.mean() < 0.06


def test_a_pilot_respects_the_cap(world, pilot):
    model = learner(max_treated=0.3).fit(*pilot)
    shown = offers(model, pilot[0], explore=0.6, random_state=0)
    assert (model.predict_response(pilot[0], shown) * shown).sum(axis=1).mean() < 0.32


def test_a_cap_that_does_not_bind_costs_nothing(world, pilot):
    assert share(world, learner(max_treated=1).fit(*pilot)) > 0.97


def test_the_cost_of_yes_or_no_offers_can_be_seen():
    population = ladder(cost=STEEP, cost_spread=0.05, effect=lambda X: 3 * height(X) - 1)
    X, y = population.deploy("pilot", 5000, 0)
    free, binary = (learner(binary_offers=flag).fit(X, y) for flag in (False, True))
    logs = [(X, y), *(population.deploy(each, 1000, 1) for each in (free, binary))]
    X, y = (pd.concat(parts, ignore_index=True) for parts in zip(*logs))
    value = compare_policies({"free": free, "binary": binary}, X, y).value
    lost = population.value(free) - population.value(binary)
    assert lost > 0.1
    assert value.free - value.binary == pytest.approx(lost, abs=0.1)


def test_the_outcome_objective_rewards_improving_even_at_a_loss():
    population = ladder(effect=lambda X: 0 * X.age - 1, untreated=lambda X: 4 * height(X))
    X, y = population.deploy("pilot", 3000, 0)
    narrow, broad = (learner(objective=each).fit(X, y) for each in ("effect", "outcome"))
    assert offers(narrow, X).mean() < 0.02
    truth = population.value(broad, "outcome")
    assert (
        truth > 0.97 * population.best_value("outcome") > 1.3 * population.value(narrow, "outcome")
    )
    assert broad.score(X, y) == pytest.approx(truth, rel=0.03)


@pytest.fixture(scope="module")
def banded():
    population = make_banded(n_bands=4, n_features=3)
    return population, *population.deploy("pilot", 4000, 0)


def test_the_learner_nears_the_best_banded_policy(banded):
    population = banded[0]
    model = learner(manipulable=population.manipulable, cutpoints=population.cutpoints)
    X, _ = run(model, population, 3)
    assert share(population, model) > 0.97
    assert model.levels_.tolist() == [0, 1, 2, 3]
    assert np.mean(X[population.manipulable][-1500:] == population.cutpoints[-1]) > 0.5


def test_a_log_supports_fewer_of_its_edges(banded):
    population, X, y = banded
    edges = list(population.cutpoints[1:])
    coarse = population.replace(cutpoints=edges)
    model = learner(manipulable=population.manipulable, cutpoints=edges).fit(X, y)
    assert offers(model, X).shape == (len(X), 3)
    assert share(coarse, model) > 0.96
    assert policy_value(model, X, y).value == pytest.approx(coarse.value(model), rel=0.08)
    run(model, coarse, 2, first=1)
    assert share(coarse, model) > 0.96


def test_other_edges_are_refused(banded):
    population, X, y = banded
    edges = np.array(population.cutpoints)
    for wrong in (edges + 0.05, edges - 1e-3, [edges[0] / 2, *edges], [edges[:2].mean()]):
        with pytest.raises(ValueError, match="not among the edges in force"):
            learner(manipulable=population.manipulable, cutpoints=wrong).fit(X, y)
    with pytest.raises(ValueError, match="increasing edges"):
        learner(manipulable=population.manipulable, cutpoints=edges[::-1]).fit(X, y)
    with pytest.raises(ValueError, match="out of step"):
        learner(manipulable=population.manipulable, cutpoints=edges).fit(X, y[::-1])


def test_policies_with_edges_of_their_own_are_not_valued(banded):
    population, X, y = banded
    edges = list(population.cutpoints)
    assert (
        policy_value(lambda X: X.score >= edges[2], X, y, manipulable="score", cutpoints=edges).gain
        > 0
    )
    with pytest.raises(ValueError, match="vary within band 2"):
        policy_value(lambda X: X.score >= edges[2] - 5, X, y, manipulable="score", cutpoints=edges)


def test_bands_work_behind_a_pipeline_unless_it_mixes_the_score_in(banded):
    population, X, y = banded
    last = make_column_transformer(("passthrough", [1, 2, 3, 0]))
    fine, coarse = (
        make_pipeline(last, learner(manipulable=3, cutpoints=population.cutpoints[k:])).fit(X, y)
        for k in (0, 2)
    )
    assert (compare_policies({"coarse": coarse, "fine": fine}, X, y).gain[:2] > 0).all()
    with pytest.raises(ValueError, match="preprocessor="):
        make_pipeline(
            PolynomialFeatures(), learner(manipulable=1, cutpoints=population.cutpoints)
        ).fit(X, y)


def test_the_ineligible_cannot_be_reached_by_the_back_door(pilot):
    X, y = pilot[0].assign(barred=pilot[0].age > 1), pilot[1].assign(id=pilot[1].index)
    model = learner().fit(X, y).set_params(ineligible="barred").update_outcomes(y[:5])
    assert not offers(model, X[X.barred]).any()
    with pytest.raises(ValueError, match="is ineligible, but offers="):
        decide(model, X, offers=y.filter(like="offer_"))
