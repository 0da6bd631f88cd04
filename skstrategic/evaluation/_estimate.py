"""A doubly robust estimate of the value of offers, with every source of doubt in it."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression

from .._bayes import errors
from .._features import tame
from .._levels import at_level, one_hot
from .._rows import Rows, chunks
from .._support import Support
from .._typing import Array
from .._value import Forecast, Models, expected_value, forecast_size
from ..behavior._mixture import LAPSE
from ._reach import Reach

_DRAWS = 16
_SAMPLED = 1000  # people on whom the posterior and the bounds are worked out
_HEAVIEST = 30.0
_Z = 1.96


class Fold(NamedTuple):
    """Rows to estimate on, as positions, with models that never saw their outcomes."""

    positions: Array
    models: Models


class Bounds(NamedTuple):
    """How far off a value may be for reasons that are not chance."""

    below: float
    above: float
    blur: float  # signed
    blind: Array  # signed stakes on effects never measured; shape (K, n)


@dataclass(frozen=True)
class Estimate:
    """A value and its uncertainty, in parts that can be paired with another policy's."""

    terms: Array  # one per row; their mean is the value
    errors: Array  # one per draw from the posterior
    bounds: Bounds

    @property
    def value(self) -> float:
        """The estimate itself."""
        return float(self.terms.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """A 95% interval."""
        below, above, blur, blind = self.bounds
        margin = _Z * np.sqrt(self.terms.var() / len(self.terms) + np.mean(self.errors**2))
        margin += np.abs(blind).sum(axis=0).mean()
        low, high = -margin - below + min(blur, 0), margin + above + max(blur, 0)
        return float(self.value + low), float(self.value + high)

    def __sub__(self, other: "Estimate") -> "Estimate":
        a, b = self.bounds, other.bounds
        bounds = Bounds(a.below + b.above, a.above + b.below, a.blur - b.blur, a.blind - b.blind)
        return Estimate(self.terms - other.terms, self.errors - other.errors, bounds)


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

    rows: Rows
    folds: list[Fold]
    support: Support
    reach: Reach
    arrival: Array  # the probability that each row's outcome is in

    def estimate(self, offers: Array, with_errors: bool = True) -> tuple[Estimate, Diagnostics]:
        """Value offers of shape (K, n)."""
        terms, weights = np.empty(len(self.rows)), np.empty((2, len(self.rows)))
        reported = np.empty(offers.shape)
        for positions, models in self.folds:
            for at in (
                positions[run] for run in chunks(len(positions), forecast_size(len(offers)))
            ):
                terms[at], weights[:, at], reported[:, at] = self._terms(models, at, offers[:, at])
        samples = [(models, at[: _sample_size(offers)]) for at, models in self.folds]
        *means, blinds, unsupported = zip(*(self._bounds(*sample, offers) for sample in samples))
        (below, above, blur), drawn, misfit = np.mean(means, axis=1), np.zeros(1), 0.0
        if with_errors:
            drawn = np.concatenate([self._errors(*sample, offers) for sample in samples])
            misfit = float(np.mean([self._misfit(models, at, offers) for at, models in self.folds]))
        bounds = Bounds(below + misfit, above + misfit, blur, np.hstack(blinds))
        estimate = Estimate(terms, drawn, bounds)
        treated = float((reported * offers).sum(axis=0).mean())
        needed = weights[1:] if self.folds[0].models.effects.baseline_known else weights
        overlap = min(1.0, needed.mean(axis=1).min() / treated) if treated else 1.0
        size = needed.sum() ** 2 / np.square(needed).sum() if needed.any() else 0.0
        return estimate, Diagnostics(
            reported.mean(axis=1), treated, float(overlap), float(size), float(np.mean(unsupported))
        )

    def _terms(self, models: Models, at: Array, offers: Array) -> tuple[Array, Array, Array]:
        """Give the forecast plus reweighted residuals, the weights by arm, and the level mix."""
        rows = models.response.with_origins(self.rows[at])
        outcomes = models.effects.outcomes(rows.features)
        forecast = models.forecast(rows.people, outcomes)
        flows = forecast.flows(offers)
        reported, offer = flows.sum(axis=0), at_level(offers, rows.level)
        logged = at_level(forecast.flows(rows.offers).sum(axis=0), rows.level) + LAPSE
        arm = np.where(rows.treatment, rows.propensity, 1 - rows.propensity) * self.arrival[at]
        weight = np.minimum(at_level(reported, rows.level) / (logged * arm + 1e-12), _HEAVIEST)
        weight *= rows.observed & (rows.treatment | (not models.effects.baseline_known))
        counted = np.where(rows.treatment, offer, (models.objective == "outcome") - offer)
        correction = weight * counted * np.nan_to_num(outcomes.residuals(rows))
        value = expected_value(flows, offers, forecast.gain, forecast.baseline)
        return (
            value + correction,
            weight * offer * np.array([~rows.treatment, rows.treatment]),
            reported,
        )

    def _errors(self, models: Models, at: Array, offers: Array) -> Array:
        """Give the change in the forecast value under each draw from the posterior."""
        forecasts = models.forecasts(self.rows.people[at], _DRAWS, np.random.default_rng(at[0]))
        return errors(np.array([forecast.values(offers[:, at]).mean() for forecast in forecasts]))

    def _bounds(self, models: Models, at: Array, offers: Array) -> tuple[Any, ...]:
        """Give the parts of ``Bounds``, and the share of people for whom the log cannot speak."""
        rows, offers = self.rows[at], offers[:, at]
        best = models.forecasts(rows.people)[0]
        value = best.values(offers)
        # Offers unlike any tried might send people to their worst level, or to their best.
        novelty, worth = self.reach.novelty(offers, rows.offers), _worth(best, offers)
        worst, utmost = (
            (best.choosers.start * pick(worth, axis=1)).sum(axis=0) for pick in (np.min, np.max)
        )
        # Blurred choices send some people to levels that tie with their own.
        sharp = replace(best.choosers, sharpness=models.response.mixture.unblurred_sharpness)
        blur = np.mean(
            replace(best, choosers=sharp).by_mixture().values(offers)
            - best.by_mixture().values(offers)
        )
        dearer = np.mean(best.dearer().values(offers) - value)
        # An outcome never measured might be off by the effect's size and the outcomes' spread.
        untried = self.support.untried(rows.features, len(offers))
        relied_on = offers * untried.any(axis=0)
        if models.objective == "outcome":
            relied_on = (1 - offers) * untried[0] + offers * untried[1]
        blind = best.flows(offers).sum(axis=0) * relied_on
        return (
            max(np.mean(novelty * (value - worst)), -dearer),
            max(np.mean(novelty * (utmost - value)), dearer),
            blur,
            blind * (np.abs(best.gain).max(axis=0) + 2 * models.effects.scale),
            np.maximum(novelty, blind.sum(axis=0)).mean(),
        )

    def _misfit(self, models: Models, at: Array, offers: Array) -> float:
        """Measure how wrong the response model is, beyond chance, on the most similar offers."""
        at = at[self.rows.round[at] >= models.response.since]
        distance = (offers[:, at] - self.rows.offers[:, at]).std(axis=0)
        at = at[
            np.argsort(distance, kind="stable")[
                : min(max(len(at) // 20, 100), _sample_size(offers))
            ]
        ]
        if len(at) < 2:
            return 0.0
        rows = self.rows[at]
        forecast = models.forecasts(rows.people)[0]
        flows = forecast.flows(rows.offers) + 1e-12
        expected = flows.sum(axis=0)
        worth = (flows * _worth(forecast, offers[:, at])).sum(axis=0) / expected
        misses = ((one_hot(rows.level, len(offers)) - expected) * worth).sum(axis=0)
        return float(max(abs(misses.mean()) - 1.5 * misses.std() / np.sqrt(len(misses)), 0))


def arrival_probability(rows: Rows) -> Array:
    """Model whether an outcome is in yet from the arm, level, features and round."""
    arrival = np.ones(len(rows))
    for arm in (rows.treatment, ~rows.treatment):
        if len(np.unique(rows.observed[arm])) == 2:
            part = rows[arm]
            age = np.minimum(rows.round.max() - part.round, 11)
            x = np.concatenate(
                [tame(part.features), one_hot(part.level, part.n_levels), one_hot(age, 12)]
            ).T
            model = LogisticRegression(max_iter=1000).fit(x[:50_000], part.observed[:50_000])
            arrival[arm] = model.predict_proba(x)[:, 1]
    return arrival


def _worth(forecast: Forecast, offers: Array) -> Array:
    """Give the value of someone who starts at ``s`` and reports ``u``; shape (s, u, n)."""
    return offers * forecast.gain + (0 if forecast.baseline is None else forecast.baseline)


def _sample_size(offers: Array) -> int:
    return min(_SAMPLED, 200_000 // len(offers) ** 2)
