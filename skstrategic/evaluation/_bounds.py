"""Partial-identification bounds, and all else but sampling noise that could make a value wrong."""

from typing import NamedTuple

import numpy as np

from .._core.sample import Sample
from .._estimation.incentives import IncentiveOverlap
from .._estimation.review import Review
from .._estimation.value_model import ValueModel
from .._numerics.arrays import TINY, mean_and_error, one_hot
from .._typing import Array

_NEAREST_SHARE, _FEWEST_NEAREST = 20, 100  # misfit is judged on one row in so many, or this many
_CHANCE = 1.5  # standard errors of that misfit, which the normal interval already counts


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
    model: ValueModel, sample: Sample, offers: Array, unmeasured: Array, tried: IncentiveOverlap
) -> Bounds:
    """Bound the value for what the log never tried, and the share of each arm ``unmeasured``."""
    best = model.forecast(sample)
    value, novelty = best.values(offers), tried.novelty(offers, sample.offers)
    # Offers unlike any tried might send people to their worst level, or to their best.
    rewards, start = best.rewards(offers), best.response.start
    worst, utmost = ((start * f(rewards, axis=1)).sum(axis=0) - value for f in (np.min, np.max))
    costlier = np.mean(best.responding(best.response.costlier()).values(offers) - value)
    below, above = np.maximum(-novelty * worst, -costlier), np.maximum(novelty * utmost, costlier)
    untreated, treated = unmeasured
    if model.problem.counts_baseline:
        weight = (1 - offers) * untreated + offers * treated
    else:
        weight = offers * np.minimum(untreated + treated, 1)
    blind = best.transitions(offers).sum(axis=0) * weight
    unsupported = np.maximum(novelty, blind.sum(axis=0))
    # Blur stands in for types between those listed, and sends some to levels that only tie.
    blur = best.responding(best.response.sharpened()).values(offers) - value
    return Bounds(below, above, blur, blind * model.blind_error(best), unsupported)


def misfit(model: ValueModel, sample: Sample, offers: Array, most: int) -> float:
    """Measure how wrong the response model is, beyond chance, on the most similar offers."""
    current = np.flatnonzero(sample.round >= model.response.since)
    distance = (offers - sample.offers).std(axis=0)[current]
    nearest = current[np.argsort(distance, kind="stable")]
    nearest = nearest[: min(max(len(current) // _NEAREST_SHARE, _FEWEST_NEAREST), most)]
    if len(nearest) < 2:
        return 0.0
    sample = sample[nearest]
    review = Review(model, sample)
    transitions = review.transitions + TINY
    expected = transitions.sum(axis=0)
    worth = (transitions * review.forecast.rewards(offers[:, nearest])).sum(axis=0) / expected
    misses = ((one_hot(sample.level, len(offers)) - expected) * worth).sum(axis=0)
    mean, error = mean_and_error(misses, sample.weight)
    return max(abs(mean) - _CHANCE * error, 0)
