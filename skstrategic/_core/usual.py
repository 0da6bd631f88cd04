"""The part of the logged offers that the features explain."""

import numpy as np
from scipy.special import expit, logit

from .. import autodiff as ad
from .._numerics.arrays import clip_features
from .._numerics.network import Layers, forward, new_network, train
from .._numerics.optimizers import linear_decay
from .._typing import Array, Traced
from .sample import Sample

_HIDDEN = 32
_FRESH, _CONTINUED = linear_decay(0.05, 300), linear_decay(0.02, 100)
_FEWEST_HELD_OUT, _MOST_HELD_OUT = 20, 2000
_KEPT = 1.0, 0.6, 0.3, 0.01  # never 0, so that training can continue
_EDGE = 1e-6  # keeps the logarithms finite


def usual_offers(layers: Layers, features: Array) -> Array:
    """Give the offers that people with these features usually got; shape (K, n)."""
    return expit(forward(layers, clip_features(features)))


def fit_usual_offers(
    sample: Sample, rng: np.random.Generator, layers: Layers | None = None
) -> Layers:
    """Regress the offers' log odds on the features, perhaps continuing from earlier ``layers``."""

    def score(log_odds: Traced, rows: Array) -> Traced:
        return _log_likelihood(log_odds, sample.offers.take(rows, axis=1))

    x, rates = clip_features(sample.features), _FRESH if layers is None else _CONTINUED
    layers = layers or new_network([len(x), _HIDDEN, sample.n_levels], rng)
    held_out = np.flatnonzero(sample.held_out)[:_MOST_HELD_OUT]
    if not _FEWEST_HELD_OUT <= len(held_out) < len(sample) / 2:
        return train(layers, score, x, sample.weight, rates, rng)
    *inner, weights, bias = train(layers, score, x, sample.weight * ~sample.held_out, rates, rng)
    flat = logit(np.clip(sample.mean(sample.offers), _EDGE, 1 - _EDGE))[:, None].astype(np.float32)
    # With many features it learns random offers by heart, so held-out rows say how much to keep.
    shrunk = ([*inner, kept * weights, flat + kept * (bias - flat)] for kept in _KEPT)
    x, weight = x[:, held_out], sample.weight[held_out]
    return max(shrunk, key=lambda layers: score(forward(layers, x), held_out) @ weight)


@ad.primitive
def _log_likelihood(log_odds: Array, offers: Array) -> tuple[Traced, ...]:
    """Score each row as if its offers were coins that had been tossed."""
    chance = expit(log_odds)
    usual = _EDGE + (1 - 2 * _EDGE) * chance
    value = (offers * np.log(usual) + (1 - offers) * np.log(1 - usual)).sum(axis=0)
    return value, lambda g: g * (offers - usual) * (chance * (1 - chance) / (usual * (1 - usual)))
