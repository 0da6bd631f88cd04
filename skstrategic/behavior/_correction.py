"""A network that corrects the mixture, where held-out rows say that it should."""

from dataclasses import dataclass

import numpy as np

from .. import autodiff as ad
from .._core.sample import Sample
from .._io.encoder import clip_features
from .._io.levels import one_hot
from .._numerics.network import Adam, Layers, forward, new_network, train
from .._typing import Array, Traced
from ._mixture import LAPSE, Mixture

_FEWEST_ROWS = 1000


@dataclass(frozen=True)
class Correction:
    """Adds a function of the offers and features to the log-probability of each level."""

    layers: Layers

    def __call__(self, offers: Traced, features: Array, mixture: Traced) -> Traced:
        return ad.softmax(ad.log(mixture + LAPSE) + forward(self.layers, _inputs(offers, features)))


def fit_correction(mixture: Mixture, rows: Sample, rng: np.random.Generator) -> Correction | None:
    """Train while held-out rows gain; give None unless the gain is clear."""
    if rows.incentivised.sum() < _FEWEST_ROWS:
        return None
    base = np.log(mixture.logit(rows.features).transitions(rows.offers).sum(axis=0) + LAPSE)
    x, base = _inputs(rows.offers, rows.features), base.astype(np.float32)
    reported = one_hot(rows.level, rows.n_levels)
    training, validation = np.flatnonzero(~rows.held_out), np.flatnonzero(rows.held_out)

    def log_likelihoods(shift: Traced, at: Array) -> Traced:
        return ad.inner(ad.log_softmax(base[:, at] + shift), reported[:, at])

    def objective(shift: Traced, batch: Array) -> Traced:
        return log_likelihoods(shift, training[batch]).mean()

    layers, optimiser = new_network([len(x), 48, rows.n_levels], rng), Adam()
    best, best_gain, stalled, x_taught = None, 0.002, 0, x[:, training]
    for _ in range(20):
        layers = train(
            layers, objective, x_taught, [0.01] * 30 + [0.003] * 10, rng, 1e-3, optimiser
        )
        gains = log_likelihoods(forward(layers, x[:, validation]), validation) - log_likelihoods(
            0, validation
        )
        sure_gain = gains.mean() - 2 * gains.std() / np.sqrt(len(gains))
        stalled += 1
        if sure_gain > best_gain:
            best, best_gain, stalled = Correction(layers), sure_gain, 0
        if stalled == 2 + (best is not None):
            break
    return best


def _inputs(offers: Traced, features: Array) -> Traced:
    return ad.concatenate(4 * offers - 2, clip_features(features))
