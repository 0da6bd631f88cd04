"""Algorithm 1 and the rival methods."""

import pickle

import numpy as np
import pytest
from worlds import ladder, ladder_effect, learner, run, share

from skstrategic import baselines, offers
from skstrategic.behavior import ChoiceMixture

RIVALS = [getattr(baselines, name) for name in baselines.__all__]


@pytest.fixture(scope="module")
def soft():
    return ladder(response="softmax", cost_spread=0)


def test_algorithm_1_leaves_the_cutoff_rule_only_after_its_warm_up(soft):
    model = learner(solver="spg", warmup_rounds=10)
    run(model, soft, 10, 1000)
    assert model.behavior_model_ is None
    assert share(soft, model) < 0.88
    run(model, soft, 15, 1000, first=10)
    assert model.behavior_model_.n_features_in_ == 3
    assert share(soft, model) > 0.93
    assert model.history_.log_loss.notna().tolist() == [False] * 10 + [True] * 15


def test_algorithm_1_learns_from_a_pooled_log(world, pilot):
    model = learner(solver="spg").fit(*pilot)
    assert share(world, model) > 0.93
    assert model.impact(pilot[0]).value_after.item() == pytest.approx(world.value(model), rel=0.06)


def test_algorithm_1_refuses_what_it_cannot_do(pilot):
    with pytest.raises(ValueError, match="ChoiceMixture needs the default solver"):
        learner(solver="spg", behavior_model=ChoiceMixture()).partial_fit(*pilot)
    with pytest.raises(ValueError, match="max_treated or budget together with binary_offers"):
        learner(solver="spg", max_treated=0.3, binary_offers=True).partial_fit(*pilot)


def test_the_cutoff_rule_treats_where_the_effect_exceeds_the_cost(pilot):
    X = pilot[0]
    rule = baselines.CutoffPolicy(cost=1.0).fit(*pilot)
    assert np.mean(rule.predict(X) == (ladder_effect(X) > 1)) > 0.97
    assert set(np.unique(offers(rule, X))) == {0, 1}


@pytest.mark.parametrize("rival", RIVALS)
def test_every_rival_comes_near_the_cutoff_rule(soft, rival):
    options = {} if rival is baselines.CutoffPolicy else {"warmup_rounds": 8}
    model = rival(manipulable="band", random_state=0, **options)
    X, _ = run(model, soft, 12, 500)
    assert soft.value(model) > 0.85 * soft.cutoff_value()
    restored = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(restored.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("rival", [r for r in RIVALS if r.__name__[0] in "EPZ"])
def test_the_performative_rivals_part_from_vanilla_after_the_warm_up(soft, rival):
    ours, vanilla = (
        kind(random_state=0, warmup_rounds=4) for kind in (rival, baselines.VanillaPolicyGradient)
    )
    for n_rounds, first, same in ((4, 0, True), (3, 4, False)):
        X, _ = run(ours, soft, n_rounds, 300, first)
        run(vanilla, soft, n_rounds, 300, first)
        assert np.allclose(ours.predict_proba(X), vanilla.predict_proba(X), atol=1e-4) == same


def test_a_policy_that_has_sunk_to_offering_nothing_can_rise_again(world):
    model = learner(solver="spg", warmup_rounds=99)
    for t in range(22):
        model.set_params(cost=20.0 * (t < 15)).partial_fit(*world.deploy("pilot", 100, t))
    assert world.value(model) > 0.7 * world.cutoff_value()
