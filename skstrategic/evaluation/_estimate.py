"""A doubly robust estimate of the value of offers, with every source of doubt in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.stats import norm
from sklearn.utils import gen_batches

from .._core.sample import Sample
from .._core.value import expected_value
from .._estimation.delay import Delay
from .._estimation.forecast import Forecast
from .._estimation.incentives import IncentiveOverlap
from .._estimation.overlap import Overlap
from .._estimation.review import Review
from .._estimation.value_model import ValueModel, forecast_size
from .._numerics.arrays import (
    at_level,
    design_effect,
    mean_and_error,
    resampled,
)
from .._numerics.gaussian import errors
from .._typing import Array
from ._bounds import Bounds, bounds, misfit

_SAMPLED = 2000  # people on whom the posterior and the bounds are worked out
_PAIRS = 16  # of draws from the posterior, for each fold
_SAMPLED_CELLS = 400_000  # fewer with many levels, as each has a table of K by K


class Fold(NamedTuple):
    """Rows to estimate on, as positions, with a model that never saw their outcomes."""

    positions: Array
    model: ValueModel


@dataclass(frozen=True)
class Estimate:
    """A value and its uncertainty, in parts that can be paired with another policy's."""

    terms: Array  # one per row; their weighted mean is the value
    sample: Sample
    errors: Array  # one per draw from the posterior
    bounds: Bounds
    misfit: float

    @property
    def value(self) -> float:
        """The estimate itself."""
        return float(np.average(self.terms, weights=self.sample.weight))

    def interval(self, confidence_level: float) -> tuple[float, float]:
        """Add the bounds to a normal interval."""
        weight, person = self.sample.weight, self.sample.person
        value, noise = mean_and_error(self.terms, weight)
        # The models took the rows for independent too, so clusters widen their share alike.
        clustering = design_effect(self.terms, weight, person) if person.any() else 1
        variance = clustering * (noise**2 + np.mean(self.errors**2))
        chance = norm.ppf((1 + confidence_level) / 2) * np.sqrt(variance)
        below, above = (chance + self.misfit + margin for margin in self.bounds.margins)
        return float(value - below), float(value + above)

    def __sub__(self, other: "Estimate") -> "Estimate":
        terms, errors = self.terms - other.terms, self.errors - other.errors
        bounds = self.bounds - other.bounds
        return Estimate(terms, self.sample, errors, bounds, self.misfit + other.misfit)


class Diagnostics(NamedTuple):
    """What else an estimate found."""

    level_mix: Array
    share_treated: float
    overlap: float
    effective_sample_size: float
    unsupported: float


@dataclass(frozen=True)
class Evaluator:
    """Values any offers to the people of one log."""

    sample: Sample
    folds: list[Fold]
    overlap: Overlap
    tried: IncentiveOverlap
    delay: Delay
    arrival: Array  # the probability that each row's outcome is in

    def estimate(self, offers: Array, with_errors: bool = True) -> tuple[Estimate, Diagnostics]:
        """Value offers of shape (K, n)."""
        sample = self.sample
        terms, weights = np.empty(len(sample)), np.empty((2, len(sample)))
        reported, size = np.empty(offers.shape), forecast_size(len(offers))
        for positions, model in self.folds:
            for at in (positions[rows] for rows in gen_batches(len(positions), size)):
                terms[at], weights[:, at], reported[:, at] = self._terms(model, at, offers[:, at])
        estimate = Estimate(terms, sample, *self._uncertainty(offers, with_errors))
        treated = float(sample.mean((reported * offers).sum(axis=0)))
        needed = weights[1:] if self.folds[0].model.problem.baseline_known else weights
        total, squares = (np.sum(needed**power @ sample.weight) for power in (1, 2))
        return estimate, Diagnostics(
            level_mix=sample.mean(reported),
            share_treated=treated,
            overlap=float(min(1, sample.mean(needed).min() / treated)) if treated else 1.0,
            effective_sample_size=float(total**2 / (squares or 1)),
            unsupported=float(estimate.bounds.unsupported.mean()),
        )

    def _terms(self, model: ValueModel, at: Array, offers: Array) -> tuple[Array, Array, Array]:
        """Give the forecast plus reweighted residuals, the weights by arm, and the level mix."""
        rows = self.sample[at]
        review = Review(model, rows)
        forecast = review.forecast
        transitions = forecast.transitions(offers)
        reported = transitions.sum(axis=0)
        weight = review.weights(reported, self.arrival[at] * self._current(model, rows))
        value = expected_value(transitions, offers, forecast.gain, forecast.baseline)
        by_arm = weight * at_level(offers, rows.level) * np.array([~rows.treatment, rows.treatment])
        return value + review.corrections(offers, weight), by_arm, reported

    def _current(self, model: ValueModel, rows: Sample) -> Array:
        """Give the share of the log that is from since each row's arm last changed."""
        shares = [self.sample.mean(self.sample.round >= first) for first in model.outcome.since]
        return np.take(shares, rows.treatment.astype(int))

    def _unmeasured(self, rows: Sample) -> Array:
        return np.maximum(self.overlap.untried(rows.features), self.delay.pending(rows.features))

    def _uncertainty(self, offers: Array, with_errors: bool) -> tuple[Array, Bounds, float]:
        """Work out the posterior's errors, the bounds and the misfit on a sample of each fold."""
        sample = self.sample
        samples = [(model, sample[at], offers[:, at]) for model, at in self._picks]
        parts = zip(*(bounds(*each, self._unmeasured(each[1]), self.tried) for each in samples))
        joined = Bounds(*(np.concatenate(part, axis=-1) for part in parts))
        if not with_errors:
            return np.zeros(1), joined, 0.0
        drawn = [
            errors(np.array([draw.values(own).mean() for draw in draws]))
            for draws, (_, _, own) in zip(self._draws, samples)
        ]
        misfits = [misfit(model, sample[at], offers[:, at], self._size) for at, model in self.folds]
        return np.concatenate(drawn), joined, float(np.mean(misfits))

    @property
    def _size(self) -> int:
        return max(min(_SAMPLED, _SAMPLED_CELLS // self.sample.n_levels**2) // len(self.folds), 1)

    @cached_property
    def _picks(self) -> list[tuple[ValueModel, Array]]:
        """A sample of each fold, which all policies share."""
        weight, rng = self.sample.weight, np.random.default_rng(0)
        return [(model, at[resampled(weight[at], self._size, rng)]) for at, model in self.folds]

    @cached_property
    def _draws(self) -> list[list[Forecast]]:
        rng = np.random.default_rng(1)
        return [model.draws(self.sample[at], _PAIRS, rng)[1] for model, at in self._picks]
