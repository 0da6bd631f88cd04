"""One policy-gradient step per round: Algorithm 1 of Chen, Chen and Li, and its rivals' frame."""

from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier

from .. import autodiff as ad
from .._core.sample import Sample
from .._estimation.buffer import ReplayBuffer
from .._estimation.value_model import sampled_value
from .._io.encoder import clip_features
from .._numerics.network import (
    Adagrad,
    Adam,
    Layers,
    decay,
    forward,
    mean_and_grad,
    new_network,
    norm,
)
from .._outcome.regression import OutcomeRegression
from .._policies.network import Policy
from .._typing import Array, Traced
from ..behavior._classifier import FittedClassifier, fit_classifier
from ..behavior._mixture import LAPSE
from .state import Run, Settings, State, observed_report, refit_effects

_WARMUP_ROUNDS = 30
_POOLED_STEPS = 70
_BATCH = 4096


@dataclass(frozen=True)
class Batch:
    """Logged people, with the gain from treating them and any baseline that counts."""

    rows: Sample
    gain: Array
    baseline: Array | None

    def __getitem__(self, run: slice) -> "Batch":
        baseline = None if self.baseline is None else self.baseline[:, run]
        return Batch(self.rows[run], self.gain[:, run], baseline)

    def offers(self, layers: list[Traced]) -> Traced:
        """Ask the paper's network, of the level and the features, at every level."""
        x, everyone = clip_features(self.rows.features), np.ones(len(self.rows), np.float32)
        levels = np.eye(self.rows.n_levels, dtype=np.float32)
        inputs = (np.concatenate([np.outer(level, everyone), x]) for level in levels)
        return ad.sigmoid(ad.concatenate(*(forward(layers, each) for each in inputs)))

    def values(self, offers: Traced, response: Traced = None) -> Traced:
        """Value the offers on the levels reported, and through ``response`` if it is given."""
        if response is None:
            response = np.ones(offers.shape)
        logged = ad.value_of(response)
        return sampled_value(offers, self.rows.level, self.gain, self.baseline, response, logged)


@dataclass(frozen=True)
class PlainGradient:
    """The gradient that ignores the response. Its subclasses add what they learn of it."""

    @property
    def pace(self) -> float:
        """The factor on the learning rate."""
        return 1.0

    def noted(self, batch: Batch, deployed: Layers) -> "PlainGradient":
        """Take note of a round, and of the network that it met."""
        return self

    def trained(
        self, rows: Sample, settings: Settings, rng: np.random.Generator
    ) -> "PlainGradient":
        """Learn from the warm-up, once it is over."""
        return self

    def values(self, batch: Batch, layers: list[Traced]) -> Traced:
        """Give a number for each row; the gradient of their mean is the step to take."""
        return batch.values(batch.offers(layers))

    def deployed(self, layers: Layers, rng: np.random.Generator) -> Layers:
        """Give the network to publish."""
        return layers

    @property
    def behavior(self) -> FittedClassifier | None:
        """The behaviour model of offers, where there is one."""
        return None


@dataclass(frozen=True)
class StrategicGradient(PlainGradient):
    """The paper's gradient, through a classifier of the level from the offers alone."""

    plugin: FittedClassifier | None = None

    def trained(self, rows: Sample, settings: Settings, rng: np.random.Generator) -> PlainGradient:
        """Fit the behaviour model on the warm-up."""
        return replace(self, plugin=fit_classifier(behavior_classifier(settings), rows, rng, False))

    def values(self, batch: Batch, layers: list[Traced]) -> Traced:
        """Weigh each row by how much likelier the network makes its level."""
        if self.plugin is None:
            return super().values(batch, layers)
        offers, rows = batch.offers(layers), batch.rows
        response, logged = (
            self.plugin(o, rows.features) + 10 * LAPSE for o in (offers, rows.offers)
        )
        return sampled_value(offers, rows.level, batch.gain, batch.baseline, response, logged)

    @property
    def behavior(self) -> FittedClassifier | None:
        """The fitted behaviour model."""
        return self.plugin


@dataclass(frozen=True)
class Ascent(State):
    """A network, how it is being moved, and how many steps it has taken."""

    layers: Layers
    deployed: Layers
    method: PlainGradient
    optimiser: Adam | Adagrad
    steps: int


def behavior_classifier(settings: Settings) -> Any:
    """Give the user's behaviour model, or the paper's network with two hidden layers."""
    if settings.behavior_model is not None:
        return settings.behavior_model
    return MLPClassifier((32, 32), alpha=1.0, learning_rate_init=0.005, max_iter=30)


