"""Exploration is a lottery outside the policy, and every draw belongs to one person."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kstest
from worlds import OLD_CUTOFF, learner, run

from skstrategic import decide, export_policy, load_policy, offers
from skstrategic._io.draws import draws
from skstrategic._policies.lottery import Lottery

COIN = {"policy": lambda X: 0.5, "manipulable": "band", "levels": [0, 1, 2]}


@pytest.fixture(scope="module")
def curious(world):
    return learner().fit(*world.deploy(None, 1500, 0))


def in_lottery(model, X, **options):
    drawn = offers(model, X, explore="auto", **{"random_state": 0} | options)
    return (drawn != offers(model, X)).any(axis=1)


def test_a_lot_picks_the_trial_whose_chance_it_falls_in():
    lottery = Lottery(np.array([[0.1, 0.2]]), np.array([[0.1, 0.2], [0, 0.5]]))
    lots, picks = np.array([0.05, 0.15, 0.35, 0.0, 0.35, 0.6]), np.repeat([0, 1], 3)
    assert lottery.applied(np.ones((1, 6)), picks, lots).tolist() == [[0.1, 0.2, 1, 0.2, 0.2, 1]]


def test_draws_are_uniform_and_follow_the_documented_hash():
    lots = draws("offers", 7, [f"|{i}" for i in range(5000)])
    assert kstest(lots, "uniform").pvalue > 0.01
    assert lots[0] == pytest.approx(0x1C5E296C / 2**32, abs=2**-32)  # sha256("offers|7||0")


def test_most_people_get_just_the_policy_and_look_alikes_can_differ(curious, pilot):
    twins = pilot[0].iloc[np.zeros(2000, int)]
    assert 0.005 < in_lottery(curious, twins).mean() < 0.32
    assert len(np.unique(offers(curious, twins), axis=0)) == 1


def test_the_lottery_shrinks_with_evidence_and_can_be_turned_off(world, pilot):
    def cost(model):
        return world.value(model) - world.summary(model, explore="auto").value

    model = learner().fit(*world.deploy(OLD_CUTOFF, 1500, 0))
    early = in_lottery(model, pilot[0]).mean()
    assert not in_lottery(learner(exploration=0).fit(*pilot), pilot[0]).any()
    run(model, world, 5, first=1)
    assert early > 0.02
    assert in_lottery(model, pilot[0]).any()
    assert cost(model) < 0.015 * world.value(model)


@pytest.mark.parametrize("explore", ["auto", 0.3])
def test_one_person_at_a_time_equals_a_batch(curious, pilot, explore):
    X, how = pilot[0][:80], {"explore": explore, "round": "2027-02", "random_state": 7}
    alone = np.vstack([offers(curious, X[i : i + 1], id=[i], **how) for i in X.index])
    np.testing.assert_array_equal(alone, offers(curious, X, id=X.index, **how))
    assert (alone != offers(curious, X)).any()


@pytest.mark.parametrize("named", [True, False])
def test_people_decided_one_by_one_get_their_own_draws(pilot, named):
    X = pilot[0][:150]
    rows = (
        decide(X=X[i : i + 1], id=[i] if named else None, random_state=0, **COIN) for i in X.index
    )
    together = decide(X=X, id=X.index if named else None, random_state=0, **COIN)
    assert pd.concat(rows).treatment.equals(together.treatment)
    assert together.treatment.mean() == pytest.approx(0.5, abs=0.13)


def test_a_draw_survives_a_move_a_shuffle_and_a_trip_through_a_file(curious, pilot):
    X, how = pilot[0], {"explore": 0.5, "random_state": 0}
    unnamed = offers(curious, X, **how)
    np.testing.assert_array_equal(offers(curious, X.assign(band=2)[::-1], **how)[::-1], unnamed)
    named = offers(curious, X, id=X.index, round=pd.Timestamp("2027-02-01"), **how)
    for ids in (X.index.astype(float), [f" {i}" for i in X.index]):
        np.testing.assert_array_equal(offers(curious, X, id=ids, round="2027-02-01", **how), named)


def test_each_round_seed_and_purpose_has_its_own_draws(pilot):
    X = pilot[0]
    changes = {}, {"round": 2}, {"random_state": 1}, {"random_state": None}
    usual = {"X": X, "id": X.index, "round": 1, "random_state": 0} | COIN
    treated = [decide(**usual | change).treatment for change in changes]
    won = (offers(explore=0.5, **usual) != 0.5).any(axis=1)
    assert np.abs(np.corrcoef([*treated, won]) - np.eye(5)).max() < 0.07


def test_a_loaded_policy_holds_the_same_lottery(curious, pilot, tmp_path):
    export_policy(curious, tmp_path / "policy.json")
    both = load_policy(tmp_path / "policy.json"), curious
    np.testing.assert_array_equal(
        *(offers(p, pilot[0], explore="auto", random_state=3) for p in both)
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"explore": "auto"}, "needs a learner or a loaded policy"),
        ({"explore": "yes"}, "must be 'auto', or a share"),
        ({"explore": 0.1, "id": [1, None]}, "id is missing in row 1"),
        ({"explore": 0.1, "id": [1, 2, 3]}, "one value for each"),
    ],
)
def test_a_bad_request_is_named(pilot, options, message):
    with pytest.raises(ValueError, match=message):
        offers(X=pilot[0][:2], **COIN, **options)
