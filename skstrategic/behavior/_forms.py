"""Ways in which people depart from picking their best level and getting there."""

from functools import cache, lru_cache

import numpy as np
from scipy.special import comb

from .. import autodiff as ad
from .._core.grid import Grid
from .._typing import Array, Traced

_LEAST_COST = 1e-6  # keeps a step's reward per unit of cost finite


def saturated(edge: Traced, saturation: Traced) -> Traced:
    """Make a small edge in the offer feel nearly like a large one; 0 and ±1 stay as they are."""
    return edge * ((1 + saturation) / (1 + saturation * (edge * edge))) ** 0.5


def stepwise(
    felt: Traced, shares: Traced, cost: Traced, rates: Traced, sharpness: Traced, line: Array
) -> Traced:
    """Give P(report | start) for people who look one level ahead, and go on while that pays.

    ``felt`` and ``cost`` are by start and end, and ``line`` is that of the column they look along.
    """
    steps = np.r_[line[:-1], line[1:]].ravel(), np.r_[line[1:], line[:-1]].ravel()
    cost = _pick(cost, *steps) + _LEAST_COST
    reward = _pick(felt, *steps) / cost  # the dearest type that would take the step
    slope = sharpness * cost.sum(axis=0) / (2 * cost.shape[0])
    taking = _takers(slope * reward, slope * rates, shares)
    return _walk(taking, shares.sum(axis=0, keepdims=True), ad.value_of(reward), line)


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
    keen = np.tanh(reward - rates[:, None])  # (c, steps, n)

    @cache
    def slope() -> Array:
        return 1 - keen * keen

    return (
        (shares.sum(axis=0) + np.einsum("csn,cn->sn", keen, shares)) / 2,
        lambda g: g * np.einsum("csn,cn->sn", slope(), shares) / 2,
        lambda g: shares * np.einsum("csn,sn->cn", slope(), g) / -2,
        lambda g: (g.sum(axis=0) + np.einsum("csn,sn->cn", keen, g)) / 2,
    )


@ad.primitive
def _walk(chance: Array, everyone: Array, reward: Array, line: Array) -> tuple[Traced, ...]:
    """Set off towards the better step. A level is reached by those who take the worst on the way.

    ``chance`` and ``reward`` are of each step up along ``line``, and then of each step down.
    """
    n_steps, n = len(line) - 1, chance.shape[1]
    width, levels = line.shape[1] * n, np.arange(line.size)
    worst = _worst_steps(reward.reshape(-1, width)) * width + np.arange(width)
    reached = np.concatenate([chance.ravel(), np.zeros(width)])[worst]  # (s, u, width)
    side = np.sign(np.arange(n_steps + 1) - np.arange(n_steps + 1)[:, None])[..., None]
    ups, downs = side[:, 1:] > 0, side[:, :-1] < 0  # steps into u, from below and from above
    moved = reached.copy()
    moved[:, :-1] -= ups * reached[:, 1:]
    moved[:, 1:] -= downs * reached[:, :-1]
    out = np.zeros((line.size, line.size, n))
    out[line[:, None], line] = moved.reshape(len(line), *line.shape, n)
    out[levels, levels] += everyone

    def to_chance(g: Array) -> Array:
        g = g[line[:, None], line].reshape(moved.shape)
        back = g.copy()
        back[:, 1:] -= ups * g[:, :-1]
        back[:, :-1] -= downs * g[:, 1:]
        totals = np.bincount(worst.ravel(), back.ravel(), chance.size + width)
        return totals[:-width].reshape(chance.shape)

    return out, to_chance, lambda g: g.trace()[None]


def _worst_steps(reward: Array) -> Array:
    """Number the worst step from ``s`` to ``u``, or one past the last if ``s`` looks away."""
    n_steps, none = len(reward) // 2, len(reward)
    worst = np.full((n_steps + 1, n_steps + 1, reward.shape[1]), none)
    rises = np.vstack([reward[:n_steps], np.full_like(reward[:1], -np.inf)])
    goes_up = rises >= np.vstack([rises[-1:], reward[n_steps:]])
    for first, goes in ((0, goes_up), (n_steps, ~goes_up)):
        steps = reward[first : first + n_steps]
        least, at = steps, first + np.arange(n_steps)[:, None]
        for length in range(1, n_steps + 1):
            low = np.arange(n_steps + 1 - length)
            start, end = (low + length, low) if first else (low, low + length)
            worst[start, end] = np.where(goes[start], at, none)
            worse = steps[length:] < least[:-1]
            least = np.where(worse, steps[length:], least[:-1])
            at = np.where(worse, first + low[:-1, None] + length, at[:-1])
    return worst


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
