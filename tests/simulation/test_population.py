import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from scipy.stats import norm

from skstrategic.simulation import Population, make_banded, make_coupon, make_synthetic

STEPS = np.arange(4) - np.arange(4)[:, None]
TABLE = pd.DataFrame({"v": [-1.0, 0.0, 0.5, 2.0]})


def effect(X):
    return 2.0 * X["level"] - 3 + X["v"]


def untreated(X):
    return X["level"] ** 2 - X["v"]


def start(features):
    return softmax(np.outer(features["v"], [-0.5, 0, 0.2, 0.4]), axis=1)


def small(**options):
    design = {"features": TABLE, "levels": range(4), "start": start, "effect": effect}
    return Population(**design | {"untreated": untreated, "cost": 0.22} | options)


def from_bottom(**options):
    return small(start=[1, 0, 0, 0], **options)


class Ramp:
    def predict_proba(self, X):
        chance = np.clip(0.05 + 0.26 * X["level"] + 0.1 * X["v"], 0, 1).to_numpy()
        return np.column_stack([1 - chance, chance])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"response": "softmax", "inert": 0.3},
        {"response": "noisy", "faking": 0.4, "noise": 1.0},
        {"cost_spread": 0.7, "cost_down": 0.02, "faking": 1.0, "distortion": 0.5},
        {"cost": 0.1 * STEPS**2, "loss_rate": 0.02, "loss_size": 20},
        {"cutpoints": [1, 3], "faking": 0.5},
        {"levels": np.arange(40) / 10, "start": np.ones(40), "cutpoints": [1, 3], "max_score": 4}
        | {"cost": 0.2, "response": "noisy"},
    ],
)
def test_logs_agree_with_true_values(options):
    population = small(**options)
    policy = [0.1, 0.45, 0.9] if "cutpoints" in options else Ramp()
    truth = population.summary(policy, objective="outcome")
    _, y = population.deploy(policy, 100_000, random_state=0)
    assert y["outcome"].mean() == pytest.approx(truth.value, abs=4 * y["outcome"].sem())
    assert y["treatment"].mean() == pytest.approx(truth.share_treated, abs=0.007)
    mix = np.bincount(np.asarray(y["level"], int), minlength=population.n_levels) / len(y)
    np.testing.assert_allclose(mix, truth.level_mix, atol=0.007)
    # Without an untreated outcome, the mean outcome is the value under objective="effect".
    _, y = population.replace(untreated=None).deploy(policy, 100_000, random_state=1)
    assert y["outcome"].mean() == pytest.approx(
        population.value(policy), abs=4 * y["outcome"].sem()
    )


@pytest.mark.parametrize(
    ("options", "mix"),
    [
        ({}, [0, 0, 1, 0]),
        ({"cost": 0.25}, [1, 0, 0, 0]),  # a tie
        ({"inert": 0.25}, [0.25, 0, 0.75, 0]),
        ({"cost": 0.3 * (STEPS != 0)}, [0, 0, 0, 1]),
        ({"distortion": 0.3}, [1, 0, 0, 0]),  # 0.5 feels like 0.41, which is under the cost
        ({"response": "softmax"}, softmax(5 * np.array([0, -0.22, 0.06, -0.06]))),
    ],
)
def test_choices_follow_utilities(options, mix):
    truth = from_bottom(**options).summary([0, 0, 0.5, 0.6])
    np.testing.assert_allclose(truth.level_mix, mix, atol=1e-6)
    assert truth.share_up == pytest.approx(1 - mix[0])
    assert truth.share_down == 0


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ({"response": "noisy"}, norm.cdf(0.08 / (0.1 * np.sqrt(2)))),
        ({"cost_spread": 0.5}, norm.cdf(np.log(0.3 / 0.22) / 0.5)),
    ],
)
def test_private_traits_give_the_share_that_theory_predicts(options, share):
    population = small(levels=[0, 1], start=[1, 0], **options)
    assert population.summary([0, 0.3]).share_up == pytest.approx(share, abs=0.008)


def test_moving_down_can_be_cheaper():
    population = small(start=[0, 0, 0, 1])
    assert population.summary([0.5, 0, 0, 0]).share_down == 0
    assert population.replace(cost_down=0.1).summary([0.5, 0, 0, 0]).share_down == pytest.approx(1)


@pytest.mark.parametrize("faking", [0, 0.25, 1])
def test_faking_withholds_the_gain_from_moving(faking):
    expected = 6 * (1 - faking) - 3 + TABLE["v"].mean()
    assert from_bottom(faking=faking).value([0, 0, 0, 1]) == pytest.approx(expected)


