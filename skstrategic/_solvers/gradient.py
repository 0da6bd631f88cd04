"""Estimates of the policy gradient: the plain one, and that of Chen, Chen and Li."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier

from .. import autodiff as ad
from .._core.sample import Sample
from .._core.value import sampled_value
from .._numerics.arrays import clip_features
from .._numerics.network import Layers, forward
from .._typing import Array, Traced
from ..behavior._classifier import FittedClassifier, fit_classifier
from .state import Settings

LEAST_RESPONSE = 1e-3  # added to a classifier's probabilities, by which rows are divided
# The paper's network. A heavier penalty flattens the response to offers that were seldom made.
_NETWORK = {
    "hidden_layer_sizes": (32, 32),
    "alpha": 0.1,
    "learning_rate_init": 0.005,
    "max_iter": 30,
}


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
    """The gradient that ignores the response. Its subclasses add what they learn of it.

    It is ``ready`` once it has been trained on the warm-up.
    """

    ready: bool = False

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
        return replace(self, ready=True)

    def untrained(self) -> "PlainGradient":
        """Forget what ``trained`` learned."""
        return type(self)()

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

    classifier: FittedClassifier | None = None

    def trained(self, rows: Sample, settings: Settings, rng: np.random.Generator) -> PlainGradient:
        """Fit the behaviour model on the warm-up."""
        fitted = fit_classifier(behavior_classifier(settings), rows, rng, False)
        return StrategicGradient(fitted is not None, fitted)

    def values(self, batch: Batch, layers: list[Traced]) -> Traced:
        """Weigh each row by how much likelier the network makes its level."""
        if self.classifier is None:
            return super().values(batch, layers)
        offers, rows = batch.offers(layers), batch.rows
        response, logged = (
            self.classifier(o, rows.features) + LEAST_RESPONSE for o in (offers, rows.offers)
        )
        return sampled_value(offers, rows.level, batch.gain, batch.baseline, response, logged)

    @property
    def behavior(self) -> FittedClassifier | None:
        """The fitted behaviour model."""
        return self.classifier


def behavior_classifier(settings: Settings) -> Any:
    """Give the user's behaviour model, or the paper's network with two hidden layers."""
    if settings.models.behavior_model is not None:
        return settings.models.behavior_model
    return MLPClassifier(**_NETWORK)
