"""What every published offer must obey."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array


@dataclass(frozen=True)
class Constraints:
    """Constraints on offers. ``groups`` numbers the logged levels that must share an offer."""

    groups: Array
    monotone: bool = False
    binary: bool = False
    max_treated: float | None = None

    def project(self, offers: Array) -> Array:
        """Move offers of shape (K, n) to nearby ones that obey the rules on their shape."""
        offers = np.clip(offers, 0, 1)
        if self.groups[-1] + 1 < len(self.groups):
            sums = np.add.reduceat(offers, self.firsts)
            offers = (sums / np.bincount(self.groups)[:, None])[self.groups]
        if self.monotone:
            offers = (np.maximum.accumulate(offers) + np.minimum.accumulate(offers[::-1])[::-1]) / 2
        return (offers > 0.5).astype(float) if self.binary else offers

    @property
    def firsts(self) -> Array:
        """The first logged level of each group."""
        return np.flatnonzero(np.diff(self.groups, prepend=-1))

    def random_offers(self, n: int, rng: np.random.Generator) -> Array:
        """Draw offers that teach: mostly far apart, and half the time rising with the level."""
        offers = rng.beta(0.6, 0.6, (self.groups[-1] + 1, n))
        rising = rng.random(n) < (1 if self.monotone else 0.5)
        offers[:, rising] = np.sort(offers[:, rising], axis=0)
        return self.project(offers[self.groups])

    def blend(self, offers: Array, others: Array, weight: Array) -> Array:
        """Move each person's offers part of the way to others; all or none of it if yes-or-no."""
        weight = (weight > 0.5).astype(float) if self.binary else np.minimum(weight, 1)
        return np.minimum((1 - weight) * offers + weight * others, 1)
