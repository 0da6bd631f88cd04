"""The default solver: refit the models, improve on the incumbent with caution, and explore."""

from dataclasses import dataclass, replace

import numpy as np

from .._core.goodness import log_loss, reports_depart
from .._core.sample import People, Sample
from .._estimation.buffer import MOST_ROWS, ReplayBuffer
from .._estimation.incentives import is_varied
from .._estimation.monitoring import Figures, departures, forecast_round, realised_round
from .._estimation.overlap import Overlap, fit_overlap
from .._estimation.summary import summary
from .._estimation.value_model import ValueModel, forecast_size
from .._policies.network import MenuPolicy
from .._policies.published import PublishedPolicy
from .._typing import Array
from .cap import capped
from .exploration import design_lottery
from .objective import PessimisticObjective
from .selection import Selection, select
from .state import LearnerState, Run, Settings, outcome_to_fit

_NEGLIGIBLE = 5e-4  # a share of the value that is not worth planning again for
_MOST_GROWTH = 0.5  # in the evidence, beyond which the plan is redone in any case
_CHECKED_ROWS, _REALISED_ROWS = 4096, 50_000  # of a round, to forecast for and to measure
_PEOPLE_PER_TERM = 256  # to plan on, for each square and product of the features


@dataclass(frozen=True, kw_only=True)
class Plan(LearnerState):
    """The models, the selection made from them, and the forecast of each round that followed."""

    model: ValueModel
    overlap: Overlap
    varied: bool
    selection: Selection
    planned_at: int
    forecasts: dict[int, Figures]


def plan(previous: Plan | None, buffer: ReplayBuffer, settings: Settings, run: Run) -> Plan:
    """Learn from the buffer, and move to the policy to publish next."""
    latest = buffer.round(buffer.n_rounds - 1, _CHECKED_ROWS)
    if previous is None:
        state = _replan(None, buffer, settings, run)
        return _checked(state, None, buffer, state.model.response.logged_reports(latest), run)
    if _warming(settings, buffer) != _warming(settings, previous.buffer):
        run = run._replace(changed=run.changed | {"warmup_rounds"})
    reports = previous.model.response.logged_reports(latest)
    quiet = not run.changed and _is_quiet(previous, buffer, latest, reports)
    state = previous if quiet else _replan(previous, buffer, settings, run)
    return _checked(state, previous, buffer, reports, run)


def _is_quiet(previous: Plan, buffer: ReplayBuffer, latest: Sample, reports: Array) -> bool:
    """Tell whether new rows could add next to nothing, and the last round held no surprise."""
    late = buffer.n_rounds == previous.buffer.n_rounds  # outcomes arrived, not rows
    followed = buffer.policies[0] is previous.policy and previous.overlap.complete
    if previous.policy.constraints.max_treated or late or not followed:
        return False
    growth = (buffer.n_seen - previous.planned_at) / min(previous.planned_at, 2 * MOST_ROWS)
    doubt = previous.selection.information / previous.selection.stake
    if growth >= _MOST_GROWTH or doubt * growth > _NEGLIGIBLE:
        return False
    return not (reports_depart(reports, latest) or previous.model.outcomes_depart(latest))


def _checked(
    state: Plan, previous: Plan | None, buffer: ReplayBuffer, reports: Array, run: Run
) -> Plan:
    """Set the new round, or the rounds whose outcomes have just come in, beside their forecast."""
    sample, latest = buffer.sample, buffer.round(buffer.n_rounds - 1, _CHECKED_ROWS)
    forecasts, rounds = dict(previous.forecasts if previous else {}), [buffer.n_rounds - 1]
    if previous and previous.buffer.n_rounds == buffer.n_rounds:
        same = np.isclose(sample.outcome, previous.buffer.sample.outcome, 0, 0, equal_nan=True)
        rounds = np.unique(sample.round[~same]).tolist()
    elif previous:
        earlier = replace(previous.model, problem=state.model.problem)
        forecasts[rounds[0]] = forecast_round(earlier, latest, run.rng)
    checks, found = {}, []
    for number in rounds:
        forecast = forecasts.get(number, Figures())
        realised = realised_round(state.model, buffer.round(number, _REALISED_ROWS))
        found += [f"in round {number + 1} {what}" for what in departures(forecast, realised)]
        checks[number + 1] = {
            f"{kind}_{name}": getattr(figures, name).value
            for name in ("value", "share_treated")
            for kind, figures in (("forecast", forecast), ("realised", realised))
        }
    report = state.report | {"log_loss": log_loss(reports, latest)}
    return replace(
        state, buffer=buffer, report=report, forecasts=forecasts, checks=checks, departures=found
    )


