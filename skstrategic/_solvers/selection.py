"""Choose the policy that most clearly improves on the incumbent."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._estimation.review import Review
from .._numerics.arrays import at_level, clip_features, mean_and_error
from .._policies.network import MenuPolicy
from .._typing import Array
from .assignment import fit_assignment
from .cap import shadow_price
from .menus import Search, find_menus, polish
from .objective import PessimisticObjective
from .state import Settings

_PLAUSIBLE = 2.0  # standard errors within which a loss counts against max_loss
_VALIDATION = 6  # one person in so many is not planned on
_LEAST_STAKE = 0.05  # in typical stakes, for where almost nobody is worth treating
_HURDLE = 0.002  # of the stake, that new borders between menus must gain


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
    logged: Review | None,
    cap: float | None,
    settings: Settings,
    rng: np.random.Generator,
) -> Selection:
    """Plan on some people; judge the plan on others, and against any ``logged`` outcomes."""
    constraints, held_out = settings.problem.constraints, len(objective) // _VALIDATION
    search, price = _search(objective[held_out:], incumbent, cap, rng)
    priced = objective.priced(price, incumbent) if price else objective
    validation, training = priced[: held_out or None], priced[held_out:]
    x, rewards = clip_features(training.people.features), training.gains(search.menus).cautious
    stake = _stake(objective[held_out:], search.menus, rewards.argmax(axis=0))
    layers = fit_assignment(x, rewards, search.information, settings, rng)
    policies = []
    for policy in (incumbent, MenuPolicy(constraints, layers, search.menus)):
        picks = policy.picks(training.people)
        tuned, slope = polish(training, policy.menus, picks, constraints, rng)
        policies += [policy, replace(policy, menus=tuned)]
    gain, worst = _verdicts(policies, validation) - _overrating(policies, logged) / objective.unit
    gain -= [_HURDLE * stake * (policy.layers is layers) for policy in policies]
    allowed = settings.max_loss * stake
    best = max((i for i, least in enumerate(worst) if not i or least >= -allowed), key=gain.item)
    room, slope = float(np.clip(allowed + worst[best], 0, allowed)), slope * objective.unit
    return Selection(policies[best], search.rivals, price, stake, room, search.information, slope)


def _search(
    objective: PessimisticObjective,
    incumbent: MenuPolicy,
    cap: float | None,
    rng: np.random.Generator,
) -> tuple[Search, float]:
    """Find menus, and again under the price that rations them if the cap binds."""
    constraints = incumbent.constraints
    free = find_menus(objective, constraints, incumbent.menus, rng)
    if cap is None or not (price := shadow_price(objective, free.menus, cap)):
        return free, 0.0
    known = np.hstack([incumbent.menus, free.menus])
    search = find_menus(objective.priced(price, incumbent), constraints, known, rng)
    return search, shadow_price(objective, search.menus, cap)


def _stake(objective: PessimisticObjective, menus: Array, picks: Array) -> float:
    values = objective.best.menu_values(menus)
    return max(float(np.mean(at_level(values, picks) - values[0])), _LEAST_STAKE)


def _verdicts(policies: list[MenuPolicy], objective: PessimisticObjective) -> Array:
    """Give each policy's cautious gain, and the least that it plausibly gains; shape (2, m)."""
    gains = objective.gains(np.hstack([policy.menus for policy in policies]))
    rewards, verdicts, first = gains.cautious, [], 0
    for policy in policies:
        picks, first = first + policy.picks(objective.people), first + policy.menus.shape[1]
        gain, error = gains.total(picks)
        verdicts.append((at_level(rewards, picks).mean(), gain - _PLAUSIBLE * error))
    return np.array(verdicts, float).T


def _overrating(policies: list[MenuPolicy], logged: Review | None) -> Array:
    """Measure how far logged outcomes clearly fall short of each policy's gain over the first.

    An incumbent may rest on a pattern that the outcome model cannot learn.
    """
    if logged is None:
        return np.zeros(len(policies))
    terms = []
    for offers in (policy.offers(logged.rows) for policy in policies):
        weights = logged.weights(logged.forecast.transitions(offers).sum(axis=0))
        terms.append(logged.corrections(offers, weights))
    shortfalls = (mean_and_error(terms[0] - each, logged.rows.weight) for each in terms)
    return np.array([max(mean - _PLAUSIBLE * error, 0) for mean, error in shortfalls])
