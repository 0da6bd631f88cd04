"""The default solver: refit the models, plan against them with caution, and explore."""

from dataclasses import dataclass, replace

import joblib
import numpy as np

from .._core.sample import People, Sample
from .._estimation.buffer import MOST_ROWS, ReplayBuffer
from .._estimation.overlap import Overlap, fit_overlap
from .._estimation.value_model import Forecast, ValueModel, forecast_size
from .._policies.network import Policy
from .._typing import Array
from ..behavior._response import fit_response
from .cap import capped
from .exploration import exploring
from .objective import PessimisticObjective
from .selection import Choice, choose
from .state import Run, Settings, State, refit_effects

_NEGLIGIBLE = 5e-4  # a share of the value that is not worth planning again for
_MOST_SPARED = 0.15
_LEAST_EXPLORATION = 0.002


@dataclass(frozen=True)
class Plan(State):
    """The models, and the policy chosen from them before exploration and the cap."""

    models: ValueModel
    overlap: Overlap
    choice: Choice
    planned_at: int
    planned_for: str


def plan(previous: Plan | None, buffer: ReplayBuffer, settings: Settings, run: Run) -> Plan:
    """Learn from the memory, and move to the policy to publish next."""
    latest, signature = buffer.latest[:8192], joblib.hash((settings, _warming(settings, buffer)))
    if previous is not None and _is_quiet(previous, buffer, latest, signature):
        state = replace(previous, buffer=buffer)
    else:
        state = _replan(previous, buffer, settings, signature, run)
        forecast = state.models.forecasts(_planned_for(buffer))[0]
        policy = _published(state, forecast, settings, run.rng)
        state = replace(state, policy=policy, report=_report(policy, forecast, state))
    log_loss = (previous or state).models.response.log_loss(latest)
    return replace(state, report=state.report | {"log_loss": log_loss})


def _is_quiet(previous: Plan, buffer: ReplayBuffer, latest: Sample, signature: str) -> bool:
    """Tell whether new rows could add next to nothing, and the last round held no surprise."""
    cap = previous.choice.policy.constraints.max_treated
    late = buffer.n_rounds == previous.buffer.n_rounds  # outcomes arrived, not rows
    if cap or late or signature != previous.planned_for:
        return False
    growth = (buffer.n_seen - previous.planned_at) / min(previous.planned_at, 2 * MOST_ROWS)
    if growth >= 0.5 or previous.choice.doubt * growth > _NEGLIGIBLE or previous.overlap.layers:
        return False
    response, effects = previous.models.response, previous.models.effects
    return not (
        response.is_surprised(latest) or effects.is_surprised(response.with_origins(latest))
    )


def _replan(
    previous: Plan | None, buffer: ReplayBuffer, settings: Settings, signature: str, run: Run
) -> Plan:
    rng, people = run.rng, _planned_for(buffer)
    run.progress.reset(total=3)
    last = previous.models.response if previous else None
    response = fit_response(buffer.rows, settings.behavior_model, rng, last)
    buffer = replace(buffer, rows=response.with_origins(buffer.rows))
    run.progress.update()
    effects = refit_effects(buffer.rows, settings, rng, previous)
    run.progress.update()
    models = ValueModel.of(response, effects, settings.objective, buffer.rows)
    overlap = _overlap(previous, buffer, settings, rng)
    objective = PessimisticObjective.of(models, overlap, people, settings.exploration, rng)
    objective = objective.unmoved() if _warming(settings, buffer) else objective
    incumbent = previous.choice.policy if previous and previous.planned_for == signature else None
    choice = choose(objective, incumbent, _cap(settings, buffer), settings, rng)
    run.progress.update()
    shared = buffer, choice.policy, effects, response.described(settings.behavior_model)
    return Plan(*shared, {}, models, overlap, choice, buffer.n_seen, signature)


def _warming(settings: Settings, buffer: ReplayBuffer) -> bool:
    return buffer.n_rounds < (settings.warmup_rounds or 0)


