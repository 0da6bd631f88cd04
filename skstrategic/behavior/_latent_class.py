"""How a mixture of logit choosers moves between levels, at given parameters."""

from dataclasses import dataclass, replace

import numpy as np

from .. import autodiff as ad
from .._typing import Array, Traced

_EDGE = 1e-4  # keeps the logarithm of an offer of 0 or 1 finite


@dataclass(frozen=True)
class LatentClassLogit:
    """People who each start at some level and pay some multiple of the cost of moving.

    Someone at ``s`` of type ``c`` picks ``u`` with probability proportional to
    ``exp(sharpness * (felt(offer[u]) - rates[c] * cost[s, u]))``.
    """

    start: Traced  # (K, n)
    shares: Traced  # (n_types, n)
    cost: Traced  # (K, K, 1)
    rates: Traced  # (n_types, 1)
    sharpness: Traced
    elevation: Traced
    curvature: Traced

    def __getitem__(self, rows: Array | slice) -> "LatentClassLogit":
        return replace(self, start=self.start[:, rows], shares=self.shares[:, rows])

    def softened(self, most: float) -> "LatentClassLogit":
        """Blur the choices, because a sharp response has no gradient to follow."""
        return replace(self, sharpness=np.minimum(self.sharpness, most))

    def appeal(self, offers: Traced) -> Traced:
        """Weigh offers as people who misjudge probabilities do (Prelec, 1998)."""
        rarity = -ad.log(_EDGE + (1 - 2 * _EDGE) * offers * np.ones(1))
        return self.sharpness * ad.exp(-self.elevation * ad.exp(self.curvature * ad.log(rarity)))

    def transitions(self, offers: Traced) -> Traced:
        """Give the probability of starting at ``s`` and reporting ``u``; shape (s, u, n)."""
        moves = ad.logit_mixture(
            self.appeal(offers), self.shares, self.sharpness * self.cost, self.rates
        )
        return ad.reshape(self.start, (-1, 1)) * moves

    def choices(self, menus: Array) -> Array:
        """Give the choice of each type facing each menu; shape (n_menus, n_types, s, u)."""
        friction = self.sharpness * self.rates[..., None] * self.cost[..., 0]
        utility = (self.appeal(menus).T[:, None, None] - friction).astype(np.float32)
        # With the levels first, the softmax runs along long contiguous axes.
        utility = np.ascontiguousarray(np.moveaxis(utility, -1, 0))
        return np.moveaxis(ad.softmax(np.maximum(utility, utility.max(axis=0) - 30)), 0, -1)
