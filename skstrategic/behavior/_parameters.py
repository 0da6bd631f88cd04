"""The parameters of the latent-class logit: what they mean, and their prior."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

from .. import autodiff as ad
from .._core.interfaces import SHARPEST
from .._core.sample import AGES
from .._numerics.arrays import TINY
from .._numerics.gaussian import Group, Prior
from .._typing import Array, Traced
from ._latent_class import LatentClassLogit
from ._starts import N_CONTROLS

Parameters = dict[str, Traced]

PINNED = 1e-3  # the prior spread of a parameter that the user has stated
_ABSENT = -15.0  # the log, or log odds, of a habit that stated costs rule out
_NEVER = np.array([[14.0]])  # the log cost of a last type, who never react
_FARTHEST = 7.0  # on the log of a cost: as good as free or impossible, and safe to multiply
_CHEAPEST_TYPE = 0.02  # keeps the Box-Cox transform defined
_GAP_BLUR = 0.1  # of the gap in cost between neighbouring types, which choices must fill
_RECORD_DECAY = 2.0  # in the prior, the log odds against a record for each level that it is off
_MOST_FOR_PAIRS, _MOST_FOR_MOVES = 12, 6  # levels, for each pair or each move to have its own cost
_FAILURE_ODDS = -20, 5  # in logs; they keep both a step's chances of use as divisors
_FARTHEST_TYPE = 2.4  # in standard deviations, which leave under 1% of people beyond each end
_FEWEST_TYPES, _TYPE_CELLS = 13, 200  # few levels make finer types affordable


class Inputs(NamedTuple):
    """What the parameters act on: features, and the two terms of ``Starts``."""

    x: Array
    controls: Array
    offset: Array


@dataclass(frozen=True)
class Costs:
    """The log of each move's multiple of ``base`` is ``design`` times the named ``terms``."""

    base: Array  # (K, K, 1)
    terms: list[str]
    design: Array

    def at(self, p: Parameters) -> Traced:
        """Give the cost of each move; shape (K, K, 1)."""
        log_cost = self.design @ ad.concatenate(*(p[name] for name in self.terms))
        multiple = ad.exp(ad.clip(log_cost, -_FARTHEST, _FARTHEST))
        return self.base * ad.reshape(multiple, self.base.shape[:2])


def vague_beliefs(
    n_levels: int, n_inputs: int, cost: Array | None, sharpness: float | None
) -> tuple[Costs, Prior]:
    """Give the prior, with a known cost matrix or sharpness pinned.

    Parameters are logs or log odds. Each habit starts rare but within reach of a few hundred
    movers, and each adaptive group starts near 0, to widen only if the data ask.
    """
    groups = {
        "start": Group(n_levels, 2.0),
        "start_slopes": Group(n_levels * n_inputs, 0.3, adaptive=True),
        "start_controls": Group(n_levels * min(n_levels, N_CONTROLS), 0.5),
        "record": Group(4, 1.5),
        "tilt": Group(n_inputs, 0.1, adaptive=True),
        "types": Group(4, 0.1, adaptive=True),
        "skew": Group(1, 1.5),
        "never": Group(1, 2.0, -3.0),
        "never_tilt": Group(1, 1.0),
        "spread": Group(1, 1.0, np.log(0.3)),
        "sharpness": Group(1, 1.2, np.log(25)),
        "elevation": Group(1, 0.1, adaptive=True),
        "curvature": Group(1, 0.05, adaptive=True),
        "saturation": Group(1, 2.0, -2.0),
        "myopic": Group(1, 2.0, -2.5),
        "failure": Group(1, 1.5, -3.5),
        "lag": Group(1, 1.5, -1.0),
    }
    terms = _cost_terms(n_levels)
    groups |= {name: group for name, (_, group) in terms.items()}
    if cost is not None:
        pinned = dict.fromkeys([*terms, "tilt", "elevation", "curvature"], 0.0)
        pinned |= dict.fromkeys(["never", "spread", "saturation", "myopic", "failure"], _ABSENT)
        groups |= {name: Group(groups[name].size, PINNED, at) for name, at in pinned.items()}
    if sharpness is not None:
        groups["sharpness"] = Group(1, PINNED, -np.log(max(1 / sharpness - 1 / SHARPEST, TINY)))
    base = 1 - np.eye(n_levels) if cost is None else cost
    design = np.hstack([columns for columns, _ in terms.values()])
    return Costs(base[..., None], list(terms), design), Prior.of(groups)


def linear_start(inputs: Inputs, p: Parameters) -> Traced:
    """Give the parametric part of the log odds of each start."""
    n_levels = p["start"].shape[0]
    terms = (p["start_slopes"], inputs.x), (p["start_controls"], inputs.controls)
    return sum((ad.project(ad.reshape(w, (n_levels, len(x))), x) for w, x in terms), p["start"])


