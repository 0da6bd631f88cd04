"""The value of offers once people have responded, written once for solvers and evaluation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .. import autodiff as ad
from .._core.outcomes import Outcomes
from .._core.sample import People, Sample, chunks
from .._io.levels import at_level, one_hot, ramp
from .._outcome.regression import OutcomeRegression, fit_effects
from .._typing import Array, Traced
from ..behavior._latent_class import LatentClassLogit
from ..behavior._mixture import LAPSE
from ..behavior._response import Response, fit_response


def expected_value(
    transitions: Traced, offers: Traced, gain: Array, baseline: Array | None
) -> Traced:
    """Sum ``flows[s, u] * (offers[u] * gain[s, u] + baseline[s, u])`` over starts and reports.

    Shapes are (s, u, n), but (u, n) for the offers and (n,) for the result.
    """
    value = ad.inner(ad.inner(transitions, gain), offers)
    return value if baseline is None else value + ad.inner(transitions, baseline).sum(axis=0)


def sampled_value(
    offers: Traced,
    level: Array,
    gain: Array,
    baseline: Array | None,
    response: Traced,
    logged: Array,
) -> Traced:
    """Estimate the same value from the levels that were reported, as Algorithm 1 does.

    ``response`` and ``logged`` are the probabilities of each level under ``offers`` and under the
    offers then in force. Where the two agree, the gradient is the paper's: the plain one, plus
    ``offer * gain`` times the gradient of the log response. Passing ``logged`` for both leaves
    the plain one. ``gain`` and ``baseline`` have shape (u, n).
    """
    weights = response * (one_hot(level, len(logged)) / at_level(logged, level))
    ends = None if baseline is None else baseline[None]
    return expected_value(ad.reshape(weights, (1, -1)), offers, gain[None], ends)


@dataclass(frozen=True)
class Forecast:
    """What a response and an effect model expect of some people, under any offers."""

    response: Response
    features: Array
    logit: LatentClassLogit
    gain: Array  # (s, u, n): the effect, less the cost of treating
    baseline: Array | None  # (s, u, n): the untreated outcome, where the objective counts it

    def __len__(self) -> int:
        return self.gain.shape[-1]

    def __getitem__(self, rows: Array | slice) -> "Forecast":
        def pick(table: Array) -> Array:
            return table[..., rows] if isinstance(rows, slice) else table.take(rows, axis=-1)

        baseline = None if self.baseline is None else pick(self.baseline)
        return Forecast(
            self.response, pick(self.features), self.logit[rows], pick(self.gain), baseline
        )

    def transitions(self, offers: Traced) -> Traced:
        """Give the probability of starting at ``s`` and reporting ``u``; shape (s, u, n)."""
        return self.response.transitions(self.logit, offers, self.features)

    def values(self, offers: Traced) -> Traced:
        """Give each person's value under their own offers."""
        return expected_value(self.transitions(offers), offers, self.gain, self.baseline)

    def treated(self, offers: Array) -> Array:
        """Give each person's probability of being treated."""
        return ad.inner(self.transitions(offers).sum(axis=0), offers)

    def menu_values(self, menus: Array) -> Array:
        """Value every menu for every person under the mixture alone; shape (n_menus, n).

        A menu's choices are the same for everyone of one start and type, so the sum in
        ``expected_value`` becomes a matrix product.
        """
        choices = self.logit.choices(menus)
        terms = [(choices * menus.T[:, None, None].astype(np.float32), self.gain)]
        terms += [] if self.baseline is None else [(choices, self.baseline)]
        left = np.concatenate([c.reshape(-1, len(menus) ** 2) for c, _ in terms], axis=1)
        start, shares = self.logit.start[:, None], self.logit.shares.astype(np.float32)
        right = np.concatenate([start * t for _, t in terms], dtype=np.float32).reshape(
            -1, len(self)
        )
        parts = []
        for run in chunks(len(self), max(64, 200_000 // len(left))):
            by_type = (left @ right[:, run]).reshape(menus.shape[1], len(shares), -1)
            parts.append(np.einsum("mcn,cn->mn", by_type, shares[:, run]))
        return np.concatenate(parts, axis=1)

    def by_mixture(self) -> "Forecast":
        """Leave out the model that overrides the mixture."""
        return replace(self, response=replace(self.response, override=None))

    def dearer(self) -> "Forecast":
        """Suppose that the moves which nobody was seen to make cost more than they seem to."""
        cost = self.logit.cost * (1 + 0.3 * self.response.unobserved_moves)
        return replace(self, logit=replace(self.logit, cost=cost))

    def priced(self, price: float) -> "Forecast":
        """Charge a further ``price`` for each treatment."""
        return replace(self, gain=self.gain - price)


@dataclass(frozen=True)
class ValueModel:
    """A response and an effect model, and whether the untreated outcome counts.

    ``sample`` is a few of the rows that the effect model learned from.
    """

    response: Response
    effects: OutcomeRegression
    objective: str
    sample: Sample

    @classmethod
    def of(
        cls, response: Response, effects: OutcomeRegression, objective: str, rows: Sample
    ) -> "ValueModel":
        """Bundle models that were fitted on ``rows``."""
        return cls(response, effects, objective, rows[np.arange(min(512, len(rows)))])

    def forecasts(
        self, people: People, n_pairs: int = 0, rng: np.random.Generator | None = None
    ) -> list[Forecast]:
        """Give the best forecast, then ``n_pairs`` of probes into the posterior of both models."""
        rng, mixture = np.random.default_rng(rng or 0), self.response.mixture
        thetas = mixture.posterior.draws(n_pairs, rng)
        outcomes = self.effects.draws(people.features, n_pairs, rng)
        if n_pairs:
            outcomes = [o.carrying(ratio) for o, ratio in zip(outcomes, self._refits(thetas))]
        return [self.forecast(people, o, theta) for o, theta in zip(outcomes, thetas)]

    def _refits(self, thetas: Array) -> Array:
        """Say how the loss per faker would be refitted under each response.

        Outcomes measure the loss in all: with more fakers, each must have cost less.
        """
        rows, steps, falls = self.sample, ramp(self.sample.n_levels), []
        for theta in thetas:
            origin = self.response.mixture.transitions(rows, theta) + LAPSE * rows.origin
            falls.append(steps @ origin / origin.sum(axis=0) - steps[rows.level])
        products = np.array(falls) @ falls[0] + 1e-3 * len(rows)
        return products[0] / np.maximum(products, products[0] / 2)

    def each(self, people: People) -> Iterator[tuple[slice, Forecast]]:
        """Give the best forecast for any number of people, a run at a time."""
        for run in chunks(len(people), forecast_size(self.effects.linear.n_levels)):
            yield run, self.forecasts(people[run])[0]

    def forecast(self, people: People, outcomes: Outcomes, theta: Array | None = None) -> Forecast:
        """Combine predicted outcomes with the response at the parameters ``theta``."""
        logit = self.response.mixture.logit(people.features, theta)
        baseline = outcomes.baseline.table() if self.objective == "outcome" else None
        return Forecast(
            self.response,
            people.features,
            logit,
            outcomes.effect.table() - people.cost,
            baseline,
        )


def forecast_size(n_levels: int) -> int:
    """How many people's forecasts to hold at once; each has a table of K by K."""
    return int(np.clip(600_000 // n_levels**2, 768, 6144))


def fit_models(
    rows: Sample, objective: str, untreated_outcome: float | None, rng: np.random.Generator
) -> ValueModel:
    """Fit the default response and effect models from scratch."""
    response = fit_response(rows, None, rng)
    rows = response.with_origins(rows)
    return ValueModel.of(response, fit_effects(rows, rng, None, untreated_outcome), objective, rows)
