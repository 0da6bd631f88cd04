"""What every solver is told, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from .._core.constraints import Constraints
from .._core.sample import Sample
from .._estimation.buffer import ReplayBuffer
from .._io.levels import at_level
from .._outcome.regression import OutcomeRegression, fit_effects
from .._typing import Array


@dataclass(frozen=True)
class Settings:
    """The user's choices, checked. None leaves a choice to the solver."""

    constraints: Constraints
    cate_estimator: Any = None
    behavior_model: Any = None
    hidden_layer_sizes: tuple[int, ...] | None = None
    alpha: float | None = None
    learning_rate: float | None = None
    exploration: float = 1.0
    warmup_rounds: int | None = None
    objective: str = "effect"
    untreated_outcome: float | None = None
    cost: float | str = 0.0


@dataclass(frozen=True)
class State:
    """Where a solver stands after a round. It is never changed, only succeeded."""

    buffer: ReplayBuffer
    policy: Any  # a Policy, but for the cutoff rule
    effects: OutcomeRegression
    behavior_model: Any
    report: dict[str, float]


class Run(NamedTuple):
    """One call of a solver; ``pooled`` when it must learn all it can from one log, as in fit."""

    rng: np.random.Generator
    pooled: bool
    progress: tqdm


Solver = Callable[[Any, ReplayBuffer, Settings, Run], State]


def refit_effects(
    rows: Sample, settings: Settings, rng: np.random.Generator, previous: State | None
) -> OutcomeRegression:
    """Fit the effect model that the settings ask for, continuing from the last one."""
    last = previous.effects if previous else None
    return fit_effects(rows, rng, settings.cate_estimator, settings.untreated_outcome, last)


def observed_report(
    offers: Array, rows: Sample, effects: OutcomeRegression, settings: Settings
) -> dict[str, float]:
    """Value offers on the levels last reported, for solvers with no forecast of the response."""
    baseline, effect = (at_level(s.non_mover, rows.level) for s in effects.outcomes(rows.features))
    treated = rows.eligible * at_level(offers, rows.level)
    value = treated * (effect - rows.cost) + (settings.objective == "outcome") * baseline
    return {"value": value.mean(), "share_treated": treated.mean()}


def bisect(
    holds: Callable[[float], bool], low: float, high: float, steps: int = 12
) -> tuple[float, float]:
    """Close in on the point at which ``holds`` turns false, from both sides."""
    for _ in range(steps):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low, high
