"""Find a few menus of offers, among which everyone has one that is nearly their best."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from .. import autodiff as ad
from .._core.constraints import Constraints
from .._core.interfaces import SHARPEST
from .._numerics.arrays import one_hot
from .._numerics.optimizers import SHORT_MEMORY, Adam, norm
from .._policies.menus import MOST_MENUS
from .._typing import Array, Traced
from .objective import PessimisticObjective, ValueDraws

_RESTARTS = 128
_SCREENED, _BATCH = 768, 512
# Learning rates and sharpnesses: long steps on blurred choices first, as only those have a slope.
_ANNEALING = list(zip(np.geomspace(0.07, 0.01, 20), np.geomspace(12, 120, 20)))
_POLISHING = np.geomspace(0.025, 0.004, 18)  # learning rates, too small to leave a peak
_MOST_TOPS = 10  # levels at which a first shape may peak
_HEIGHTS = 1, 0.75, 0.5, 0.25
_STEEPNESSES = 0.65, 1.3, 2, 1e3  # times the cost: deters most, lures most, lures all, and a cliff
_MOST_LISTED = 7  # levels, for every yes-or-no menu to be tried
_GRID = 50  # steps from 0 to 1; menus that round alike are one
_FLAT = 1e-3  # a slope too slight to follow
_WORTHWHILE = 1e-4  # the least gain, in typical stakes, for which a menu is added


class Search(NamedTuple):
    """The ``menus`` found, (K, n_menus); ``rivals`` that may yet prove better; and by how much."""

    menus: Array
    rivals: Array
    information: float


def find_menus(
    objective: PessimisticObjective,
    constraints: Constraints,
    known: Array,
    rng: np.random.Generator,
) -> Search:
    """Search widely, keeping the ``known`` menus among the candidates.

    Gradients alone get stuck, as a staircase and a single step are separate peaks. So a few
    people each climb from the best of many simple shapes, and their results join the candidates.
    """
    objective = objective.drawn() if objective.best.response.slow else objective
    restarts = objective[:_RESTARTS]
    shapes = _distinct(constraints.project(_shapes(restarts, constraints)))
    ranked = np.argsort(-restarts.plain_rewards(shapes), axis=0)
    found = [known, shapes[:, np.unique(ranked[:3])]]
    if not constraints.binary:
        # Half start from their best shape, and the rest from a runner-up.
        rank = np.minimum(rng.geometric(0.5, len(restarts)) ** 2, len(ranked)) - 1
        everyone = np.arange(len(restarts))
        climbed = projected_ascent(
            restarts, shapes[:, ranked[rank, everyone]], everyone, constraints, _ANNEALING, rng
        )[0]
        found += [np.maximum.accumulate(climbed), climbed]
    candidates = _distinct(np.hstack(found))
    screened = objective[:_SCREENED]
    draws, some = screened.value_draws(candidates), objective[: 2 * _SCREENED]
    rewards = screened.gains(candidates, draws).cautious
    menus = candidates[:, _cover(rewards)]
    # Gradients know nothing of caution, so the tuned menus must beat the ones they came from.
    picks = some.gains(menus).cautious.argmax(axis=0)
    menus = _distinct(np.hstack([menus, polish(some, menus, picks, constraints, rng)[0]]))
    allowed = ValueDraws(*(table - screened.tether(candidates) for table in draws))
    information = allowed.value_of_information()
    return Search(menus[:, _cover(some.gains(menus).cautious)], candidates, information)


def polish(
    objective: PessimisticObjective,
    menus: Array,
    chosen: Array,
    constraints: Constraints,
    rng: np.random.Generator,
) -> tuple[Array, float]:
    """Tune each menu to the people who get it; also give the size of the last gradient."""
    rates = np.zeros(1) if constraints.binary else _POLISHING
    tuned, slope = projected_ascent(
        objective, menus, chosen, constraints, [(rate, SHARPEST) for rate in rates], rng
    )
    return np.hstack([menus[:, :1], tuned[:, 1:]]), slope  # the first menu stays empty


def projected_ascent(
    objective: PessimisticObjective,
    menus: Array,
    chosen: Array,
    constraints: Constraints,
    schedule: list[tuple[float, float]],
    rng: np.random.Generator,
) -> tuple[Array, float]:
    """Ascend the value, one step for each pair of a learning rate and a sharpness."""
    size = min(len(chosen), _RESTARTS if objective.best.response.slow else _BATCH)
    optimizer = Adam(SHORT_MEMORY)

    def value(rows: Array, sharpness: float, menus: Traced) -> Traced:
        offers = menus @ one_hot(chosen[rows], menus.shape[1])
        return objective.smooth_values(offers, rows, sharpness).mean()

    for rate, sharpness in schedule:
        rows = rng.choice(len(chosen), size, replace=False)
        _, (gradient,) = ad.value_and_grad(partial(value, rows, sharpness), menus)
        gradient = gradient * ((menus > 0) | (gradient > 0)) * ((menus < 1) | (gradient < 0))
        if sharpness == SHARPEST and norm([gradient]) < _FLAT:
            break
        menus = constraints.project(optimizer.step([menus], [gradient], rate)[0])
    return menus, norm([gradient])


def _shapes(objective: PessimisticObjective, constraints: Constraints) -> Array:
    """List nothing, the cutoffs, and for each level a spike, steps, and slopes around it.

    The slopes follow the fitted costs: a gentle one deters moving and a steep one rewards it.
    """
    n_levels, gain = len(constraints.groups), objective.best.gain.diagonal().T
    evenly = np.linspace(0, n_levels - 1, _MOST_TOPS).round().astype(int)
    tops = np.union1d(evenly, constraints.firsts[:_MOST_TOPS])
    above, cost = np.arange(n_levels)[:, None] - tops, objective.best.response.move_cost[:, tops]
    shapes = [np.zeros((n_levels, 1)), gain > 0, gain == gain.max(axis=0), above <= 0]
    for height, steepness in product(_HEIGHTS, _STEEPNESSES):
        slopes = height - steepness * cost
        shapes += [slopes, np.where(above > 0, height, slopes)]
    shapes.append(np.where(objective.untried, objective.held.offers, gain > 0))
    if constraints.binary and len(constraints.firsts) <= _MOST_LISTED:
        shapes.append(
            np.array(list(product([0, 1], repeat=len(constraints.firsts)))).T[constraints.groups]
        )
    return np.hstack([*shapes, above == 0, above >= 0])


def _distinct(menus: Array) -> Array:
    """Drop near copies, keeping the order."""
    return menus[:, np.sort(np.unique((menus * _GRID).round(), axis=1, return_index=True)[1])]


def _cover(rewards: Array) -> list[int]:
    """Start from offering nothing, and keep adding the menu that adds most."""
    chosen, best = [0], rewards[0]
    while len(chosen) < MOST_MENUS:
        gains = np.maximum(rewards - best, 0).mean(axis=1)
        if gains.max() < _WORTHWHILE:
            break
        chosen.append(int(gains.argmax()))
        best = np.maximum(best, rewards[chosen[-1]])
    return chosen
