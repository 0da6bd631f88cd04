"""What every solver is told, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from tqdm import tqdm

from .._memory import Memory
from .._rows import Rows
from .._rules import Rules
from .._typing import Array
from ..effects._model import EffectModel, fit_effects


@dataclass(frozen=True)
class Settings:
    """The user's choices, checked. None leaves a choice to the solver."""

    rules: Rules
    cate_estimator: Any = None
    behavior_model: Any = None
    hidden_layer_sizes: tuple[int, ...] | None = None
    alpha: float = 1e-4
    learning_rate: float | None = None
    exploration: float = 1.0
    warmup_rounds: int | None = None
    objective: str = "effect"
    untreated_outcome: float | None = None
    cost: float | str = 0.0


class OfferRule(Protocol):
    """Anything that gives offers of shape (K, n) from features."""

    def offers(self, features: Array) -> Array: ...


@dataclass(frozen=True)
class State:
    """Where a solver stands after a round. It is never changed, only succeeded."""

    memory: Memory
    policy: OfferRule
    effects: EffectModel
    behavior_model: Any
    report: dict[str, float]


class Run(NamedTuple):
    """One call of a solver; ``pooled`` when it must learn all it can from one log, as in fit."""

    rng: np.random.Generator
    pooled: bool
    progress: tqdm


Solver = Callable[[Any, Memory, Settings, Run], State]


def refit_effects(
    rows: Rows, settings: Settings, rng: np.random.Generator, previous: State | None
) -> EffectModel:
    """Fit the effect model that the settings ask for, continuing from the last one."""
    last = previous.effects if previous else None
    return fit_effects(rows, rng, settings.cate_estimator, settings.untreated_outcome, last)
