"""Spend a set amount of value on varying the offers."""

import numpy as np

from .._core.sample import People
from .._estimation.forecast import Forecast
from .._numerics.arrays import bisect
from .._policies.network import MenuPolicy
from .._policies.published import PublishedPolicy, Stripes

_STRIPES = 512


def exploring(
    policy: MenuPolicy, people: People, forecast: Forecast, budget: float, rng: np.random.Generator
) -> PublishedPolicy:
    """Vary the offers as much as ``budget`` pays for: a few people's a lot, everyone's a little."""
    if budget <= 0:
        return PublishedPolicy(policy)
    stretch = rng.choice([np.nan, 0, 2], _STRIPES, p=[0.5, 0.3, 0.2])
    others = policy.constraints.random_offers(_STRIPES, rng) * np.isnan(stretch)
    ranks = (rng.permutation(_STRIPES) + 1) / _STRIPES
    direction, phase = 40 * rng.standard_normal(len(people.features)), _STRIPES * rng.random()

    def stripes(rarity: float) -> Stripes:
        """Change wholly the offers of ``exp(-rarity)`` of the people, and the rest's less."""
        weights = np.minimum((np.exp(-rarity) / ranks) ** 1.5, 1)
        return Stripes(direction, phase, others, np.nan_to_num(stretch), weights)

    offers, stripe = policy.offers(people), stripes(0).stripe(people)
    floor = forecast.values(offers).mean() - budget

    def too_costly(rarity: float) -> bool:
        varied = stripes(rarity).applied(offers, stripe, policy.constraints)
        return bool(forecast.values(varied).mean() < floor)

    return PublishedPolicy(policy, stripes(bisect(too_costly, 0.5, 9.5, steps=7)[1]))