def test_losses_are_rare_and_hit_only_the_treated():
    X, y = small(loss_rate=0.01, loss_size=500).deploy(None, 20_000, random_state=0)
    lost = y["outcome"] < -400
    assert y.loc[lost, "treatment"].all()
    assert lost.mean() == pytest.approx(0.005, abs=0.002)
    control = y["treatment"] == 0
    np.testing.assert_allclose(y.loc[control, "outcome"], untreated(X)[control])


def test_coin_flip_and_pilot_offers():
    assert (small().deploy(None, 50, 0)[1].filter(like="offer_") == 0.5).all(axis=None)
    offers = small().deploy("pilot", 2000, 0)[1].filter(like="offer_")
    np.testing.assert_allclose(offers.cov(), np.eye(4) / 12, atol=0.01)


def test_named_levels_keep_their_order():
    population = Population(None, ["low", "high"], [1, 1], lambda X: X["level"] == "high")
    X, y = population.deploy([0, 1], 20, 0)
    assert set(X["level"]) == {"high"}
    assert y.filter(like="offer_").columns.tolist() == ["offer_low", "offer_high"]


def test_cost_matrix_is_the_median_cost():
    expected = np.where(STEPS > 0, 0.22 * STEPS, -0.05 * STEPS)
    np.testing.assert_allclose(small(cost_down=0.05, cost_spread=1.0).cost_matrix, expected)
    # Scores 0 and 1 climb to 2; scores 2 and 3 come down to 1.
    banded = small(start=[1, 1, 3, 1], cutpoints=[2], cost=1.0)
    np.testing.assert_allclose(banded.cost_matrix, [[0, 1.5], [1.25, 0]])


@pytest.mark.parametrize("make", [make_synthetic, make_coupon, make_banded])
def test_a_pickled_population_behaves_the_same(make):
    population = make(response="noisy")
    offers = np.linspace(0, 1, population.n_levels)
    value = population.value(offers)
    stored = pickle.dumps(population)
    assert len(stored) < 50_000
    copy = pickle.loads(stored)
    assert copy.value(offers) == value
    pd.testing.assert_frame_equal(
        copy.deploy(offers, 50, 3)[1], population.deploy(offers, 50, 3)[1]
    )


def test_seeds_of_every_kind_repeat():
    for seed in (int, np.random.RandomState, np.random.default_rng):
        first, again, other = (small().deploy("pilot", 30, seed(s))[1] for s in (1, 1, 2))
        assert first.equals(again)
        assert not first.equals(other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levels": [1, 1, 2, 3]}, "two or more distinct"),
        ({"response": "greedy"}, "response='greedy' is not valid"),
        ({"faking": 1.5}, "faking=1.5 is not valid.*<= 1"),
        ({"noise": np.nan}, "noise=nan"),
        ({"cost": -1}, "cost=-1"),
        ({"cost": np.ones((3, 3))}, r"shape \(3, 3\).*\(4, 4\) matrix"),
        ({"cost": np.ones((4, 4))}, "0 on the diagonal"),
        ({"cost": STEPS**2, "cost_down": 0.1}, "cost_down=0.1 cannot go with"),
        ({"cost_spread": norm()}, "positive factors"),
        ({"distortion": 0}, "distortion=0 .* inert=1"),
        ({"cutpoints": [1.5]}, r"cutpoints=\[1.5\] .* one of the levels"),
        ({"cutpoints": [2, 1]}, "must increase"),
        ({"cutpoints": [1], "levels": list("abcd")}, "increasing numbers"),
        ({"max_score": 9}, "max_score=9 needs cutpoints"),
        ({"n_reference": 0}, "n_reference=0"),
        ({"effect": 3}, "effect=3 must be a function"),
        ({"effect": lambda X: X["v"].where(X["v"] > 0)}, "effect returned .* missing"),
        ({"untreated": lambda X: X}, "untreated returned shape"),
        ({"start": [1, 1]}, r"start gave shape \(2,\)"),
        ({"start": [1, -1, 1, 1]}, "non-negative"),
        ({"features": lambda n, rng: np.zeros((n, 2))}, "features gave a ndarray"),
        ({"features": TABLE[:0]}, "features has no rows"),
        ({"manipulable": "v"}, "'v' is also a fixed feature"),
    ],
)
def test_bad_populations_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        small(**options).value(None)


@pytest.mark.parametrize("policy", ["pilot", [0, 1], [0, 0, 0, 2], object()])
def test_bad_policies_are_refused(policy):
    with pytest.raises(ValueError, match="must have predict_proba, or be a function, 4 offers"):
        small().value(policy)


def test_bad_requests_are_refused():
    with pytest.raises(ValueError, match="n_samples=0 is not valid"):
        small().deploy(None, 0)
    for method in (small().best_value, small().cutoff_value):
        with pytest.raises(ValueError, match="objective='profit' is not valid"):
            method("profit")
