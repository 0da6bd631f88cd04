"""A published policy: a function from fixed features to an offer at every level."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from .._core.constraints import Constraints
from .._io.encoder import clip_features
from .._numerics.network import Layers, forward
from .._typing import Array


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

    def stripe(self, x: Array) -> Array:
        """Number each person's group."""
        return np.floor(self.direction @ x + self.phase).astype(int) % len(self.weights)

    def applied(self, offers: Array, stripe: Array, constraints: Constraints) -> Array:
        """Vary the offers of people in these groups."""
        others = np.minimum(self.offers.take(stripe, axis=1) + self.stretch[stripe] * offers, 1)
        return constraints.blend(offers, others, self.weights[stripe])


@dataclass(frozen=True)
class Policy:
    """A network that picks one of a few ``menus`` of offers or, without menus, writes its own.

    ``scale`` lowers every offer, to meet a cap on the share treated. ``pilot_share`` is how
    many of the random offers in a pilot the cap leaves room for.
    """

    constraints: Constraints
    layers: Layers
    menus: Array | None = None
    stripes: Stripes | None = None
    scale: float = 1.0
    pilot_share: float = 1.0

    def picks(self, features: Array) -> Array:
        """Number each person's menu."""
        return forward(self.layers, clip_features(features)).argmax(axis=0)

    def offers(self, features: Array) -> Array:
        """Give each person's offers; shape (K, n)."""
        x = clip_features(features).astype(float)
        scores = forward(self.layers, x)
        if self.menus is None:
            offers = self.constraints.project(expit(scores))
        else:
            offers = self.menus.take(scores.argmax(axis=0), axis=1)
        if self.stripes is not None:
            offers = self.stripes.applied(offers, self.stripes.stripe(x), self.constraints)
        return self.scale * offers
