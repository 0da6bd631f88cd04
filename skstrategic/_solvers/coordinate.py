"""Exact coordinate ascent on menus, for people who take their best level at known costs.

With all other offers held, the value is linear in one offer between the points at which some start
changes its mind, so its best value lies beside one of them (Tsirtsis et al., 2019).
"""

from typing import NamedTuple

import numpy as np

from .._core.constraints import Constraints
from .._core.interfaces import with_inertia
from .._typing import Array

_MARGIN = 1e-4  # by which an offer clears a tie, so that rounding cannot change anyone's mind
_MOST_SWEEPS = 12
_PROGRESS = 1e-7  # in typical stakes


class Rewards(NamedTuple):
    """Totals over the people of each of M menus, and the tether of ``Segments``."""

    gain: Array  # (s, u, M)
    baseline: Array  # (s, u, M)
    stiffness: Array  # (u, M)
    anchor: Array  # (u, M)


def coordinate_ascent(
    menus: Array, cost: Array, rewards: Rewards, constraints: Constraints
) -> Array:
    """Sweep the levels from the top down, until no one offer of any menu can be bettered."""
    offers = menus[constraints.firsts].astype(float)
    cost, rewards = _merged(with_inertia(cost), rewards, constraints)
    active = np.arange(offers.shape[1])
    for _ in range(_MOST_SWEEPS):
        some, before = Rewards(*(part[..., active] for part in rewards)), offers[:, active]
        after = before.copy()
        for level in reversed(range(len(offers))):
            after[level] = _best_offer(after, level, cost, some, constraints)
        offers[:, active] = after
        if not len(active := active[(after != before).any(axis=0)]):
            break
    return offers[constraints.groups]


def _merged(cost: Array, rewards: Rewards, constraints: Constraints) -> tuple[Array, Rewards]:
    """Among levels that share an offer, people go to the cheapest."""
    within = constraints.groups == np.arange(len(constraints.grid))[:, None]
    at = np.arange(len(cost))[:, None], np.where(within, cost[:, None], np.inf).argmin(axis=2)
    stiffness = within @ rewards.stiffness
    anchor = within @ (rewards.stiffness * rewards.anchor) / np.where(stiffness > 0, stiffness, 1)
    return cost[at], Rewards(rewards.gain[at], rewards.baseline[at], stiffness, anchor)


def _best_offer(
    offers: Array, level: int, cost: Array, rewards: Rewards, constraints: Constraints
) -> Array:
    """Give each menu's best offer at one level, among the starts that could ever go there."""
    near, menus = np.flatnonzero(cost[:, level] < 1)[:, None], np.arange(offers.shape[1])
    others = np.where(np.arange(len(offers)) == level, -np.inf, offers.T)
    rival = (others - cost[near]).argmax(axis=2)  # (s, M): where each start goes otherwise
    brinks = others[menus, rival] - cost[near, rival] + cost[near, level]
    kept = offers[rival, menus] * rewards.gain[near, rival, menus]
    kept += rewards.baseline[near, rival, menus]
    points = _points(offers, level, brinks, rewards.anchor[level], constraints)
    comes = points.T[..., None] > brinks.T[:, None]  # (M, points, s)
    line = np.array([rewards.gain[near, level, menus], rewards.baseline[near, level, menus] - kept])
    slope, height = (comes @ line.T).T
    values = points * slope + height
    values -= rewards.stiffness[level] * (points - rewards.anchor[level]) ** 2
    values[0] += _PROGRESS
    return points[values.argmax(axis=0), menus]


def _points(
    offers: Array, level: int, brinks: Array, anchor: Array, constraints: Constraints
) -> Array:
    """List the present offer, and the allowed ones at which the best can lie."""
    low, high = np.zeros_like(anchor), np.ones_like(anchor)
    if constraints.monotone:
        way = constraints.grid.steps[:, level]
        low = offers[(way <= 0).all(axis=0) & way.any(axis=0)].max(axis=0, initial=0)
        high = offers[(way >= 0).all(axis=0) & way.any(axis=0)].min(axis=0, initial=1)
    below, above = brinks - _MARGIN, brinks + _MARGIN
    if step := 1.0 if constraints.binary else constraints.rounding:
        below, above = np.floor(brinks / step) * step, np.ceil(brinks / step) * step
        anchor = np.round(anchor / step) * step
    return np.vstack(
        [offers[level], np.clip(np.vstack([low, high, anchor, below, above]), low, high)]
    )
