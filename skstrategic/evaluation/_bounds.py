"""Everything but sampling noise that could make a forecast of value wrong."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core.sample import Sample
from .._estimation.incentives import IncentiveOverlap
from .._estimation.overlap import Overlap
from .._estimation.value_model import Forecast, ValueModel
from .._io.levels import one_hot
from .._numerics.gaussian import errors
from .._typing import Array

_DRAWS = 16


class Bounds(NamedTuple):
    """How far off each person's value may be, for reasons that are not chance."""

    below: Array
    above: Array
    blur: Array  # signed
    blind: Array  # signed stakes on outcomes never measured; shape (K, n)
    unsupported: Array

    def __sub__(self, other: "Bounds") -> "Bounds":
        below, above = self.below + other.above, self.above + other.below
        unsupported = np.maximum(self.unsupported, other.unsupported)
        return Bounds(below, above, self.blur - other.blur, self.blind - other.blind, unsupported)

    @property
    def margins(self) -> tuple[float, float]:
        """How far to widen an interval downwards and upwards."""
        blind, blur = np.abs(self.blind).sum(axis=0).mean(), self.blur.mean()
        return self.below.mean() + blind + max(-blur, 0), self.above.mean() + blind + max(blur, 0)


def bounds(
    models: ValueModel, rows: Sample, offers: Array, overlap: Overlap, tried: IncentiveOverlap
) -> Bounds:
    """Bound the value for what the log never tried."""
    best = models.forecasts(rows.people)[0]
    value, novelty = best.values(offers), tried.novelty(offers, rows.offers)
    # Offers unlike any tried might send people to their worst level, or to their best.
    worth, start = _worth(best, offers), best.logit.start
    worst, utmost = ((start * pick(worth, axis=1)).sum(axis=0) - value for pick in (np.min, np.max))
    dearer = np.mean(best.dearer().values(offers) - value)
    below, above = np.maximum(-novelty * worst, -dearer), np.maximum(novelty * utmost, dearer)
    # An outcome never measured might be off by the effect's size and the outcomes' spread.
    blind = best.transitions(offers).sum(axis=0) * _unmeasured(models, rows, offers, overlap)
    stakes = np.abs(best.gain).max(axis=0) + 2 * models.effects.scale
    unsupported = np.maximum(novelty, blind.sum(axis=0))
    return Bounds(below, above, _blur(best.by_mixture(), offers), blind * stakes, unsupported)


def posterior_errors(
    models: ValueModel, rows: Sample, offers: Array, rng: np.random.Generator
) -> Array:
    """Draw errors of the forecast value from the posterior of both models."""
    forecasts = models.forecasts(rows.people, _DRAWS, rng)
    return errors(np.array([forecast.values(offers).mean() for forecast in forecasts]))


def misfit(models: ValueModel, rows: Sample, offers: Array, most: int) -> float:
    """Measure how wrong the response model is, beyond chance, on the most similar offers."""
    current = np.flatnonzero(rows.round >= models.response.since)
    distance = (offers - rows.offers).std(axis=0)[current]
    nearest = current[np.argsort(distance, kind="stable")]
    nearest = nearest[: min(max(len(current) // 20, 100), most)]
    if len(nearest) < 2:
        return 0.0
    rows, forecast = rows[nearest], models.forecasts(rows.people[nearest])[0]
    transitions = forecast.transitions(rows.offers) + 1e-12
    expected = transitions.sum(axis=0)
    worth = (transitions * _worth(forecast, offers[:, nearest])).sum(axis=0) / expected
    misses = ((one_hot(rows.level, len(offers)) - expected) * worth).sum(axis=0)
    return float(max(abs(misses.mean()) - 1.5 * misses.std() / np.sqrt(len(misses)), 0))


def _worth(forecast: Forecast, offers: Array) -> Array:
    """Give the value of someone who starts at ``s`` and reports ``u``; shape (s, u, n)."""
    return offers * forecast.gain + (0 if forecast.baseline is None else forecast.baseline)


def _unmeasured(models: ValueModel, rows: Sample, offers: Array, overlap: Overlap) -> Array:
    """Give the weight that the value puts, at each level, on an arm that was never tried."""
    never_untreated, never_treated = overlap.untried(rows.features, len(offers))
    if models.objective == "outcome":
        return (1 - offers) * never_untreated + offers * never_treated
    return offers * (never_untreated | never_treated)


def _blur(forecast: Forecast, offers: Array) -> Array:
    """Measure the error from blurred choices, which send some people to levels that only tie."""
    sharp = replace(forecast.logit, sharpness=forecast.response.mixture.unblurred_sharpness)
    return replace(forecast, logit=sharp).values(offers) - forecast.values(offers)
