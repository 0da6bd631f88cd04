"""Keep the share treated, after people respond, under a cap."""

from dataclasses import replace

import numpy as np

from .._core.sample import People
from .._estimation.forecast import Forecast
from .._numerics.arrays import TINY, at_level, bisect
from .._policies.network import MenuPolicy
from .._policies.published import PublishedPolicy
from .._typing import Array
from .objective import PessimisticObjective

_DEAREST = 10  # typical stakes beyond the spread of rewards: a price at which nobody is treated
_NEVER = 4000.0  # added to the score of the empty menu, it outweighs any network's output


def shadow_price(objective: PessimisticObjective, menus: Array, cap: float) -> float:
    """Find the price per treatment at which people's best menus just fill the cap."""
    rewards, treated = objective.gains(menus).cautious, objective.best.menu_treated(menus)

    def too_many(price: float) -> bool:
        return bool(at_level(treated, (rewards - price * treated).argmax(axis=0)).mean() > cap)

    dearest = np.log1p(np.ptp(rewards) + _DEAREST)
    log_price = bisect(lambda x: too_many(np.expm1(x)), 0, dearest)[0] if too_many(0) else 0
    return float(np.expm1(log_price))


def capped(
    policy: PublishedPolicy,
    people: People,
    forecast: Forecast,
    stale: list[tuple[float, Array]],
    cap: float,
    rng: np.random.Generator,
) -> PublishedPolicy:
    """Make fewer offers, or lower ones, until the cap holds with the lottery and without.

    It must hold next round, when some shares of people act on ``stale`` offers, and ever after.
    """
    core, lottery = policy.core, policy.lottery
    assert isinstance(core, MenuPolicy)
    late = sum(share for share, _ in stale)
    reports = sum(share * forecast.transitions(offers).sum(axis=0) for share, offers in stale)

    def treated(menus: Array) -> Array:
        settled = forecast.menu_treated(menus)
        return np.array([settled, (1 - late) * settled + (menus.T @ reports if stale else 0)])

    # Binary menus are made rarer and not lower, so their tables serve every trial.
    all_menus = [core.menus, *([lottery.menus] if lottery else [])]
    binary = [treated(menus) for menus in all_menus] if core.constraints.binary else None

    def lowered(amount: float) -> PublishedPolicy:
        if not core.constraints.binary:
            trials = lottery and replace(lottery, menus=(1 - amount) * lottery.menus)
            return PublishedPolicy(replace(core, menus=(1 - amount) * core.menus), trials)
        *layers, bias = core.layers
        bias = bias.copy()
        bias[0] += _NEVER**amount - 1  # the first menu offers nothing
        trials = lottery and replace(lottery, chances=(1 - amount) * lottery.chances)
        return PublishedPolicy(replace(core, layers=[*layers, bias]), trials)

    def too_many(amount: float) -> bool:
        trial = lowered(amount)
        own, *trials = binary or [treated((1 - amount) * menus) for menus in all_menus]
        picks = trial.picks(people)
        shares = [at_level(table, picks) for table in own]
        if trial.lottery:
            shares += [trial.lottery.mean(*pair, picks) for pair in zip(shares, trials[0])]
        return bool(np.mean(shares, axis=1).max() > cap)

    in_a_pilot = forecast.treated(core.constraints.random_offers(len(people), rng)).mean()
    policy = lowered(bisect(too_many, 0, 1.0)[1]) if too_many(0) else policy
    return replace(policy, pilot_share=min(1.0, cap / max(float(in_a_pilot), TINY)))
