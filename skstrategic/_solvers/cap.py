"""Keep the share treated and the spending, after people respond, within their limits."""

from dataclasses import replace

import numpy as np

from .._core.problem import Limit
from .._core.sample import People
from .._estimation.forecast import Forecast
from .._numerics.arrays import TINY, at_level, bisect
from .._policies.menus import MenuPolicy
from .._policies.published import PublishedPolicy
from .._typing import Array
from .objective import PessimisticObjective

_DEAREST = 10  # typical stakes beyond the spread of rewards: a price at which nobody is treated


def shadow_price(objective: PessimisticObjective, menus: Array, limit: Limit) -> float:
    """Find the price per unit of use at which people's best menus just fill a limit."""
    rewards = objective.gains(menus).cautious
    used = objective.best.menu_treated(menus) * limit.use(objective.people)

    def too_much(price: float) -> bool:
        return bool(at_level(used, (rewards - price * used).argmax(axis=0)).mean() > limit.bound)

    dearest = np.log1p(np.ptp(rewards) + _DEAREST)
    log_price = bisect(lambda x: too_much(np.expm1(x)), 0, dearest)[0] if too_much(0) else 0
    return float(np.expm1(log_price))


def room(limits: list[Limit], people: People, treated: Array) -> float:
    """Give the part of these treatments, (..., n), that the limits allow; above 1 if all fit."""
    used = (float((treated * limit.use(people)).mean(axis=-1).max()) for limit in limits)
    return min(limit.bound / max(each, TINY) for limit, each in zip(limits, used))


def capped(
    policy: PublishedPolicy,
    people: People,
    forecast: Forecast,
    stale: list[tuple[float, Array]],
    limits: list[Limit],
    rng: np.random.Generator,
) -> PublishedPolicy:
    """Make fewer offers, or lower ones, until the limits hold with the lottery and without.

    They must hold next round, when some shares of people act on ``stale`` offers, and ever after.
    """
    core, lottery = policy.core, policy.lottery
    assert isinstance(core, MenuPolicy)
    late = sum(share for share, _ in stale)
    reports = sum(share * forecast.transitions(offers).sum(axis=0) for share, offers in stale)

    def treated(menus: Array) -> Array:
        settled = forecast.menu_treated(menus)
        return np.array([settled, (1 - late) * settled + (menus.T @ reports if stale else 0)])

    def lowered(amount: float) -> PublishedPolicy:
        if core.constraints.binary:
            trials = lottery and replace(lottery, chances=(1 - amount) * lottery.chances)
            return PublishedPolicy(core.rationed(amount), trials)
        trials = lottery and replace(lottery, menus=(1 - amount) * lottery.menus)
        return PublishedPolicy(core.with_menus((1 - amount) * core.menus), trials)

    def too_much(amount: float) -> bool:
        trial = lowered(amount)
        assert isinstance(trial.core, MenuPolicy)
        picks = trial.picks(people)
        shares = [at_level(table, picks) for table in treated(trial.core.menus)]
        if trial.lottery:
            tables = zip(shares[:], treated(trial.lottery.menus))
            shares += [trial.lottery.mean(own, table, picks) for own, table in tables]
        return room(limits, people, np.array(shares)) < 1

    in_a_pilot = forecast.treated(core.constraints.random_offers(len(people), rng))
    policy = lowered(bisect(too_much, 0, 1.0)[1]) if too_much(0) else policy
    return replace(policy, pilot_share=min(1.0, room(limits, people, in_a_pilot)))
