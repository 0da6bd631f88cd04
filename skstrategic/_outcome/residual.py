"""The curved part of the outcome: a neural network on what the linear model leaves."""

from copy import deepcopy
from dataclasses import dataclass

import numpy as np
from sklearn.neural_network import MLPRegressor

from .._core.sample import Sample, chunks
from .._io.encoder import clip_features
from .._io.levels import one_hot, ramp
from .._numerics.fitting import interruptible, new_seed
from .._numerics.network import Layers, forward
from .._typing import Array

_FEWEST_ROWS = 600
_PASS = 8192  # rows between looks at the held-out error


@dataclass(frozen=True)
class ResidualNetwork:
    """A network in training, and the running average of its weights, which predicts."""

    network: MLPRegressor
    layers: Layers
    scale: float

    def at(self, rows: Sample) -> Array:
        """Predict for each row at its own level and arm."""
        parts = (rows[run] for run in chunks(len(rows), 4096))
        return np.concatenate(
            [self._predict(_inputs(p.features, p.level, p.treatment, p.n_levels)) for p in parts]
        )

    def levels(self, features: Array, n_levels: int, treated: bool) -> Array:
        """Predict at every level of one arm; shape (K, n)."""
        ones = np.ones(features.shape[1], int)
        return np.array(
            [
                self._predict(_inputs(features, k * ones, treated * ones, n_levels))
                for k in range(n_levels)
            ]
        )

    def _predict(self, x: Array) -> Array:
        return self.scale * forward(self.layers, x)[0]


def fit_residual_network(
    rows: Sample, residual: Array, rng: np.random.Generator, previous: ResidualNetwork | None
) -> ResidualNetwork | None:
    """Train while the held-out error falls; give None unless it clearly beats no curve at all."""
    if len(rows) < _FEWEST_ROWS or residual.std() < 1e-3:
        return None
    scale = float(residual.std()) if previous is None else previous.scale
    x = _inputs(rows.features, rows.level, rows.treatment, rows.n_levels)
    target, validation = (residual / scale).astype(np.float32), np.flatnonzero(rows.held_out)[:6000]
    x_tested, x, training = (
        x[:, validation],
        np.ascontiguousarray(x.T),
        np.flatnonzero(~rows.held_out),
    )

    def sure_gain(layers: Layers) -> float:
        gains = target[validation] ** 2 - (target[validation] - forward(layers, x_tested)[0]) ** 2
        return float(gains.mean() - 1.5 * gains.std() / np.sqrt(len(gains)))

    network = _new_network(rng) if previous is None else deepcopy(previous.network)
    best = layers = [] if previous is None else previous.layers
    best_gain, stalled = max(sure_gain(best), 0) if best else 0.0, 0
    for done in range(25 if best else 80):
        batch = rng.choice(training, min(_PASS, 2 * len(training)))
        with interruptible():
            network.partial_fit(x[batch], target[batch])
        layers = _averaged(layers, network, weight=0.2 if previous else max(0.2, 3 / (done + 3)))
        gain = sure_gain(layers)
        stalled = 0 if gain > best_gain + 3e-4 else stalled + 1
        if gain > best_gain:
            best, best_gain = layers, gain
        if stalled >= (6 if best_gain else 3):
            break
    return ResidualNetwork(network, best, scale) if best_gain > 0.002 else None


def _new_network(rng: np.random.Generator) -> MLPRegressor:
    return MLPRegressor(
        hidden_layer_sizes=(64, 32),
        alpha=0.1,
        batch_size=256,
        learning_rate_init=0.006,
        shuffle=False,
        random_state=new_seed(rng),
    )


def _averaged(layers: Layers, network: MLPRegressor, weight: float) -> Layers:
    pairs = zip(network.coefs_, network.intercepts_)
    latest = [part for weights, bias in pairs for part in (weights.T, bias[:, None])]
    return [old + weight * (new - old) for old, new in zip(layers or latest, latest)]


def _inputs(features: Array, level: Array, treatment: Array, n_levels: int) -> Array:
    where = [2 * ramp(n_levels)[None, level], one_hot(level, n_levels), 2 * treatment[None] - 1]
    return np.concatenate([clip_features(features), *where], dtype=np.float32)
