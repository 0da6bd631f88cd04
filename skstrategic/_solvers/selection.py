"""Choose the policy that most clearly improves on the incumbent."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._numerics.arrays import at_level, clip_features
from .._policies.network import MenuPolicy
from .._typing import Array
from .assignment import fit_assignment
from .cap import shadow_price
from .menus import find_menus, polish
from .objective import PessimisticObjective
from .state import Settings

_PLAUSIBLE = 2.0  # standard errors within which a loss counts against max_loss
_VALIDATION = 6  # one person in so many is not planned on
_LEAST_STAKE = 0.05  # in typical stakes, for where almost nobody is worth treating
_HURDLE = 0.002  # of the stake, that new borders between menus must gain
_RATIONED_MENUS = 8  # of those found without a cap, the ones that stay on offer under it


class Selection(NamedTuple):
    """A policy, and what a lottery around it needs to know. Values are in the objective's unit.

    ``stake`` is what the policy earns beyond treating nobody, ``room`` what ``max_loss`` leaves to
    spend, and ``information`` what knowing the truth would add.
    """

    policy: MenuPolicy
    rivals: Array
    price: float
    stake: float
    room: float
    information: float
    gradient_norm: float


def select(
    objective: PessimisticObjective,
    incumbent: MenuPolicy,
    cap: float | None,
    settings: Settings,
    rng: np.random.Generator,
) -> Selection:
    """Plan on some people, and judge on others whether the plan clearly and safely gains."""
    constraints, held_out = settings.problem.constraints, len(objective) // _VALIDATION
    search, price = find_menus(objective[held_out:], constraints, incumbent.menus, rng), 0.0
    if cap is not None and (price := shadow_price(objective[held_out:], search.menus, cap)):
        rationing = objective[held_out:].priced(price, incumbent)
        unrationed = search.menus[:, 1:_RATIONED_MENUS]
        search = find_menus(rationing, constraints, np.hstack([incumbent.menus, search.menus]), rng)
        search = search._replace(menus=np.hstack([search.menus, unrationed]))
        price = shadow_price(objective[held_out:], search.menus, cap)
    priced, menus = objective.priced(price, incumbent) if price else objective, search.menus
    validation, training = priced[: held_out or None], priced[held_out:]
    x, rewards = clip_features(training.people.features), training.gains(menus).cautious
    stake = _stake(objective[held_out:], menus, rewards.argmax(axis=0))
    allowed = settings.max_loss * stake
    layers = fit_assignment(x, rewards, search.information, settings, rng)
    fresh, rivals = MenuPolicy(constraints, layers, menus), []
    for policy in (incumbent, fresh):
        tuned, slope = polish(
            training, policy.menus, policy.picks(training.people), constraints, rng
        )
        rivals += [policy, replace(policy, menus=tuned)]
    verdicts = _verdicts(rivals, validation)
    safe = [i for i, (_, worst) in enumerate(verdicts) if not i or worst >= -allowed]
    hurdle = [_HURDLE * stake * (policy.layers is layers) for policy in rivals]
    best = max(safe, key=lambda i: verdicts[i][0] - hurdle[i])
    room, slope = float(np.clip(allowed + verdicts[best][1], 0, allowed)), slope * objective.unit
    return Selection(rivals[best], search.rivals, price, stake, room, search.information, slope)


def _stake(objective: PessimisticObjective, menus: Array, picks: Array) -> float:
    values = objective.best.menu_values(menus)
    return max(float(np.mean(at_level(values, picks) - values[0])), _LEAST_STAKE)


def _verdicts(
    policies: list[MenuPolicy], objective: PessimisticObjective
) -> list[tuple[float, float]]:
    """Give each policy's cautious gain, and the least that it plausibly gains."""
    gains = objective.gains(np.hstack([policy.menus for policy in policies]))
    rewards, verdicts, first = gains.cautious, [], 0
    for policy in policies:
        picks, first = first + policy.picks(objective.people), first + policy.menus.shape[1]
        gain, error = gains.total(picks)
        verdicts.append((float(at_level(rewards, picks).mean()), gain - _PLAUSIBLE * error))
    return verdicts
