"""The user's own columns, and questions about them, for policies that people must read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._typing import Array


@dataclass(frozen=True)
class Variable:
    """A column of numbers, or of ``labels``. Offers must not go against its ``direction``.

    A label's value is its position. Missing values and unknown labels are NaN.
    """

    position: int
    labels: tuple[Any, ...] = ()
    direction: int = 0


@dataclass(frozen=True)
class Split:
    """Holds for values below an ``edge``, or without one for those ``among`` some labels."""

    variable: Variable
    edge: float | None = None
    among: tuple[int, ...] = ()
    missing: bool = False  # whether it holds for NaN

    def holds(self, values: Array) -> Array:
        """Answer for each value."""
        known = np.isin(values, self.among) if self.edge is None else values < self.edge
        return np.where(np.isnan(values), self.missing, known)
