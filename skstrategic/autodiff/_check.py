"""Compare derivatives with finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._core import vjp


def check_gradient(
    function: Callable[..., Any],
    *args: Any,
    step: float = 1e-6,
    tolerance: float = 1e-6,
    random_state: int = 0,
) -> None:
    """Check every argument's gradient against central differences along random directions.

    Parameters
    ----------
    function : callable
        Built from this package's operations; may return an array of any shape.
    *args : array-like
        Where to differentiate.
    step : float, default=1e-6
        Length of the finite difference.
    tolerance : float, default=1e-6
        Largest error allowed, relative to the slope where that exceeds 1.
    random_state : int, default=0
        Seeds the directions.

    Raises
    ------
    AssertionError
        If a gradient has the wrong shape or value.
    """
    rng = np.random.default_rng(random_state)
    point = [np.asarray(arg, dtype=float) for arg in args]
    value, pull_back = vjp(function, *point)
    for _ in range(3):
        weights = rng.standard_normal(np.shape(value))
        for i, gradient in enumerate(pull_back(weights)):
            if gradient.shape != point[i].shape:
                raise AssertionError(f"Gradient {i} is {gradient.shape}, not {point[i].shape}.")
            direction = rng.standard_normal(gradient.shape)
            above, below = (
                function(*point[:i], point[i] + h * direction, *point[i + 1 :])
                for h in (step, -step)
            )
            measured = np.sum(weights * (above - below)) / (2 * step)
            claimed = np.sum(gradient * direction)
            if not abs(claimed - measured) <= tolerance * max(1, abs(measured)):
                raise AssertionError(
                    f"Argument {i}: the rule gives {claimed:.9g}, but differences {measured:.9g}."
                )
