"""Outcome models in which the user's estimator gives the effect.

An estimator gives one effect for each level, ``tau[k]``. Someone who moves from ``s`` to ``u``
has ``(1 - faking) * tau[u] + faking * tau[s]``, so no effect lies outside those that it gives.
The default regression supplies only what the estimator cannot: the share faked, the untreated
outcome, and the spread of the draws.
"""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.frozen import FrozenEstimator

from .._core.outcomes import MeanOutcome, Outcomes
from .._core.sample import People, Sample
from .._typing import Array
from .econml import FittedCate, fit_cate, interval_of
from .regression import OutcomeRegression


@dataclass(frozen=True)
class PluggedOutcome(ABC):
    """An ``OutcomeModel`` around the user's ``estimator``."""

    regression: OutcomeRegression
    estimator: Any

    @property
    def scale(self) -> float:
        """The spread of the logged outcomes."""
        return self.regression.scale

    @property
    def faking(self) -> Array:
        """For each movable column, the share of the effect's rise that movers do not gain."""
        return self.regression.faking

    @property
    def since(self) -> tuple[int, int]:
        """The first rounds in which each arm's outcomes were as they are now."""
        return self.regression.since

    def shift(self, sample: Sample) -> Array:
        """Give how much higher each row's outcome was in its round than it would be now."""
        return self.regression.shift(sample)

    def fit(self, sample: Sample, start: Array, rng: np.random.Generator) -> Self:
        """Fit the regression."""
        return replace(self, regression=self.regression.fit(sample, start, rng))

    def predict(self, people: People) -> Outcomes:
        """Give the best estimate."""
        return self._with_effect(self.regression.predict(people), people)

    def draws(self, people: People, n_pairs: int, rng: np.random.Generator) -> list[Outcomes]:
        """Centre the regression's draws on the estimator's effect."""
        centre, *draws = self.regression.draws(people, n_pairs, rng)
        best = self._with_effect(centre, people)
        pairs: Any = zip(best.effect, centre.effect)
        shift = [ours - theirs for ours, theirs in pairs]
        moved = (MeanOutcome(*(a + b for a, b in zip(draw.effect, shift))) for draw in draws)
        return [best, *(draw._replace(effect=effect) for draw, effect in zip(draws, moved))]

    @abstractmethod
    def effect_interval(
        self, people: People, level: Array, confidence_level: float
    ) -> tuple[Array, Array]:
        """Give the estimator's own interval."""

    @abstractmethod
    def _effects(self, people: People) -> Array | None:
        """Ask the estimator at every level, (K, n); None while it cannot be fitted."""

    def _with_effect(self, outcomes: Outcomes, people: People) -> Outcomes:
        if (effects := self._effects(people)) is None:
            return outcomes
        if not np.isfinite(effects).all():
            raise ValueError(
                f"cate_estimator {type(self.estimator).__name__} gave an effect that is not a "
                "finite number. Check its settings, or pass None for the default."
            )
        carried = people.grid.blend(self.faking) @ effects
        return outcomes._replace(effect=MeanOutcome(effects, carried, 0.0))


@dataclass(frozen=True)
class EconMLOutcome(PluggedOutcome):
    """Fits a copy of the estimator, on inputs with these ``names`` for levels and features."""

    names: list[str]
    fitted: FittedCate | None = None

    def fit(self, sample: Sample, start: Array, rng: np.random.Generator) -> Self:
        """Fit on the logged outcomes, at the level where each person probably really is."""
        model = super().fit(sample, start, rng)
        rows = model.regression.informative(sample, start)
        real = model.regression.linear.real(sample, start)
        rows = rows[sample.round[rows] >= max(model.since)]  # propensities hold for whole rounds
        untreated = model.regression.untreated_outcome
        sample = replace(sample, outcome=sample.outcome - model.shift(sample))
        fitted = fit_cate(self.estimator, sample[rows], real[:, rows], untreated, self.names, rng)
        if fitted is None:
            warnings.warn(
                "cate_estimator was not fitted: too few offers lie strictly between 0 and 1 to "
                "compare treated with untreated people. The default effect model stands in until "
                "they do.",
                stacklevel=2,
            )
        return replace(model, fitted=fitted)

    def effect_interval(
        self, people: People, level: Array, confidence_level: float
    ) -> tuple[Array, Array]:
        """Give the estimator's own interval."""
        if self.fitted is None:
            return self.regression.effect_interval(people, level, confidence_level)
        return self.fitted.interval(people.features, level, confidence_level)

    def _effects(self, people: People) -> Array | None:
        return self.fitted.effects(people.features) if self.fitted else None


@dataclass(frozen=True)
class FrozenOutcome(PluggedOutcome):
    """Uses a fitted estimator as it is, on the user's own columns."""

    estimator: FrozenEstimator

    def effect_interval(
        self, people: People, level: Array, confidence_level: float
    ) -> tuple[Array, Array]:
        """Give the estimator's own interval."""
        bounds = np.empty((2, len(people)))
        for k in np.unique(level):
            X = people.records[np.flatnonzero(level == k)].at_level(k)
            bounds[:, level == k] = interval_of(self.estimator.estimator, X, confidence_level)
        return bounds[0], bounds[1]

    def _effects(self, people: People) -> Array:
        tables = (people.records.at_level(k) for k in range(len(people.grid)))
        return np.array([np.reshape(self.estimator.effect(X), len(people)) for X in tables], float)
