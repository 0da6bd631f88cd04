"""The one object through which solvers and evaluators see the fitted models."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.utils import gen_batches

from .._core.goodness import outcomes_depart
from .._core.interfaces import LAPSE, OutcomeModel, ResponseModel
from .._core.outcomes import Outcomes
from .._core.problem import Problem
from .._core.sample import People, Sample
from .._numerics.arrays import one_hot, ramp
from .._typing import Array
from .forecast import Forecast

_KEPT_ROWS = 512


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

    def forecast(self, people: People, outcomes: Outcomes | None = None) -> Forecast:
        """Give the best forecast; pass the outcomes if they have been predicted already."""
        outcomes = outcomes or self.outcome.predict(people)
        return self._forecast(people, self.response, outcomes, self.problem.costs(people))

    def forecasts(self, people: People) -> Iterator[tuple[slice, Forecast]]:
        """Give the best forecast for any number of people, a batch at a time."""
        for rows in gen_batches(len(people), forecast_size(self.problem.n_levels)):
            yield rows, self.forecast(people[rows])

    def draws(
        self, people: People, n_pairs: int, rng: np.random.Generator
    ) -> tuple[Forecast, list[Forecast]]:
        """Give the best forecast, and joint draws in the order of ``Posterior.draws``."""
        responses = self.response.draws(n_pairs, rng)
        outcomes, costs = self.outcome.draws(people, n_pairs, rng), self.problem.costs(people)
        draws = [
            self._forecast(people, response, drawn.rescaled(ratio), costs)
            for response, drawn, ratio in zip(responses, outcomes, self._refits(responses))
        ]
        return draws[0].responding(self.response.predict(people.features)), draws

    def residuals(self, sample: Sample, outcomes: Outcomes | None = None) -> Array:
        """Subtract the predicted outcome from each logged one."""
        outcomes = outcomes or self.outcome.predict(sample)
        return sample.outcome - outcomes.at(sample, self.response.start_posterior(sample))

    def outcomes_depart(self, sample: Sample) -> bool:
        """Tell whether the outcomes of either arm have clearly drifted from the predictions."""
        return outcomes_depart(self.residuals(sample) / self.outcome.scale, sample)

    def _forecast(
        self, people: People, response: ResponseModel, outcomes: Outcomes, costs: Array
    ) -> Forecast:
        baseline = outcomes.baseline.table() if self.problem.counts_baseline else None
        gain = outcomes.effect.table() - costs
        return Forecast(response.predict(people.features), gain, baseline)

    def _refits(self, responses: list[ResponseModel]) -> Array:
        """Say how the loss per faker would be refitted under each response.

        Outcomes measure the loss in all: with more fakers, each must have cost less.
        """
        kept, steps, falls = self.kept, ramp(self.problem.n_levels), []
        for response in responses:
            start = response.logged_transitions(kept) + LAPSE * one_hot(kept.level, len(steps))
            falls.append(steps @ start / start.sum(axis=0) - steps[kept.level])
        products = kept.mean(np.array(falls) * falls[0]) + 1e-3
        return products[0] / np.maximum(products, products[0] / 2)


def forecast_size(n_levels: int) -> int:
    """How many people's forecasts to hold at once; each has a table of K by K."""
    return int(np.clip(600_000 // n_levels**2, 768, 6144))
