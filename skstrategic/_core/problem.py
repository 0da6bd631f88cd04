"""The task."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array
from .constraints import Constraints
from .sample import People


@dataclass(frozen=True)
class Problem:
    """What to maximise, and under which constraints. It applies to every row, however old."""

    constraints: Constraints
    objective: str = "effect"
    cost: float | str = 0.0
    untreated_outcome: float | None = None
    ignorable_delay: bool = False  # whether an outcome's delay says nothing of the outcome
    faking: float | None = None  # a share to suppose, in place of the one learned

    @property
    def n_levels(self) -> int:
        """The number of logged levels."""
        return len(self.constraints.groups)

    @property
    def baseline_known(self) -> bool:
        """Whether the outcome of the untreated needs no measuring."""
        return self.untreated_outcome is not None

    @property
    def counts_baseline(self) -> bool:
        """Whether the value includes the outcome of the untreated."""
        return self.objective == "outcome"

    def costs(self, people: People) -> Array:
        """Give the cost of treating each person."""
        if isinstance(self.cost, str):
            return people.records.costs(self.cost)
        return np.full(len(people), float(self.cost))
