"""Spend a set amount of value on varying the offers."""

from dataclasses import replace

import numpy as np

from .._features import tame
from .._policy import Policy, Variation
from .._value import Forecast

_STRIPES = 512


def exploring(
    policy: Policy, forecast: Forecast, budget: float, rng: np.random.Generator
) -> Policy:
    """Vary the offers as much as ``budget`` pays for: a few people's a lot, everyone's a little."""
    if budget <= 0:
        return policy
    others = policy.rules.random_offers(_STRIPES, rng)
    shares = (rng.permutation(_STRIPES) + 1) / _STRIPES
    direction = 40 * rng.standard_normal(len(forecast.features))
    variation = Variation(direction, _STRIPES * rng.random(), others, shares)
    stripe, offers = variation.stripe(tame(forecast.features)), policy.offers(forecast.features)
    floor = forecast.values(offers).mean() - budget

    # Bisect on the logarithm of the share of people whose offers are wholly random.
    low, high = np.log(1e-4), np.log(0.6)
    for _ in range(7):
        middle = (low + high) / 2
        varied = policy.rules.blend(offers, others[:, stripe], _weights(shares, middle)[stripe])
        low, high = (middle, high) if forecast.values(varied).mean() >= floor else (low, middle)
    return replace(policy, variation=replace(variation, weights=_weights(shares, low)))


def _weights(shares: np.ndarray, log_reach: float) -> np.ndarray:
    return np.minimum((np.exp(log_reach) / shares) ** 1.5, 1)