def logit_at(inputs: Inputs, costs: Costs, p: Parameters) -> LatentClassLogit:
    """Describe how these people choose."""
    tilt = ad.project(ad.reshape(p["tilt"], (1, len(inputs.x))), inputs.x)
    cost, (grid, bends, gap) = costs.at(p), _types(len(costs.base))
    shares = ad.softmax(bends @ p["types"] - grid**2 / 2 + grid * tilt)
    never = ad.sigmoid(p["never"] + p["never_tilt"] * tilt)
    spread = ad.exp(ad.clip(p["spread"], None, 1.0))
    power = ad.sigmoid(p["skew"])  # of Box and Cox: 0 makes costs lognormal, 1 normal
    log_rates = ad.log(ad.clip(1 + power * spread * grid, _CHEAPEST_TYPE, None)) / power
    own_blur = 1 / SHARPEST + ad.exp(-p["sharpness"])
    blur = own_blur + _GAP_BLUR * gap * spread * ad.exp(p["cost"])
    return LatentClassLogit(
        start=ad.softmax(linear_start(inputs, p) + inputs.offset),
        shares=ad.concatenate(shares * (1 - never), never),
        cost=cost,
        rates=ad.exp(ad.concatenate(log_rates, _NEVER)),
        sharpness=1 / blur,
        own_sharpness=1 / own_blur,
        elevation=ad.exp(p["elevation"]),
        curvature=ad.exp(p["curvature"]),
        saturation=ad.exp(p["saturation"]),
        myopic=ad.sigmoid(p["myopic"]),
        failure=ad.sigmoid(ad.clip(p["failure"], *_FAILURE_ODDS)),
    )


def hearing(p: Parameters) -> list[Traced]:
    """Each round, a share ``lag`` of those who had not heard of a policy still have not."""
    lag = ad.sigmoid(p["lag"])
    return [1 - lag, *((1 - lag) * lag**age for age in range(1, AGES)), lag**AGES]


def record_likelihood(recorded: Array | None, p: Parameters) -> Traced:
    """Give the probability of the recorded start, which may be stale, given each true one."""
    if recorded is None:
        return 1.0
    n_levels = len(recorded)
    miss = (np.arange(n_levels) - np.arange(n_levels)[:, None]).ravel()
    terms = np.column_stack([miss != 0, np.abs(miss) > 1, np.abs(miss), np.sign(miss)])
    log_odds = terms @ p["record"] - np.abs(miss)[:, None] * _RECORD_DECAY
    chances = ad.softmax(ad.reshape(log_odds, (n_levels, n_levels)), axis=1)
    return (chances * recorded).sum(axis=1) + (1 - recorded.sum(axis=0))


@cache
def _types(n_levels: int) -> tuple[Array, Array, float]:
    """Give the types' normal quantiles, shapes that can bend their shares, and their gap."""
    count = max(_FEWEST_TYPES, _TYPE_CELLS // n_levels**2)
    grid = np.linspace(-_FARTHEST_TYPE, _FARTHEST_TYPE, count)[:, None]
    bends = np.hstack([grid**2 / 2, grid**3 / 3, np.sin(2 * grid), np.cos(2 * grid)])
    return grid, bends, float(grid[1, 0] - grid[0, 0])


def _cost_terms(n_levels: int) -> dict[str, tuple[Array, Group]]:
    """Write the log cost of each move as a power of its length, plus departures from that.

    The departures have adaptive priors: they vanish on an even ladder, and take over where
    the levels have no order. At first, a whole offer is thought to pay for most of the ladder.
    """
    start, end = np.divmod(np.arange(n_levels**2), n_levels)
    length = np.log(np.maximum(np.abs(end - start), 1) / np.sqrt(n_levels - 1))
    levels = range(n_levels)
    columns: dict[str, tuple[list[Array], float, float, bool]] = {
        "cost": ([np.ones(len(start))], 1.0, np.log(0.9 / np.sqrt(n_levels - 1)), False),
        "power": ([length], 0.5, 1.0, False),
        "bend": ([length**2], 0.1, 0.0, False),
        "down": ([end < start], 0.7, 0.0, False),
        "ends": ([start == k for k in levels] + [end == k for k in levels], 0.1, 0.0, True),
    }
    if n_levels <= _MOST_FOR_PAIRS:
        pairs = [np.isin(start, pair) & np.isin(end, pair) for pair in combinations(levels, 2)]
        columns["pairs"] = (pairs, 0.15, 0.0, True)
    if n_levels <= _MOST_FOR_MOVES:
        moves = [(start == s) & (end == u) for s, u in permutations(levels, 2)]
        columns["moves"] = (moves, 0.1, 0.0, True)
    return {
        name: (np.array(c, float).T, Group(len(c), spread, mean, adaptive))
        for name, (c, spread, mean, adaptive) in columns.items()
    }
