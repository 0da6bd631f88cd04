"""How a latent-class logit moves between levels, at given parameters."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.utils import gen_batches

from .. import autodiff as ad
from .._core.grid import Grid
from .._core.interfaces import Pool, Response
from .._numerics.arrays import TINY, one_hot
from .._typing import Array, Traced
from ..autodiff._fused import logit_likelihood
from ._forms import saturated, slipped, stepwise

_EDGE = 1e-4  # keeps the logarithm of an offer of 0 or 1 finite
_MARKUP = 0.3  # how much dearer than fitted a move may be, if nobody was seen to make it
_HOPELESS = -30.0  # a level this much less appealing than staying is never chosen
_RANK_ERROR = 4e-5  # how closely a few mixtures of the types must span everyone's
_CELLS = 200_000  # numbers in a temporary array that still fits the processor's cache
_SMALLEST_BATCH = 256


@dataclass(frozen=True)
class LatentClassLogit(Response):
    """Each person starts at some level and pays some multiple of the cost.

    Someone at ``s`` of type ``c`` aims at ``u`` with probability proportional to
    ``exp(sharpness * (felt(offer[u], offer[s]) - rates[c] * cost[s, u]))``. ``own_sharpness``
    leaves out the blur that stands in for types between those listed.

    A habit that is None is absent. A move to an offer that is no better costs a further
    ``inertia``, a share ``myopic`` look one level ahead at a time, and each step fails with the
    chance ``failure``.
    """

    grid: Grid
    start: Traced  # (K, n)
    shares: Traced  # (n_types, n)
    cost: Traced  # (K, K, 1)
    rates: Traced  # (n_types, 1)
    sharpness: Traced
    own_sharpness: Traced
    weighting: tuple[Traced, Traced] | None = None  # Prelec's elevation and curvature
    saturation: Traced = None
    inertia: Traced = None
    myopic: Traced = None
    failure: Traced = None
    unobserved_moves: Array | bool = False

    @cached_property
    def move_cost(self) -> Array:  # type: ignore[override]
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
        weighed, rates = self._weighed(offers), self.sharpness * self.rates
        if self._plain:
            return ad.logit_mixture(self.sharpness * weighed, self.shares, self.cost, rates)
        felt = weighed - ad.reshape(weighed, (-1, 1))
        felt = felt if self.saturation is None else saturated(felt, self.saturation)
        appeal = felt
        if self.inertia is not None:
            pointless = (ad.value_of(felt) <= 0) & ~np.eye(len(self.grid), dtype=bool)[..., None]
            appeal = felt - self.inertia * pointless
        appeal = ad.clip(self.sharpness * appeal, _HOPELESS, None)
        aims = ad.logit_mixture(appeal, self.shares, self.cost, rates)
        if self.myopic is not None:  # they look along any one column
            chooser = felt, self.shares, self.cost, self.rates, self.sharpness
            first, *others = (stepwise(*chooser, line) for line in self.grid.lines)
            aims = (1 - self.myopic) * aims + self.myopic / self.grid.n_columns * sum(others, first)
        return aims if self.failure is None else slipped(aims, self.failure, self.grid)

    def reporting(self, offers: Array, level: Array) -> Traced:
        """Give the probability of reporting each person's ``level`` from each start; (s, n)."""
        if not self._plain:
            return _at_report(self.moves(offers), level)
        appeal, rates = self.sharpness * self._weighed(offers), self.sharpness * self.rates
        return logit_likelihood(appeal, self.shares, self.cost, rates, level)

    def pooled(self, members: Array) -> Pool:
        """Moves are linear in the shares, so a few mixtures of the types serve for each menu."""
        basis, weights = self._mixtures
        shares = np.tile(basis, len(members))
        stand_ins = replace(self, start=np.ones((len(self.grid), shares.shape[1])), shares=shares)
        own = np.repeat(np.eye(len(members)), len(weights), axis=1)
        return Pool(stand_ins, own, (members[:, None] * weights).reshape(shares.shape[1], -1))

    def menu_values(self, menus: Array, gain: Array, baseline: Array | None) -> Array:
        """Value every menu for every person; shape (n_menus, n).

        A menu's choices are the same for everyone of one start and type, so the sum in
        ``expected_value`` becomes a matrix product.
        """
        choices, shares = self._choices(menus)
        start = self.start[:, None].astype(np.float32)

        def total(weights: Array, table: Array) -> Array:
            left, parts = weights.reshape(-1, len(menus) ** 2), []
            for rows in gen_batches(table.shape[-1], max(_SMALLEST_BATCH, _CELLS // len(left))):
                right = np.multiply(start[..., rows], table[..., rows], dtype=np.float32)
                by_type = (left @ right.reshape(left.shape[1], -1)).reshape(*weights.shape[:2], -1)
                parts.append(np.einsum("mcn,cn->mn", by_type, shares[:, rows]))
            return np.concatenate(parts, axis=1)

        values = total(choices * menus.T[:, None, None].astype(np.float32), gain)
        return values if baseline is None else values + total(choices, baseline)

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

    @property
    def _plain(self) -> bool:
        """Whether a level appeals alike from every start, so that sums are matrix products."""
        return all(h is None for h in (self.saturation, self.inertia, self.myopic, self.failure))

    def _weighed(self, offers: Traced) -> Traced:
        """Weigh offers as people who misjudge probabilities do (Prelec, 1998)."""
        offers = offers * np.ones(1)  # in double precision
        if self.weighting is None:
            return offers
        elevation, curvature = self.weighting
        rarity = -ad.log(_EDGE + (1 - 2 * _EDGE) * offers)
        return ad.exp(-elevation * ad.exp(curvature * ad.log(rarity)))

    @cached_property
    def _mixtures(self) -> tuple[Array, Array]:
        """A few mixtures of the types, (n_types, c), and the weights that give everyone's own."""
        spread, basis = np.linalg.eigh(self.shares @ self.shares.T / self.shares.shape[1])
        basis = basis[:, spread > _RANK_ERROR**2]
        return basis, (basis.T @ self.shares).astype(np.float32)

    def _choices(self, menus: Array) -> tuple[Array, Array]:
        """Give the choices of a few mixtures of the types, (m, c, s, u), and everyone's weights."""
        (basis, weights), n_levels = self._mixtures, len(menus)
        choices = np.empty((menus.shape[1], len(weights), n_levels, n_levels), np.float32)
        size = max(1, _CELLS // 4 // choices[0].size)
        for some in gen_batches(menus.shape[1], size):
            mixtures = replace(self, shares=np.tile(basis, some.stop - some.start))
            moves = mixtures.moves(np.repeat(menus[:, some], len(weights), axis=1))
            moves += TINY  # which rounds away slow denormals
            choices[some] = np.moveaxis(moves, -1, 0).reshape(choices[some].shape)
        choices -= np.float32(TINY)
        return choices, weights


@ad.primitive
def _at_report(moves: Array, level: Array) -> tuple[Traced, ...]:
    everyone = np.arange(len(level))
    return moves[:, level, everyone], lambda g: g[:, None] * one_hot(level, len(moves))
