"""The default solver: refit the models, improve on the incumbent with caution, and explore."""

from dataclasses import dataclass, field, replace

import numpy as np

from .._core.constraints import Constraints
from .._core.goodness import log_loss
from .._core.sample import People, Sample
from .._estimation.buffer import MOST_ROWS, ReplayBuffer
from .._estimation.delay import unchecked_delay
from .._estimation.incentives import is_varied
from .._estimation.monitoring import (
    Figures,
    departures,
    forecast_round,
    realised_round,
    with_errors,
)
from .._estimation.overlap import Overlap, fit_overlap
from .._estimation.review import Review
from .._estimation.summary import summary
from .._estimation.value_model import ValueModel, forecast_size
from .._policies.menus import MenuPolicy
from .._policies.published import PublishedPolicy
from .._typing import Array
from .cap import capped
from .exploration import design_lottery
from .objective import PessimisticObjective
from .selection import Selection, select
from .state import LearnerState, Run, Settings, outcome_to_fit

_NEGLIGIBLE = 5e-4  # a share of the value that is not worth planning again for
_MOST_GROWTH = 1.0  # in the evidence, beyond which the plan is redone in any case
_CHECKED_ROWS, _REALISED_ROWS = 4096, 50_000  # of a round, to forecast for and to measure
_PEOPLE_PER_TERM = 256  # to plan on, for each square and product of the features


@dataclass(frozen=True, kw_only=True)
class Plan(LearnerState):
    """The models, the selection made from them, and the forecast of each round that followed."""

    model: ValueModel
    overlap: Overlap
    varied: bool
    ripe: bool
    selection: Selection
    planned_at: int
    forecasts: dict[int, Figures] = field(default_factory=dict)


def plan(previous: Plan | None, buffer: ReplayBuffer, settings: Settings, run: Run) -> Plan:
    """Learn from the buffer, and move to the policy to publish next."""
    latest = buffer.round(buffer.n_rounds - 1, _checked_rows(buffer.sample))
    if previous is None:
        state = _replan(None, buffer, settings, run)
        return _checked(state, None, buffer, Review(state.model, latest), run)
    if _warming(settings, buffer) != _warming(settings, previous.buffer):
        run = run._replace(changed=run.changed | {"warmup_rounds"})
    review = Review(replace(previous.model, problem=settings.problem), latest)
    quiet = not run.changed and _is_quiet(previous, buffer) and not review.departs()
    state = previous if quiet else _replan(previous, buffer, settings, run)
    return _checked(state, previous, buffer, review, run)


def _is_quiet(previous: Plan, buffer: ReplayBuffer) -> bool:
    """Tell whether new rows that hold no surprise could add next to nothing."""
    late = buffer.n_rounds == previous.buffer.n_rounds  # outcomes arrived, not rows
    followed = buffer.policies[0] is previous.policy and previous.overlap.complete and previous.ripe
    if previous.policy.constraints.limited or late or not followed:
        return False
    growth = (buffer.n_seen - previous.planned_at) / min(previous.planned_at, 2 * MOST_ROWS)
    doubt = previous.selection.information / previous.selection.stake
    return growth < _MOST_GROWTH and doubt * growth <= _NEGLIGIBLE


def _checked(
    state: Plan, previous: Plan | None, buffer: ReplayBuffer, review: Review, run: Run
) -> Plan:
    """Set the new round, or the rounds whose outcomes have just come in, beside their forecast.

    The ``review`` is of the latest round, by the models from before it.
    """
    forecasts, checks, found = dict(previous.forecasts if previous else {}), {}, []
    is_new = previous is not None and previous.buffer.n_rounds < buffer.n_rounds
    for number in _rounds_with_news(previous, buffer):
        rows = buffer.round(number, _REALISED_ROWS)
        reviewed = state is previous and len(rows) == len(review.rows)
        realised = realised_round(review if reviewed else Review(state.model, rows))
        if is_new:
            forecasts[number] = forecast_round(review)
            if departures(forecasts[number], realised) or not rows.observed.all():
                forecasts[number] = with_errors(forecasts[number], review, run.rng)
        forecast = forecasts.get(number, Figures())
        found += [f"in round {number + 1} {what}" for what in departures(forecast, realised)]
        checks[number + 1] = forecast.columns("forecast") | realised.columns("realised")
    report = state.report | {"log_loss": log_loss(review.transitions.sum(axis=0), review.rows)}
    return replace(
        state, buffer=buffer, report=report, forecasts=forecasts, checks=checks, departures=found
    )


def _rounds_with_news(previous: Plan | None, buffer: ReplayBuffer) -> list[int]:
    if previous is None or previous.buffer.n_rounds < buffer.n_rounds:
        return [buffer.n_rounds - 1]
    sample = buffer.sample
    same = np.isclose(sample.outcome, previous.buffer.sample.outcome, 0, 0, equal_nan=True)
    return np.unique(sample.round[~same]).tolist()


