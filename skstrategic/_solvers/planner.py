"""The default solver: refit the models, plan against them with caution, and explore."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.goodness import log_loss, reports_depart
from .._core.sample import People, Sample
from .._estimation.buffer import MOST_ROWS, ReplayBuffer
from .._estimation.forecast import Forecast
from .._estimation.overlap import Overlap, fit_overlap
from .._estimation.value_model import ValueModel, forecast_size
from .._policies.network import MenuPolicy
from .._policies.published import PublishedPolicy
from .._typing import Array
from .cap import capped
from .exploration import exploring
from .objective import PessimisticObjective
from .selection import Selection, select
from .state import LearnerState, Run, Settings, outcome_to_fit

_NEGLIGIBLE = 5e-4  # a share of the value that is not worth planning again for
_MOST_SPARED = 0.15
_LEAST_EXPLORATION = 0.002


@dataclass(frozen=True)
class Plan(LearnerState):
    """The models, and the policy selected from them before exploration and the cap."""

    model: ValueModel
    overlap: Overlap
    selection: Selection
    planned_at: int


def plan(previous: Plan | None, buffer: ReplayBuffer, settings: Settings, run: Run) -> Plan:
    """Learn from the buffer, and move to the policy to publish next."""
    latest = buffer.latest[:8192]
    if previous is None:
        state = _replan(None, buffer, settings, run)
        reports = state.model.response.reports(latest.offers, latest.features)
    else:
        if _warming(settings, buffer) != _warming(settings, previous.buffer):
            run = run._replace(changed=run.changed | {"warmup_rounds"})
        reports = previous.model.response.reports(latest.offers, latest.features)
        quiet = not run.changed and _is_quiet(previous, buffer, latest, reports)
        state = previous if quiet else _replan(previous, buffer, settings, run)
    report = state.report | {"log_loss": log_loss(reports, latest)}
    return replace(state, buffer=buffer, report=report)


def _is_quiet(previous: Plan, buffer: ReplayBuffer, latest: Sample, reports: Array) -> bool:
    """Tell whether new rows could add next to nothing, and the last round held no surprise."""
    late = buffer.n_rounds == previous.buffer.n_rounds  # outcomes arrived, not rows
    if previous.policy.constraints.max_treated or late or previous.overlap.layers:
        return False
    growth = (buffer.n_seen - previous.planned_at) / min(previous.planned_at, 2 * MOST_ROWS)
    if growth >= 0.5 or previous.selection.information * growth > _NEGLIGIBLE:
        return False
    return not (reports_depart(reports, latest) or previous.model.outcomes_depart(latest))


def _replan(previous: Plan | None, buffer: ReplayBuffer, settings: Settings, run: Run) -> Plan:
    run.progress.reset(total=2)
    rng, sample = run.rng, buffer.sample
    people, eligible = _target_population(buffer, settings)
    fresh = previous is None or "behavior_model" in run.changed
    response = (
        settings.models.response(sample) if fresh or not previous else previous.model.response
    )
    outcome = outcome_to_fit(previous, sample, settings, run)
    model = ValueModel.fit(settings.problem, response, outcome, sample, rng)
    overlap = _overlap(previous, buffer, settings, run)
    run.progress.update()
    objective = PessimisticObjective.of(model, overlap, people, settings.exploration, rng)
    objective = objective.unmoved() if _warming(settings, buffer) else objective
    incumbent = previous.selection.policy if previous and not run.changed else None
    cap = settings.problem.constraints.max_treated
    cap = cap and cap / max(eligible, 1e-9)  # as a share of the eligible
    selection = select(objective, incumbent, cap, settings, rng)
    forecast = model.forecast(people)
    evidence = _evidence(sample, model, overlap)
    policy = _exploring(selection, people, forecast, evidence, settings, rng)
    policy = policy if cap is None else capped(policy, people, forecast, cap, rng)
    report = _report(policy.offers(people), forecast, eligible)
    report["gradient_norm"] = selection.gradient_norm
    run.progress.update()
    shared = buffer, policy, model.outcome, model.response, report
    return Plan(*shared, model, overlap, selection, buffer.n_seen)


def _warming(settings: Settings, buffer: ReplayBuffer) -> bool:
    return buffer.n_rounds < (settings.warmup_rounds or 0)


def _overlap(previous: Plan | None, buffer: ReplayBuffer, settings: Settings, run: Run) -> Overlap:
    """Once both arms have been tried everywhere they stay tried, however later offers settle."""
    same_question = not run.changed & {"ineligible", "untreated_outcome"}
    if previous is not None and previous.overlap.layers is None and same_question:
        return previous.overlap
    overlap = fit_overlap(buffer.sample, settings.problem, run.rng)
    untried = overlap.untried(buffer.population.features, buffer.sample.n_levels).any(axis=0)
    return overlap if untried.mean() > 0.02 else Overlap(None)


def _exploring(
    selection: Selection,
    people: People,
    forecast: Forecast,
    evidence: float,
    settings: Settings,
    rng: np.random.Generator,
) -> PublishedPolicy:
    """Add exploration worth the value of information, within a limit that evidence lowers."""
    people, forecast, core = people[:1536], forecast[:1536], _with_overlap(selection, settings)
    offers = core.offers(people)
    earned = np.mean(forecast.values(offers) - forecast.values(0 * offers))
    stake = max(earned, 0.05 * np.abs(forecast.gain).mean())
    most = 0.3 / (1 + evidence / 150) ** 0.7
    share = settings.exploration * np.clip(selection.information, _LEAST_EXPLORATION, most)
    return exploring(core, people, forecast, share * stake, rng)


def _with_overlap(selection: Selection, settings: Settings) -> MenuPolicy:
    """Leave some people untreated while the value is unsure, or a mistake would never show."""
    policy = selection.policy
    if policy.constraints.binary or settings.problem.baseline_known:
        return policy
    spared = min(settings.exploration, 1) * min(3 * selection.error**2, _MOST_SPARED)
    return replace(policy, menus=np.minimum(policy.menus, 1 - spared))


def _evidence(sample: Sample, model: ValueModel, overlap: Overlap) -> float:
    """Count the people seen to face an incentive, in logs that can speak for everyone."""
    current = sample.incentivised & (sample.round >= model.response.since)
    return sample.count(current) if overlap.layers is None else 0


def _report(offers: Array, forecast: Forecast, eligible: float) -> dict[str, float]:
    transitions, value = forecast.transitions(offers), forecast.values(offers).mean()
    if eligible < 1:
        value = eligible * value + (1 - eligible) * forecast.values(0 * offers).mean()
    return {
        "value": value,
        "share_treated": eligible * (transitions.sum(axis=0) * offers).sum(axis=0).mean(),
        "share_moved": eligible * (1 - transitions.trace().mean()),
        "faking_share": _faking_share(transitions, forecast.gain),
    }


def _faking_share(transitions: Array, gain: Array) -> float:
    """Give the part of the change in effect that movers appear to make, but do not."""
    non_mover = gain.diagonal().T
    apparent, real = non_mover - non_mover[:, None], gain - non_mover[:, None]
    if 1 - transitions.trace().mean() < 0.01 or np.allclose(non_mover, non_mover[0], 1e-9, 0):
        return np.nan
    kept = np.sum(transitions * apparent * real) / np.sum(transitions * apparent**2)
    return float(np.clip(1 - kept, 0, 1))


def _target_population(buffer: ReplayBuffer, settings: Settings) -> tuple[People, float]:
    """Sample the people whose offers the policy decides; also give their share of everyone."""
    eligible = settings.problem.constraints.eligible(buffer.population)
    people = buffer.population[eligible] if eligible.any() else buffer.population
    enough = min(256 * (1 + len(people.features)) ** 2, forecast_size(buffer.sample.n_levels))
    return people[:enough], float(eligible.mean())
