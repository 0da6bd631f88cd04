"""The jumps and interactions of the outcome: a neural network on what the linear model leaves."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import gen_batches

from .. import autodiff as ad
from .._core.grid import Grid
from .._core.sample import Sample
from .._numerics.arrays import mean_and_error
from .._numerics.embedding import Embedding
from .._numerics.gaussian import Posterior
from .._numerics.network import Layers, forward, new_network, train_with_early_stopping
from .._typing import Array, Traced

_FEWEST_ROWS = 600
_LEAST_SPREAD = 1e-3  # of the residuals, in standard units; less is rounding
_HIDDEN, _RATE, _ALPHA = (64, 24), 0.01, 1e-3
_MOST_SHAPES = 6  # along the levels
_MOST_ROWS = 12_000  # that the last layer's posterior counts; beyond them the error is mostly bias
_INNER_ERROR = 4.0  # on the variance, as the inner layers are fitted too
_LAST_SPREAD = 0.15  # of a last-layer weight that no row informs, about that of the fitted ones
_NEIGHBOURS, _APART = 5, 100.0  # the latter keeps other levels and arms from being neighbours
_BATCH = 4096


@dataclass(frozen=True)
class ResidualNetwork:
    """Maps the features to weights on ``_shapes``, for the baseline and then for the effect.

    Its output counts ``scale`` times. ``last`` is the posterior of its last layer, taken as a
    linear regression on the one before.
    """

    embedding: Embedding
    layers: Layers
    last: Posterior
    scale: float
    grid: Grid

    def at(self, sample: Sample, real: Array) -> Array:
        """Predict for people who are really at each level with these probabilities, (K, n)."""
        last, terms = self.last.mean[None], _terms(sample.grid, real, sample.treatment)
        parts = [
            (self._outputs(sample.features[:, rows], last)[0] * terms[:, rows]).sum(axis=0)
            for rows in gen_batches(len(sample), _BATCH)
        ]
        return np.concatenate(parts)

    def levels(self, features: Array, lasts: Array) -> Array:
        """Predict the baseline and the effect for each of some last layers; shape (m, 2, K, n)."""
        outputs = self._outputs(features, lasts)
        return _shapes(self.grid).T @ outputs.reshape(len(lasts), 2, -1, outputs.shape[-1])

    def effect_variance(self, features: Array, real: Array, baseline_known: bool) -> Array:
        """Give the posterior variance of what treatment adds."""
        terms = _terms(self.grid, real, np.ones(real.shape[1]))
        terms[: len(terms) // 2] *= baseline_known
        design = _design(self.layers, self.embedding.with_ramps(features), terms)
        return self.scale**2 * np.square(self.last.root.T @ design).sum(axis=0)

    def _outputs(self, features: Array, lasts: Array) -> Array:
        hidden = _last_hidden(self.layers, self.embedding.with_ramps(features))
        return (self.scale * lasts).astype(np.float32).reshape(len(lasts), -1, len(hidden)) @ hidden


def fit_residual_network(
    sample: Sample,
    real: Array,
    residual: Array,
    rng: np.random.Generator,
    previous: ResidualNetwork | None,
) -> ResidualNetwork | None:
    """Train by least squares; give None unless held-out rows clearly gain."""
    spread = np.sqrt(sample.mean(residual**2))
    if len(sample) < _FEWEST_ROWS or spread < _LEAST_SPREAD or not len(sample.features):
        return None
    scale = previous.scale if previous else float(spread)
    embedding = previous.embedding if previous else Embedding.of(sample.features)
    x, terms = embedding.with_ramps(sample.features), _terms(sample.grid, real, sample.treatment)
    target = (residual / scale).astype(np.float32)

    def score(outputs: Traced, rows: Array) -> Traced:
        error = ad.inner(outputs, terms.take(rows, axis=1)) - target[rows]
        return -error * error

    layers = previous.layers if previous else new_network([len(x), *_HIDDEN, len(terms)], rng)
    best = train_with_early_stopping(
        layers, score, x, sample.weight, sample.held_out, _RATE, _ALPHA, rng
    )
    if best is None:
        return None
    design = _design(best, x[:, :_MOST_ROWS], terms[:, :_MOST_ROWS])
    last = _last_layer(best, design, target[:_MOST_ROWS], sample.weight[:_MOST_ROWS])
    return ResidualNetwork(embedding, best, last, scale, sample.grid)


def misfit_variance(sample: Sample, residual: Array) -> float:
    """Measure what the residuals of nearest neighbours clearly share, in both arms together."""
    if len(sample) < _FEWEST_ROWS:
        return 0.0
    cell = _APART * np.array([sample.level, sample.treatment])
    points = np.vstack([sample.features, cell]).T
    nearest = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(points).kneighbors()[1]
    shared, error = mean_and_error(residual * residual[nearest].mean(axis=1), sample.weight)
    return 2 * max(shared - 2 * error, 0)


@cache
def _shapes(grid: Grid) -> Array:
    """Give cosines along the levels, the wavier the lower, so that smooth ones come first."""
    cosines, orders = grid.waves(_MOST_SHAPES)
    return (cosines / np.sqrt(1 + orders[:, None])).astype(np.float32)


def _terms(grid: Grid, real: Array, treatment: Array) -> Array:
    """Give each row's multiple of each output."""
    shapes = _shapes(grid) @ real
    return np.vstack([shapes, shapes * treatment], dtype=np.float32)


def _last_hidden(layers: Layers, x: Array) -> Array:
    return np.vstack([np.maximum(forward(layers[:-2], x), 0), np.ones_like(x[:1])])


def _design(layers: Layers, x: Array, terms: Array) -> Array:
    return (terms[:, None] * _last_hidden(layers, x)).reshape(-1, x.shape[1])


def _last_layer(layers: Layers, design: Array, target: Array, weight: Array) -> Posterior:
    """Put a normal posterior around the last layer, as in a neural linear model."""
    mean = np.hstack(layers[-2:]).ravel().astype(float)
    noise = np.average((target - mean @ design) ** 2, weights=weight)
    rooted = design * np.sqrt(weight / (_INNER_ERROR * noise))
    precision = rooted @ rooted.T + np.eye(len(mean)) / _LAST_SPREAD**2
    return Posterior.from_precision(precision, precision @ mean)
