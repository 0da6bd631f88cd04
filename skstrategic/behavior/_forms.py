"""Ways in which people depart from picking their best level and getting there."""

from functools import cache

import numpy as np
from scipy.special import comb

from .. import autodiff as ad
from .._typing import Array, Traced


def saturated(edge: Traced, saturation: Traced) -> Traced:
    """Make a small edge in the offer feel nearly like a large one; 0 and ±1 stay as they are."""
    return edge * ((1 + saturation) / (1 + saturation * (edge * edge))) ** 0.5


def stepwise(felt: Traced, shares: Traced, cost: Traced, rates: Traced, blur: Traced) -> Traced:
    """Give P(report | start) for people who look one level ahead, and go on while that pays.

    ``felt`` and ``cost`` belong to each single step, first those up and then those down.
    """
    reward = felt / cost  # the dearest type that would take the step
    keen = ad.tanh(reward / (2 * blur) - ad.reshape(rates / (2 * blur), (-1, 1)))
    everyone = shares.sum(axis=0)
    taking = (everyone + ad.inner(keen, ad.reshape(shares, (-1, 1)))) / 2  # a logit choice
    moved = _walk(taking, ad.value_of(reward))
    return moved + np.eye(moved.shape[0])[..., None] * everyone


@ad.primitive
def _walk(chance: Array, reward: Array) -> tuple[Traced, ...]:
    """Set off towards the better step. A level is reached by those who take the worst on the way.

    Both arguments have a line for each step up, and then for each step down. The result is the
    change from everyone staying.
    """
    n_steps, n = len(chance) // 2, chance.shape[1]
    worst = _worst_steps(np.broadcast_to(reward, chance.shape)) * n + np.arange(n)
    reached = np.concatenate([chance.ravel(), np.zeros(n)])[worst]  # (s, u, n)
    side = np.sign(np.arange(n_steps + 1) - np.arange(n_steps + 1)[:, None])[..., None]
    ups, downs = side[:, 1:] > 0, side[:, :-1] < 0  # steps into u, from below and from above
    out = reached.copy()
    out[:, :-1] -= ups * reached[:, 1:]
    out[:, 1:] -= downs * reached[:, :-1]

    def to_chance(g: Array) -> Array:
        back = g.copy()
        back[:, 1:] -= ups * g[:, :-1]
        back[:, :-1] -= downs * g[:, 1:]
        return np.bincount(worst.ravel(), back.ravel(), chance.size + n)[:-n].reshape(chance.shape)

    return out, to_chance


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
def slipped(aims: Array, failure: Array) -> tuple[Traced, ...]:
    """Turn P(aim | start) into P(report | start), where each step fails with some chance."""
    ways, made, failed = _step_counts(len(aims))
    miss, counts = failure.item(), np.arange(len(aims))
    landing = ways * ((1 - miss) ** counts)[made] * (miss**counts)[failed]

    def to_failure(g: Array) -> Array:
        slope = landing * (failed / miss - made / (1 - miss))
        return np.einsum("sun,sun->n", g, slope @ aims)[None]

    return landing @ aims, lambda g: landing.mT @ g, to_failure


@cache
def _step_counts(n_levels: int) -> tuple[Array, Array, Array]:
    """Count the ways to land, the steps made and the steps failed, by start, report and aim."""
    way = np.arange(n_levels) - np.arange(n_levels)[:, None]
    made, tried = np.abs(way)[:, :, None], np.abs(way)[:, None]
    onward = way[:, :, None] * way[:, None] >= 0
    return onward * comb(tried, made), made, np.maximum(tried - made, 0)
