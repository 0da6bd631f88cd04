"""Spend a set amount of value on varying the offers."""

from dataclasses import replace

import numpy as np

from .._estimation.value_model import Forecast
from .._io.encoder import clip_features
from .._policies.network import Policy, Stripes
from .state import bisect

_STRIPES = 512


def exploring(
    policy: Policy, forecast: Forecast, budget: float, rng: np.random.Generator
) -> Policy:
    """Vary the offers as much as ``budget`` pays for: a few people's a lot, everyone's a little."""
    if budget <= 0:
        return policy
    stretch = rng.choice([np.nan, 0, 2], _STRIPES, p=[0.5, 0.3, 0.2])
    others = policy.constraints.random_offers(_STRIPES, rng) * np.isnan(stretch)
    ranks = (rng.permutation(_STRIPES) + 1) / _STRIPES
    direction, phase = 40 * rng.standard_normal(len(forecast.features)), _STRIPES * rng.random()

    def stripes(reach: float) -> Stripes:
        """Change wholly the offers of ``exp(-reach)`` of the people, and the rest's less."""
        weights = np.minimum((np.exp(-reach) / ranks) ** 1.5, 1)
        return Stripes(direction, phase, others, np.nan_to_num(stretch), weights)

    offers, stripe = (
        policy.offers(forecast.features),
        stripes(0).stripe(clip_features(forecast.features)),
    )
    floor = forecast.values(offers).mean() - budget

    def too_costly(reach: float) -> bool:
        varied = stripes(reach).applied(offers, stripe, policy.constraints)
        return bool(forecast.values(varied).mean() < floor)

    return replace(policy, stripes=stripes(bisect(too_costly, 0.5, 9.5, steps=7)[1]))
