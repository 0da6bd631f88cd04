"""The task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._numerics.arrays import TINY
from .._typing import Array
from .constraints import Constraints
from .sample import People


class Limit(NamedTuple):
    """A ``bound`` on the mean over people of their chance of treatment times its ``use``."""

    bound: float
    use: Callable[[People], Array | float]


Prices = list[tuple[Limit, float]]


def charge(prices: Prices, people: People) -> Array | float:
    """Give what treating each person costs at these shadow prices."""
    return sum(price * limit.use(people) for limit, price in prices)


@dataclass(frozen=True)
class Problem:
    """What to maximise, and under which constraints. It applies to every row, however old."""

    constraints: Constraints
    objective: str = "effect"
    cost: float | str = 0.0
    untreated_outcome: float | None = None
    ignorable_delay: bool = False  # whether an outcome's delay says nothing of the outcome
    faking: Sequence[float] | float | None = None  # shares to suppose, in place of those learned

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

    def limits(self, people: People, share: float = 1.0) -> list[Limit]:
        """State the cap and the budget for these people, who are a ``share`` of everyone.

        Treating a typical person uses 1 of each.
        """
        cap, budget = self.constraints.max_treated, self.constraints.budget
        limits = [] if cap is None else [Limit(cap / max(share, TINY), _one)]
        if budget is not None:
            unit = float(np.abs(self.costs(people)).mean()) or 1.0
            limits.append(Limit(budget / unit / max(share, TINY), partial(_spent, self, unit)))
        return limits


def _one(people: People) -> float:
    return 1.0


def _spent(problem: Problem, unit: float, people: People) -> Array:
    return (problem.costs(people) / unit).astype(np.float32)
