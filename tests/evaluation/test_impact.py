"""What a policy does to one person, and to groups, beside the incumbent."""

import numpy as np
import pandas as pd
import pytest
from worlds import USUAL_RULE, Rule, ladder, learner, people

from skstrategic import offers


def test_explain_predicts_each_persons_move(fitted):
    X = pd.DataFrame({"band": [1, 2, 0], "income": [1.0, 1.0, -4.0], "age": 0.0}, index=[*"abc"])
    table = fitted.explain(X)
    assert table.index.tolist() == [*"abc"]
    assert table.predicted_level.tolist() == [2, 2, 0]
    np.testing.assert_allclose(table.move_probability, [1, 0, 0], atol=0.1)
    np.testing.assert_allclose(table.offer_gain, [table.offer_2.a - table.offer_1.a, 0, 0])
    assert table.value_gain.a == pytest.approx(6 * table.offer_2.a - 3 * table.offer_1.a, abs=0.4)
    assert (table.next_level.a, table.next_offer.a) == (2, table.offer_2.a)
    assert table.next_cost.a == pytest.approx(0.25, abs=0.05)
    assert table.next_level[1:].isna().all()
    assert table.reasons.c.startswith("income: low")


def test_someone_with_their_best_offer_is_not_expected_to_move():
    X, y = ladder(response="softmax", sharpness=2).deploy("pilot", 1000, 0)
    table = learner().fit(X, y).explain(X)
    at_best = table.filter(regex=r"offer_\d").max(axis=1) == table.offer_2
    assert (table.move_probability[at_best & (X.band == 2)] == 0).all()
    assert table.move_probability[X.band == 0].mean() > 0.3


def with_sex(n_samples, rng):
    return people(n_samples, rng).assign(man=rng.random(n_samples) < 0.5)


def test_impact_is_against_the_incumbent_for_groups_that_are_not_in_x():
    """Men start higher, which no feature tells."""
    population = ladder(inert=0.6, n_reference=8000).replace(
        features=with_sex, start=lambda V: np.where(V[["man"]], [1, 2, 7], [7, 2, 1])
    )
    X, y = population.deploy(USUAL_RULE, 5000, 0, explore=0.4)
    model = learner(max_treated=0.5).fit(X.drop(columns="man"), y)
    X, _ = population.deploy(USUAL_RULE, 3000, 1)
    found = model.impact(X.drop(columns="man"), by=X.man, baseline=USUAL_RULE)
    assert found.n_samples.tolist() == np.bincount(X.man).tolist()
    new = Rule(lambda X: model.predict_proba(X.drop(columns="man"))[:, 1])
    for man, row in found.iterrows():
        group = population.replace(start=[1, 2, 7] if man else [7, 2, 1])
        before, after = group.summary(USUAL_RULE), group.summary(new)
        assert row.share_treated_before == pytest.approx(before.share_treated, abs=0.05)
        assert row.share_treated_after == pytest.approx(after.share_treated, abs=0.05)
        assert row.value_difference == pytest.approx(after.value - before.value, abs=0.2)
    assert found.share_treated_ratio_high[True] < 1


def test_intervals_hold_the_truth_and_the_default_baseline_is_the_last_policy(world, fitted):
    X, _ = world.deploy(USUAL_RULE, 3000, 1)
    row = fitted.impact(X, baseline=USUAL_RULE).iloc[0]
    before, after = world.summary(USUAL_RULE), world.summary(fitted)
    assert 0 < row.value_difference_low < after.value - before.value < row.value_difference_high
    assert row.value_ratio_low < after.value / before.value < row.value_ratio_high < 1.6
    assert row.share_moved_after == pytest.approx(after.share_up + after.share_down, abs=0.04)
    assert 0.25 * row.share_moved_after < row.move_cost_after < 0.55 * row.share_moved_after
    same = fitted.impact(X, baseline=fitted, by="band")
    assert (same.filter(like="difference") == 0).all(axis=None)
    model = learner().fit(*world.deploy(USUAL_RULE, 1500, 0))
    assert model.impact(X).value_before.item() == pytest.approx(before.value, rel=0.15)
    with pytest.raises(ValueError, match="by has shape"):
        fitted.impact(X, by=[1, 2])


@pytest.mark.parametrize("explore", ["auto", 0.2])
def test_impact_prices_a_lottery(world, explore):
    X, y = world.replace(n_reference=20_000).deploy("pilot", 700, 0)
    model, X = learner(exploration=20).fit(X, y), world.deploy("pilot", 5000, 1)[0]
    row = model.impact(X, explore=explore).iloc[0]
    shown, changed = offers(model, X, explore=explore, random_state=0, return_changed=True)
    assert row.lottery_share == pytest.approx(
        (shown != offers(model, X)).any(axis=1).mean(), rel=0.2
    )
    assert row.decisions_changed == pytest.approx(changed, rel=0.2)
    lost = world.value(model) - world.summary(model, explore=explore).value
    assert row.lottery_cost == pytest.approx(lost, rel=0.4)


def test_a_pilot_among_strangers_is_not_priced_as_if_they_were_like_the_rest():
    # The bound reaches two spreads below zero, which is -1 here. No log could rule out worse.
    population = ladder(untreated=None, effect=lambda X: np.where(X.income > 0, 1.5, -0.8))
    incumbent = Rule(lambda X: X.income > 0)
    X, y = population.deploy(incumbent, 1500, 0)
    row = learner(untreated_outcome=0).fit(X, y).impact(X, explore=0.2).iloc[0]
    lost = population.value(incumbent) - population.summary(incumbent, explore=0.2).value
    assert 0.5 * lost < row.lottery_cost < row.lottery_cost_high
    assert lost < row.lottery_cost_high
