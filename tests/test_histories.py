"""Outcomes that arrive late, and histories under a hard cutoff."""

from copy import deepcopy

import joblib
import numpy as np
import pandas as pd
import pytest
from worlds import (
    OLD_CUTOFF,
    Rule,
    height,
    ladder,
    ladder_effect,
    learner,
    pilot_around,
    run,
    share,
)

from skstrategic import decide, diagnose, make_log, offers
from skstrategic._estimation import buffer


@pytest.fixture(scope="module")
def waiting(pilot):
    X, y = pilot[0], pilot[1].assign(id=[f"a{i}" for i in range(len(pilot[1]))])
    late = (y.treatment == 1) & (X.income > -0.5)
    return learner().partial_fit(X, y.assign(outcome=y.outcome.mask(late))), y[late]


def test_pending_outcomes_do_not_count_as_zero(pilot, waiting):
    assert np.abs(waiting[0].effect(pilot[0]) - ladder_effect(pilot[0])).mean() < 0.4


def test_pending_rows_teach_the_response_at_once(world):
    X, y = world.deploy("pilot", 2500, 1)
    model = (
        learner().partial_fit(*world.deploy(None, 1500, 0)).partial_fit(X, y.assign(outcome=np.nan))
    )
    assert model.behavior_model_.cost_[0, 1] == pytest.approx(0.25, abs=0.05)


def test_with_no_outcomes_at_all_the_logged_offers_stand(world):
    X, y = world.deploy([0.2, 0.5, 0.7], 1000, 0)
    model = learner(exploration=0).fit(X, y.assign(outcome=np.nan))
    np.testing.assert_allclose(offers(model, X).mean(axis=0), [0.2, 0.5, 0.7], atol=0.06)


def test_late_outcomes_are_counted_once(pilot, fitted, waiting):
    model, late = deepcopy(waiting[0]), waiting[1][["outcome", "id"]][::-1]
    for _ in range(2):
        model.update_outcomes(late)
        assert model.history_.n_samples.tolist() == [len(pilot[0])]
        np.testing.assert_allclose(model.effect(pilot[0]), fitted.effect(pilot[0]), atol=0.1)


