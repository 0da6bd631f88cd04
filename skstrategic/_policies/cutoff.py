"""The usual rule: treat where the effect exceeds the cost."""

from dataclasses import dataclass

from .._core.constraints import Constraints
from .._core.interfaces import OutcomeModel
from .._core.problem import Problem
from .._core.sample import People
from .._typing import Array


@dataclass(frozen=True)
class Cutoff:
    """Offers 1 at the levels where treating pays, and 0 elsewhere."""

    problem: Problem
    outcome: OutcomeModel

    @property
    def constraints(self) -> Constraints:
        """What the offers obey."""
        return self.problem.constraints

    def offers(self, people: People) -> Array:
        """Give each person's offers; shape (K, n)."""
        gain = self.outcome.predict(people).effect.non_mover - self.problem.costs(people)
        pays = self.constraints.summed(gain) > 0
        return pays[self.constraints.groups].astype(float)
