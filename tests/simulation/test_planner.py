from itertools import product

import numpy as np
import pandas as pd
import pytest

from skstrategic.simulation import Population, make_coupon, make_synthetic


def ladder(effects, start, **options):
    levels = range(len(effects))
    return Population(None, levels, start, lambda X: np.take(effects, X["level"]), **options)


class TopWherePositive:
    def __init__(self, population):
        self.effect = population.effect

    def predict_proba(self, X):
        treat = (X["level"] == 4).to_numpy() & (self.effect(X) > 0)
        return np.column_stack([~treat, treat]).astype(float)


def test_finds_the_known_optimum_of_the_papers_design():
    population = make_synthetic()
    assert population.best_value() == pytest.approx(population.value(TopWherePositive(population)))
    assert 0.45 < population.cutoff_value() / population.best_value() < 0.55


def test_finds_the_interior_optimum_of_the_coupon_market():
    assert make_coupon().best_value() == pytest.approx(45 / 64, abs=1e-4)


def test_finds_a_staircase():
    # Level 0 cannot reach the top, but comes to level 1 for any offer that level 1 still leaves.
    cost = [[0, 0.3, 2], [0, 0, 0.37], [0, 0, 0]]
    population = ladder([-1, 1, 4], [1, 1, 0], cost=cost)
    assert population.best_value() == pytest.approx((0.63 + 4) / 2, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [{"response": "softmax"}, {"cost_spread": 0.5, "distortion": 0.6}, {"response": "noisy"}],
)
def test_is_no_worse_than_a_grid_search(options):
    population = ladder([-4, 1, 3], [2, 1, 1], cost=0.35, faking=0.6, n_reference=500, **options)
    grid = max(population.value(offers) for offers in product(*[np.linspace(0, 1, 9)] * 3))
    assert grid - 0.005 < population.best_value() < grid + 0.1


def test_offers_depend_on_the_fixed_features():
    features = pd.DataFrame({"ideal": [0, 1, 2]})
    population = Population(
        features, range(3), [1, 1, 1], lambda X: np.where(X["level"] == X["ideal"], 1, -5)
    )
    assert population.best_value() == pytest.approx(1)


def test_the_outcome_objective_pays_people_to_improve():
    population = ladder([-1, -1], [1, 0], cost=0.4, untreated=lambda X: 3 * X["level"])
    assert population.best_value() == 0
    assert population.best_value("outcome") == pytest.approx(3 - 0.4, abs=1e-4)


def test_a_changed_copy_gets_its_own_best_value():
    population = ladder([-1, 2], [1, 1], cost=0.4)
    assert population.best_value() == pytest.approx(2)
    assert population.replace(cost=5).best_value() == pytest.approx(1)
