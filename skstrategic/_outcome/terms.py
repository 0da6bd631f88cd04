"""The terms of the linear outcome model: their priors, their regressors and what they predict."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._core.grid import Grid
from .._numerics.arrays import at_level, one_hot
from .._numerics.gaussian import Group
from .._typing import Array

AGES = np.array([1, 2, 3, 4, 6, 8, 11, 15, 20, 30])  # in rounds, at which outcomes may step
CARRIED = {"fall slopes": "ramp slopes", "starts": "levels", "start bends": "bends"}
_MOST_LEVEL_SLOPES = 300
_MOST_KINKED = 30  # features; each then gets a linear spline with these knots
_KNOTS = np.array([-1, 0, 1], np.float32)
_CELL = 0.3  # the size of a combination's own term, beside that of a level of one column


@dataclass(frozen=True)
class Terms:
    """The layout for some features, of which those ``interacting`` may change a column's slope."""

    grid: Grid
    n_features: int
    interacting: Array

    @cached_property
    def priors(self) -> dict[str, Group]:
        """Each term's prior spread, in standard deviations of the outcome.

        Main terms are vague. The finer a term, the nearer to 0 it starts, and data widen it.
        """
        n_features, n_columns, n_shapes = self.n_features, self.grid.n_columns, len(self._shapes)
        n_slopes, n_own = n_columns * len(self.interacting), len(self.grid) * n_features
        return {
            "mean": Group(1, 3.0),
            "slopes": Group(n_features, 0.3, adaptive=True),
            "kinks": Group(len(_KNOTS) * self._n_kinked, 0.02, adaptive=True),
            "ramp": Group(n_columns, 2.0),
            "ramp slopes": Group(n_slopes, 0.1, adaptive=True),
            "levels": Group(n_shapes, 0.3, adaptive=True),
            "level slopes": Group(n_own * (n_own <= _MOST_LEVEL_SLOPES), 0.05, adaptive=True),
            "bends": Group(2, 0.05, adaptive=True),
            "fall": Group(n_columns, 10.0),
            "fall slopes": Group(n_slopes, 0.005, adaptive=True),
            "starts": Group(n_shapes, 0.03),
            "start bends": Group(2 * n_columns, 0.005),
            "moved": Group(1, 0.03),
            # Those who move for a small offer may be other people than those who need a large one.
            "selection": Group(1, 0.03, adaptive=True),
            # This soaks up what the model misses and the offers follow, so that the effect is
            # measured against the randomisation alone. Each part has its own, or misfit among the
            # treated would be charged to the baseline and credited to the effect.
            "propensity": Group(1 + n_columns + len(self.interacting), 0.02, adaptive=True),
            # A random walk, or a trend would be credited to the levels that spread with it.
            "rounds": Group(len(AGES), 0.02, adaptive=True),
        }

    def design(
        self, x: Array, level: Array, start: Array, propensity: Array, age: Array, bends: Array
    ) -> list[Array]:
        """Build each term's regressors, in the order of ``priors``. ``bends`` is (2, K, n)."""
        ones, here = np.ones((1, len(level))), one_hot(level, len(start))
        height, some, starts = self.grid.ramps[:, level], x[self.interacting], start - here
        fall, moved = self.grid.ramps @ starts, 1 - at_level(start, level)[None]
        own = _products(here, x) if self.priors["level slopes"].size else x[:0]
        start_bends = np.einsum("bkn,dkn->dbn", bends, self.grid.parts @ starts)
        return [
            *(ones, x, self._kinks(x), height, _products(height, some)),
            *(self._shapes[:, level], own, np.einsum("bkn,kn->bn", bends, here)),
            *(fall, _products(fall, some), self._shapes @ starts, np.vstack(start_bends), moved),
            moved * (propensity - 0.5),
            (propensity - 0.5) * np.concatenate([ones, height, some]),
            age >= AGES[:, None],
        ]

    def means(self, theta: dict[str, Array], x: Array, bends: Array) -> tuple[Array, Array]:
        """Give a ``MeanOutcome``'s two tables, (m, K, n), for m rows of coefficients."""
        n_rows, ramps = len(theta["mean"]), self.grid.ramps.T

        def along_ramps(name: str) -> Array:
            slopes = theta[f"{name} slopes"].reshape(n_rows, self.grid.n_columns, -1)
            return ramps @ (theta[name][..., None] + slopes @ x[self.interacting])

        everywhere = theta["mean"] + theta["slopes"] @ x
        everywhere += theta["kinks"] @ self._kinks(x)
        by_level = theta["levels"] @ self._shapes
        non_mover = along_ramps("ramp") + everywhere[:, None] + by_level[..., None]
        if theta["level slopes"].size:
            own = theta["level slopes"].reshape(-1, len(x)) @ x
            non_mover += own.reshape(non_mover.shape)
        start_effect = along_ramps("fall") + (theta["starts"] @ self._shapes)[..., None]
        if theta["bends"].any():
            non_mover += np.tensordot(theta["bends"], bends, 1)
            by_column = (self.grid.parts[:, None] @ bends).reshape(-1, *bends.shape[1:])
            start_effect += np.tensordot(theta["start bends"], by_column, 1)
        return non_mover, start_effect

    def at_propensity(self, theta: dict[str, Array], propensity: float) -> dict[str, Array]:
        """Fold the terms that vary with the propensity into the others."""
        excess, slopes = propensity - 0.5, theta["slopes"].copy()
        mean, ramp, some = np.split(excess * theta["propensity"], [1, 1 + self.grid.n_columns], 1)
        slopes[:, self.interacting] += some
        added = {"mean": mean, "ramp": ramp, "moved": excess * theta["selection"]}
        return theta | {"slopes": slopes} | {name: theta[name] + x for name, x in added.items()}

    def carried(self, name: str, shares: Array, whole: Array) -> Array:
        """Give the coefficients of a ``CARRIED`` term, if each column's share is faked."""
        if name == "start bends":
            return np.outer(shares, whole).ravel()
        if name == "fall slopes":
            return np.repeat(shares, len(self.interacting)) * whole
        cells = np.full(len(whole) - sum(self.grid.shape), shares.mean())
        return np.r_[np.repeat(shares, self.grid.shape), cells] * whole

    @cached_property
    def _shapes(self) -> Array:
        """Indicators of each column's levels, and with several columns of each combination."""
        own = list(map(one_hot, self.grid.coordinates, self.grid.shape))
        return np.vstack([*own, _CELL * np.eye(len(self.grid))] if len(own) > 1 else own)

    @property
    def _n_kinked(self) -> int:
        return self.n_features if self.n_features <= _MOST_KINKED else 0

    def _kinks(self, x: Array) -> Array:
        return np.abs(x[: self._n_kinked] - _KNOTS[:, None, None]).reshape(-1, x.shape[1])


def _products(first: Array, second: Array) -> Array:
    return (first[:, None] * second).reshape(-1, first.shape[1])
