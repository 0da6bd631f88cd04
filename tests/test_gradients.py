"""With true effects and responses, only sampling noise should part a gradient from the truth."""

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import sem
from sklearn.linear_model import LogisticRegression
from worlds import learner

from skstrategic import autodiff as ad
from skstrategic._core.value import expected_value, sampled_value

TYPES = np.array([-1.0, 0.0, 2.0])  # the fixed feature, uniform on these values
COST = 0.2 * np.abs(np.arange(3) - np.arange(3)[:, None])
THETA = np.array([[-0.5, 0.3], [0.2, -0.4], [0.6, 0.5]])


def effect(v):
    return np.array([[-2.0], [0.5], [3.0]]) + v


def start(v):
    return softmax(np.outer([-1, 0, 1], v), axis=0)


def true_value(theta):
    """A plain second implementation, with no autodiff."""
    shown = expit(theta[:, :1] + theta[:, 1:] * TYPES)
    moves = softmax(4 * (shown - COST[..., None]), axis=1)
    return np.einsum("sn,sun,un,un->", start(TYPES), moves, shown, effect(TYPES)) / len(TYPES)


def flows(shown, v):
    moves = ad.logit_mixture(4 * shown, np.ones((1, len(v))), 4 * COST[..., None], np.ones((1, 1)))
    return start(v)[:, None] * moves


def estimate(kind, seed):
    rng = np.random.default_rng(seed)
    v = rng.choice(TYPES, 200)
    x = np.array([np.ones(len(v)), v])
    logged = flows(expit(THETA @ x), v).sum(axis=0)
    level = (logged.cumsum(axis=0) < rng.random(len(v))).sum(axis=0)

    def value(theta):
        shown = ad.sigmoid(theta @ x)
        if kind == "summed":
            return expected_value(
                flows(shown, v), shown, np.tile(effect(v), (3, 1, 1)), None
            ).mean()
        response = flows(shown, v).sum(axis=0) if kind == "sampled" else logged
        return sampled_value(shown, level, effect(v), None, response, logged).mean()

    return ad.value_and_grad(value, THETA)[1][0].ravel()


@pytest.mark.parametrize(
    ("kind", "unbiased"), [("summed", True), ("sampled", True), ("plain", False)]
)
def test_a_gradient_is_unbiased_only_with_the_response_in_it(kind, unbiased):
    steps = 1e-6 * np.eye(THETA.size).reshape(-1, *THETA.shape)
    truth = [(true_value(THETA + step) - true_value(THETA - step)) / 2e-6 for step in steps]
    draws = [estimate(kind, seed) for seed in range(200)]
    z = (np.mean(draws, axis=0) - truth) / sem(draws)
    assert (np.abs(z).max() < 4) == unbiased


@pytest.mark.parametrize("objective", ["effect", "outcome"])
@pytest.mark.parametrize("behavior", [None, LogisticRegression(), "features", "unmoved"])
def test_the_values_of_menus_agree_with_the_value_formula(pilot, objective, behavior):
    X, y = (part[:600] for part in pilot)
    if behavior == "features":
        X, behavior = X.assign(age=X.band + 0.5 * X.age), LogisticRegression()
    unmoved = behavior == "unmoved"
    model = learner(objective=objective, behavior_model=None if unmoved else behavior).fit(X, y)
    forecast = model._state.model.forecast(model._state.buffer.population[:300])
    forecast = forecast.unmoved() if unmoved else forecast
    menus = np.random.default_rng(0).random((3, 70))
    one_by_one = [forecast.values(np.outer(menu, np.ones(300))) for menu in menus.T]
    np.testing.assert_allclose(forecast.menu_values(menus), one_by_one, atol=5e-3)