def _replan(previous: Plan | None, buffer: ReplayBuffer, settings: Settings, run: Run) -> Plan:
    run.progress.reset(total=2)
    rng, sample = run.rng, buffer.sample
    model = _refitted(previous, sample, settings, run)
    overlap = _overlap(previous, model, sample, run)
    run.progress.update()
    people, eligible = _target_population(buffer, settings)
    incumbent, responding = _incumbent(buffer, settings), not _warming(settings, buffer)
    varied = bool(previous and previous.varied) or is_varied(sample, rng)
    delay = unchecked_delay(sample, model.outcome.since, settings.problem)
    pending = np.minimum(delay.pending(people.features).sum(axis=0), 1)
    objective = PessimisticObjective.of(
        model, overlap, pending, people, incumbent, varied, responding, rng
    )
    limits = settings.problem.limits(people, eligible)
    kept = _kept(previous, incumbent, settings, run)
    logged = _logged(model, sample, settings)
    selection = select(objective, incumbent, kept, logged, limits, settings, rng)
    evidence = sample.count(sample.off_policy & (sample.round >= model.since))
    lottery = design_lottery(objective, selection, settings.exploration, evidence, rng)
    policy, forecast = PublishedPolicy(selection.policy, lottery), model.forecast(people)
    if limits:
        policy = capped(policy, people, forecast, _stale_offers(model, buffer, people), limits, rng)
    report = summary(policy.offers(people), forecast, model.problem.costs(people), eligible)
    report["gradient_norm"] = selection.gradient_norm
    if delay.misleads(people.features):
        report["value"] = np.nan
    run.progress.update()
    return Plan(
        *(buffer, policy, model.outcome, model.response, report),
        model=model,
        overlap=overlap,
        varied=varied,
        ripe=not delay.models,
        selection=selection,
        planned_at=buffer.n_seen,
    )


def _refitted(previous: Plan | None, sample: Sample, settings: Settings, run: Run) -> ValueModel:
    resumed = previous is not None and "behavior_model" not in run.changed
    response = previous.model.response if previous and resumed else settings.models.response(sample)
    outcome = outcome_to_fit(previous, sample, settings, run)
    return ValueModel.fit(settings.problem, response, outcome, sample, run.rng)


def _logged(model: ValueModel, sample: Sample, settings: Settings) -> Review | None:
    """Pick rows against which to check a plan. The user's own estimator is taken at its word."""
    current = sample.round >= max(model.outcome.since)
    rows = np.flatnonzero(current & model.problem.constraints.eligible(sample))
    if settings.models.cate_estimator is not None or not len(rows):
        return None
    return Review(model, sample[rows[: _checked_rows(sample)]])


def _stale_offers(
    model: ValueModel, buffer: ReplayBuffer, people: People
) -> list[tuple[float, Array]]:
    """Give the shares who will act on each earlier policy next round, and its offers."""
    hearing = model.response.hearing
    earlier = [*buffer.policies, *buffer.policies[-1:] * len(hearing)]
    return [(share, policy.offers(people)) for share, policy in zip(hearing[1:], earlier)]


def _checked_rows(sample: Sample) -> int:
    return min(_CHECKED_ROWS, forecast_size(sample.n_levels))


def _warming(settings: Settings, buffer: ReplayBuffer) -> bool:
    return buffer.n_rounds < (settings.warmup_rounds or 0)


def _incumbent(buffer: ReplayBuffer, settings: Settings) -> MenuPolicy:
    """Give the policy last logged, made to obey the rules."""
    policy, constraints = buffer.policies[0], settings.problem.constraints
    policy = policy.core if isinstance(policy, PublishedPolicy) else policy
    assert isinstance(policy, MenuPolicy)
    return _under(policy, constraints)


def _kept(
    previous: Plan | None, incumbent: MenuPolicy, settings: Settings, run: Run
) -> MenuPolicy | None:
    """Give the policy whose shape is to be kept: for a page, the last one, logged or not."""
    if not settings.form.readable:
        return incumbent if settings.form.includes(incumbent) else None
    if previous is None or run.changed & {"policy_class", "max_segments", "monotonic_cst"}:
        return None
    assert isinstance(previous.policy, PublishedPolicy)
    assert isinstance(previous.policy.core, MenuPolicy)
    return _under(previous.policy.core, settings.problem.constraints)


def _under(policy: MenuPolicy, constraints: Constraints) -> MenuPolicy:
    return replace(policy, constraints=constraints).with_menus(constraints.project(policy.menus))


def _overlap(previous: Plan | None, model: ValueModel, sample: Sample, run: Run) -> Overlap:
    """Arms that were tried everywhere stay tried, however offers settle, until outcomes change."""
    same_question = not run.changed & {"ineligible", "untreated_outcome"}
    since = model.outcome.since
    if previous and previous.overlap.complete and same_question and since == previous.outcome.since:
        return previous.overlap
    ever = fit_overlap(sample, (0, 0), model.problem, run.rng)
    if not since[1]:
        return ever
    return replace(ever, recent=fit_overlap(sample, since, model.problem, run.rng))


def _target_population(buffer: ReplayBuffer, settings: Settings) -> tuple[People, float]:
    """Sample the people whose offers the policy decides; also give their share of everyone."""
    eligible = settings.problem.constraints.eligible(buffer.population)
    people = buffer.population[eligible] if eligible.any() else buffer.population
    enough = _PEOPLE_PER_TERM * (1 + len(people.features)) ** 2
    if settings.problem.constraints.budget:  # costs can be skewed, so their mean needs everyone
        enough = len(people)
    return people[: min(enough, forecast_size(buffer.sample.n_levels))], float(eligible.mean())
