"""Fit the mixture, keeping flexible starts and late hearing only where they earn their place."""

from dataclasses import replace

import numpy as np

from .._core.interfaces import LAPSE
from .._core.sample import Sample
from ._mixture import Mixture

# A rough first fit has so few rows that its starts stay vague. Sure ones that are wrong would
# leave the networks no gradient, and their misfit would be read as movement.
_ROUGH_ROWS = 600
_ROUGH_SLACK = 3  # on the tolerance of a fit that another follows
_RETRIAL = 2.5  # flexible starts get another trial once there are this many times the rows
_LITTLE_LAG = 0.02  # a share at which the likelihood's slope is taken
_LAG_EVIDENCE = 4.0  # the gain in log-likelihood at which late hearing is worth its fitting time


def refitted(mixture: Mixture, sample: Sample, rng: np.random.Generator) -> Mixture:
    """Fit the flexible starts, if there are any, and then the parameters."""
    mixture = replace(mixture, starts=mixture.starts.with_controls(sample, rng))
    if mixture.starts.flexible:
        mixture = mixture.with_starts(sample, rng).with_mode(sample)
    elif len(sample) < _RETRIAL * mixture.tried_on:
        mixture = mixture.with_mode(sample)
    else:
        mixture = replace(_try_flexible_starts(mixture, sample, rng), tried_on=len(sample))
    return mixture if mixture.lagged else _try_lag(mixture, sample)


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


def _try_lag(mixture: Mixture, sample: Sample) -> Mixture:
    """Try a fit with lag unless a little of it makes things worse, and keep it if it pays."""
    if _lag_slope(mixture, sample) <= 0:
        return mixture
    lagged = replace(mixture, lagged=True).with_mode(sample)
    gain = lagged.log_likelihood(sample) - mixture.log_likelihood(sample)
    return lagged if gain > _LAG_EVIDENCE else mixture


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
