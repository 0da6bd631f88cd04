"""Find a few menus of offers, among which everyone has one that is nearly their best."""

from itertools import product
from typing import NamedTuple

import numpy as np

from .._core.constraints import Constraints
from .._core.interfaces import SHARPEST
from .._numerics.arrays import fingerprint
from .._policies.menus import MOST_MENUS
from .._typing import Array
from .objective import PessimisticObjective, ValueDraws

_FEWEST_RESTARTS, _MOST_RESTARTS, _RESTART_CELLS = 32, 128, 80_000  # each has a table of K by K
_SCREENED = 768
_GENERATIONS, _KICKED = 4, 3  # of an exact search, and about how many offers each redraws
# Learning rates and sharpnesses: long steps on blurred choices first, as only those have a slope.
_ANNEALING = list(zip(np.geomspace(0.07, 0.01, 20), np.geomspace(12, 120, 20)))
_POLISHING = np.geomspace(0.025, 0.004, 18)  # learning rates, too small to leave a peak
_MOST_TOPS = 10  # levels at which a first shape may peak
_HEIGHTS = 1, 0.75, 0.5, 0.25
_STEEPNESSES = 0.65, 1.3, 2, 1e3  # times the cost: deters most, lures most, lures all, and a cliff
_MOST_LISTED = 7  # levels, for every yes-or-no menu to be tried
_GRID, _EXACT_GRID = 50, 1e5  # steps from 0 to 1; menus that round alike are one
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
    """Cover everyone with a few of many candidates, which include the ``known`` menus."""
    objective = objective.drawn() if objective.best.response.slow else objective
    candidates = _candidates(objective, constraints, known, rng)
    screened = objective[:_SCREENED]
    draws = screened.value_draws(candidates)
    rewards = screened.gains(candidates, draws).cautious
    chosen = _cover(rewards)
    # Tuning knows nothing of caution, so the tuned menus must beat the ones they came from.
    menus, picks = candidates[:, chosen], rewards[chosen].argmax(axis=0)
    tuned = polish(screened, menus, picks, constraints, rng)[0]
    menus = _distinct(np.hstack([menus, tuned]), objective.best.response.exact)
    menus = menus[:, _cover(objective[: 2 * _SCREENED].gains(menus).cautious)]
    allowed = ValueDraws(*(table - screened.tether(candidates) for table in draws))
    return Search(menus, candidates, allowed.value_of_information())


def polish(
    objective: PessimisticObjective,
    menus: Array,
    chosen: Array,
    constraints: Constraints,
    rng: np.random.Generator,
) -> tuple[Array, float]:
    """Tune each menu to the people who get it; also give the size of the last gradient."""
    segments = objective.segments(chosen, menus.shape[1])
    if objective.best.response.exact:
        tuned, slope = segments.optimised(menus, constraints), 0.0
    else:
        rates = np.zeros(1) if constraints.binary else _POLISHING
        tuned, slope = segments.ascended(menus, constraints, [(r, SHARPEST) for r in rates], rng)
    return np.hstack([menus[:, :1], tuned[:, 1:]]), slope  # the first menu stays empty


def _candidates(
    objective: PessimisticObjective,
    constraints: Constraints,
    known: Array,
    rng: np.random.Generator,
) -> Array:
    """Let a few people each climb from the best of many simple shapes.

    One climb would get stuck, as a staircase and a single step are separate peaks.
    """
    exact, n_moves = objective.best.response.exact, len(constraints.groups) ** 2
    restarts = objective[: np.clip(_RESTART_CELLS // n_moves, _FEWEST_RESTARTS, _MOST_RESTARTS)]
    shapes = _distinct(constraints.project(_shapes(restarts, constraints)), exact)
    ranked = np.argsort(-restarts.plain_rewards(shapes), axis=0)
    found = [known, shapes[:, np.unique(ranked[:3])]]
    # Half start from their best shape, and the rest from a runner-up.
    rank = np.minimum(rng.geometric(0.5, len(restarts)) ** 2, len(ranked)) - 1
    starts = shapes[:, ranked[rank, np.arange(len(restarts))]]
    if exact:
        found.append(_iterated(restarts, starts, constraints, rng))
    elif not constraints.binary:
        own = restarts.segments(np.arange(len(restarts)), len(restarts))
        climbed = own.ascended(starts, constraints, _ANNEALING, rng)[0]
        found += [objective.people.grid.running_max(climbed), climbed]
    return _distinct(np.hstack(found), exact)


def _iterated(
    restarts: PessimisticObjective, menus: Array, constraints: Constraints, rng: np.random.Generator
) -> Array:
    """Optimise a menu for each person, and again after redrawing a few offers of their best yet."""
    own, best = restarts.segments(np.arange(len(restarts)), len(restarts)), menus[:, :0]
    for _ in range(_GENERATIONS):
        found = np.hstack([best, own.optimised(menus, constraints)])
        best = found[:, restarts.plain_rewards(found).argmax(axis=0)]
        kicked = rng.random(best.shape) < _KICKED / len(best)
        menus = constraints.project(np.where(kicked, rng.uniform(-1, 2, best.shape), best))
    return best


def _shapes(objective: PessimisticObjective, constraints: Constraints) -> Array:
    """List nothing, the cutoffs, and for each level a spike, steps, and slopes around it.

    The slopes follow the fitted costs: a gentle one deters moving and a steep one rewards it.
    """
    grid, gain = objective.people.grid, objective.best.gain.diagonal().T
    most = _MOST_TOPS * grid.n_columns
    tops = np.unique(np.linspace(0, len(grid) - 1, most).round().astype(int))
    if len(constraints.firsts) < len(grid):  # bands are merged
        tops = np.union1d(tops, constraints.firsts[:most])
    way, cost = grid.steps[..., tops], objective.best.response.move_cost
    clearing = np.maximum(grid.coordinates[..., None], grid.coordinates[:, None, tops])
    to_clear = np.take_along_axis(cost, np.ravel_multi_index(tuple(clearing), grid.shape), axis=1)
    shapes = [np.zeros((len(grid), 1)), gain > 0, gain == gain.max(axis=0), (way >= 0).all(axis=0)]
    for height, steepness in product(_HEIGHTS, _STEEPNESSES):
        shapes += [height - steepness * cost[:, tops], height - steepness * to_clear]
    shapes.append(np.where(objective.untried, objective.held.offers, gain > 0))
    if constraints.binary and len(constraints.firsts) <= _MOST_LISTED:
        shapes.append(
            np.array(list(product([0, 1], repeat=len(constraints.firsts)))).T[constraints.groups]
        )
    return np.hstack([*shapes, ~way.any(axis=0), (grid.steps <= 0).all(axis=0)])


def _distinct(menus: Array, exact: bool) -> Array:
    """Drop near copies, keeping the order. Under an exact response, a hair can break a tie."""
    rounded = (menus * (_EXACT_GRID if exact else _GRID)).round()
    return menus[:, np.sort(np.unique(fingerprint(rounded), return_index=True)[1])]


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
