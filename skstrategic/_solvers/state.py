"""What every solver is told, and what it gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from .._core.interfaces import OutcomeModel, Policy
from .._core.problem import Problem
from .._core.sample import Sample
from .._estimation.buffer import ReplayBuffer
from .._estimation.models import ModelChoice
from .._numerics.arrays import at_level, one_hot
from .forms import Form

OUTCOME_SETTINGS = {"cate_estimator", "untreated_outcome"}


@dataclass(frozen=True)
class Settings:
    """The user's choices, checked. None leaves a choice to the solver."""

    problem: Problem
    models: ModelChoice
    hidden_layer_sizes: tuple[int, ...] | None = None
    alpha: float | None = None
    learning_rate: float | None = None
    exploration: float = 1.0
    warmup_rounds: int | None = None
    max_loss: float = 0.05
    form: Form = field(default_factory=Form)

    def hidden(self, default: int) -> tuple[int, ...]:
        """Give the widths of the policy network's hidden layers."""
        return (default,) if self.hidden_layer_sizes is None else self.hidden_layer_sizes


@dataclass(frozen=True)
class LearnerState:
    """Where a solver stands after a round. It is never changed, only succeeded.

    ``behavior`` has the ``estimator`` that users see, and ``report`` is a row of ``history_``.
    ``checks`` add to the rows of some rounds, and ``departures`` are worth a warning.
    """

    buffer: ReplayBuffer
    policy: Policy
    outcome: OutcomeModel
    behavior: Any
    report: dict[str, float]
    checks: dict[int, dict[str, float]] = field(default_factory=dict)
    departures: list[str] = field(default_factory=list)


class Run(NamedTuple):
    """One call of a solver; ``pooled`` when it must learn all it can from one log, as in fit.

    Whatever was fitted under a parameter that has since ``changed`` must not be reused.
    """

    rng: np.random.Generator
    pooled: bool
    changed: set[str]
    progress: tqdm


Solver = Callable[[Any, ReplayBuffer, Settings, Run], LearnerState]


def outcome_to_fit(
    previous: LearnerState | None, sample: Sample, settings: Settings, run: Run
) -> OutcomeModel:
    """Continue from the last outcome model, unless its settings have changed."""
    if previous is None or run.changed & OUTCOME_SETTINGS:
        return settings.models.outcome(sample, settings.problem)
    return previous.outcome


def fit_outcome_as_reported(
    previous: LearnerState | None, sample: Sample, settings: Settings, run: Run
) -> OutcomeModel:
    """Fit the outcome model as if everyone had started where they report."""
    model = outcome_to_fit(previous, sample, settings, run)
    return model.fit(sample, one_hot(sample.level, sample.n_levels), run.rng)


def observed_report(
    policy: Policy, sample: Sample, outcome: OutcomeModel, problem: Problem
) -> dict[str, float]:
    """Value a policy on the levels last reported, for solvers with no forecast of the response."""
    baseline, effect = (at_level(part.non_mover, sample.level) for part in outcome.predict(sample))
    treated = problem.constraints.eligible(sample) * at_level(policy.offers(sample), sample.level)
    value = treated * (effect - problem.costs(sample)) + problem.counts_baseline * baseline
    return {"value": sample.mean(value), "share_treated": sample.mean(treated)}
