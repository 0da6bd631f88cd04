"""First-order ascent on a list of arrays."""

import numpy as np

from .._typing import Array, Traced

_MOMENTUM = 0.9
_EPSILON = 1e-9
_LAST_RATE = 0.05  # of the first; a step of 0 would be wasted
SHORT_MEMORY = 0.9  # a beta_2 for runs of a few dozen steps


class Adam:
    """Gradient ascent with momentum and per-coordinate steps (Kingma and Ba, 2015)."""

    def __init__(self, beta_2: float = 0.99) -> None:
        self.beta_2, self.steps = beta_2, 0
        self.mean: list[Traced] = []
        self.square: list[Traced] = []

    def step(self, point: list[Array], gradients: list[Array], rate: float) -> list[Array]:
        """Return the next point."""
        if not self.steps:
            self.mean, self.square = [0] * len(point), [0] * len(point)
        self.steps += 1
        self.mean = [m + (1 - _MOMENTUM) * (g - m) for m, g in zip(self.mean, gradients)]
        self.square = [s + (1 - self.beta_2) * (g * g - s) for s, g in zip(self.square, gradients)]
        rate = float(rate * (1 - self.beta_2**self.steps) ** 0.5 / (1 - _MOMENTUM**self.steps))
        return _scaled_step(point, self.mean, self.square, rate)


class Adagrad:
    """Gradient ascent whose steps shrink as gradients accumulate (Duchi et al., 2011)."""

    def __init__(self) -> None:
        self.square: list[Traced] = []

    def step(self, point: list[Array], gradients: list[Array], rate: float) -> list[Array]:
        """Return the next point."""
        self.square = [s + g * g for s, g in zip(self.square or [0] * len(point), gradients)]
        return _scaled_step(point, gradients, self.square, rate)


def linear_decay(rate: float, steps: int) -> Array:
    """Hold a learning rate for half of the steps, then let it fall to almost nothing."""
    return rate * np.minimum(1, np.linspace(2, _LAST_RATE, steps))


def norm(gradients: list[Array]) -> float:
    """Measure the length of a gradient that comes in several arrays."""
    return float(np.sqrt(sum(np.square(g, dtype=float).sum() for g in gradients)))


def _scaled_step(
    point: list[Array], directions: list[Array], squares: list[Array], rate: float
) -> list[Array]:
    return [x + rate * d / (np.sqrt(s) + _EPSILON) for x, d, s in zip(point, directions, squares)]
