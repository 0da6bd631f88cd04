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
        occam = _occam_slope(prior, here)
        step, promised = _step(prior, here._replace(gradient=here.gradient + occam), radius, stride)
        if promised < tolerance:
            break
        there = measure(here.point + step)
        gain = _log_posterior(prior, there) - _log_posterior(prior, here) + occam @ step
        stride = min(_GROWTH * stride, 1.0) if gain > _TRUSTED * promised else stride / _SHRINKAGE
        if gain > 0:
            here, prior = there, _revised(prior, there, radius)
    return prior, replace(_posterior(prior, here), mean=here.point)


def _occam_slope(prior: Prior, fit: Quadratic) -> Array:
    """Give the slope of the evidence's determinant, through each adaptive group's scale.

    A mode alone favours any coefficient that magnifies a group's effect, since the group can then
    shrink. Its spread follows, and the two ratchet along the ridge.
    """
    slope, offset = np.zeros(len(fit.point)), fit.point - prior.mean
    for name, at in prior.slices.items():
        if prior.groups[name].adaptive and prior.joint_precision is None:
            alike = fit.information[:, at] @ offset[at]
            alike /= alike[at] @ offset[at] + 1  # how far each coefficient acts as that scale
            alike[at] = 0
            slope -= alike * np.sum(offset[at] ** 2 / prior.variance[at])
    return slope


def _step(prior: Prior, fit: Quadratic, radius: Array, stride: float) -> tuple[Array, float]:
    """Give a damped Newton step, shorter for a ``stride`` below 1, and its promised gain."""
    slope = fit.gradient + prior.precision @ (prior.mean - fit.point)
    curvature = fit.information + prior.precision
    for damping in _DAMPINGS / stride**2:
        damped = curvature.copy()
        damped[np.diag_indices_from(damped)] += damping / radius**2
        factor = linalg.cho_factor(damped.T, True, overwrite_a=True, check_finite=False)
        step = stride * linalg.cho_solve(factor, slope, check_finite=False)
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
