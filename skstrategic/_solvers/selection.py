"""Choose the policy that does best against the fitted models."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._numerics.arrays import at_level, clip_features
from .._policies.network import MenuPolicy
from .assignment import fit_assignment
from .cap import shadow_price
from .menus import find_menus, polish
from .objective import PessimisticObjective
from .state import Settings


class Selection(NamedTuple):
    """A policy, and how sure we are of it.

    ``information`` is what knowing the truth would add, and ``error`` the standard error of the
    value; both are shares of that value.
    """

    policy: MenuPolicy
    information: float
    error: float
    gradient_norm: float


def select(
    objective: PessimisticObjective,
    incumbent: MenuPolicy | None,
    cap: float | None,
    settings: Settings,
    rng: np.random.Generator,
) -> Selection:
    """Plan afresh, and keep the incumbent if the models prefer it."""
    constraints, price = settings.problem.constraints, 0.0
    if incumbent is not None:
        objective = objective.against(incumbent.menus, incumbent.picks(objective.people))
    known = incumbent.menus if incumbent else None
    menus, information = find_menus(objective, constraints, known, rng)
    if cap is not None and (price := shadow_price(objective, menus, cap)):
        rationed = find_menus(objective.priced(price), constraints, menus, rng)[0]
        menus = np.hstack([rationed, menus[:, 1:8]])
        price = shadow_price(objective, menus, cap)
    objective, held_out = objective.priced(price), len(objective) // 8
    validation, training = objective[: held_out or None], objective[held_out:]
    rewards, x = training.rewards(menus), clip_features(training.people.features)
    fresh = MenuPolicy(constraints, fit_assignment(x, rewards, information, settings, rng), menus)
    tuned, slope = polish(training, menus, fresh.picks(training.people), constraints, rng)
    rivals = [replace(fresh, menus=tuned), fresh]
    rivals += [incumbent] if incumbent and cap is None else []
    best = max(rivals, key=lambda policy: _worth(policy, validation))
    errors = validation.against(menus, fresh.picks(validation.people)).incumbent.mean(axis=1)
    stake = max(float(np.mean(rewards.max(axis=0) - rewards[0])), 0.05)
    error = float(np.sqrt(np.mean(errors**2)))
    return Selection(best, information / stake, error / stake, slope * objective.unit)


def _worth(policy: MenuPolicy, objective: PessimisticObjective) -> float:
    return float(at_level(objective.rewards(policy.menus), policy.picks(objective.people)).mean())
