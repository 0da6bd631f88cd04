"""Choose the policy that most clearly improves on the incumbent."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from .._core.problem import Limit, Prices, charge
from .._estimation.review import Review
from .._numerics.arrays import at_level, clip_features, mean_and_error
from .._policies.menus import MenuPolicy
from .._policies.network import NetworkPolicy
from .._typing import Array
from .assignment import fit_assignment
from .cap import room, shadow_price
from .menus import Search, find_menus, polish
from .objective import PessimisticObjective
from .state import Settings

_PLAUSIBLE = 2.0  # standard errors within which a loss counts against max_loss
_VALIDATION = 6  # one person in so many is not planned on
_LEAST_STAKE = 0.05  # in typical stakes, for where almost nobody is worth treating
_REPRICINGS = np.geomspace(0.005, 0.3, 10)  # of the prices, until a page is on a limit's right side


class Selection(NamedTuple):
    """A policy, and what a lottery around it needs to know. Values are in the objective's unit.

    ``stake`` is what the policy earns beyond treating nobody, ``room`` what ``max_loss`` leaves to
    spend, and ``information`` what knowing the truth would add.
    """

    policy: MenuPolicy
    rivals: Array
    prices: Prices
    stake: float
    room: float
    information: float
    gradient_norm: float


def select(
    objective: PessimisticObjective,
    incumbent: MenuPolicy,
    kept: MenuPolicy | None,
    logged: Review | None,
    limits: list[Limit],
    settings: Settings,
    rng: np.random.Generator,
) -> Selection:
    """Plan on some people; judge the plan on others, and against any ``logged`` outcomes.

    A policy of the chosen class, if there is one, is ``kept`` unless another clearly beats it.
    A first page must beat the one that is most like the incumbent.
    """
    held_out = len(objective) // _VALIDATION
    search, prices = _search(objective[held_out:], incumbent, limits, rng)
    priced = objective.priced(prices, incumbent) if prices else objective
    validation, training = priced[: held_out or None], priced[held_out:]
    rewards = training.gains(search.menus).cautious
    stake = _stake(objective[held_out:], search, rewards.argmax(axis=0))
    hurdle, shapes = settings.form.hurdle * stake, [kept] if kept else []
    if kept is None and settings.form.readable:
        shapes.append(settings.form.imitation(training.people, incumbent))
    if kept is not incumbent or rewards.max(axis=0).mean() > hurdle:  # else no shape could clear it
        shapes.append(_fitted(training, search, rewards, prices, stake, settings, rng))
    policies, slope = _with_tuned(shapes, training, rng)
    fresh = slice(2, len(policies))
    if kept is incumbent:  # a shorter step risks less, where max_loss forbids the whole
        halfway = incumbent.constraints.project((incumbent.menus + policies[1].menus) / 2)
        policies.append(incumbent.with_menus(halfway))
    overrating = _overrating(policies, incumbent, logged) / objective.unit
    gain, worst = _verdicts(policies, validation) - overrating
    gain = np.minimum(gain, worst) if settings.form.readable else gain  # a page changes when sure
    gain[fresh] -= hurdle
    allowed = settings.max_loss * stake
    best = max((i for i, least in enumerate(worst) if not i or least >= -allowed), key=gain.item)
    spare, slope = float(np.clip(allowed + worst[best], 0, allowed)), slope * objective.unit
    return Selection(policies[best], search.rivals, prices, stake, spare, search.information, slope)


def _search(
    objective: PessimisticObjective,
    incumbent: MenuPolicy,
    limits: list[Limit],
    rng: np.random.Generator,
) -> tuple[Search, Prices]:
    """Find menus, and again under the price that rations them for each limit that binds."""
    constraints = incumbent.constraints
    prices: Prices = []
    search = find_menus(objective, constraints, incumbent.menus, rng)
    for limit in limits:
        base = objective.priced(prices, incumbent) if prices else objective
        if price := shadow_price(base, search.menus, limit):
            known = np.hstack([incumbent.menus, search.menus])
            search = find_menus(base.priced([(limit, price)], incumbent), constraints, known, rng)
            if price := shadow_price(base, search.menus, limit):
                prices.append((limit, price))
    return search, prices


def _fitted(
    objective: PessimisticObjective,
    search: Search,
    rewards: Array,
    prices: Prices,
    stake: float,
    settings: Settings,
    rng: np.random.Generator,
) -> MenuPolicy:
    """Assign the menus by the chosen policy class."""
    people, constraints, menus = objective.people, settings.problem.constraints, search.menus
    if not settings.form.readable:
        x = clip_features(people.features)
        layers = fit_assignment(x, rewards, search.information, settings, rng)
        return NetworkPolicy(constraints, menus, layers)
    policy = settings.form.fit(people, rewards, menus, constraints, stake)
    # A page is too coarse to meet a limit by itself, so it overshoots and is then scaled down.
    # Yes-or-no offers cannot be, and to close a segment loses much, so they must fall short.
    side = 1 if constraints.binary else -1
    for change in _REPRICINGS if prices else []:
        treated = objective.best.treated(policy.offers(people))
        if side * (room([limit for limit, _ in prices], people, treated) - 1) >= 0:
            break
        dearer = side * change * charge(prices, people)
        rewards = rewards - dearer * objective.best.menu_treated(menus)
        policy = settings.form.fit(people, rewards, menus, constraints, stake)
    return policy


def _with_tuned(
    shapes: list[MenuPolicy], objective: PessimisticObjective, rng: np.random.Generator
) -> tuple[list[MenuPolicy], float]:
    """Follow each policy by itself with tuned menus; also give the last slope."""
    policies = []
    for policy in shapes:
        picks = policy.picks(objective.people)
        tuned, slope = polish(objective, policy.menus, picks, policy.constraints, rng)
        policies += [policy, policy.with_menus(tuned)]
    return policies, slope


def _stake(objective: PessimisticObjective, search: Search, picks: Array) -> float:
    """Count what knowing would add, or a learner that treats nobody could not afford to look."""
    values = objective.best.menu_values(search.menus)
    earned = float(np.mean(at_level(values, picks) - values[0]))
    return max(earned, search.information, _LEAST_STAKE)


def _verdicts(policies: list[MenuPolicy], objective: PessimisticObjective) -> Array:
    """Give each policy's cautious gain, and the least that it plausibly gains; shape (2, m)."""
    gains = objective.gains(np.hstack([policy.menus for policy in policies]))
    rewards, verdicts, first = gains.cautious, [], 0
    plausible = stdtrit(len(objective.draws) // 2, ndtr(_PLAUSIBLE))  # as few draws give the error
    for policy in policies:
        picks, first = first + policy.picks(objective.people), first + policy.menus.shape[1]
        gain, error = gains.total(picks)
        verdicts.append((at_level(rewards, picks).mean(), gain - plausible * error))
    return np.array(verdicts, float).T


def _overrating(policies: list[MenuPolicy], incumbent: MenuPolicy, logged: Review | None) -> Array:
    """Measure how far logged outcomes clearly fall short of each policy's gain.

    An incumbent may rest on a pattern that the outcome model cannot learn.
    """
    if logged is None:
        return np.zeros(len(policies))
    terms = []
    for offers in (policy.offers(logged.rows) for policy in (incumbent, *policies)):
        weights = logged.weights(logged.forecast.transitions(offers).sum(axis=0))
        terms.append(logged.corrections(offers, weights))
    shortfalls = (mean_and_error(terms[0] - each, logged.rows.weight) for each in terms[1:])
    return np.array([max(mean - _PLAUSIBLE * error, 0) for mean, error in shortfalls])
