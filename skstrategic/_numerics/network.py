"""Small ReLU networks, and the one loop that trains them."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np
from sklearn.utils import gen_batches

from .. import autodiff as ad
from .._typing import Array, Traced
from .arrays import mean_and_error
from .optimizers import Adam

Layers = list[Array]  # weights and biases, alternating
Score = Callable[[Traced, Array], Traced]  # from outputs and their rows to a number for each row

_BATCH = 256
_CACHED_ROWS = 768  # whose activations fit the processor's cache
_EPOCH = 32  # steps between looks at the validation rows
_MOST_EPOCHS = 80
_MOST_VALIDATION = 6000
_PATIENCE = 3  # epochs without progress; twice as many once the network has shown its worth
_PROGRESS = 3e-4
_LEAST_GAIN = 0.002  # in score per row, for a network to be worth having
_EVIDENCE = 1.5  # standard errors taken off that gain, as the best of many epochs is kept
_AVERAGING = 0.2  # the weight of the latest epoch in the running average of the layers


def new_network(sizes: Sequence[int], rng: np.random.Generator, last_scale: float = 0.0) -> Layers:
    """Draw a network whose outputs start at or near zero."""
    layers = []
    for n_in, n_out in pairwise(sizes):
        layers.append(rng.standard_normal((n_out, n_in)) / np.sqrt(max(n_in, 1)))
        layers.append(0.5 * rng.standard_normal((n_out, 1)))
    layers[-2:] = [last_scale * part for part in layers[-2:]]
    return [part.astype(np.float32) for part in layers]


def forward(layers: Sequence[Traced], x: Traced) -> Traced:
    """Map inputs (n_in, n) to outputs (n_out, n)."""
    for i in range(0, len(layers), 2):
        x = ad.dense(x, layers[i], layers[i + 1], rectify=i + 2 < len(layers))
    return x


def train(
    layers: Layers,
    score: Score,
    x: Array,
    weight: Array,
    rates: Iterable[float],
    rng: np.random.Generator,
    alpha: float = 0.0,
    optimizer: Adam | None = None,
) -> Layers:
    """Maximise the weighted mean score on random batches, one step for each rate."""
    optimizer, rates = optimizer or Adam(), list(rates)
    batches = rng.choice(len(weight), (len(rates), _BATCH), p=weight / weight.sum())
    by_row = np.ascontiguousarray(x.T)  # from which a batch is gathered far faster
    flat, mean = _flat(layers), np.full(_BATCH, 1 / _BATCH, np.float32)
    decay = _flat(penalised([0 * part for part in layers], [*map(np.ones_like, layers)], alpha))
    ends = np.cumsum([part.size for part in layers]).tolist()
    parts = [(slice(end - part.size, end), part.shape) for part, end in zip(layers, ends)]
    for rate, rows in zip(rates, batches):
        _, pull_back = ad.vjp(
            lambda *w, rows=rows: score(forward(w, by_row[rows].T), rows), *layers
        )
        (flat,) = optimizer.step([flat], [_flat(pull_back(mean)) + decay * flat], rate)
        layers = [flat[part].reshape(shape) for part, shape in parts]
    return layers


def _flat(layers: Layers) -> Array:
    """Join the layers, since a step on one array is far quicker than on several."""
    return np.concatenate(layers, axis=None)


def train_with_early_stopping(
    layers: Layers,
    score: Score,
    x: Array,
    weight: Array,
    held_out: Array,
    rate: float,
    alpha: float,
    rng: np.random.Generator,
) -> Layers | None:
    """Train while held-out rows gain; give None unless they clearly beat outputs of zero."""
    rows = np.flatnonzero(held_out)[:_MOST_VALIDATION]
    x = np.asfortranarray(x)
    x_held_out = x[:, rows]
    without = score(np.zeros((len(layers[-1]), len(rows)), np.float32), rows)

    def sure_gain(layers: Layers) -> float:
        gains = score(forward(layers, x_held_out), rows) - without
        mean, error = mean_and_error(gains, weight[rows])
        return mean - _EVIDENCE * error

    best, best_gain, stalled = layers, max(sure_gain(layers), 0), 0
    average, optimizer, is_new = layers, Adam(), not layers[-2].any()
    for epoch in range(_MOST_EPOCHS):
        layers = train(layers, score, x, weight * ~held_out, [rate] * _EPOCH, rng, alpha, optimizer)
        pace = max(_AVERAGING, is_new * 3 / (epoch + 3))  # a new network soon forgets its start
        average = [old + pace * (new - old) for old, new in zip(average, layers)]
        gain = sure_gain(average)
        stalled = 0 if gain > best_gain + _PROGRESS else stalled + 1
        if gain > best_gain:
            best, best_gain = average, gain
        if stalled >= _PATIENCE * (2 if best_gain else 1):
            break
    return best if best_gain > _LEAST_GAIN else None


def penalised(gradients: Layers, layers: Layers, alpha: float | None) -> Layers:
    """Add the gradient of an L2 penalty on the weights, but not the biases."""
    pairs = enumerate(zip(gradients, layers))
    return [g - alpha * w if alpha and i % 2 == 0 else g for i, (g, w) in pairs]


def mean_and_grad(
    values: Callable[..., Traced], n_rows: int, layers: Layers
) -> tuple[float, Layers]:
    """Average ``values(rows, *layers)`` and its gradient, in batches that fit the cache."""
    total, gradients = 0.0, [np.zeros_like(layer) for layer in layers]
    for rows in gen_batches(n_rows, _CACHED_ROWS):
        value, parts = ad.value_and_grad(lambda *w, rows=rows: values(rows, *w).sum(), *layers)
        total, gradients = total + value, [g + part for g, part in zip(gradients, parts)]
    return total / n_rows, [g / n_rows for g in gradients]
