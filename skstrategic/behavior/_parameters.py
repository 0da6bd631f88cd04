"""The parameters of the latent-class logit: what they mean, and their prior."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from .. import autodiff as ad
from .._core.grid import Grid
from .._core.interfaces import SHARPEST
from .._core.sample import AGES
from .._numerics.gaussian import Group, Prior
from .._typing import Array, Traced
from ._best_response import BestResponse
from ._costs import Costs
from ._latent_class import LatentClassLogit
from ._starts import control_waves

Parameters = dict[str, Traced]

LAG = {"lag": Group(1, 1.5, -1.0)}
_MOST_FOR_HABITS = 12  # levels; with more, a habit is too slow to fit unless the data call for it
_MOST_FREE = 12  # ways in which the controls may bear on the levels
_RESOLUTE = 1.0  # an inertia of a whole offer rules out any move that gains nothing
_NEVER = np.array([[14.0]])  # the log cost of a last type, who never react
_CHEAPEST_TYPE = 0.02  # keeps the Box-Cox transform defined
_GAP_BLUR = 0.1  # of the gap in cost between neighbouring types, which choices must fill
_RECORD_DECAY = 2.0  # in the prior, the log odds against a record for each level that it is off
_FAILURE_ODDS = -20, 5  # in logs; they keep both a step's chances of use as divisors
_FARTHEST_TYPE = 2.4  # in standard deviations, which leave under 1% of people beyond each end
_FEWEST_TYPES, _TYPE_CELLS = 13, 200  # few levels make finer types affordable

_LINKS: dict[str, Callable[[Traced], Traced]] = {
    "saturation": ad.exp,
    "inertia": ad.exp,
    "myopic": ad.sigmoid,
    "failure": lambda log_odds: ad.sigmoid(ad.clip(log_odds, *_FAILURE_ODDS)),
}


class Inputs(NamedTuple):
    """What the parameters act on: features, and the two terms of ``Starts``."""

    x: Array
    controls: Array
    offset: Array


class Stated(NamedTuple):
    """What the user knows, and which therefore has no parameter."""

    cost: Array | None = None
    sharpness: float | None = None


def vague_prior(costs: Costs, n_inputs: int, stated: Stated) -> Prior:
    """Give the prior. Parameters are logs or log odds.

    Each adaptive group starts near 0, to widen only if the data ask.
    """
    n_levels, grid = len(costs.grid), costs.grid
    groups = {
        "start": Group(n_levels, 2.0),
        "start_slopes": Group(n_levels * n_inputs, 0.3, adaptive=True),
        "start_controls": Group(_control_shapes(grid).shape[1] * len(control_waves(grid)), 0.5),
        "record": Group(4, 1.5),
    }
    if stated.sharpness is None:
        groups["sharpness"] = Group(1, 1.2, np.log(25))
    if stated.cost is None:
        groups |= costs.groups | {
            "tilt": Group(n_inputs, 0.1, adaptive=True),
            "types": Group(4, 0.1, adaptive=True),
            "skew": Group(1, 1.5),
            "never": Group(1, 2.0, -3.0),
            "never_tilt": Group(1, 1.0),
            "spread": Group(1, 1.0, np.log(0.3)),
            "elevation": Group(1, 0.1, adaptive=True),
            "curvature": Group(1, 0.05, adaptive=True),
        }
        if n_levels <= _MOST_FOR_HABITS:
            groups |= habits(grid) | {"inertia": Group(1, 1.0, np.log(0.05))}
    return Prior.of(groups)


def habits(grid: Grid) -> dict[str, Group]:
    """Give the habits' priors. Each starts rare, but within reach of a few hundred movers."""
    return {
        "saturation": Group(1, 2.0, -2.0),
        "myopic": Group(1, 2.0, -2.5),
        "failure": Group(1, 1.5, np.log(0.12 / max(*grid.shape, 5))),  # of a climb of the ladder
    }


def linear_start(inputs: Inputs, grid: Grid, p: Parameters) -> Traced:
    """Give the parametric part of the log odds of each start."""
    shapes = _control_shapes(grid)
    own = ad.project(ad.reshape(p["start_slopes"], (len(grid), len(inputs.x))), inputs.x)
    controls = ad.project(ad.reshape(p["start_controls"], (shapes.shape[1], -1)), inputs.controls)
    return p["start"] + own + shapes @ controls


