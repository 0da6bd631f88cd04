"""Other ways to put the response into a policy gradient, all through the policy's parameters."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .. import autodiff as ad
from .._core.interfaces import LAPSE
from .._core.sample import Sample
from .._numerics.arrays import TINY, one_hot
from .._numerics.network import Layers
from .._typing import Array, Traced
from ..behavior._classifier import FittedClassifier, fit_classifier
from .gradient import LEAST_RESPONSE, Batch, PlainGradient, behavior_classifier
from .state import Settings

_REMEMBERED = 50  # rounds
_BASELINE_ROUNDS = 5  # whose mean value a perturbed policy must beat
_NOISY_PACE = 0.2
_FAINTEST = 0.01  # a direction that the parameters moved along less than this shows only noise


class Trial(NamedTuple):
    """One round, summed up."""

    round: int
    parameters: Array
    level_mix: Array
    value: float


@dataclass(frozen=True)
class _Remembering(PlainGradient):
    """Keeps the recent rounds' summaries, which it uses once the warm-up is over."""

    trials: tuple[Trial, ...] = ()

    def noted(self, batch: Batch, deployed: Layers) -> PlainGradient:
        rows = batch.rows
        mix = rows.mean(one_hot(rows.level, rows.n_levels))
        trial = Trial(
            int(rows.round[0]), _flat(deployed)[:, 0], mix, rows.mean(batch.values(rows.offers))
        )
        return replace(self, trials=(*self.trials[1 - _REMEMBERED :], trial))

    def untrained(self) -> PlainGradient:
        return replace(self, ready=False)


@dataclass(frozen=True)
class EndToEndGradient(_Remembering):
    """Models the level from the fixed features and the policy's parameters.

    The parameters enter as coordinates in the space that the warm-up's policies span, which
    is all that the data can speak of.
    """

    classifier: FittedClassifier | None = None
    basis: Array | None = None

    def trained(self, rows: Sample, settings: Settings, rng: np.random.Generator) -> PlainGradient:
        """Fit the classifier on the warm-up."""
        if len(self.trials) < 2:
            return self
        tried = np.array([trial.parameters for trial in self.trials])
        _, spread, basis = np.linalg.svd(tried - tried[-1], full_matrices=False)
        basis = basis[:-1] * np.sqrt(len(tried)) / (spread[0] + TINY)
        rounds = [trial.round for trial in self.trials]
        rows = rows[np.isin(rows.round, rounds)]
        codes = (basis @ (tried - tried[-1]).T)[:, np.searchsorted(rounds, rows.round)]
        classifier = fit_classifier(
            behavior_classifier(settings), replace(rows, offers=codes), rng, True
        )
        classifier = classifier and replace(classifier, n_levels=rows.n_levels)
        return replace(self, classifier=classifier, basis=basis, ready=True)

    def noted(self, batch: Batch, deployed: Layers) -> PlainGradient:
        """Stop taking notes after the warm-up, whose last policy is the coordinates' origin."""
        return self if self.ready else super().noted(batch, deployed)

    def values(self, batch: Batch, layers: list[Traced]) -> Traced:
        """Add the gradient of the classifier's log-probability."""
        if not self.ready or self.classifier is None or self.basis is None:
            return super().values(batch, layers)
        code = self.basis @ (_flat(layers) - self.trials[-1].parameters[:, None])
        response = (
            self.classifier(code * np.ones(len(batch.rows)), batch.rows.features) + LEAST_RESPONSE
        )
        return batch.values(batch.offers(layers), response)


@dataclass(frozen=True)
class ZerothOrderGradient(_Remembering):
    """Publishes a random perturbation, and moves along it if the round's value rose."""

    radius: float = 0.05

    @property
    def pace(self) -> float:
        """Its steps are mostly noise, and at full pace would drift into offering nothing."""
        return _NOISY_PACE if self.ready else 1.0

    def values(self, batch: Batch, layers: list[Traced]) -> Traced:
        """Give the one-point estimate, with the recent mean value as its baseline."""
        if not self.ready or len(self.trials) < 2:
            return super().values(batch, layers)
        parameters, last = _flat(layers), self.trials[-1]
        perturbation = last.parameters[:, None] - ad.value_of(parameters)
        recent = [trial.value for trial in self.trials[-1 - _BASELINE_ROUNDS : -1]]
        slope = (last.value - np.mean(recent)) / self.radius**2
        return (parameters * perturbation).sum() * np.full(len(batch.rows), slope)

    def deployed(self, layers: Layers, rng: np.random.Generator) -> Layers:
        """Perturb every parameter."""
        return [w + self.ready * self.radius * rng.standard_normal(w.shape) for w in layers]


@dataclass(frozen=True)
class ParametricGradient(_Remembering):
    """Takes the level mix to be linear in the parameters near recent rounds (Izzo et al., 2021)."""

    def values(self, batch: Batch, layers: list[Traced]) -> Traced:
        """Add the gradient of the level mix, estimated by finite differences across rounds."""
        if not self.ready or len(self.trials) < 2:
            return super().values(batch, layers)
        *earlier, last = self.trials
        steps = np.array([trial.parameters - last.parameters for trial in earlier])
        shifts = np.array([trial.level_mix - last.level_mix for trial in earlier])
        slopes = np.linalg.lstsq(steps, shifts, rcond=_FAINTEST)[0].T
        parameters = _flat(layers)
        mix = last.level_mix[:, None] + LAPSE + slopes @ (parameters - ad.value_of(parameters))
        return batch.values(batch.offers(layers), mix * np.ones(len(batch.rows)))


def _flat(layers: list[Traced]) -> Traced:
    """Stack all parameters into one column."""
    return ad.concatenate(*(ad.reshape(part[..., None], (-1,)) for part in layers))
