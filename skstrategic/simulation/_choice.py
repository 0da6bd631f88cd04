"""How people pick a level. Logs, true values and the planner all use this one rule."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from .._core.params import check_number, check_option

_INERTIA = 1e-9  # someone who gains nothing by moving stays, whatever the rounding
_BLOCK = 200_000  # utilities held at once, to stay within the processor's cache


class Traits(NamedTuple):
    """Q draws of what is private to a person, for each of n people or (n = 1) shared by all."""

    cost_factor: np.ndarray  # (Q, n)
    whim: np.ndarray  # (K, Q, n), added to the utility of each level


@dataclass(frozen=True)
class Chooser:
    """The choice rule. :class:`Population` documents the fields."""

    response: str
    sharpness: float
    utility_noise: float
    cost_spread: Any
    inert: float
    distortion: float
    saturation: float
    step_failure: float

    def __post_init__(self) -> None:
        check_option(
            "response", self.response, ("best", "softmax", "noisy", "stepwise", "straight")
        )
        check_number("sharpness", self.sharpness, 0)
        check_number("utility_noise", self.utility_noise, 0)
        check_number("inert", self.inert, 0, 1)
        check_number("distortion", self.distortion, 0)
        check_number("saturation", self.saturation, 0)
        check_number("step_failure", self.step_failure, 0, 1)
        for name in ("sharpness", "distortion"):
            if getattr(self, name) == 0:
                raise ValueError(f"{name}=0 would make people ignore offers. Use inert=1 for that.")
        if not hasattr(self.cost_spread, "ppf"):
            check_number("cost_spread", self.cost_spread, 0)
        elif not self.cost_spread.ppf(0) >= 0:
            raise ValueError(
                f"cost_spread reaches down to {self.cost_spread.ppf(0)}. Use a distribution of "
                "positive factors."
            )

    @property
    def has_traits(self) -> bool:
        """Whether people who start alike and see the same offers weigh them differently."""
        return self.response == "noisy" or self.cost_spread != 0

    def cost_factor(self, quantile: Any) -> np.ndarray:
        """The factor on the typical cost for people at these quantiles."""
        if hasattr(self.cost_spread, "ppf"):
            return self.cost_spread.ppf(quantile)
        return np.exp(self.cost_spread * ndtri(quantile))

    def draw(self, n_draws: int, n_people: int, n_levels: int, rng: np.random.Generator) -> Traits:
        """Draw traits at evenly spaced quantiles, dealt out at random."""
        n_draws = n_draws if self.has_traits else 1
        grid = ((np.arange(n_draws * n_people) + 0.5) / (n_draws * n_people)).reshape(n_draws, -1)
        whims = [rng.permutation(grid.ravel()).reshape(grid.shape) for _ in range(n_levels)]
        return self.traits_at(rng.permuted(grid, axis=1), np.array(whims))

    def traits_at(self, cost_quantile: np.ndarray, whim_quantile: np.ndarray) -> Traits:
        """The traits of people at these quantiles."""
        scale = self.utility_noise if self.response == "noisy" else 0.0
        return Traits(self.cost_factor(cost_quantile), scale * ndtri(whim_quantile))

    def perceive(self, offers: np.ndarray, inverse: bool = False) -> np.ndarray:
        """Offers as people feel them, by Prelec's weighting, or the offers that feel like these."""
        if self.distortion == 1:
            return offers
        exponent = 1 / self.distortion if inverse else self.distortion
        with np.errstate(divide="ignore"):
            return np.exp(-(np.abs(np.log(offers)) ** exponent))

    def choose(
        self, offers: np.ndarray, costs: np.ndarray, home: np.ndarray, traits: Traits
    ) -> np.ndarray:
        """Probability of picking each level, averaged over the draws of traits.

        ``offers`` is (K, n), ``costs`` (K, S, n) and the starting level ``home`` (S, n), where n
        may be 1 in the last two. The result is (K, S, n).
        """
        stays = np.arange(len(offers))[:, None, None] == home
        effort = (costs + _INERTIA * ~stays)[:, :, None] * traits.cost_factor
        utility = self._edges(offers, stays)[:, :, None] + traits.whim[:, None] - effort
        if self.response == "stepwise":
            utility = np.where(_uphill(utility, stays[:, :, None]), utility, -np.inf)
        utility -= utility.max(axis=0)
        weight = np.exp(self.sharpness * utility) if self.response == "softmax" else utility == 0
        chosen = (weight / weight.sum(axis=0)).mean(axis=2)
        if self.step_failure:
            chosen = np.einsum(
                "snau,asn->usn", _landings(len(offers), self.step_failure)[home], chosen
            )
        return (1 - self.inert) * chosen + self.inert * stays

    def _edges(self, offers: np.ndarray, stays: np.ndarray) -> np.ndarray:
        """What each level's offer seems to add, up to a constant; shape (K, S or 1, n)."""
        felt = self.perceive(offers)
        if self.response == "straight":
            height = np.arange(len(felt))[:, None] - (len(felt) - 1) / 2
            felt = height * (height * felt).sum(axis=0) / np.sum(height**2)
        if not self.saturation:
            return felt[:, None]
        edges = felt[:, None] - (felt[:, None] * stays).sum(axis=0)
        return (
            np.sign(edges) * np.expm1(-self.saturation * np.abs(edges)) / np.expm1(-self.saturation)
        )

    def choose_from_every_rung(
        self, offers: np.ndarray, costs: np.ndarray, home: np.ndarray, traits: Traits
    ) -> np.ndarray:
        """:meth:`choose` for (n, K) offers and the (S, K) costs of all rungs; shape (K, S, n)."""
        n_people = len(offers)
        traits = Traits(*(np.broadcast_to(t, (*t.shape[:-1], n_people)) for t in traits))
        by_level = np.ascontiguousarray(offers.T)
        size = max(16, _BLOCK // (costs.size * len(traits.cost_factor)))
        blocks = [
            self.choose(
                by_level[:, rows],
                np.ascontiguousarray(costs.T)[:, :, None],
                home[:, None],
                Traits(*(t[..., rows] for t in traits)),
            )
            for rows in (slice(i, i + size) for i in range(0, n_people, size))
        ]
        return np.concatenate(blocks, axis=2)


def _uphill(utility: np.ndarray, stays: np.ndarray) -> np.ndarray:
    """Mark the levels that can be reached from home by steps that each pay."""
    steps = np.diff(utility, axis=0, prepend=utility[:1])
    above = stays.cumsum(axis=0) > 0
    halts = np.where(above & ~stays, steps <= 0, steps >= 0).cumsum(axis=0)
    return halts == (halts * stays).sum(axis=0)


def _landings(n_levels: int, failure: float) -> np.ndarray:
    """Give P(report) by start and aim, when people give up at their first failed step."""
    way = np.arange(n_levels) - np.arange(n_levels)[:, None]
    aim, made = way[:, :, None], way[:, None]
    on_the_way = (aim * made >= 0) & (np.abs(made) <= np.abs(aim))
    return on_the_way * (1 - failure) ** np.abs(made) * np.where(made == aim, 1, failure)


def pick(probabilities: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw one column index for each row of probabilities."""
    cumulative = probabilities.cumsum(axis=1)
    return (cumulative <= rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(axis=1)
