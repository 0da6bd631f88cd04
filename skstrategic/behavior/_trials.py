"""Fit the mixture, keeping each slow part only where it earns its place."""

from dataclasses import replace

import numpy as np

from .._core.interfaces import LAPSE
from .._core.sample import Sample
from .._numerics.arrays import mean_and_error
from .._numerics.gaussian import Group
from ._free_costs import with_free_costs, without_unseen_moves
from ._mixture import Mixture
from ._parameters import LAG, habits

# A rough first fit has so few rows that its starts stay vague. Sure ones that are wrong would
# leave the networks no gradient, and their misfit would be read as movement.
_ROUGH_ROWS = 600
_ROUGH_SLACK = 3  # on the tolerance of a fit that another follows
_RETRIAL = 2.5  # flexible starts get another trial once there are this many times the rows
_LITTLE_LAG = 0.02  # a share at which the likelihood's slope is taken
_EVIDENCE = 4.0  # the gain in log-likelihood at which a habit is worth its fitting time
_CLEARLY = 2.0  # standard errors by which a trace of a habit must help, for it to be tried
_TRACE = 1.5  # how far below its prior mean, in logs
_SCREENED_CELLS = 1_000_000  # rows times moves, on which that is judged


def refitted(mixture: Mixture, sample: Sample, rng: np.random.Generator) -> Mixture:
    """Fit the flexible starts, if there are any, and then the parameters."""
    mixture = replace(mixture, starts=mixture.starts.with_controls(sample, rng))
    if mixture.starts.flexible:
        mixture = mixture.with_starts(sample, rng).with_mode(sample)
    elif len(sample) < _RETRIAL * mixture.tried_on:
        mixture = mixture.with_mode(sample)
    else:
        mixture = replace(_try_flexible_starts(mixture, sample, rng), tried_on=len(sample))
    if mixture.stated.cost is None and sample.incentivised.any():
        if free := with_free_costs(mixture, sample):
            mixture = _likelier(mixture, free, sample)
        mixture = _try_habits(mixture, sample)
    if not mixture.lagged and _lag_slope(mixture, sample) > 0:
        mixture = _try(mixture, LAG, sample)
    return mixture if mixture.stated.cost is not None else without_unseen_moves(mixture, sample)


def _try_flexible_starts(mixture: Mixture, sample: Sample, rng: np.random.Generator) -> Mixture:
    """Fit with flexible starts and with linear ones, and keep the likelier."""
    rough, some = sample[:_ROUGH_ROWS], sample[: max(len(sample) // 4, _ROUGH_ROWS)]
    start = mixture.with_mode(rough, _ROUGH_SLACK)
    flexible = start.with_starts(sample, rng)
    linear = start.with_mode(some, _ROUGH_SLACK).with_mode(sample)
    if not flexible.starts.flexible:
        return linear
    flexible = flexible.with_mode(some, _ROUGH_SLACK).with_mode(sample, _ROUGH_SLACK)
    if flexible.log_likelihood(sample) < linear.log_likelihood(sample):
        return linear
    return flexible.with_starts(sample, rng).with_mode(sample)


def _try_habits(mixture: Mixture, sample: Sample) -> Mixture:
    """Try each absent habit of which a trace clearly helps."""
    rows = sample[np.flatnonzero(sample.incentivised)[: _SCREENED_CELLS // len(sample.grid) ** 2]]
    for name, group in habits(sample.grid).items():
        if name not in mixture.prior.groups:
            trace = mixture.extended({name: group._replace(mean=group.mean - _TRACE)})
            gains = trace.log_likelihoods(rows) - mixture.log_likelihoods(rows)
            mean, error = mean_and_error(gains, rows.weight)
            mixture = _try(mixture, {name: group}, sample) if mean > _CLEARLY * error else mixture
    return mixture


def _try(mixture: Mixture, groups: dict[str, Group], sample: Sample) -> Mixture:
    """Fit with more parameters, and keep them if that pays."""
    return _likelier(mixture, mixture.extended(groups).with_mode(sample), sample)


def _likelier(smaller: Mixture, larger: Mixture, sample: Sample) -> Mixture:
    """Choose by Akaike's criterion, unless the gain is too small to matter."""
    gain = larger.log_likelihood(sample) - smaller.log_likelihood(sample)
    added = len(larger.prior.mean) - len(smaller.prior.mean)
    return larger if gain > max(added, _EVIDENCE) else smaller


def _lag_slope(mixture: Mixture, sample: Sample) -> float:
    """Give what a little lag adds to the log-likelihood, with all else held as it is."""
    changed = sample[sample.offers_changed]
    if not len(changed):
        return 0.0
    now, then = (
        mixture.transitions(replace(changed, offers=offers)).sum(axis=0) + LAPSE
        for offers in (changed.offers, changed.published[1])
    )
    return float(np.log1p(_LITTLE_LAG * (then / now - 1)) @ changed.weight)
