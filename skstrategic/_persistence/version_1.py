"""What only version-1 files do, kept so that they give the probabilities that they always gave."""

from dataclasses import dataclass

import numpy as np

from .._core.constraints import Constraints
from .._core.interfaces import Policy
from .._core.sample import People
from .._numerics.arrays import clip_features
from .._typing import Array
from .fields import Field

_FARTHEST_STRIPE = 1e9  # keeps a stripe's number within an integer


class MidrangeConstraints(Constraints):
    """Makes offers monotone by the mean of their running maximum and minimum."""

    def _rising(self, offers: Array, sizes: Array) -> Array:
        return (np.maximum.accumulate(offers) + np.minimum.accumulate(offers[::-1])[::-1]) / 2


@dataclass(frozen=True)
class StripedPolicy:
    """A policy with its exploration built in.

    Thin stripes across the features sort people into groups. Each group's offers are blended, by
    its ``weights``, with a column of ``others`` plus ``stretch`` times their own.
    """

    core: Policy
    direction: Array
    phase: float
    others: Array
    stretch: Array
    weights: Array

    @property
    def constraints(self) -> Constraints:
        """What the offers obey."""
        return self.core.constraints

    def offers(self, people: People) -> Array:
        """Give each person's offers; shape (K, n)."""
        position = self.direction @ clip_features(people.features).astype(float) + self.phase
        stripe = np.floor(position).astype(int) % len(self.weights)
        offers = self.core.offers(people)
        others = np.minimum(self.others.take(stripe, axis=1) + self.stretch[stripe] * offers, 1)
        weight = (self.weights > 0.5 if self.constraints.binary else self.weights)[stripe] * 1.0
        return np.minimum((1 - weight) * offers + weight * others, 1)


def read_stripes(field: Field, core: Policy, n_features: int) -> StripedPolicy:
    """Read the ``variation`` of a policy."""
    field.part("Variation")
    weights = field["weights"].array((None,), 0, 1)
    field["weights"].require(len(weights), "at least one stripe")
    return StripedPolicy(
        core,
        field["direction"].array((n_features,), -_FARTHEST_STRIPE, _FARTHEST_STRIPE),
        field["phase"].number(-_FARTHEST_STRIPE, _FARTHEST_STRIPE),
        field["offers"].array((len(core.constraints.groups), len(weights)), 0, 1),
        field["stretch"].array(weights.shape, 0),
        weights,
    )
