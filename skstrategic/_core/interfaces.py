"""The one interface each of response models, outcome models and policies.

Shapes are written with K levels and n people; ``s`` is a start and ``u`` a report. Models are
immutable: ``fit`` gives a new one, and may start its search from the old.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from sklearn.utils import gen_batches

from .._numerics.arrays import TINY, at_level, one_hot
from .._typing import Array, Traced
from .constraints import Constraints
from .outcomes import Outcomes
from .sample import People, Sample

LAPSE = 1e-4  # the least probability of any report, so that no single row rules a fit
SHARPEST = 240.0  # the largest factor on utilities: sharper choices would overflow
_INERTIA = 1e-6  # above the rounding of an offer in float32
_BLUR = 0.08  # a slighter chance of having moved is mostly blur, which outcomes belie
_BATCH_OFFERS, _SMALLEST_BATCH = 10_000, 256  # to fit the processor's cache


def with_inertia(cost: Array) -> Array:
    """Charge a trifle more for every move, so that a tie goes to staying, or to the cheaper one."""
    return cost + _INERTIA * (cost + 1 - np.eye(len(cost)))


class Pool(NamedTuple):
    """A few stand-ins, whose values under any menus add up to those of many people.

    ``members`` marks each one's menu, (M, p). Its rewards are the people's, times their chance of
    each start, summed with these ``weights``, (p, n).
    """

    response: "Response"
    members: Array
    weights: Array


class Response(ABC):
    """How some given people respond to any offers."""

    start: Array  # (K, n): the probability of starting at each level
    move_cost: Array  # (s, u): the rise in the offer that a typical person needs for each move
    slow = False  # whether it takes too long to be asked about every menu for many people
    exact = False  # whether all take their best level at ``move_cost``, which leaves no gradient

    @abstractmethod
    def __getitem__(self, rows: Array | slice) -> Self: ...

    @abstractmethod
    def transitions(self, offers: Traced) -> Traced:
        """Give P(start, report) under offers (K, n), differentiably; shape (s, u, n)."""

    @abstractmethod
    def menu_values(self, menus: Array, gain: Array, baseline: Array | None) -> Array:
        """Give ``expected_value`` for each of the menus (K, m) and each person; shape (m, n)."""

    def assigned(self, menus: Traced, members: Array) -> Traced:
        """Give the transitions of people who each get the menu that ``members`` marks, (m, n)."""
        return self.transitions(menus @ members)

    def pooled(self, members: Array) -> Pool | None:
        """Find stand-ins for the people who get each menu, if the response allows that."""
        return None

    def smoothed(self, sharpness: float) -> Self:
        """Blur choices to at most this sharpness, since a sharp response has no gradient."""
        return self

    def sharpened(self) -> Self:
        """Remove any blur that is only the model's approximation."""
        return self

    def costlier(self) -> Self:
        """Raise the cost of moves that nobody was seen to make, which has no upper bound."""
        return self


class ResponseDraw(NamedTuple):
    """One draw's response of some people, and its ``logged_transitions`` of some rows."""

    response: Response
    logged: Array


class ResponseModel(ABC):
    """Who starts where, and reports what, under any offers."""

    @property
    @abstractmethod
    def since(self) -> int:
        """The first round in which people behaved as they do now."""

    @property
    @abstractmethod
    def hearing(self) -> Array:
        """The shares of people who act on this round's policy, and on each earlier one."""

    @property
    @abstractmethod
    def estimator(self) -> Any:
        """What users see as ``behavior_model_``."""

    @abstractmethod
    def fit(self, sample: Sample, rng: np.random.Generator) -> Self:
        """Learn from rows that come most useful first."""

    @abstractmethod
    def predict(self, features: Array) -> Response:
        """Describe how these people respond now."""

    @abstractmethod
    def draws(
        self, features: Array, logged: Sample, n_pairs: int, rng: np.random.Generator
    ) -> list[ResponseDraw]:
        """Predict at ``Posterior.draws``; only the differences between them are used."""

    @abstractmethod
    def logged_transitions(self, sample: Sample) -> Array:
        """Give P(start, the logged report) as it was in each row's own round; shape (s, n)."""

    @abstractmethod
    def record_likelihoods(self, sample: Sample) -> Array:
        """Give P(the start on record | each true start), or 1 without a record; shape (s, n)."""

    def logged_reports(self, sample: Sample) -> Array:
        """Give the probability of each report, by the policies that people heard of; (u, n)."""
        heard = zip(self.hearing, sample.heard)
        return np.sum([share * self.reports(offers, sample.features) for share, offers in heard], 0)

    def reports(self, offers: Array, features: Array) -> Array:
        """Give the probability of reporting each level; shape (u, n)."""
        size = max(_SMALLEST_BATCH, _BATCH_OFFERS // len(offers))
        parts = [
            self.predict(features[:, rows]).transitions(offers[:, rows]).sum(axis=0)
            for rows in gen_batches(offers.shape[1], size)
        ]
        return np.concatenate(parts, axis=1)

    def start_posterior(self, sample: Sample) -> Array:
        """Infer where each logged person started; shape (s, n)."""
        stayed = one_hot(sample.level, sample.n_levels)
        chances = self.logged_transitions(sample) * self.record_likelihoods(sample)
        chances += TINY * stayed
        chances /= chances.sum(axis=0)
        believed = np.minimum((1 - at_level(chances, sample.level)) / _BLUR, 1) ** 2
        return (stayed + believed * (chances - stayed)).astype(np.float32)


class OutcomeModel(Protocol):
    """Mean outcomes by start, report and arm, in the outcome's own units."""

    @property
    def scale(self) -> float:
        """The spread of the logged outcomes."""

    @property
    def faking(self) -> Array:
        """For each movable column, the share of the effect's rise that movers do not gain."""

    @property
    def since(self) -> tuple[int, int]:
        """The first rounds in which untreated and treated outcomes were as they are now."""

    def shift(self, sample: Sample) -> Array:
        """Give how much higher each row's outcome was in its round than it would be now."""

    def fit(self, sample: Sample, start: Array, rng: np.random.Generator) -> Self:
        """Learn from the outcomes that have arrived, given the start posterior, (s, n)."""

    def predict(self, people: People) -> Outcomes:
        """Give the best estimate."""

    def draws(self, people: People, n_pairs: int, rng: np.random.Generator) -> list[Outcomes]:
        """Give the best estimate, and then the rest of ``Posterior.draws``."""

    def effect_interval(
        self, people: People, level: Array, confidence_level: float
    ) -> tuple[Array, Array]:
        """Bound the effect on people who did not move to their ``level``."""


class Policy(Protocol):
    """A deterministic map from people to offers."""

    @property
    def constraints(self) -> Constraints:
        """What its offers obey."""

    def offers(self, people: People) -> Array:
        """Give each person's offers, supposing that they are eligible; shape (K, n)."""
