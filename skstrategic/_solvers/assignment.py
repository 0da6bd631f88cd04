"""Assign people to menus with a cost-sensitive classifier."""

import numpy as np
from sklearn.linear_model import Ridge

from .. import autodiff as ad
from .._numerics.network import Layers, Score, forward, new_network, train
from .._numerics.optimizers import linear_decay
from .._typing import Array
from .state import Settings

_GOOD_ENOUGH = 0.002  # value lost to wrong picks, as a share of what the right ones earn


def fit_assignment(
    x: Array, rewards: Array, information: float, settings: Settings, rng: np.random.Generator
) -> Layers:
    """Learn to pick the best row of ``rewards``, training longer while wrong picks are costly.

    There is no point in picking much better than the value of ``information`` allows.
    """
    regret = (rewards - rewards.max(axis=0)).astype(np.float32)
    stake = max(float(np.mean(rewards.max(axis=0) - rewards[0])), 0.02)
    sizes = [len(x), *settings.hidden(64), len(rewards)]
    layers, rate = (
        _informed(new_network(sizes, rng), x, regret, rng),
        settings.learning_rate or 0.03,
    )
    alpha = 1e-4 if settings.alpha is None else settings.alpha
    for steps, score in (
        (120, _imitation(regret / (0.03 * stake))),
        (200, _expectation(regret / (0.15 * stake))),
        (600, _expectation(regret / (0.5 * stake))),
    ):
        layers = train(layers, score, x, np.ones(x.shape[1]), linear_decay(rate, steps), rng, alpha)
        picks = forward(layers, x).argmax(axis=0)
        if -regret[picks, np.arange(len(picks))].mean() < max(
            _GOOD_ENOUGH * stake, information / 5
        ):
            break
        rate /= 1.5
    return layers


def _imitation(regret: Array) -> Score:
    """Score by cross-entropy with the best menus. It never saturates, so minorities are heard."""
    target = ad.softmax(np.maximum(regret, -30))
    return lambda scores, rows: ad.inner(ad.log_softmax(scores), target.take(rows, axis=1)).mean()


def _expectation(regret: Array) -> Score:
    """Score by something near the expected value, which forgives harmless mistakes."""
    merit = np.exp(np.maximum(regret, -15))
    return lambda scores, rows: ad.log(
        ad.inner(ad.softmax(scores), merit.take(rows, axis=1))
    ).mean()


def _informed(layers: Layers, x: Array, regret: Array, rng: np.random.Generator) -> Layers:
    """Point the first layer along the directions in which the menus' values change."""
    if not len(x) or len(layers) == 2 or not regret.any():
        return layers
    slopes = Ridge(alpha=len(x)).fit(x.T.astype(float), (regret - regret.mean(axis=0)).T).coef_
    _, strengths, directions = np.linalg.svd(slopes, full_matrices=False)
    weights = (
        rng.standard_normal((len(layers[0]), len(strengths))) * np.sqrt(strengths)
    ) @ directions
    weights *= 1.5 / (np.linalg.norm(weights, axis=1, keepdims=True) + 1e-12)
    return [weights.astype(np.float32), *layers[1:]]