def ascend(
    method: PlainGradient,
    previous: Ascent | None,
    buffer: ReplayBuffer,
    settings: Settings,
    run: Run,
) -> Ascent:
    """Take one step on the latest round or, from a pooled log, the warm-up's and 70 more."""
    warmup = _WARMUP_ROUNDS if settings.warmup_rounds is None else settings.warmup_rounds
    late, rng = previous is not None and previous.buffer.n_rounds == buffer.n_rounds, run.rng
    if previous is None:
        state = _start(
            method, buffer, refit_effects(buffer.rows, settings, rng, None), settings, rng
        )
    elif previous.steps < warmup or late:
        effects = refit_effects(buffer.rows, settings, rng, previous)
        state = replace(previous, buffer=buffer, effects=effects)
    else:
        state = replace(previous, buffer=buffer)
    run.progress.reset(total=warmup + _POOLED_STEPS if run.pooled else 1)
    for _ in range(run.progress.total):
        rows = buffer.rows[rng.integers(len(buffer.rows), size=_BATCH)] if run.pooled else None
        batch, method = _batch(rows or buffer.latest, state.effects, settings), state.method
        if not run.pooled and not late:
            method = method.noted(batch, state.deployed)
        if state.steps == warmup:
            method = method.trained(buffer.rows, settings, rng)
            state = replace(state, optimiser=Adagrad())
        state = _step(replace(state, method=method), batch, settings, rng)
        run.progress.update()
    return state


def _start(
    method: PlainGradient,
    buffer: ReplayBuffer,
    effects: OutcomeRegression,
    settings: Settings,
    rng: np.random.Generator,
) -> Ascent:
    n_inputs = buffer.rows.n_levels + len(buffer.rows.features)
    sizes = [n_inputs, *(settings.hidden_layer_sizes or (50,)), 1]
    layers = new_network(sizes, rng, last_scale=1.0)
    # Levels start far apart, so that the warm-up shows the behaviour model offers of many shapes.
    layers[0][:, : buffer.rows.n_levels] *= 2 * n_inputs**0.5
    return Ascent(buffer, None, effects, None, {}, layers, layers, method, Adam(memory=0.9), 0)


def _batch(rows: Sample, effects: OutcomeRegression, settings: Settings) -> Batch:
    baseline, effect = effects.outcomes(rows.features)
    gain = rows.eligible * (effect.non_mover - rows.cost) / effects.scale
    if settings.objective == "effect":
        return Batch(rows, gain, None)
    return Batch(rows, gain, (baseline.non_mover - effects.centre) / effects.scale)


def _step(state: Ascent, batch: Batch, settings: Settings, rng: np.random.Generator) -> Ascent:
    def values(run: slice, *layers: Traced) -> Traced:
        return state.method.values(batch[run], list(layers))

    _, gradients = mean_and_grad(values, len(batch.rows), state.layers)
    optimiser, decayed = deepcopy(state.optimiser), decay(gradients, state.layers, settings.alpha)
    rate = state.method.pace * (settings.learning_rate or 0.1)
    layers = optimiser.step(state.layers, decayed, rate)
    layers = _revived(layers, batch)
    deployed = state.method.deployed(layers, rng)
    state = replace(
        state, layers=layers, deployed=deployed, optimiser=optimiser, steps=state.steps + 1
    )
    return _published(state, batch.rows, settings, norm(gradients))


def _revived(layers: Layers, batch: Batch) -> Layers:
    """Restart the last layer if it offers nothing though some would pay: it has no gradient."""
    some = batch[:256]
    if some.offers(layers).max() > 0.01 or not (some.gain > 0).any():
        return layers
    return [*layers[:-2], 0 * layers[-2], 0 * layers[-1]]


def _published(state: Ascent, rows: Sample, settings: Settings, slope: float) -> Ascent:
    policy = _within_cap(
        Policy(settings.constraints, _all_levels(state.deployed, rows.n_levels)), rows
    )
    report = observed_report(policy.offers(rows.features), rows, state.effects, settings)
    report["gradient_norm"] = slope * state.effects.scale
    if plugin := state.method.behavior:
        report["log_loss"] = plugin.log_loss(rows)
    return replace(state, policy=policy, report=report, behavior_model=plugin and plugin.classifier)


def _all_levels(layers: Layers, n_levels: int) -> Layers:
    """Rewrite a network of (level, features) as one from the features to every level's offer."""
    by_level, by_feature = np.split(layers[0], [n_levels], axis=1)
    wide = [np.tile(by_feature, (n_levels, 1)), (by_level + layers[1]).T.reshape(-1, 1)]
    for weights, bias in zip(layers[2::2], layers[3::2]):
        wide += [np.kron(np.eye(n_levels), weights), np.tile(bias, (n_levels, 1))]
    return wide


def _within_cap(policy: Policy, rows: Sample) -> Policy:
    """Keep under the cap even if everyone moved to their best offer."""
    if (cap := policy.constraints.max_treated) is None:
        return policy
    most = np.mean(rows.eligible * policy.offers(rows.features).max(axis=0))
    return replace(policy, scale=min(1.0, cap / max(float(most), 1e-9)), pilot_share=cap)
