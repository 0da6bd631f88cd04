"""A doubly robust estimate of the value of offers, with every source of doubt in it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from .._core.sample import Sample, chunks
from .._estimation.incentives import IncentiveOverlap
from .._estimation.overlap import Overlap
from .._estimation.value_model import ValueModel, expected_value, forecast_size
from .._io.encoder import clip_features
from .._io.levels import at_level, one_hot
from .._typing import Array
from ..behavior._mixture import LAPSE
from ._bounds import Bounds, bounds, misfit, posterior_errors

_SAMPLED = 1000  # people on whom the posterior and the bounds are worked out
_HEAVIEST = 30.0
_Z = 1.96


class Fold(NamedTuple):
    """Rows to estimate on, as positions, with models that never saw their outcomes."""

    positions: Array
    models: ValueModel


@dataclass(frozen=True)
class Estimate:
    """A value and its uncertainty, in parts that can be paired with another policy's."""

    terms: Array  # one per row; their mean is the value
    errors: Array  # one per draw from the posterior
    bounds: Bounds
    misfit: float

    @property
    def value(self) -> float:
        """The estimate itself."""
        return float(self.terms.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval."""
        chance = _Z * np.sqrt(self.terms.var() / len(self.terms) + np.mean(self.errors**2))
        below, above = (chance + self.misfit + margin for margin in self.bounds.margins)
        return float(self.value - below), float(self.value + above)

    def __sub__(self, other: "Estimate") -> "Estimate":
        terms, errors = self.terms - other.terms, self.errors - other.errors
        return Estimate(terms, errors, self.bounds - other.bounds, self.misfit + other.misfit)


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

    rows: Sample
    folds: list[Fold]
    overlap: Overlap
    tried: IncentiveOverlap
    arrival: Array  # the probability that each row's outcome is in

    def estimate(self, offers: Array, with_errors: bool = True) -> tuple[Estimate, Diagnostics]:
        """Value offers of shape (K, n)."""
        terms, weights = np.empty(len(self.rows)), np.empty((2, len(self.rows)))
        reported, size = np.empty(offers.shape), forecast_size(len(offers))
        for positions, models in self.folds:
            for at in (positions[run] for run in chunks(len(positions), size)):
                terms[at], weights[:, at], reported[:, at] = self._terms(models, at, offers[:, at])
        estimate = Estimate(terms, *self._doubts(offers, with_errors))
        treated = float((reported * offers).sum(axis=0).mean())
        needed = weights[1:] if self.folds[0].models.effects.baseline_known else weights
        return estimate, Diagnostics(
            level_mix=reported.mean(axis=1),
            share_treated=treated,
            overlap=float(min(1, needed.mean(axis=1).min() / treated)) if treated else 1.0,
            effective_sample_size=float(needed.sum() ** 2 / (np.square(needed).sum() or 1)),
            unsupported=float(estimate.bounds.unsupported.mean()),
        )

    def _terms(self, models: ValueModel, at: Array, offers: Array) -> tuple[Array, Array, Array]:
        """Give the forecast plus reweighted residuals, the weights by arm, and the level mix."""
        rows = models.response.with_origins(self.rows[at])
        outcomes = models.effects.outcomes(rows.features)
        forecast = models.forecast(rows.people, outcomes)
        transitions = forecast.transitions(offers)
        reported, offer = transitions.sum(axis=0), at_level(offers, rows.level)
        logged = at_level(forecast.transitions(rows.offers).sum(axis=0), rows.level) + LAPSE
        arm = np.where(rows.treatment, rows.propensity, 1 - rows.propensity) * self.arrival[at]
        weight = np.minimum(at_level(reported, rows.level) / (logged * arm + 1e-12), _HEAVIEST)
        weight *= rows.observed & (rows.treatment | (not models.effects.baseline_known))
        counted = np.where(rows.treatment, offer, (models.objective == "outcome") - offer)
        correction = weight * counted * np.nan_to_num(outcomes.residuals(rows))
        value = expected_value(transitions, offers, forecast.gain, forecast.baseline)
        by_arm = weight * offer * np.array([~rows.treatment, rows.treatment])
        return value + correction, by_arm, reported

    def _doubts(self, offers: Array, with_errors: bool) -> tuple[Array, Bounds, float]:
        """Work out the posterior's errors, the bounds and the misfit on a sample of each fold."""
        size, rng = min(_SAMPLED, 200_000 // len(offers) ** 2), np.random.default_rng(0)
        samples = [
            (models, self.rows[at[:size]], offers[:, at[:size]]) for at, models in self.folds
        ]
        parts = zip(*(bounds(*sample, self.overlap, self.tried) for sample in samples))
        joined = Bounds(*(np.concatenate(part, axis=-1) for part in parts))
        if not with_errors:
            return np.zeros(1), joined, 0.0
        errors = np.concatenate([posterior_errors(*sample, rng) for sample in samples])
        misfits = [misfit(models, self.rows[at], offers[:, at], size) for at, models in self.folds]
        return errors, joined, float(np.mean(misfits))


def arrival_probability(rows: Sample) -> Array:
    """Model whether an outcome is in yet from the arm, level, features and round."""
    arrival = np.ones(len(rows))
    for arm in (rows.treatment, ~rows.treatment):
        if len(np.unique(rows.observed[arm])) == 2:
            part = rows[arm]
            age = np.minimum(rows.round.max() - part.round, 11)
            x = np.concatenate(
                [clip_features(part.features), one_hot(part.level, part.n_levels), one_hot(age, 12)]
            ).T
            model = LogisticRegression(max_iter=1000).fit(x[:50_000], part.observed[:50_000])
            arrival[arm] = model.predict_proba(x)[:, 1]
    return arrival
