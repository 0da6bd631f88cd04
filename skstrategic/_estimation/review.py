"""Logged rows, set against what the models expect of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.goodness import outcomes_depart, reports_depart
from .._core.interfaces import LAPSE
from .._core.outcomes import Outcomes
from .._core.sample import Sample
from .._numerics.arrays import TINY, at_level
from .._typing import Array
from .forecast import Forecast
from .value_model import ValueModel

_HEAVIEST = 30.0  # the cap on an importance weight, so that no single row rules an estimate


@dataclass(frozen=True)
class Review:
    """Each part is worked out once, when it is first needed."""

    model: ValueModel
    rows: Sample

    @cached_property
    def outcomes(self) -> Outcomes:
        """The predicted outcomes."""
        return self.model.outcome.predict(self.rows)

    @cached_property
    def forecast(self) -> Forecast:
        """The best forecast for these people."""
        return self.model.forecast(self.rows, self.outcomes)

    @cached_property
    def transitions(self) -> Array:
        """P(start, report) under the logged offers, of which some had not heard; (s, u, n)."""
        heard = zip(self.model.response.hearing, self.rows.heard)
        return np.sum([share * self.forecast.transitions(shown) for share, shown in heard], axis=0)

    @cached_property
    def start(self) -> Array:
        """The posterior of each row's start; shape (s, n)."""
        return self.model.response.start_posterior(self.rows)

    @cached_property
    def residuals(self) -> Array:
        """Each logged outcome less the predicted one; NaN while it is pending."""
        predicted = self.outcomes.at(self.rows, self.start) + self.model.outcome.shift(self.rows)
        return self.rows.outcome - predicted

    def departs(self) -> bool:
        """Tell whether the levels, or either arm's outcomes, are clearly not as predicted."""
        return reports_depart(self.transitions.sum(axis=0), self.rows) or outcomes_depart(
            self.residuals / self.model.outcome.scale, self.rows
        )

    def weights(self, reported: Array, available: Array | float = 1.0) -> Array:
        """Weigh outcomes so that they stand for people who report levels with these chances.

        ``available`` is the probability that a row's outcome has arrived and still holds.
        """
        rows, model = self.rows, self.model
        arm = np.where(rows.treatment, rows.propensity, 1 - rows.propensity)
        weights = at_level(reported, rows.level) / (self._logged_chance * arm + TINY)
        usable = rows.observed_since(model.outcome.since)
        usable &= rows.treatment | (not model.problem.baseline_known)
        return usable * np.minimum(weights / np.maximum(available, TINY), _HEAVIEST)

    def corrections(self, offers: Array, weights: Array) -> Array:
        """Give what each residual adds to the forecast value of offers (doubly robust)."""
        offer = at_level(offers, self.rows.level)
        counted = np.where(self.rows.treatment, offer, self.model.problem.counts_baseline - offer)
        return weights * counted * np.nan_to_num(self.residuals)

    @cached_property
    def _logged_chance(self) -> Array:
        rows, response = self.rows, self.model.response
        chance = at_level(self.transitions.sum(axis=0), rows.level)
        if (earlier := rows.round < response.since).any():
            chance[earlier] = response.logged_transitions(rows[earlier]).sum(axis=0)
        return chance + LAPSE
