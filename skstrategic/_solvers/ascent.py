"""One policy-gradient step per round: Algorithm 1 of Chen, Chen and Li, and its rivals' frame."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from .._core.interfaces import OutcomeModel
from .._core.problem import Problem
from .._core.sample import Sample
from .._estimation.buffer import ReplayBuffer
from .._numerics.network import Layers, mean_and_grad, new_network, penalised
from .._numerics.optimizers import SHORT_MEMORY, Adagrad, Adam, norm
from .._policies.network import LogitPolicy
from .._policies.published import PublishedPolicy
from .._typing import Traced
from .cap import room
from .gradient import Batch, PlainGradient
from .state import (
    OUTCOME_SETTINGS,
    LearnerState,
    Run,
    Settings,
    fit_outcome_as_reported,
    observed_report,
)

_WARMUP_ROUNDS, _HIDDEN, _RATE = 30, 50, 0.1  # as in the paper's experiments
_POOLED_STEPS = 70  # with the warm-up, the paper's 100 rounds
_BATCH = 4096
_PROBE, _NOTHING = 256, 0.01  # a policy that offers this many people no more has saturated


@dataclass(frozen=True)
class Iterate:
    """A network, how it is being moved, and how far it has come."""

    layers: Layers
    deployed: Layers
    method: PlainGradient
    optimizer: Adam | Adagrad
    steps: int = 0
    gradient_norm: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Ascent(LearnerState):
    """The iterates before and after the last round, which was ``pooled`` if it came by fit."""

    before: Iterate
    after: Iterate
    pooled: bool


def ascend(
    method: PlainGradient,
    previous: Ascent | None,
    buffer: ReplayBuffer,
    settings: Settings,
    run: Run,
) -> Ascent:
    """Take one step on the latest round or, from a pooled log, the warm-up's and 70 more.

    Outcomes that arrive late are no new round, so the last round's steps are taken again.
    """
    if previous is not None and "hidden_layer_sizes" in run.changed:
        raise ValueError(
            "hidden_layer_sizes has changed since the last round, but a gradient method keeps one "
            "network. Set it back, or call fit on the pooled log to start afresh."
        )
    warmup = _WARMUP_ROUNDS if settings.warmup_rounds is None else settings.warmup_rounds
    late = previous is not None and previous.buffer.n_rounds == buffer.n_rounds
    if previous is None:
        before = _start(method, buffer.sample, settings, run.rng)
    else:
        before = previous.before if late else previous.after
        run = run._replace(pooled=late and previous.pooled)
    if previous is None or late or before.steps < warmup or run.changed & OUTCOME_SETTINGS:
        outcome = fit_outcome_as_reported(previous, buffer.sample, settings, run)
    else:
        outcome = previous.outcome
    if run.changed & {"behavior_model", "warmup_rounds"} and before.steps:
        restarted = Adam(SHORT_MEMORY) if before.steps < warmup else before.optimizer
        before = replace(before, method=before.method.untrained(), optimizer=restarted)
    after = _steps(before, buffer, outcome, warmup, settings, run)
    latest = buffer.round(buffer.n_rounds - 1, 2 * _BATCH)
    policy = _published(after.deployed, latest, settings.problem)
    report = observed_report(policy, latest, outcome, settings.problem)
    report["gradient_norm"] = after.gradient_norm * outcome.scale
    if behavior := after.method.behavior:
        report["log_loss"] = behavior.log_loss(latest)
    shared = buffer, policy, outcome, behavior, report
    return Ascent(*shared, before=before, after=after, pooled=run.pooled)


def _start(
    method: PlainGradient, sample: Sample, settings: Settings, rng: np.random.Generator
) -> Iterate:
    n_inputs = sample.n_levels + len(sample.features)
    layers = new_network([n_inputs, *settings.hidden(_HIDDEN), 1], rng, last_scale=1.0)
    # Levels start far apart, so that the warm-up shows the behaviour model offers of many shapes.
    layers[0][:, : sample.n_levels] *= 2 * n_inputs**0.5
    return Iterate(layers, layers, method, Adam(SHORT_MEMORY))


def _steps(
    iterate: Iterate,
    buffer: ReplayBuffer,
    outcome: OutcomeModel,
    warmup: int,
    settings: Settings,
    run: Run,
) -> Iterate:
    sample, rng = buffer.sample, run.rng
    run.progress.reset(total=warmup + _POOLED_STEPS if run.pooled else 1)
    for _ in range(run.progress.total):
        rows = sample[rng.integers(len(sample), size=_BATCH)] if run.pooled else buffer.latest
        batch, method = _batch(rows, outcome, settings.problem), iterate.method
        if not run.pooled:
            method = method.noted(batch, iterate.deployed)
        if iterate.steps >= warmup and not method.ready:
            method = method.trained(sample, settings, rng)
        if iterate.steps >= warmup and isinstance(iterate.optimizer, Adam):
            iterate = replace(iterate, optimizer=Adagrad())
        iterate = _step(replace(iterate, method=method), batch, settings, rng)
        run.progress.update()
    return iterate


def _batch(rows: Sample, outcome: OutcomeModel, problem: Problem) -> Batch:
    baseline, effect = (part.non_mover for part in outcome.predict(rows))
    gain = problem.constraints.eligible(rows) * (effect - problem.costs(rows)) / outcome.scale
    if not problem.counts_baseline:
        return Batch(rows, gain, None)
    return Batch(rows, gain, (baseline - baseline.mean(axis=0)) / outcome.scale)


def _step(iterate: Iterate, batch: Batch, settings: Settings, rng: np.random.Generator) -> Iterate:
    method, weight = iterate.method, batch.rows.weight / batch.rows.weight.mean()

    def values(rows: slice, *layers: Traced) -> Traced:
        return method.values(batch[rows], list(layers)) * weight[rows]

    _, gradients = mean_and_grad(values, len(weight), iterate.layers)
    optimizer, rate = deepcopy(iterate.optimizer), method.pace * (settings.learning_rate or _RATE)
    ascent = penalised(gradients, iterate.layers, settings.alpha)
    layers = _revived(optimizer.step(iterate.layers, ascent, rate), batch)
    deployed = method.deployed(layers, rng)
    return Iterate(layers, deployed, method, optimizer, iterate.steps + 1, norm(gradients))


def _revived(layers: Layers, batch: Batch) -> Layers:
    """Restart the last layer if it offers nothing though some would pay: it has no gradient."""
    some = batch[:_PROBE]
    if some.offers(layers).max() > _NOTHING or not (some.gain > 0).any():
        return layers
    return [*layers[:-2], 0 * layers[-2], 0 * layers[-1]]


def _published(layers: Layers, sample: Sample, problem: Problem) -> PublishedPolicy:
    """Keep under any cap even if everyone moved to their best offer."""
    constraints = problem.constraints
    core = LogitPolicy(constraints, _all_levels(layers, problem.n_levels))
    if not (limits := problem.limits(sample)):
        return PublishedPolicy(core)
    share = sample.weight / sample.weight.mean() * constraints.eligible(sample)
    fits = (room(limits, sample, share * most) for most in (core.offers(sample).max(axis=0), 1))
    return PublishedPolicy(core, None, *(min(1.0, each) for each in fits))


def _all_levels(layers: Layers, n_levels: int) -> Layers:
    """Rewrite a network of (level, features) as one from the features to every level's offer."""
    by_level, by_feature = np.split(layers[0], [n_levels], axis=1)
    wide = [np.tile(by_feature, (n_levels, 1)), (by_level + layers[1]).T.reshape(-1, 1)]
    for weights, bias in zip(layers[2::2], layers[3::2]):
        wide += [np.kron(np.eye(n_levels), weights), np.tile(bias, (n_levels, 1))]
    return wide
