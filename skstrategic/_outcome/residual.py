"""The curved part of the outcome: a neural network on what the linear model leaves."""

from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from .._core.sample import Sample
from .._numerics.arrays import clip_features, one_hot, ramp
from .._numerics.gaussian import Posterior
from .._numerics.network import Layers, forward, new_network, train_with_early_stopping
from .._typing import Array, Traced

_FEWEST_ROWS = 600
_LEAST_SPREAD = 1e-3  # of the residuals, in standard units; less is rounding
_HIDDEN, _RATE, _ALPHA = (64, 32), 0.006, 1e-3
_MOST_ROWS = 20_000  # that the last layer's posterior counts; beyond them the error is mostly bias
_INNER_ERROR = 4.0  # on the variance: the inner layers are fitted too, which doubles the error


@dataclass(frozen=True)
class ResidualNetwork:
    """A network of the features, the level and the arm, whose output counts ``scale`` times.

    ``last`` is the posterior of its last layer, taken as a linear regression on the one before.
    """

    layers: Layers
    last: Posterior
    scale: float
    n_levels: int

    def at(self, features: Array, level: Array, treatment: Array) -> Array:
        """Predict for each person at their own level and arm."""
        parts = [
            self.last.mean @ self._basis(features[:, rows], level[rows], treatment[rows])
            for rows in gen_batches(len(level), 4096)
        ]
        return np.concatenate(parts)

    def levels(self, features: Array, treated: bool, weights: Array) -> Array:
        """Predict at every level of one arm, for each of some last layers; shape (m, K, n)."""
        ones, weights = np.ones(features.shape[1], int), weights.astype(np.float32)
        bases = (self._basis(features, k * ones, treated * ones) for k in range(self.n_levels))
        return np.stack([weights @ basis for basis in bases], axis=1)

    def effect_variance(self, features: Array, level: Array, baseline_known: bool) -> Array:
        """Give the posterior variance of what treatment adds."""
        treated = np.ones(len(level), int)
        untreated = 0 if baseline_known else self._basis(features, level, 0 * treated)
        contrast = self._basis(features, level, treated) - untreated
        return np.square(self.last.root.T @ contrast).sum(axis=0)

    def _basis(self, features: Array, level: Array, treatment: Array) -> Array:
        x = _inputs(features, level, treatment, self.n_levels)
        return self.scale * _last_hidden(self.layers, x)


def fit_residual_network(
    sample: Sample, residual: Array, rng: np.random.Generator, previous: ResidualNetwork | None
) -> ResidualNetwork | None:
    """Train by least squares; give None unless held-out rows clearly gain."""
    if len(sample) < _FEWEST_ROWS or (spread := np.sqrt(sample.mean(residual**2))) < _LEAST_SPREAD:
        return None
    scale = float(spread) if previous is None else previous.scale
    x = _inputs(sample.features, sample.level, sample.treatment, sample.n_levels)
    target = (residual / scale).astype(np.float32)

    def score(outputs: Traced, rows: Array) -> Traced:
        error = outputs - target[rows]
        return -(error * error).sum(axis=0)

    layers = new_network([len(x), *_HIDDEN, 1], rng) if previous is None else previous.layers
    best = train_with_early_stopping(
        layers, score, x, sample.weight, sample.held_out, _RATE, _ALPHA, rng
    )
    if best is None:
        return None
    last = _last_layer(best, x[:, :_MOST_ROWS], target[:_MOST_ROWS], sample.weight[:_MOST_ROWS])
    return ResidualNetwork(best, last, scale, sample.n_levels)


def _last_layer(layers: Layers, x: Array, target: Array, weight: Array) -> Posterior:
    """Put a normal posterior around the last layer, as in a neural linear model."""
    hidden, mean = _last_hidden(layers, x).astype(float), np.hstack(layers[-2:])[0]
    noise = np.average((target - mean @ hidden) ** 2, weights=weight)
    precision = (hidden * weight) @ hidden.T / (_INNER_ERROR * noise) + np.eye(len(mean))
    return Posterior.from_precision(precision, precision @ mean)


def _last_hidden(layers: Layers, x: Array) -> Array:
    return np.vstack([np.maximum(forward(layers[:-2], x), 0), np.ones_like(x[:1])])


def _inputs(features: Array, level: Array, treatment: Array, n_levels: int) -> Array:
    where = [2 * ramp(n_levels)[None, level], one_hot(level, n_levels), 2 * treatment[None] - 1]
    return np.concatenate([clip_features(features), *where], dtype=np.float32)
