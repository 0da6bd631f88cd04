"""Ways in which people depart from picking their best level and getting there."""

from functools import cache, lru_cache

import numpy as np
from scipy.special import comb

from .. import autodiff as ad
from .._core.grid import Grid
from .._typing import Array, Traced

_LEAST_COST = 1e-6  # keeps a step's reward per unit of cost finite
_LARGE = 690.0  # an exponent that a double still holds


def saturated(edge: Traced, saturation: Traced) -> Traced:
    """Make a small edge in the offer feel nearly like a large one; 0 and ±1 stay as they are."""
    return edge * ((1 + saturation) / (1 + saturation * (edge * edge))) ** 0.5


def stepwise(
    felt: Traced, shares: Traced, cost: Traced, rates: Traced, sharpness: Traced, line: Array
) -> Traced:
    """Give P(report | start) for people who look one level ahead, and go on while that pays.

    ``felt`` and ``cost`` are by start and end, and ``line`` is that of the column they look along.
    """
    ways = np.array([line, line[::-1]])  # up, and down from the top
    steps = ways[:, :-1].ravel(), ways[:, 1:].ravel()
    cost = _pick(cost, *steps) + _LEAST_COST
    reward = _pick(felt, *steps) / cost  # the dearest type that would take the step
    slope = sharpness * cost.sum(axis=0) / cost.shape[0]
    taking = _takers(slope * reward, slope * rates, shares)
    return _walk(taking, shares.sum(axis=0, keepdims=True), ad.value_of(reward), ways)


@ad.primitive
def _pick(table: Array, starts: Array, ends: Array) -> tuple[Traced, ...]:
    def spread(g: Array) -> Array:
        full = np.zeros((*table.shape[:2], g.shape[-1]))
        full[starts, ends] = g
        return full

    return table[starts, ends], spread


@ad.primitive
def _takers(reward: Array, rates: Array, shares: Array) -> tuple[Traced, ...]:
    """Add up the shares of the types that take each step, in a logit choice."""
    eager, loath = np.exp(-np.clip(reward, -_LARGE, _LARGE)), np.exp(np.minimum(rates, _LARGE + 10))
    with np.errstate(over="ignore"):  # one exponential a type is far quicker than one a cell
        keen = loath[:, None] * eager  # (c, steps, n)
    keen += 1
    np.reciprocal(keen, out=keen)

    @cache
    def slope() -> Array:
        return keen * (1 - keen)

    return (
        np.einsum("csn,cn->sn", keen, shares),
        lambda g: g * np.einsum("csn,cn->sn", slope(), shares),
        lambda g: -shares * np.einsum("csn,sn->cn", slope(), g),
        lambda g: np.einsum("csn,sn->cn", keen, g),
    )


@ad.primitive
def _walk(chance: Array, everyone: Array, reward: Array, ways: Array) -> tuple[Traced, ...]:
    """Set off towards the better step. A level is reached by those who take the worst on the way.

    ``chance`` and ``reward`` are of each step along the two ``ways``, (2, K_d, K / K_d).
    """
    shape, levels = (*ways[:, 1:].shape, -1), np.arange(ways[0].size)
    steps, reward = chance.reshape(shape), reward.reshape(shape)
    goes = np.ones(reward.shape, bool)
    goes[0, 1:] = reward[0, 1:] >= reward[1, :0:-1]
    goes[1, 1:] = ~goes[0, :0:-1]
    out = np.zeros((len(levels), len(levels), chance.shape[1]))
    out[levels, levels] = everyone
    reached, least, walks = steps, reward, []
    for length in range(1, ways.shape[1]):
        walk = ways[:, :-length], ways[:, length - 1 : -1], ways[:, length:]
        sets_off = goes[:, : reached.shape[1]]
        for start, before, end, walkers in zip(*walk, sets_off * reached):
            out[start, before] -= walkers
            out[start, end] = walkers
        worse = reward[:, length:] < least[:, :-1]
        least = np.minimum(reward[:, length:], least[:, :-1])
        reached = np.where(worse, steps[:, length:], reached[:, :-1])
        walks.append((*walk, sets_off, worse))

    def to_chance(g: Array) -> Array:
        total, onward = np.zeros(steps.shape), steps[:, :0]
        for length, (start, before, end, sets_off, worse) in reversed([*enumerate(walks, 1)]):
            total[:, length:] += onward * worse
            own = sets_off * (g[start, end] - g[start, before])
            own[:, :-1] += onward * ~worse
            onward = own
        return (total + onward).reshape(chance.shape)

    return out, to_chance, lambda g: g.trace()[None]


@ad.primitive
def slipped(aims: Array, failure: Array, grid: Grid) -> tuple[Traced, ...]:
    """Turn P(aim | start) into P(report | start), where each step fails with some chance."""
    ways, made, failed = _step_counts(grid)
    miss, counts = failure.item(), np.arange(len(aims))
    landing = ways * ((1 - miss) ** counts)[made] * (miss**counts)[failed]

    def to_failure(g: Array) -> Array:
        slope = landing * (failed / miss - made / (1 - miss))
        return np.einsum("sun,sun->n", g, slope @ aims)[None]

    return landing @ aims, lambda g: landing.mT @ g, to_failure


@lru_cache(maxsize=2)
def _step_counts(grid: Grid) -> tuple[Array, Array, Array]:
    """Count the ways to land, the steps made and the steps failed, by start, report and aim."""
    landed, aimed = grid.steps[..., None], grid.steps[:, :, None]
    made, tried, counts = np.abs(landed), np.abs(aimed), np.arange(max(grid.shape))
    ways = (landed * aimed >= 0) * comb(counts[:, None], counts)[tried, made]
    return ways.prod(axis=0), made.sum(axis=0), np.maximum(tried - made, 0).sum(axis=0)
