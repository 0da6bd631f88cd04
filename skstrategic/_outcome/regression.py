"""The default outcome model: a linear part, and a network if the data want one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import norm

from .._core.outcomes import MeanOutcome, Outcomes
from .._core.sample import People, Sample
from .._numerics.gaussian import Posterior
from .._typing import Array
from .linear import LinearOutcome
from .residual import ResidualNetwork, fit_residual_network

_MOST_NETWORK_ROWS = 100_000


@dataclass(frozen=True)
class OutcomeRegression:
    """An ``OutcomeModel``. Its parts work on the outcome less ``centre``, over ``scale``."""

    untreated_outcome: float | None
    linear: LinearOutcome
    network: ResidualNetwork | None = None
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def untrained(cls, sample: Sample, untreated_outcome: float | None) -> "OutcomeRegression":
        """Give the model at its prior."""
        sizes, known = (sample.n_levels, len(sample.features)), untreated_outcome is not None
        linear = LinearOutcome.untrained(*sizes, known)
        return cls(untreated_outcome, linear, centre=untreated_outcome or 0.0)

    def __str__(self) -> str:
        kind = "linear plus a network" if self.network else "linear"
        return f"{kind}, {self.linear.n_levels} levels, share faked {self.linear.faking:.2f}"

    def informative(self, sample: Sample) -> Array:
        """List the rows whose outcome has arrived, and was not known beforehand."""
        unknown = sample.treatment | (self.untreated_outcome is None)
        return np.flatnonzero(sample.observed & unknown)

    def fit(self, sample: Sample, start: Array, rng: np.random.Generator) -> "OutcomeRegression":
        """Learn from the informative rows, continuing the network if there is one."""
        if not len(rows := self.informative(sample)):
            return self
        if len(rows) < len(sample):
            sample, start = sample[rows], start[:, rows]
        centre = sample.mean(sample.outcome) if self.untreated_outcome is None else self.centre
        scale = float(np.sqrt(sample.mean((sample.outcome - centre) ** 2))) or 1.0
        network = self.network and replace(
            self.network, scale=self.network.scale * self.scale / scale
        )
        model = replace(self, network=network, centre=float(centre), scale=scale)
        return model._backfit(sample, start, (sample.outcome - centre) / scale, rng)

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
        effect = self.predict(people).effect.non_mover[level, np.arange(len(level))]
        variance = self.linear.effect_variance(people.features, level)
        if self.network:
            known = self.untreated_outcome is not None
            variance += self.network.effect_variance(people.features, level, known)
        half_width = norm.ppf((1 + confidence_level) / 2) * self.scale * np.sqrt(variance)
        return effect - half_width, effect + half_width

    def _backfit(
        self, sample: Sample, start: Array, outcome: Array, rng: np.random.Generator
    ) -> "OutcomeRegression":
        """Fit the linear part and the network in turn, or curvature would be taken for faking."""

        def fit_rest(network: ResidualNetwork | None) -> LinearOutcome:
            curved = network.at(sample.features, sample.level, sample.treatment) if network else 0
            return self.linear.fit(sample, start, outcome - curved)

        network, some = self.network, slice(_MOST_NETWORK_ROWS)
        linear = fit_rest(network)
        for _ in range(1 if network else 2):
            residual = outcome[some] - linear.at(sample[some], start[:, some])
            before, network = network, fit_residual_network(sample[some], residual, rng, network)
            if before is None and network is None:
                break
            linear = fit_rest(network)
        return replace(self, linear=linear, network=network)

    def _at(self, features: Array, pick: Callable[[Posterior], Array]) -> list[Outcomes]:
        """Predict at the coefficients that ``pick`` takes from each posterior."""
        linear = [self.linear.predict(features, theta) for theta in pick(self.linear.posterior)]
        untreated = treated = np.zeros(len(linear))
        if self.network:
            weights = pick(self.network.last)
            treated = self.network.levels(features, True, weights)
            if self.untreated_outcome is None:
                untreated = self.network.levels(features, False, weights)
        return [
            Outcomes(self._in_units(baseline, off, self.centre), self._in_units(effect, on - off))
            for (baseline, effect), off, on in zip(linear, untreated, treated)
        ]

    def _in_units(
        self, part: MeanOutcome, curved: Array | float, centre: float = 0.0
    ) -> MeanOutcome:
        non_mover = centre + self.scale * (part.non_mover + curved)
        return MeanOutcome(non_mover, self.scale * part.start_effect, self.scale * part.moved)
