"""The default outcome model: a linear part, and a network if the data want one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.stats import norm

from .._core.outcomes import MeanOutcome, Outcomes
from .._core.sample import People, Sample
from .._numerics.arrays import at_level, one_hot
from .._numerics.gaussian import Posterior
from .._typing import Array
from .drift import changes
from .linear import LinearOutcome
from .residual import ResidualNetwork, fit_residual_network, misfit_variance

_MOST_NETWORK_ROWS = 100_000
_TURNS = 2
_STAYED = 0.9  # the chance from which someone counts as not having moved
_MISFIT_ROWS = 2000


@dataclass(frozen=True)
class OutcomeRegression:
    """An ``OutcomeModel``. Its parts work on the outcome less ``centre``, over ``scale``."""

    untreated_outcome: float | None
    linear: LinearOutcome
    network: ResidualNetwork | None = None
    centre: float = 0.0
    scale: float = 1.0
    since: tuple[int, int] = (0, 0)
    left: tuple[Sample, Array] | None = None  # some rows, and their residuals

    @classmethod
    def untrained(cls, sample: Sample, untreated_outcome: float | None) -> "OutcomeRegression":
        """Give the model at its prior."""
        linear = LinearOutcome.untrained(sample, untreated_outcome is not None)
        return cls(untreated_outcome, linear, centre=untreated_outcome or 0.0)

    def __str__(self) -> str:
        kind = "linear plus a network" if self.network else "linear"
        shares = " and ".join(f"{share:.2f}" for share in self.faking)
        return f"{kind}, {len(self.linear.terms.grid)} levels, share faked {shares}"

    @property
    def faking(self) -> Array:
        """For each movable column, the share of the effect's rise that movers do not gain."""
        return self.linear.faking

    def informative(self, sample: Sample, start: Array) -> Array:
        """List the rows whose outcome has arrived, still holds, and was not known beforehand.

        Movers are seldom left untreated, so a change in how much they fake shows among the
        treated alone. From before such a change, only those who stayed still count.
        """
        unknown = sample.treatment | (self.untreated_outcome is None)
        same = (sample.round >= self.since[1]) | (at_level(start, sample.level) > _STAYED)
        return np.flatnonzero(sample.observed_since(self.since) & unknown & same)

    def fit(self, sample: Sample, start: Array, rng: np.random.Generator) -> "OutcomeRegression":
        """Learn from the informative rows, and again without those from before any change."""
        if not len(rows := self.informative(sample, start)):
            return self
        if len(rows) < len(sample):
            sample, start = sample[rows], start[:, rows]
        centre = sample.mean(sample.outcome) if self.untreated_outcome is None else self.centre
        scale = float(np.sqrt(sample.mean((sample.outcome - centre) ** 2))) or 1.0
        network = self.network and replace(
            self.network, scale=self.network.scale * self.scale / scale
        )
        model = replace(self, network=network, centre=float(centre), scale=scale)
        outcome = (sample.outcome - centre) / scale
        model = model._backfit(sample, start, outcome, rng)
        if (since := model._since(sample, start, outcome)) == self.since:
            return model
        return replace(model, network=None, since=since).fit(sample, start, rng)

    def shift(self, sample: Sample) -> Array:
        """Give how much higher each row's outcome was in its round than it would be now."""
        return self.scale * self.linear.shift(sample)

    def predict(self, people: People) -> Outcomes:
        """Give the best estimate."""
        return self._at(people.features, lambda posterior: posterior.mean[None])[0]

    def draws(self, people: People, n_pairs: int, rng: np.random.Generator) -> list[Outcomes]:
        """Predict at draws of the linear part and of the network's last layer."""
        return self._at(people.features, lambda posterior: posterior.draws(n_pairs, rng))

    def effect_interval(
        self, people: People, level: Array, confidence_level: float
    ) -> tuple[Array, Array]:
        """Give a normal interval from the posterior."""
        effect = at_level(self.predict(people).effect.non_mover, level)
        variance = self._misfit + self.linear.effect_variance(people.features, level)
        if self.network:
            known = self.untreated_outcome is not None
            stayed = one_hot(level, len(people.grid))
            variance += self.network.effect_variance(people.features, stayed, known)
        half_width = norm.ppf((1 + confidence_level) / 2) * self.scale * np.sqrt(variance)
        return effect - half_width, effect + half_width

    def _since(self, sample: Sample, start: Array, outcome: Array) -> tuple[int, int]:
        """Look for a change. One in the baseline changes the treated outcomes too."""
        if not np.ptp(sample.round):
            return self.since
        some = slice(_MOST_NETWORK_ROWS)
        sample, start, outcome = sample[some], start[:, some], outcome[some]
        predicted = self._predicted(sample, start) - self.linear.shift(sample)
        untreated, treated = changes(sample, outcome - predicted, predicted)
        return untreated or self.since[0], max(self.since[1], treated or 0, untreated or 0)

    def _backfit(
        self, sample: Sample, start: Array, outcome: Array, rng: np.random.Generator
    ) -> "OutcomeRegression":
        """Fit the linear part and the network in turn, or curvature would be taken for faking.

        The linear part starts alone each time, lest the two drift apart and cancel each other.
        """
        network, some = self.network, slice(_MOST_NETWORK_ROWS)
        few, starts = sample[some], start[:, some]
        linear = self.linear.fit(sample, start, outcome)
        for turn in range(_TURNS):
            residual, real = outcome[some] - linear.at(few, starts), linear.real(few, starts)
            network = fit_residual_network(few, real, residual, rng, network)
            if network is None and not turn:
                break
            curved = network.at(sample, linear.real(sample, start)) if network else 0
            linear = linear.fit(sample, start, outcome - curved)
        fitted = replace(self, linear=linear, network=network)
        few, some = sample[:_MISFIT_ROWS].detached(), slice(_MISFIT_ROWS)
        return replace(fitted, left=(few, outcome[some] - fitted._predicted(few, start[:, some])))

    @cached_property
    def _misfit(self) -> float:
        """The variance of what neither part has learned."""
        return 0.0 if self.left is None else misfit_variance(*self.left)

    def _predicted(self, sample: Sample, start: Array) -> Array:
        curved = self.network.at(sample, self.linear.real(sample, start)) if self.network else 0
        return self.linear.at(sample, start) + curved

    def _at(self, features: Array, pick: Callable[[Posterior], Array]) -> list[Outcomes]:
        """Predict at the coefficients that ``pick`` takes from each posterior."""
        linear = self.linear.predict(features, pick(self.linear.posterior))
        curved = np.zeros((len(linear), 2, len(self.linear.terms.grid), 1))
        if self.network:
            curved = self.network.levels(features, pick(self.network.last))
        if self.untreated_outcome is not None:  # only the two parts' sum was fitted
            curved[:, 1], curved[:, 0] = curved.sum(axis=1), 0
        return [
            Outcomes(self._in_units(baseline, off, self.centre), self._in_units(effect, added))
            for (baseline, effect), (off, added) in zip(linear, curved)
        ]

    def _in_units(self, part: MeanOutcome, curved: Array, centre: float = 0.0) -> MeanOutcome:
        """Add the network's part, of which movers carry the same share as of the rest."""
        non_mover = centre + self.scale * (part.non_mover + curved)
        carried = self.linear.terms.grid.blend(self.faking) @ curved
        start_effect = self.scale * (part.start_effect + carried)
        return MeanOutcome(non_mover, start_effect, self.scale * part.moved)
