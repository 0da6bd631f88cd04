"""A network policy as it is published: with its exploration, and within its cap."""

from dataclasses import dataclass

import numpy as np

from .._core.constraints import Constraints
from .._core.sample import People
from .._numerics.arrays import clip_features
from .._typing import Array
from .network import LogitPolicy, MenuPolicy


@dataclass(frozen=True)
class Stripes:
    """Exploration that is the same every time the policy is asked.

    Thin stripes across the features sort people into groups as good as at random. Each group's
    offers are blended, by its ``weights``, with a column of ``offers`` plus ``stretch`` times
    their own: so either with random offers, or with lower or higher ones of the same shape.
    """

    direction: Array
    phase: float
    offers: Array
    stretch: Array
    weights: Array

    def stripe(self, people: People) -> Array:
        """Number each person's group."""
        position = self.direction @ clip_features(people.features).astype(float) + self.phase
        return np.floor(position).astype(int) % len(self.weights)

    def applied(self, offers: Array, stripe: Array, constraints: Constraints) -> Array:
        """Vary the offers of people in these groups."""
        others = np.minimum(self.offers.take(stripe, axis=1) + self.stretch[stripe] * offers, 1)
        return constraints.blend(offers, others, self.weights[stripe])


@dataclass(frozen=True)
class PublishedPolicy:
    """``scale`` lowers every offer of the ``core``, to meet a cap on the share treated.

    ``pilot_share`` is how many of the random offers in a pilot the cap leaves room for.
    """

    core: MenuPolicy | LogitPolicy
    stripes: Stripes | None = None
    scale: float = 1.0
    pilot_share: float = 1.0

    @property
    def constraints(self) -> Constraints:
        """What the offers obey."""
        return self.core.constraints

    def offers(self, people: People) -> Array:
        """Give each person's offers; shape (K, n)."""
        offers = self.core.offers(people)
        if self.stripes is not None:
            offers = self.stripes.applied(offers, self.stripes.stripe(people), self.constraints)
        return self.scale * offers
