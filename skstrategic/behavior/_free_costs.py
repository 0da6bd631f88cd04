"""Give each move a cost of its own, where the levels turn out to be no ladder."""

from dataclasses import replace

import numpy as np

from .._core.interfaces import LAPSE
from .._core.sample import Sample
from .._numerics.arrays import one_hot
from .._numerics.gaussian import Prior
from .._typing import Array
from ._mixture import Mixture

_TESTED_CELLS = 2_000_000  # rows times moves
_MISFIT = 5  # standard deviations by which the score test must exceed its mean
_IN_REACH, _OUT_OF_REACH = 0.8, 1.5  # costs; at the first, a move has a gradient
_LEVEL = {"cost": np.log(_IN_REACH), "power": 0.0}
_PASSES, _SLACK = 2, 3  # the second brings back real moves that false ones had crowded out
_UNRELATED = 0.25  # a spread of the moves' own log costs; on a ladder it stays near 0.1
_SEEN = 5.0  # the log-likelihood that a move must add, as its cost was picked to suit the rows


def with_free_costs(mixture: Mixture, sample: Sample) -> Mixture | None:
    """Fit the freed costs, unless a score test finds no fault with the smooth ones."""
    costs = mixture.costs.freed()
    added = {name: g for name, g in costs.groups.items() if name not in mixture.prior.groups}
    if not added:
        return None
    free, new = replace(mixture, costs=costs).extended(added), slice(len(mixture.prior.mean), None)
    fit = free.quadratic(sample[: _TESTED_CELLS // len(sample.grid) ** 2])
    variance = fit.information.diagonal()[new]
    found, expected = np.sum(np.array([fit.gradient[new] ** 2, variance]) / (variance + 1), axis=1)
    if found < expected + _MISFIT * np.sqrt(2 * expected + 1):
        return None
    free = _forgetful(free)
    for _ in range(_PASSES):
        for name in added:
            free = _set(free, name, np.minimum(_costs(free, name), _IN_REACH))
        free = free.blurred().with_mode(sample, _SLACK)
        for name in added:
            free = _pruned(free, name, sample)
    return free.with_mode(sample)


def without_unseen_moves(mixture: Mixture, sample: Sample) -> Mixture:
    """Prune the columns in which one move's cost says little about another's.

    The prior draws an unseen move's cost down to its last refusal, and a plan would count on it.
    """
    for name, at in mixture.prior.slices.items():
        if name.startswith("moves") and mixture.prior.variance[at.start] > _UNRELATED**2:
            mixture = _pruned(mixture, name, sample)
    return mixture


def _forgetful(mixture: Mixture) -> Mixture:
    """Keep where people start, and take every move to cost the same."""
    prior = Prior.of(mixture.prior.groups)
    mean = prior.mean.copy()
    for name, at in prior.slices.items():
        kept = name.startswith("start")
        mean[at] = mixture.posterior.mean[at] if kept else _LEVEL.get(name.split()[0], mean[at])
    return replace(mixture, prior=prior, posterior=replace(prior.without_data(), mean=mean))


def _pruned(mixture: Mixture, name: str, sample: Sample) -> Mixture:
    """Put out of reach each move that the rows can do without.

    Under sharp choices only rows on the brink give a gradient, so chance can hold a cost in reach.
    """
    column, cost = mixture.costs.terms[name].column, _costs(mixture, name)
    joint = mixture.transitions(sample)
    by_start = one_hot(sample.grid.coordinates[column], len(cost))
    far, lost = np.maximum(cost, _OUT_OF_REACH), np.empty(cost.shape)
    for end, closed in enumerate(np.eye(len(cost), dtype=bool)):  # for all starts at once
        change = _set(mixture, name, np.where(closed, far, cost)).transitions(sample) - joint
        lost[:, end] = -np.log1p(by_start @ change / (joint.sum(axis=0) + LAPSE)) @ sample.weight
    return _set(mixture, name, np.where(lost < _SEEN, far, cost))


def _costs(mixture: Mixture, name: str) -> Array:
    """Give the costs in the column of a term."""
    line = mixture.costs.grid.lines[mixture.costs.terms[name].column][:, 0]
    return mixture.typical().move_cost[np.ix_(line, line)]


def _set(mixture: Mixture, name: str, cost: Array) -> Mixture:
    """Shift each move's own parameter so that it has this cost."""
    mean, moves = mixture.posterior.mean.copy(), ~np.eye(len(cost), dtype=bool)
    mean[mixture.prior.slices[name]] += np.log(cost[moves] / _costs(mixture, name)[moves])
    return replace(mixture, posterior=replace(mixture.posterior, mean=mean))
