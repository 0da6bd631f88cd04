"""The one object through which solvers and evaluators see the fitted models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils import gen_batches

from .._core.interfaces import LAPSE, OutcomeModel, Response, ResponseModel
from .._core.outcomes import Outcomes
from .._core.problem import Problem
from .._core.sample import People, Sample
from .._numerics.arrays import one_hot
from .._typing import Array
from .forecast import Forecast

_KEPT_ROWS = 512
_FEW_MOVERS = 1e-3  # a mean square fall in level too slight for outcomes to have measured
_MOST_RATIO = 2  # by which a draw may raise the loss per faker; the refit is only a linear guess
_BLIND_SPREADS = 2  # of the outcome, by which one never measured may differ from its forecast
_FORECAST_CELLS, _FEWEST_PEOPLE, _MOST_PEOPLE = 600_000, 768, 6144


@dataclass(frozen=True)
class ValueModel:
    """A response and an outcome model, applied to a problem.

    ``kept`` is a few of the rows that both learned from, which tie their draws together.
    """

    problem: Problem
    response: ResponseModel
    outcome: OutcomeModel
    kept: Sample

    @classmethod
    def fit(
        cls,
        problem: Problem,
        response: ResponseModel,
        outcome: OutcomeModel,
        sample: Sample,
        rng: np.random.Generator,
    ) -> "ValueModel":
        """Fit the response, and then the outcome model on the starts that it implies."""
        response = response.fit(sample, rng)
        outcome = outcome.fit(sample, response.start_posterior(sample), rng)
        return cls.of(problem, response, outcome, sample)

    @classmethod
    def of(
        cls, problem: Problem, response: ResponseModel, outcome: OutcomeModel, sample: Sample
    ) -> "ValueModel":
        """Bundle models that were fitted on ``sample``."""
        return cls(problem, response, outcome, sample[:_KEPT_ROWS].detached())

    @property
    def since(self) -> int:
        """The first round in which all was as it is now."""
        return max(self.response.since, *self.outcome.since)

    def faked(self, share: float) -> "ValueModel":
        """Suppose that this share of every move is faked, whatever was learned."""
        return replace(self, problem=replace(self.problem, faking=share))

    def forecast(self, people: People, outcomes: Outcomes | None = None) -> Forecast:
        """Give the best forecast; pass the outcomes if they have been predicted already."""
        outcomes = outcomes or self.outcome.predict(people)
        response = self.response.predict(people.features)
        return self._forecast(response, outcomes, self.problem.costs(people))

    def forecasts(self, people: People) -> Iterator[tuple[slice, Forecast]]:
        """Give the best forecast for any number of people, a batch at a time."""
        for rows in gen_batches(len(people), forecast_size(self.problem.n_levels)):
            yield rows, self.forecast(people[rows])

    def draws(
        self, people: People, n_pairs: int, rng: np.random.Generator
    ) -> tuple[Forecast, list[Forecast]]:
        """Give the best forecast, and joint draws in the order of ``Posterior.draws``."""
        responses, logged = zip(*self.response.draws(people.features, self.kept, n_pairs, rng))
        outcomes, costs = self.outcome.draws(people, n_pairs, rng), self.problem.costs(people)
        draws = [
            self._forecast(response, drawn.rescaled(people.grid, ratio), costs)
            for response, drawn, ratio in zip(responses, outcomes, self._refits(logged))
        ]
        return draws[0].responding(self.response.predict(people.features)), draws

    def blind_error(self, forecast: Forecast) -> Array:
        """Bound how far off an outcome that was never measured may be; shape (K, n)."""
        return np.abs(forecast.gain).max(axis=0) + _BLIND_SPREADS * self.outcome.scale

    def _forecast(self, response: Response, outcomes: Outcomes, costs: Array) -> Forecast:
        if (shares := self.problem.faking) is not None:
            outcomes = outcomes.faked(self.kept.grid, shares)
        baseline = outcomes.baseline.table() if self.problem.counts_baseline else None
        return Forecast(response, outcomes.effect.table(costs), baseline)

    def _refits(self, logged: Sequence[Array]) -> Array:
        """Say how the loss per faker in each column would be refitted under each response.

        Outcomes measure the loss in all: with more fakers, each must have cost less.
        """
        kept, steps, falls = self.kept, self.kept.grid.ramps, []
        for joint in logged:
            start = joint + LAPSE * one_hot(kept.level, kept.n_levels)
            falls.append(steps @ start / start.sum(axis=0) - steps[:, kept.level])
        products = kept.mean(np.array(falls) * falls[0]) + _FEW_MOVERS
        return products[0] / np.maximum(products, products[0] / _MOST_RATIO)


def forecast_size(n_levels: int) -> int:
    """How many people's forecasts to hold at once; each has a table of K by K."""
    return int(np.clip(_FORECAST_CELLS // n_levels**2, _FEWEST_PEOPLE, _MOST_PEOPLE))
