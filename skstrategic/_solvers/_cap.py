"""Keep the share treated, after people respond, under a cap."""

from dataclasses import replace

import numpy as np

from .._policy import Policy
from .._typing import Array
from .._value import Forecast
from ._base import bracket
from ._outlook import Outlook


def shadow_price(outlook: Outlook, menus: Array, cap: float) -> float:
    """Find the price per treatment at which people's best menus just fill the cap."""
    table = outlook.table(menus)
    treated = replace(
        outlook.best, gain=np.ones_like(outlook.best.gain), baseline=None
    ).menu_values(menus)

    def too_many(price: float) -> bool:
        picks = (table - price * treated).argmax(axis=0)
        return bool(treated[picks, np.arange(len(picks))].mean() > cap)

    return bracket(too_many, 0, float(np.ptp(table)) + 10)[0] if too_many(0) else 0.0


def capped(policy: Policy, forecast: Forecast, cap: float, rng: np.random.Generator) -> Policy:
    """Lower the offers until the cap holds; if they are yes-or-no, make fewer of them."""

    def lowered(amount: float) -> Policy:
        if not policy.rules.binary:
            return replace(policy, scale=1 - amount)
        bias, variation = policy.layers[-1].copy(), policy.variation
        bias[0] += 4 * amount / (1.001 - amount)  # the first menu offers nothing
        if variation is not None:
            variation = replace(variation, weights=variation.weights * (1 - amount))
        return replace(policy, layers=[*policy.layers[:-1], bias], variation=variation)

    def too_many(amount: float) -> bool:
        return bool(forecast.treated(lowered(amount).offers(forecast.features)).mean() > cap)

    in_a_pilot = forecast.treated(policy.rules.random_offers(len(forecast), rng)).mean()
    policy = replace(policy, pilot_share=min(1.0, cap / max(float(in_a_pilot), 1e-9)))
    return lowered(bracket(too_many, 0, 1.0)[1]) if too_many(0) else policy
