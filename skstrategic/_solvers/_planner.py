"""The default solver: refit the models, plan against them with caution, and explore."""

from dataclasses import dataclass, replace

import joblib
import numpy as np

from .._memory import MOST_ROWS, Memory
from .._policy import Policy
from .._rows import People, Rows
from .._support import Support, fit_support
from .._typing import Array
from .._value import Forecast, Models, forecast_size
from ..behavior._response import fit_response
from ._base import Run, Settings, State, refit_effects
from ._cap import capped
from ._choose import Choice, choose
from ._explore import exploring
from ._outlook import Outlook

_NEGLIGIBLE = 5e-4  # a share of the value that is not worth planning again for
_MOST_SPARED = 0.15
_LEAST_EXPLORATION = 0.002


@dataclass(frozen=True)
class Plan(State):
    """The models, and the policy chosen from them before exploration and the cap."""

    models: Models
    support: Support
    choice: Choice
    planned_at: int
    planned_for: str


def plan(previous: Plan | None, memory: Memory, settings: Settings, run: Run) -> Plan:
    """Learn from the memory, and move to the policy to publish next."""
    latest, signature = memory.latest[:8192], joblib.hash((settings, _warming(settings, memory)))
    if previous is not None and _is_quiet(previous, memory, latest, signature):
        state = replace(previous, memory=memory)
    else:
        state = _replan(previous, memory, settings, signature, run)
        forecast = state.models.forecasts(_planned_for(memory))[0]
        policy = _published(state, forecast, settings, run.rng)
        state = replace(state, policy=policy, report=_report(policy, forecast, state))
    log_loss = (previous or state).models.response.log_loss(latest)
    return replace(state, report=state.report | {"log_loss": log_loss})


def _is_quiet(previous: Plan, memory: Memory, latest: Rows, signature: str) -> bool:
    """Tell whether new rows could add next to nothing, and the last round held no surprise."""
    cap = previous.choice.policy.rules.max_treated
    late = memory.n_rounds == previous.memory.n_rounds  # outcomes arrived, not rows
    if cap or late or signature != previous.planned_for:
        return False
    growth = (memory.n_seen - previous.planned_at) / min(previous.planned_at, 2 * MOST_ROWS)
    if growth >= 0.5 or previous.choice.doubt * growth > _NEGLIGIBLE or previous.support.layers:
        return False
    response, effects = previous.models.response, previous.models.effects
    return not (
        response.is_surprised(latest) or effects.is_surprised(response.with_origins(latest))
    )


def _replan(
    previous: Plan | None, memory: Memory, settings: Settings, signature: str, run: Run
) -> Plan:
    rng, people = run.rng, _planned_for(memory)
    run.progress.reset(total=3)
    last = previous.models.response if previous else None
    response = fit_response(memory.rows, settings.behavior_model, rng, last)
    memory = replace(memory, rows=response.with_origins(memory.rows))
    run.progress.update()
    effects = refit_effects(memory.rows, settings, rng, previous)
    run.progress.update()
    models = Models.of(response, effects, settings.objective, memory.rows)
    support = _support(previous, memory, settings, rng)
    outlook = Outlook.of(models, support, people, settings.exploration, rng)
    outlook = outlook.unmoved() if _warming(settings, memory) else outlook
    incumbent = previous.choice.policy if previous and previous.planned_for == signature else None
    choice = choose(outlook, incumbent, _cap(settings, memory), settings, rng)
    run.progress.update()
    shared = memory, choice.policy, effects, response.described(settings.behavior_model)
    return Plan(*shared, {}, models, support, choice, memory.n_seen, signature)


def _warming(settings: Settings, memory: Memory) -> bool:
    return memory.n_rounds < (settings.warmup_rounds or 0)


def _support(
    previous: Plan | None, memory: Memory, settings: Settings, rng: np.random.Generator
) -> Support:
    """Once both arms have been tried everywhere they stay tried, however later offers settle."""
    if previous is not None and previous.support.layers is None:
        return previous.support
    support = fit_support(memory.rows, settings.untreated_outcome is not None, rng)
    untried = support.untried(memory.crowd.features, memory.rows.n_levels).any(axis=0)
    return support if untried.mean() > 0.02 else Support(None)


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
    cap = _cap(settings, state.memory)
    return policy if cap is None else capped(policy, forecast, cap, rng)


def _with_overlap(choice: Choice, settings: Settings) -> Policy:
    """Leave some people untreated while the value is unsure, or a mistake would never show."""
    policy = choice.policy
    if policy.menus is None or policy.rules.binary or settings.untreated_outcome is not None:
        return policy
    spared = min(settings.exploration, 1) * min(3 * choice.error**2, _MOST_SPARED)
    return replace(policy, menus=np.minimum(policy.menus, 1 - spared))


def _evidence(state: Plan) -> int:
    """Count the people seen to face an incentive, in logs that can speak for everyone."""
    rows = state.memory.rows
    tempted = rows.tempted & (rows.round >= state.models.response.since)
    return int(tempted.sum()) if state.support.layers is None else 0


def _report(policy: Policy, forecast: Forecast, state: Plan) -> dict[str, float]:
    offers, eligible = policy.offers(forecast.features), state.memory.crowd.eligible.mean()
    flows = forecast.flows(offers)
    value = forecast.values(offers).mean()
    if eligible < 1:
        value = eligible * value + (1 - eligible) * forecast.values(0 * offers).mean()
    return {
        "value": value,
        "gradient_norm": state.choice.gradient_norm,
        "share_treated": eligible * (flows.sum(axis=0) * offers).sum(axis=0).mean(),
        "share_moved": eligible * (1 - flows.trace().mean()),
        "faking_share": _faking_share(flows, forecast.gain),
    }


def _faking_share(flows: Array, gain: Array) -> float:
    """Give the part of the change in effect that movers appear to make, but do not."""
    native = gain.diagonal().T
    apparent, real = native - native[:, None], gain - native[:, None]
    if 1 - flows.trace().mean() < 0.01 or not apparent.any():
        return np.nan
    return float(np.clip(1 - np.sum(flows * apparent * real) / np.sum(flows * apparent**2), 0, 1))


def _planned_for(memory: Memory) -> People:
    """Sample the people whose offers the policy decides."""
    crowd = memory.crowd[memory.crowd.eligible] if memory.crowd.eligible.any() else memory.crowd
    enough = 256 * (1 + len(crowd.features)) ** 2
    return crowd[: min(enough, forecast_size(memory.rows.n_levels))]


def _cap(settings: Settings, memory: Memory) -> float | None:
    """Restate the cap as a share of the eligible."""
    cap = settings.rules.max_treated
    return None if cap is None else cap / max(float(memory.crowd.eligible.mean()), 1e-9)