def _overlap(
    previous: Plan | None, buffer: ReplayBuffer, settings: Settings, rng: np.random.Generator
) -> Overlap:
    """Once both arms have been tried everywhere they stay tried, however later offers settle."""
    if previous is not None and previous.overlap.layers is None:
        return previous.overlap
    overlap = fit_overlap(buffer.rows, settings.untreated_outcome is not None, rng)
    untried = overlap.untried(buffer.population.features, buffer.rows.n_levels).any(axis=0)
    return overlap if untried.mean() > 0.02 else Overlap(None)


def _published(
    state: Plan, forecast: Forecast, settings: Settings, rng: np.random.Generator
) -> Policy:
    """Add exploration worth what the doubt costs, within a limit; then apply the cap."""
    some = forecast[:1536].by_mixture()
    core = _with_overlap(state.choice, settings)
    offers = core.offers(some.features)
    earned = np.mean(some.values(offers) - some.values(0 * offers))
    stake = max(earned, 0.05 * np.abs(some.gain).mean())
    most = 0.3 / (1 + _evidence(state) / 150) ** 0.7
    share = settings.exploration * np.clip(state.choice.doubt, _LEAST_EXPLORATION, most)
    policy = exploring(core, some, share * stake, rng)
    cap = _cap(settings, state.buffer)
    return policy if cap is None else capped(policy, forecast, cap, rng)


def _with_overlap(choice: Choice, settings: Settings) -> Policy:
    """Leave some people untreated while the value is unsure, or a mistake would never show."""
    policy = choice.policy
    if policy.menus is None or policy.constraints.binary or settings.untreated_outcome is not None:
        return policy
    spared = min(settings.exploration, 1) * min(3 * choice.error**2, _MOST_SPARED)
    return replace(policy, menus=np.minimum(policy.menus, 1 - spared))


def _evidence(state: Plan) -> int:
    """Count the people seen to face an incentive, in logs that can speak for everyone."""
    rows = state.buffer.rows
    incentivised = rows.incentivised & (rows.round >= state.models.response.since)
    return int(incentivised.sum()) if state.overlap.layers is None else 0


def _report(policy: Policy, forecast: Forecast, state: Plan) -> dict[str, float]:
    offers, eligible = policy.offers(forecast.features), state.buffer.population.eligible.mean()
    transitions = forecast.transitions(offers)
    value = forecast.values(offers).mean()
    if eligible < 1:
        value = eligible * value + (1 - eligible) * forecast.values(0 * offers).mean()
    return {
        "value": value,
        "gradient_norm": state.choice.gradient_norm,
        "share_treated": eligible * (transitions.sum(axis=0) * offers).sum(axis=0).mean(),
        "share_moved": eligible * (1 - transitions.trace().mean()),
        "faking_share": _faking_share(transitions, forecast.gain),
    }


def _faking_share(transitions: Array, gain: Array) -> float:
    """Give the part of the change in effect that movers appear to make, but do not."""
    non_mover = gain.diagonal().T
    apparent, real = non_mover - non_mover[:, None], gain - non_mover[:, None]
    if 1 - transitions.trace().mean() < 0.01 or not apparent.any():
        return np.nan
    return float(
        np.clip(1 - np.sum(transitions * apparent * real) / np.sum(transitions * apparent**2), 0, 1)
    )


def _planned_for(buffer: ReplayBuffer) -> People:
    """Sample the people whose offers the policy decides."""
    population = (
        buffer.population[buffer.population.eligible]
        if buffer.population.eligible.any()
        else buffer.population
    )
    enough = 256 * (1 + len(population.features)) ** 2
    return population[: min(enough, forecast_size(buffer.rows.n_levels))]


def _cap(settings: Settings, buffer: ReplayBuffer) -> float | None:
    """Restate the cap as a share of the eligible."""
    cap = settings.constraints.max_treated
    return None if cap is None else cap / max(float(buffer.population.eligible.mean()), 1e-9)
