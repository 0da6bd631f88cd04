"""Small neural networks, and the optimisers that train them."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

import numpy as np

from .. import autodiff as ad
from .._core.sample import chunks
from .._typing import Array, Traced

Layers = list[Array]  # weights and biases, alternating


def new_network(sizes: Sequence[int], rng: np.random.Generator, last_scale: float = 0.0) -> Layers:
    """Draw a ReLU network whose outputs start at or near zero."""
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


class Adam:
    """Gradient ascent with momentum and per-coordinate steps (Kingma and Ba, 2015)."""

    def __init__(self, memory: float = 0.99) -> None:
        self.memory, self.steps = memory, 0
        self.mean: list[Traced] = []
        self.square: list[Traced] = []

    def step(self, point: Layers, gradients: Layers, rate: float) -> Layers:
        """Return the next point."""
        if not self.steps:
            self.mean, self.square = [0] * len(point), [0] * len(point)
        self.steps += 1
        self.mean = [m + 0.1 * (g - m) for m, g in zip(self.mean, gradients)]
        self.square = [s + (1 - self.memory) * (g * g - s) for s, g in zip(self.square, gradients)]
        rate = float(rate * (1 - self.memory**self.steps) ** 0.5 / (1 - 0.9**self.steps))
        return [
            x + rate * m / (np.sqrt(s) + 1e-9) for x, m, s in zip(point, self.mean, self.square)
        ]


class Adagrad:
    """Gradient ascent whose steps shrink as gradients accumulate (Duchi et al., 2011)."""

    def __init__(self) -> None:
        self.square: list[Traced] = []

    def step(self, point: Layers, gradients: Layers, rate: float) -> Layers:
        """Return the next point."""
        self.square = [s + g * g for s, g in zip(self.square or [0] * len(point), gradients)]
        return [
            x + rate * g / (np.sqrt(s) + 1e-9) for x, g, s in zip(point, gradients, self.square)
        ]


def train(
    layers: Layers,
    objective: Callable[[Traced, Array], Traced],
    x: Array,
    rates: Iterable[float],
    rng: np.random.Generator,
    alpha: float = 0.0,
    optimiser: Adam | None = None,
) -> Layers:
    """Maximise ``objective(outputs, rows)`` on random batches, one step for each rate."""
    optimiser = optimiser or Adam()
    for rate in rates:
        rows = rng.integers(x.shape[1], size=256)
        batch = x.take(rows, axis=1)
        _, gradients = ad.value_and_grad(
            lambda *w, batch=batch, rows=rows: objective(forward(w, batch), rows), *layers
        )
        layers = optimiser.step(layers, decay(gradients, layers, alpha), rate)
    return layers


def decay(gradients: Layers, layers: Layers, alpha: float | None) -> Layers:
    """Add an L2 penalty on the weights, but not the biases."""
    pairs = enumerate(zip(gradients, layers))
    return [g - alpha * w if alpha and i % 2 == 0 else g for i, (g, w) in pairs]


def mean_and_grad(
    values: Callable[..., Traced], n_rows: int, layers: Layers
) -> tuple[float, Layers]:
    """Average ``values(rows, *layers)`` and its gradient, in runs that fit the cache."""
    total, gradients = 0.0, [np.zeros_like(layer) for layer in layers]
    for rows in chunks(n_rows, 768):
        value, parts = ad.value_and_grad(lambda *w, rows=rows: values(rows, *w).sum(), *layers)
        total, gradients = total + value, [g + part for g, part in zip(gradients, parts)]
    return total / n_rows, [g / n_rows for g in gradients]


def linear_decay(rate: float, steps: int) -> Array:
    """Hold a learning rate, then let it fall to almost nothing."""
    return rate * np.minimum(1, np.linspace(2, 0.05, steps))


def norm(gradients: Layers) -> float:
    """Measure the length of a gradient that comes in several arrays."""
    return float(np.sqrt(sum(np.square(g, dtype=float).sum() for g in gradients)))