def test_rows_that_wait_are_not_forgotten(world, waiting, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_ROWS", 1000)
    model = deepcopy(waiting[0])
    run(model, world, 2, 1000, first=1)
    assert np.sum(~model._state.buffer.sample.observed) == len(waiting[1])
    assert model.update_outcomes(waiting[1])._state.buffer.sample.observed.all()


def test_confused_ids_are_refused(pilot, waiting):
    model, late = deepcopy(waiting[0]), waiting[1]
    before = joblib.hash(model)
    with pytest.raises(ValueError, match=r"holds \['zz'\], which no remembered row has"):
        model.update_outcomes(pd.concat([late, late[:1].assign(id="zz")]))
    with pytest.raises(ValueError, match="Give each id one outcome"):
        model.update_outcomes(pd.concat([late, late]))
    with pytest.raises(ValueError, match="late outcomes to update_outcomes"):
        model.partial_fit(pilot[0], pilot[1].assign(id=[f"a{i}" for i in pilot[1].index]))
    with pytest.raises(ValueError, match="supply late outcomes with update_outcomes"):
        model.partial_fit(pilot[0].loc[late.index[:3]], late[:3])
    assert joblib.hash(model) == before


@pytest.fixture(scope="module")
def cutoff_history():
    """Those never treated would lose money, though a straight line says otherwise."""
    population = ladder(untreated=None, effect=lambda X: np.where(X.income < 0, -9, 3.0))
    return population, *population.deploy(OLD_CUTOFF, 4000, 0)


def test_make_log_rebuilds_a_cutoffs_offers(cutoff_history):
    _, X, y = cutoff_history
    decisions = np.where(y.treatment, "Approve", "decline")
    given = {
        "outcome": y.outcome,
        "treatment": decisions,
        "treated": "approve",
        "manipulable": "band",
    }
    pd.testing.assert_frame_equal(make_log(X, policy=OLD_CUTOFF, **given), y)
    scorecard = Rule(lambda X: 1 / (1 + np.exp(1 - X.income - 0.5 * height(X))))
    pd.testing.assert_frame_equal(make_log(X, policy=scorecard, threshold=0.5, **given), y)
    with pytest.raises(ValueError, match="state the cutoff with threshold="):
        make_log(X, policy=scorecard, **given)


def test_the_diagnosis_says_what_a_log_can_tell(world, pilot, cutoff_history):
    hard, known = (diagnose(*cutoff_history[1:], untreated_outcome=u) for u in (None, 0))
    assert (hard.randomised, hard.response_identified) == (0, False)
    assert hard.effect_identified < 0.15 < known.effect_identified < 0.6
    assert "cannot identify the effect" in str(hard)
    assert "explore=" in str(hard)
    assert "cannot" not in str(diagnose(*pilot))
    assert diagnose(*pilot).by_level.n_samples.tolist() == np.bincount(pilot[0].band).tolist()
    flat = diagnose(*world.deploy(None, 1000, 0))
    assert (flat.effect_identified, flat.response_identified) == (1, False)
    smooth = world.deploy(Rule(lambda X: 1 / (1 + np.exp(1 - height(X) * (1 + X.age)))), 3000, 0)
    assert not diagnose(*smooth).response_identified


@pytest.mark.parametrize("untreated_outcome", [None, 0])
def test_only_the_lottery_tries_strangers_and_the_learner_then_finds_its_way(
    cutoff_history, untreated_outcome
):
    population, X, y = cutoff_history
    model = learner(untreated_outcome=untreated_outcome, random_state=2).fit(X, y)
    strangers = X[X.income < -0.7]
    assert offers(model, strangers).mean() < 0.01
    assert 0.002 < offers(model, strangers, explore="auto", random_state=0).mean() < 0.15
    for t in range(1, 5):
        run(model, population, 1, first=t)
        assert share(population, model) > 0.85
    assert model._state.outcome.since == (0, 0)  # the jump at the border is no change


def test_a_pilot_stays_near_the_incumbent_and_counts_its_changes(world, cutoff_history):
    X = cutoff_history[1]
    usual = offers(OLD_CUTOFF, X, manipulable="band")
    shown, changed = offers(
        OLD_CUTOFF, X, manipulable="band", explore=0.2, random_state=1, return_changed=True
    )
    assert (shown == usual).all(axis=1).mean() == pytest.approx(0.8, abs=0.02)
    drawn = decide(OLD_CUTOFF, X, offers=shown, manipulable="band", random_state=1)
    np.testing.assert_array_equal(drawn.filter(like="offer_"), shown)
    different = np.sum(drawn.treatment != usual[np.arange(len(X)), X.band])
    assert changed == pytest.approx(different, abs=4 * np.sqrt(changed))
    assert changed < 0.2 * len(X)
    found = diagnose(*pilot_around(OLD_CUTOFF, world, 4000, 0.2))
    assert found.response_identified
    assert found.effect_identified > 0.95


def test_decide_draws_by_the_offers_and_leaves_outcomes_pending(pilot):
    X = pilot[0].set_axis(pilot[0].index + 10)
    rule = Rule(lambda X: 0.1 + 0.3 * X.band)
    y = decide(rule, X, manipulable="band", round="2027-01", id=X.index, random_state=0)
    np.testing.assert_allclose(y.groupby("level").treatment.mean(), [0.1, 0.4, 0.7], atol=0.05)
    assert y.outcome.isna().all()
    assert y.index.equals(X.index)
    assert y.id.tolist() == X.index.tolist()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"policy": None}, "needs the offers=, or the policy="),
        ({"policy": 3}, "cannot make offers"),
        ({"policy": lambda X: 50}, "must be a probability"),
        ({"manipulable": None}, "Name it with manipulable="),
        ({"offers": np.full((3, 1), 0.5), "levels": ["low", "mid"]}, "offers has shape"),
        ({"outcome": [1, 2]}, "one value for each of the 3 rows"),
        ({"outcome": pd.Series([1, 2, 3], [2, 1, 0])}, "out of step"),
        ({"treatment": ["yes", "no", "maybe"], "treated": "yes"}, "one other label"),
        ({"levels": None}, "whose order is unknown"),
    ],
)
def test_make_log_names_what_is_wrong(changes, message):
    given = {
        "outcome": 0,
        "treatment": 1,
        "policy": lambda X: 0.5,
        "manipulable": "band",
        "levels": ["low", "mid"],
    }
    with pytest.raises(ValueError, match=message):
        make_log(pd.DataFrame({"band": ["low", "mid", "low"]}), **given | changes)


def test_arms_tried_in_a_pilot_stay_tried_once_it_is_forgotten(world, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_ROWS", 2000)
    model = learner().fit(*pilot_around(OLD_CUTOFF, world, 2000, 0.3))
    run(model, world, 1, 2000, first=1, explore=0)
    run(model, world, 2, 12_000, first=3, explore=0)
    assert model._state.overlap.complete
    assert share(world, model) > 0.95
