"""The usual rule: treat where the effect exceeds the cost."""

from dataclasses import dataclass

import numpy as np

from .._memory import Memory
from .._rows import People
from .._rules import Rules
from .._typing import Array
from ..effects._model import EffectModel
from ._base import Run, Settings, State, observed_report, refit_effects


@dataclass(frozen=True)
class Cutoff:
    """Offers 1 at the levels where treating pays, and 0 elsewhere."""

    rules: Rules
    effects: EffectModel

    def offers_to(self, people: People) -> Array:
        """Give each person's offers; shape (K, n)."""
        gain = self.effects.effect(people.features) - people.cost
        return (np.add.reduceat(gain, self.rules.firsts) > 0)[self.rules.groups].astype(float)


def retrain(previous: State | None, memory: Memory, settings: Settings, run: Run) -> State:
    """Refit the effect on all that is remembered."""
    effects = refit_effects(memory.rows, settings, run.rng, previous)
    policy, latest = Cutoff(settings.rules, effects), memory.latest[:8192]
    report = observed_report(policy.offers_to(latest), latest, effects, settings)
    return State(memory, policy, effects, None, report)
