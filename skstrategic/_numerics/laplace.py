"""Laplace's approximation to a posterior, found by Fisher scoring within a trust region."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._typing import Array
from .gaussian import Posterior, Prior

_MOST_STEPS = 30
_DAMPINGS = 8.0 ** np.arange(6)  # tried in turn, until a step stays within the region
_TRUSTED = 0.3  # the share of its promised gain that a step must bring for the region to grow
_GROWTH, _SHRINKAGE = 1.5, 2.5


class Quadratic(NamedTuple):
    """A log-likelihood near ``point``: its value, gradient and Fisher information."""

    point: Array
    value: float
    gradient: Array
    information: Array


def laplace(
    measure: Callable[[Array], Quadratic],
    prior: Prior,
    start: Array,
    radius: Array,
    tolerance: float,
) -> tuple[Prior, Posterior]:
    """Climb to the posterior mode, revising the prior's adaptive spreads on the way.

    No step moves a coefficient by more than its ``radius``. The search ends when the next one
    promises less than ``tolerance``.
    """
    here, stride = measure(start), 1.0
    prior = _revised(prior, here, radius)
    for _ in range(_MOST_STEPS):
        step, promised = _step(prior, here, radius, stride)
        if promised < tolerance:
            break
        there = measure(here.point + step)
        gain = _log_posterior(prior, there) - _log_posterior(prior, here)
        stride = min(_GROWTH * stride, 1.0) if gain > _TRUSTED * promised else stride / _SHRINKAGE
        if gain > 0:
            here, prior = there, _revised(prior, there, radius)
    return prior, replace(_posterior(prior, here), mean=here.point)


def _step(prior: Prior, fit: Quadratic, radius: Array, stride: float) -> tuple[Array, float]:
    """Give a damped Newton step, shorter for a ``stride`` below 1, and its promised gain."""
    slope = fit.gradient + prior.precision @ (prior.mean - fit.point)
    curvature = fit.information + prior.precision
    for damping in _DAMPINGS / stride**2:
        damped = curvature + np.diag(damping / radius**2)
        step = stride * linalg.cho_solve(linalg.cho_factor(damped), slope)
        if np.abs(step / radius).max() <= stride:
            break
    step /= max(np.abs(step / radius).max(), 1)
    return step, float(step @ slope - 0.5 * step @ curvature @ step)


def _log_posterior(prior: Prior, fit: Quadratic) -> float:
    offset = fit.point - prior.mean
    return float(fit.value - 0.5 * offset @ prior.precision @ offset)


def _posterior(prior: Prior, fit: Quadratic) -> Posterior:
    pull = fit.gradient + fit.information @ fit.point + prior.precision @ prior.mean
    return Posterior.from_precision(fit.information + prior.precision, pull)


def _revised(prior: Prior, fit: Quadratic, radius: Array) -> Prior:
    """Revise by the mode within the region. Where data bound one side only, it has no other."""
    if prior.joint_precision is not None:
        return prior
    posterior = _posterior(prior, fit)
    mode = np.clip(posterior.mean, fit.point - radius, fit.point + radius)
    return prior.revised(replace(posterior, mean=mode), 1.0)
