"""Keep the share treated, after people respond, under a cap."""

from dataclasses import replace

import numpy as np

from .._estimation.value_model import Forecast
from .._policies.network import Policy
from .._typing import Array
from .objective import PessimisticObjective
from .state import bisect


def shadow_price(objective: PessimisticObjective, menus: Array, cap: float) -> float:
    """Find the price per treatment at which people's best menus just fill the cap."""
    table = objective.table(menus)
    treated = replace(
        objective.best, gain=np.ones_like(objective.best.gain), baseline=None
    ).menu_values(menus)

    def too_many(price: float) -> bool:
        picks = (table - price * treated).argmax(axis=0)
        return bool(treated[picks, np.arange(len(picks))].mean() > cap)

    return bisect(too_many, 0, float(np.ptp(table)) + 10)[0] if too_many(0) else 0.0


def capped(policy: Policy, forecast: Forecast, cap: float, rng: np.random.Generator) -> Policy:
    """Lower the offers until the cap holds; if they are yes-or-no, make fewer of them."""

    def lowered(amount: float) -> Policy:
        if not policy.constraints.binary:
            return replace(policy, scale=1 - amount)
        bias, stripes = policy.layers[-1].copy(), policy.stripes
        bias[0] += 4 * amount / (1.001 - amount)  # the first menu offers nothing
        if stripes is not None:
            stripes = replace(stripes, weights=stripes.weights * (1 - amount))
        return replace(policy, layers=[*policy.layers[:-1], bias], stripes=stripes)

    def too_many(amount: float) -> bool:
        return bool(forecast.treated(lowered(amount).offers(forecast.features)).mean() > cap)

    in_a_pilot = forecast.treated(policy.constraints.random_offers(len(forecast), rng)).mean()
    policy = replace(policy, pilot_share=min(1.0, cap / max(float(in_a_pilot), 1e-9)))
    return lowered(bisect(too_many, 0, 1.0)[1]) if too_many(0) else policy
