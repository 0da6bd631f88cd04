"""Use a scikit-learn classifier as the behaviour model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline

from .. import autodiff as ad
from .._core.sample import Sample
from .._io.encoder import clip_features
from .._io.levels import at_level, one_hot
from .._numerics.fitting import interruptible, seeded
from .._typing import Array, Traced
from ._gradients import check_forward, differentiable
from ._mixture import LAPSE

# A Gaussian process costs the cube of its rows; a network, its rows times its epochs.
_MOST_ROWS = {GaussianProcessClassifier: 400, MLPClassifier: 6000}


@dataclass(frozen=True)
class FittedClassifier:
    """A fitted classifier of the level, from the offers and perhaps the features."""

    classifier: Any
    sees_features: bool
    n_levels: int

    def __call__(self, offers: Traced, features: Array, mixture: Traced = None) -> Traced:
        """Give the probability of every level, reported so far or not; shape (K, n)."""
        x = _inputs(offers, features, self.sees_features)
        if isinstance(x, np.ndarray) and len(x) > 1 and (x == x[0]).all():  # one menu for all
            return np.repeat(self(offers[:, :1], features[:, :1]), len(x), axis=1)
        return one_hot(self.classifier.classes_, self.n_levels) @ self._forward(x).T

    @cached_property
    def _forward(self) -> Callable[[Traced], Traced]:
        return differentiable(self.classifier)

    def __reduce__(self) -> tuple[Any, ...]:
        return FittedClassifier, (self.classifier, self.sees_features, self.n_levels)

    def log_loss(self, rows: Sample) -> float:
        """Average the surprise at the reported levels."""
        return float(-np.log(at_level(self(rows.offers, rows.features), rows.level) + LAPSE).mean())


def fit_classifier(
    classifier: Any, rows: Sample, rng: np.random.Generator, sees_features: bool | None = None
) -> FittedClassifier | None:
    """Fit a clone on the offers, and the features too; by default, if held-out rows prefer that.

    Gives None while everyone has reported the same level, which no classifier can fit.
    """
    final = classifier[-1] if isinstance(classifier, Pipeline) else classifier
    most = next((n for kind, n in _MOST_ROWS.items() if isinstance(final, kind)), len(rows))
    compare = sees_features is None and len(rows.features) and rows.held_out.sum() >= 20
    training = rows[~rows.held_out] if compare else rows
    training = training[_spread_out(training.offers, most, rng)]
    if len(np.unique(training.level)) < 2:
        return None
    plugins = [
        _fit(classifier, training, sees, rng)
        for sees in ([False, True] if compare else [bool(sees_features)])
    ]
    return (
        min(plugins, key=lambda p: p.log_loss(rows[rows.held_out][:2000]))
        if compare
        else plugins[0]
    )


def _fit(
    classifier: Any, rows: Sample, sees_features: bool, rng: np.random.Generator
) -> FittedClassifier:
    x = _inputs(rows.offers, rows.features, sees_features).astype(float)
    with interruptible():
        fitted = seeded(classifier, rng).fit(x, rows.level)
    check_forward(fitted, x[:5])
    return FittedClassifier(fitted, sees_features, rows.n_levels)


def _inputs(offers: Traced, features: Array, sees_features: bool) -> Traced:
    return (ad.concatenate(offers, clip_features(features)) if sees_features else offers).T


def _spread_out(offers: Array, most: int, rng: np.random.Generator) -> Array:
    """Sample rows so that much-repeated offers do not crowd out the rest."""
    cells = np.unique(np.round(2 * offers), axis=1, return_inverse=True, return_counts=True)
    crowding = np.sqrt(cells[2][cells[1].ravel()])
    return np.argsort(rng.exponential(size=len(crowding)) * crowding)[:most]
