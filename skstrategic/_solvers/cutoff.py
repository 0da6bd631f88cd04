"""The usual rule: treat where the effect exceeds the cost."""

from dataclasses import dataclass

import numpy as np

from .._core.constraints import Constraints
from .._core.sample import People
from .._estimation.buffer import ReplayBuffer
from .._outcome.regression import OutcomeRegression
from .._typing import Array
from .state import Run, Settings, State, observed_report, refit_effects


@dataclass(frozen=True)
class Cutoff:
    """Offers 1 at the levels where treating pays, and 0 elsewhere."""

    constraints: Constraints
    effects: OutcomeRegression

    def offers_to(self, people: People) -> Array:
        """Give each person's offers; shape (K, n)."""
        gain = self.effects.effect(people.features) - people.cost
        return (np.add.reduceat(gain, self.constraints.firsts) > 0)[self.constraints.groups].astype(
            float
        )


def retrain(previous: State | None, buffer: ReplayBuffer, settings: Settings, run: Run) -> State:
    """Refit the effect on all that is remembered."""
    effects = refit_effects(buffer.rows, settings, run.rng, previous)
    policy, latest = Cutoff(settings.constraints, effects), buffer.latest[:8192]
    report = observed_report(policy.offers_to(latest), latest, effects, settings)
    return State(buffer, policy, effects, None, report)
