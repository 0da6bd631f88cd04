"""How a latent-class logit moves between levels, at given parameters."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils import gen_batches

from .. import autodiff as ad
from .._typing import Array, Traced

_EDGE = 1e-4  # keeps the logarithm of an offer of 0 or 1 finite
_MARKUP = 0.3  # how much dearer than fitted a move may be, if nobody was seen to make it
_CELLS = 200_000  # numbers in a temporary array that still fits the processor's cache


@dataclass(frozen=True)
class LatentClassLogit:
    """A ``Response``: each person starts at some level and pays some multiple of the cost.

    Someone at ``s`` of type ``c`` picks ``u`` with probability proportional to
    ``exp(sharpness * (felt(offer[u]) - rates[c] * cost[s, u]))``. ``own_sharpness`` leaves out
    the blur that stands in for types between those listed.
    """

    start: Traced  # (K, n)
    shares: Traced  # (n_types, n)
    cost: Traced  # (K, K, 1)
    rates: Traced  # (n_types, 1)
    sharpness: Traced
    own_sharpness: Traced
    elevation: Traced
    curvature: Traced
    unobserved_moves: Array | bool = False

    @property
    def move_cost(self) -> Array:
        """The cost of each move for the middle type; shape (s, u)."""
        return self.cost[..., 0]

    def __getitem__(self, rows: Array | slice) -> "LatentClassLogit":
        return replace(self, start=self.start[:, rows], shares=self.shares[:, rows])

    def smoothed(self, sharpness: float) -> "LatentClassLogit":
        """Blur choices to at most this sharpness."""
        return replace(self, sharpness=np.minimum(self.sharpness, sharpness))

    def sharpened(self) -> "LatentClassLogit":
        """Remove the blur between types."""
        return replace(self, sharpness=self.own_sharpness)

    def costlier(self) -> "LatentClassLogit":
        """Mark up the moves that nobody was seen to make."""
        return replace(self, cost=self.cost * (1 + _MARKUP * self.unobserved_moves))

    def transitions(self, offers: Traced) -> Traced:
        """Give the probability of starting at ``s`` and reporting ``u``; shape (s, u, n)."""
        friction = self.sharpness * self.cost
        moves = ad.logit_mixture(self._appeal(offers), self.shares, friction, self.rates)
        return ad.reshape(self.start, (-1, 1)) * moves

    def menu_values(self, menus: Array, gain: Array, baseline: Array | None) -> Array:
        """Value every menu for every person; shape (n_menus, n).

        A menu's choices are the same for everyone of one start and type, so the sum in
        ``expected_value`` becomes a matrix product.
        """
        choices = self._choices(menus)
        terms = [(choices * menus.T[:, None, None].astype(np.float32), gain)]
        terms += [] if baseline is None else [(choices, baseline)]
        left = np.concatenate([c.reshape(-1, len(menus) ** 2) for c, _ in terms], axis=1)
        right = np.concatenate([self.start[:, None] * t for _, t in terms], dtype=np.float32)
        right, shares, parts = right.reshape(left.shape[1], -1), self.shares.astype(np.float32), []
        for rows in gen_batches(right.shape[1], max(64, _CELLS // len(left))):
            by_type = (left @ right[:, rows]).reshape(menus.shape[1], len(shares), -1)
            parts.append(np.einsum("mcn,cn->mn", by_type, shares[:, rows]))
        return np.concatenate(parts, axis=1)

    def totals_by_report(self, menus: Array, table: Array) -> Array:
        """Sum ``transitions * table`` over starts, for every menu; shape (u, n_menus, n)."""
        choices = np.moveaxis(self._choices(menus), -1, 0).reshape(*menus.shape, -1)
        by_start = (self.start[:, None] * table).swapaxes(0, 1).astype(np.float32)
        shares, parts = self.shares.astype(np.float32)[:, None], []
        for rows in gen_batches(table.shape[-1], max(64, _CELLS // choices[:, 0].size)):
            right = shares[..., rows] * by_start[:, None, :, rows]
            parts.append(choices @ right.reshape(len(menus), choices.shape[-1], -1))
        return np.concatenate(parts, axis=2)

    def _appeal(self, offers: Traced) -> Traced:
        """Weigh offers as people who misjudge probabilities do (Prelec, 1998)."""
        rarity = -ad.log(_EDGE + (1 - 2 * _EDGE) * offers * np.ones(1))
        return self.sharpness * ad.exp(-self.elevation * ad.exp(self.curvature * ad.log(rarity)))

    def _choices(self, menus: Array) -> Array:
        """Give the choice of each type facing each menu; shape (n_menus, n_types, s, u)."""
        friction = self.sharpness * self.rates[..., None] * self.move_cost
        utility = (self._appeal(menus).T[:, None, None] - friction).astype(np.float32)
        # With the levels first, the softmax runs along long contiguous axes.
        utility = np.ascontiguousarray(np.moveaxis(utility, -1, 0))
        return np.moveaxis(ad.softmax(np.maximum(utility, utility.max(axis=0) - 30)), 0, -1)
