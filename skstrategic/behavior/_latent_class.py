"""How a latent-class logit moves between levels, at given parameters."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils import gen_batches

from .. import autodiff as ad
from .._numerics.arrays import TINY
from .._typing import Array, Traced
from ._forms import saturated, slipped, stepwise

_EDGE = 1e-4  # keeps the logarithm of an offer of 0 or 1 finite
_MARKUP = 0.3  # how much dearer than fitted a move may be, if nobody was seen to make it
_HOPELESS = -30.0  # a level this much less appealing than staying is never chosen
_LEAST_COST = 1e-6  # keeps a step's reward per unit of cost finite
_RANK_ERROR = 4e-5  # how closely a few mixtures of the types must span everyone's
_CELLS = 200_000  # numbers in a temporary array that still fits the processor's cache
_SMALLEST_BATCH = 64


@dataclass(frozen=True)
class LatentClassLogit:
    """A ``Response``: each person starts at some level and pays some multiple of the cost.

    Someone at ``s`` of type ``c`` aims at ``u`` with probability proportional to
    ``exp(sharpness * (felt(offer[u], offer[s]) - rates[c] * cost[s, u]))``. A share ``myopic``
    instead look one level ahead at a time, and each step fails with the chance ``failure``.
    ``own_sharpness`` leaves out the blur that stands in for types between those listed.
    """

    start: Traced  # (K, n)
    shares: Traced  # (n_types, n)
    cost: Traced  # (K, K, 1)
    rates: Traced  # (n_types, 1)
    sharpness: Traced
    own_sharpness: Traced
    elevation: Traced
    curvature: Traced
    saturation: Traced
    myopic: Traced
    failure: Traced
    unobserved_moves: Array | bool = False
    slow = False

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
        return ad.reshape(self.start, (-1, 1)) * self.moves(offers)

    def moves(self, offers: Traced) -> Traced:
        """Give the probability of reporting ``u`` from the start ``s``; it is linear in shares."""
        weighed = self._weighed(offers)
        felt = saturated(weighed - ad.reshape(weighed, (-1, 1)), self.saturation)
        appeal = ad.clip(self.sharpness * felt, _HOPELESS, None)
        best = ad.logit_mixture(appeal, self.shares, self.sharpness * self.cost, self.rates)
        cost = _single_steps(self.cost) + _LEAST_COST
        blur = 1 / (self.sharpness * (cost.sum(axis=0) / cost.shape[0]))
        walked = stepwise(_single_steps(felt), self.shares, cost, self.rates, blur)
        return slipped(best + self.myopic * (walked - best), self.failure)

    def menu_values(self, menus: Array, gain: Array, baseline: Array | None) -> Array:
        """Value every menu for every person; shape (n_menus, n).

        A menu's choices are the same for everyone of one start and type, so the sum in
        ``expected_value`` becomes a matrix product.
        """
        choices, shares = self._choices(menus)
        terms = [(choices * menus.T[:, None, None].astype(np.float32), gain)]
        terms += [] if baseline is None else [(choices, baseline)]
        left = np.concatenate([c.reshape(-1, len(menus) ** 2) for c, _ in terms], axis=1)
        right = np.concatenate([self.start[:, None] * t for _, t in terms], dtype=np.float32)
        right, parts = right.reshape(left.shape[1], -1), []
        for rows in gen_batches(right.shape[1], max(_SMALLEST_BATCH, _CELLS // len(left))):
            by_type = (left @ right[:, rows]).reshape(menus.shape[1], len(shares), -1)
            parts.append(np.einsum("mcn,cn->mn", by_type, shares[:, rows]))
        return np.concatenate(parts, axis=1)

    def totals_by_report(self, menus: Array, table: Array) -> Array:
        """Sum ``transitions * table`` over starts, for every menu; shape (u, n_menus, n)."""
        choices, shares = self._choices(menus)
        choices = np.moveaxis(choices, -1, 0).reshape(*menus.shape, -1)
        by_start = (self.start[:, None] * table).swapaxes(0, 1).astype(np.float32)
        shares, parts = shares[:, None], []
        for rows in gen_batches(
            table.shape[-1], max(_SMALLEST_BATCH, _CELLS // choices[:, 0].size)
        ):
            right = shares[..., rows] * by_start[:, None, :, rows]
            parts.append(choices @ right.reshape(len(menus), choices.shape[-1], -1))
        return np.concatenate(parts, axis=2)

    def _weighed(self, offers: Traced) -> Traced:
        """Weigh offers as people who misjudge probabilities do (Prelec, 1998)."""
        rarity = -ad.log(_EDGE + (1 - 2 * _EDGE) * offers * np.ones(1))
        return ad.exp(-self.elevation * ad.exp(self.curvature * ad.log(rarity)))

    def _choices(self, menus: Array) -> tuple[Array, Array]:
        """Give the choices of a few mixtures of the types, (m, c, s, u), and everyone's weights."""
        spread, basis = np.linalg.eigh(self.shares @ self.shares.T / self.shares.shape[1])
        basis = basis[:, spread > _RANK_ERROR**2]
        mixtures = replace(self, shares=np.tile(basis, menus.shape[1]))
        moves = mixtures.moves(np.repeat(menus, basis.shape[1], axis=1))
        moves = np.moveaxis(moves, -1, 0).reshape(menus.shape[1], -1, len(menus), len(menus))
        rounded = (moves + TINY).astype(np.float32) - np.float32(TINY)  # no slow denormals
        return rounded, (basis.T @ self.shares).astype(np.float32)


def _single_steps(table: Traced) -> Traced:
    """Pick from a table by start and end the moves one level up, and then those one level down."""
    low = np.arange(table.shape[0] - 1)
    return _pick(table, np.r_[low, low + 1], np.r_[low + 1, low])


@ad.primitive
def _pick(table: Array, starts: Array, ends: Array) -> tuple[Traced, ...]:
    def spread(g: Array) -> Array:
        full = np.zeros((*table.shape[:2], g.shape[-1]))
        full[starts, ends] = g
        return full

    return table[starts, ends], spread