def _replan(previous: Plan | None, buffer: ReplayBuffer, settings: Settings, run: Run) -> Plan:
    run.progress.reset(total=2)
    rng, sample, problem = run.rng, buffer.sample, settings.problem
    resumed = previous is not None and "behavior_model" not in run.changed
    response = previous.model.response if previous and resumed else settings.models.response(sample)
    model = ValueModel.fit(
        problem, response, outcome_to_fit(previous, sample, settings, run), sample, rng
    )
    overlap = _overlap(previous, model, sample, run)
    run.progress.update()
    people, eligible = _target_population(buffer, settings)
    incumbent, responding = _incumbent(buffer, settings), not _warming(settings, buffer)
    varied = bool(previous and previous.varied) or is_varied(sample, rng)
    objective = PessimisticObjective.of(model, overlap, people, incumbent, varied, responding, rng)
    cap = problem.constraints.max_treated
    cap = cap and cap / max(eligible, 1e-9)  # as a share of the eligible
    selection = select(objective, incumbent, cap, settings, rng)
    evidence = sample.count(sample.off_policy & (sample.round >= model.since))
    lottery = design_lottery(objective, selection, settings.exploration, evidence, rng)
    policy, forecast = PublishedPolicy(selection.policy, lottery), model.forecast(people)
    if cap is not None:
        earlier = [*buffer.policies, *buffer.policies[-1:] * len(model.response.hearing)]
        stale = [(s, p.offers(people)) for s, p in zip(model.response.hearing[1:], earlier)]
        policy = capped(policy, people, forecast, stale, cap, rng)
    report = summary(policy.offers(people), forecast, eligible)
    report["gradient_norm"] = selection.gradient_norm
    run.progress.update()
    return Plan(
        *(buffer, policy, model.outcome, model.response, report),
        model=model,
        overlap=overlap,
        varied=varied,
        selection=selection,
        planned_at=buffer.n_seen,
        forecasts={},
    )


def _warming(settings: Settings, buffer: ReplayBuffer) -> bool:
    return buffer.n_rounds < (settings.warmup_rounds or 0)


def _incumbent(buffer: ReplayBuffer, settings: Settings) -> MenuPolicy:
    """Give the policy last logged, made to obey the rules."""
    policy, constraints = buffer.policies[0], settings.problem.constraints
    policy = policy.core if isinstance(policy, PublishedPolicy) else policy
    assert isinstance(policy, MenuPolicy)
    return MenuPolicy(constraints, policy.layers, constraints.project(policy.menus))


def _overlap(previous: Plan | None, model: ValueModel, sample: Sample, run: Run) -> Overlap:
    """Once both arms have been tried everywhere they stay tried, however later offers settle."""
    same_question = not run.changed & {"ineligible", "untreated_outcome"}
    if previous and previous.overlap.complete and same_question:
        return previous.overlap
    overlap = fit_overlap(sample, (0, 0), model.problem, run.rng)
    # Once the treated fare differently, having always treated them is no reason to go on.
    return overlap.excusing_untreated() if model.outcome.since[1] else overlap


def _target_population(buffer: ReplayBuffer, settings: Settings) -> tuple[People, float]:
    """Sample the people whose offers the policy decides; also give their share of everyone."""
    eligible = settings.problem.constraints.eligible(buffer.population)
    people = buffer.population[eligible] if eligible.any() else buffer.population
    enough = _PEOPLE_PER_TERM * (1 + len(people.features)) ** 2
    return people[: min(enough, forecast_size(buffer.sample.n_levels))], float(eligible.mean())
