"""A network that corrects the mixture, where held-out rows say that it should."""

from dataclasses import dataclass

import numpy as np

from .. import autodiff as ad
from .._core.interfaces import LAPSE
from .._core.sample import Sample
from .._numerics.arrays import clip_features, one_hot
from .._numerics.network import Layers, forward, new_network, train_with_early_stopping
from .._typing import Array, Traced

_FEWEST_ROWS = 1000  # with an incentive
_HIDDEN, _RATE, _ALPHA = 48, 0.01, 1e-3


@dataclass(frozen=True)
class Correction:
    """A ``ReportModel`` that adds a function of offers and features to the log-probabilities."""

    layers: Layers
    sees_people, slow = True, False

    def __call__(self, offers: Traced, features: Array, logit: Traced) -> Traced:
        return ad.softmax(ad.log(logit + LAPSE) + forward(self.layers, _inputs(offers, features)))


def fit_correction(reports: Array, sample: Sample, rng: np.random.Generator) -> Correction | None:
    """Learn what the probabilities ``reports`` miss; give None unless the gain is clear."""
    if sample.incentivised.sum() < _FEWEST_ROWS:
        return None
    x, base = _inputs(sample.offers, sample.features), np.log(reports + LAPSE).astype(np.float32)
    reported = one_hot(sample.level, sample.n_levels)

    def log_likelihoods(shift: Traced, rows: Array) -> Traced:
        return ad.inner(ad.log_softmax(base[:, rows] + shift), reported[:, rows])

    layers = new_network([len(x), _HIDDEN, sample.n_levels], rng)
    best = train_with_early_stopping(
        layers, log_likelihoods, x, sample.weight, sample.held_out, _RATE, _ALPHA, rng
    )
    return None if best is None else Correction(best)


def _inputs(offers: Traced, features: Array) -> Traced:
    return ad.concatenate(4 * offers - 2, clip_features(features))
