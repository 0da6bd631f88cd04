"""Repeated retraining of the cutoff rule."""

from .._estimation.buffer import ReplayBuffer
from .._policies.cutoff import Cutoff
from .state import LearnerState, Run, Settings, fit_outcome_as_reported, observed_report

_REPORTED_ROWS = 8192


def retrain(
    previous: LearnerState | None, buffer: ReplayBuffer, settings: Settings, run: Run
) -> LearnerState:
    """Refit the effect on all that is remembered."""
    outcome = fit_outcome_as_reported(previous, buffer.sample, settings, run)
    policy = Cutoff(settings.problem, outcome)
    latest = buffer.round(buffer.n_rounds - 1, _REPORTED_ROWS)
    report = observed_report(policy, latest, outcome, settings.problem)
    return LearnerState(buffer, policy, outcome, None, report)
