"""Keep the share treated, after people respond, under a cap."""

from dataclasses import replace

import numpy as np

from .._core.sample import People
from .._estimation.forecast import Forecast
from .._numerics.arrays import at_level, bisect
from .._policies.published import PublishedPolicy
from .._typing import Array
from .objective import PessimisticObjective


def shadow_price(objective: PessimisticObjective, menus: Array, cap: float) -> float:
    """Find the price per treatment at which people's best menus just fill the cap."""
    rewards, treated = objective.rewards(menus), objective.best.menu_treated(menus)

    def too_many(price: float) -> bool:
        return bool(at_level(treated, (rewards - price * treated).argmax(axis=0)).mean() > cap)

    return bisect(too_many, 0, float(np.ptp(rewards)) + 10)[0] if too_many(0) else 0.0


def capped(
    policy: PublishedPolicy,
    people: People,
    forecast: Forecast,
    cap: float,
    rng: np.random.Generator,
) -> PublishedPolicy:
    """Lower the offers until the cap holds; if they are yes-or-no, make fewer of them."""

    def lowered(amount: float) -> PublishedPolicy:
        if not policy.constraints.binary:
            return replace(policy, scale=1 - amount)
        (*layers, bias), stripes = policy.core.layers, policy.stripes
        bias = bias.copy()
        bias[0] += 4 * amount / (1.001 - amount)  # the first menu offers nothing
        stripes = stripes and replace(stripes, weights=stripes.weights * (1 - amount))
        return replace(policy, core=replace(policy.core, layers=[*layers, bias]), stripes=stripes)

    def too_many(amount: float) -> bool:
        return bool(forecast.treated(lowered(amount).offers(people)).mean() > cap)

    in_a_pilot = forecast.treated(policy.constraints.random_offers(len(people), rng)).mean()
    policy = replace(policy, pilot_share=min(1.0, cap / max(float(in_a_pilot), 1e-9)))
    return lowered(bisect(too_many, 0, 1.0)[1]) if too_many(0) else policy
