import numpy as np
import pytest

from skstrategic.baselines import CutoffPolicy
from skstrategic.simulation import Population, simulate


def from_the_bottom(**options):
    return Population(None, [0, 1, 2], [1, 0, 0], lambda X: X.level - 0.5, cost=0.2, **options)


@pytest.mark.parametrize(
    ("options", "menu", "mix"),
    [
        ({"response": "stepwise"}, [0, 0, 1], [1, 0, 0]),
        ({"response": "stepwise"}, [0, 0.3, 0.4], [0, 1, 0]),
        ({"response": "stepwise"}, [0, 0.3, 0.6], [0, 0, 1]),
        ({"response": "straight"}, [0, 1, 0], [1, 0, 0]),
        ({"response": "straight"}, [0, 1, 0.5], [0, 0, 1]),
        ({"saturation": 5}, [0, 0.1, 0.1], [0, 1, 0]),
        ({"step_failure": 0.4}, [0, 0, 1], [0.4, 0.24, 0.36]),
    ],
)
def test_true_values_and_logs_follow_each_habit(options, menu, mix):
    population = from_the_bottom(**options)
    np.testing.assert_allclose(population.summary(menu).level_mix, mix, atol=1e-9)
    levels = population.deploy(menu, 2000, 0)[1].level
    np.testing.assert_allclose(np.bincount(levels, minlength=3) / 2000, mix, atol=0.03)


def test_those_who_have_not_heard_act_on_earlier_policies():
    population = from_the_bottom(lag=0.5)
    y = population.deploy([0, 0, 1], 4000, 0, earlier=[[1, 0, 0], [0, 1, 0]])[1]
    np.testing.assert_allclose(np.bincount(y.level) / 4000, [0.25, 0.25, 0.5], atol=0.03)
    assert (y.treatment == (y.level == 2)).all()


def test_a_simulation_can_start_from_an_incumbent():
    population = Population(None, [0, 1], [1, 1], lambda X: X.level - 0.5, cost=2, lag=0.5)
    seen = []

    def incumbent(X):
        seen.append(len(X))
        return 0.1 + 0.8 * X.level

    history = simulate(CutoffPolicy(), population, 2, 300, incumbent=incumbent)
    assert history.value.tolist() == pytest.approx([0.25, 0.25])
    assert seen[0] == 300 > seen[-1]  # the second time, only for those who had not heard
