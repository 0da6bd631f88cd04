"""Assign people to menus with a cost-sensitive classifier."""

import numpy as np

from .. import autodiff as ad
from .._numerics.network import Layers, Score, forward, new_network, train
from .._numerics.optimizers import linear_decay
from .._typing import Array
from .state import Settings

_HIDDEN, _RATE, _ALPHA = 64, 0.03, 1e-4  # the defaults that the learner documents
_GOOD_ENOUGH = 0.002  # value lost to wrong picks, as a share of what the right ones earn
_BELOW_DOUBT = 5  # or so many times less than is lost to not knowing the truth
_LEAST_STAKE = 0.02  # in typical stakes; regrets far below it are not worth telling apart
_SLOWING = 1.5  # of the learning rate, from each stage to the next
_HOPELESS = -15  # a regret, in temperatures, beyond which all menus are equally bad


def fit_assignment(
    x: Array, rewards: Array, information: float, settings: Settings, rng: np.random.Generator
) -> Layers:
    """Learn to pick the best row of ``rewards``, training longer while wrong picks are costly.

    There is no point in picking much better than the value of ``information`` allows.
    """
    regret = (rewards - rewards.max(axis=0)).astype(np.float32)
    stake = max(float(-regret[0].mean()), _LEAST_STAKE)
    layers = new_network([len(x), *settings.hidden(_HIDDEN), len(rewards)], rng)
    rate = settings.learning_rate or _RATE
    alpha = _ALPHA if settings.alpha is None else settings.alpha
    tolerated = max(_GOOD_ENOUGH * stake, information / _BELOW_DOUBT)
    for steps, temperature, scoring in _STAGES:
        score = scoring(np.exp(np.maximum(regret / (temperature * stake), _HOPELESS)))
        layers = train(layers, score, x, np.ones(x.shape[1]), linear_decay(rate, steps), rng, alpha)
        picks = forward(layers, x).argmax(axis=0)
        if -regret[picks, np.arange(len(picks))].mean() < tolerated:
            break
        rate /= _SLOWING
    return layers


def _imitation(merit: Array) -> Score:
    """Score by cross-entropy with the best menus. It never saturates, so minorities are heard."""
    target = merit / merit.sum(axis=0)
    return lambda scores, rows: ad.inner(ad.log_softmax(scores), target.take(rows, axis=1))


def _expectation(merit: Array) -> Score:
    """Score by something near the expected value, which forgives harmless mistakes."""
    return lambda scores, rows: ad.log(ad.inner(ad.softmax(scores), merit.take(rows, axis=1)))


# Steps, a temperature in stakes, and a score. A warmer one is nearer to the value itself.
_STAGES = (120, 0.03, _imitation), (200, 0.15, _expectation), (600, 0.5, _expectation)