def response_at(
    inputs: Inputs, costs: Costs, stated: Stated, p: Parameters
) -> LatentClassLogit | BestResponse:
    """Describe how these people choose."""
    start = ad.softmax(linear_start(inputs, costs.grid, p) + inputs.offset)
    if stated.sharpness is None:
        own_blur = 1 / SHARPEST + ad.exp(-p["sharpness"])
    else:
        own_blur = np.full((1, 1), 1 / min(stated.sharpness, SHARPEST))
    if stated.cost is None:
        logit = _mixed_logit(inputs, costs, start, own_blur, p)
        return replace(logit, inertia=_RESOLUTE) if stated.sharpness == np.inf else logit
    if stated.sharpness == np.inf:
        return BestResponse(start, stated.cost)
    one_type = np.ones((1, start.shape[1])), stated.cost[..., None], np.ones((1, 1))
    return LatentClassLogit(costs.grid, start, *one_type, 1 / own_blur, 1 / own_blur)


def _mixed_logit(
    inputs: Inputs, costs: Costs, start: Traced, own_blur: Traced, p: Parameters
) -> LatentClassLogit:
    tilt = ad.project(ad.reshape(p["tilt"], (1, len(inputs.x))), inputs.x)
    quantiles, bends, gap = _types(len(costs.grid))
    shares = ad.softmax(bends @ p["types"] - quantiles**2 / 2 + quantiles * tilt)
    never = ad.sigmoid(p["never"] + p["never_tilt"] * tilt)
    spread = ad.exp(ad.clip(p["spread"], None, 1.0))
    power = ad.sigmoid(p["skew"])  # of Box and Cox: 0 makes costs lognormal, 1 normal
    log_rates = ad.log(ad.clip(1 + power * spread * quantiles, _CHEAPEST_TYPE, None)) / power
    return LatentClassLogit(
        costs.grid,
        start,
        shares=ad.concatenate(shares * (1 - never), never),
        cost=costs.at(p),
        rates=ad.exp(ad.concatenate(log_rates, _NEVER)),
        sharpness=1 / (own_blur + _GAP_BLUR * gap * spread * costs.typical(p)),
        own_sharpness=1 / own_blur,
        weighting=(ad.exp(p["elevation"]), ad.exp(p["curvature"])),
        **{name: link(p[name]) for name, link in _LINKS.items() if name in p},
    )


def hearing(p: Parameters) -> list[Traced]:
    """Each round, a share ``lag`` of those who had not heard of a policy still have not."""
    lag = ad.sigmoid(p["lag"])
    return [1 - lag, *((1 - lag) * lag**age for age in range(1, AGES)), lag**AGES]


def record_likelihood(recorded: Array | None, grid: Grid, p: Parameters) -> Traced:
    """Give the probability of the recorded start, which may be stale, given each true one."""
    if recorded is None:
        return 1.0
    way = grid.steps.reshape(grid.n_columns, -1)
    miss = np.abs(way).sum(axis=0)
    terms = np.column_stack([miss > 0, miss > 1, miss, np.sign(way.sum(axis=0))])
    log_odds = terms @ p["record"] - miss[:, None] * _RECORD_DECAY
    chances = ad.softmax(ad.reshape(log_odds, (len(grid),) * 2), axis=1)
    return (chances * recorded).sum(axis=1) + (1 - recorded.sum(axis=0))


@cache
def _control_shapes(grid: Grid) -> Array:
    """Let a control bear on each level in its own way, or with many levels smoothly."""
    return np.eye(len(grid)) if len(grid) <= _MOST_FREE else grid.waves(_MOST_FREE)[0].T


@cache
def _types(n_levels: int) -> tuple[Array, Array, float]:
    """Give the types' normal quantiles, shapes that can bend their shares, and their gap."""
    count = max(_FEWEST_TYPES, _TYPE_CELLS // n_levels**2)
    z = np.linspace(-_FARTHEST_TYPE, _FARTHEST_TYPE, count)[:, None]
    bends = np.hstack([z**2 / 2, z**3 / 3, np.sin(2 * z), np.cos(2 * z)])
    return z, bends, float(z[1, 0] - z[0, 0])
