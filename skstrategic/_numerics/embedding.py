"""Features by their quantiles, so that heavy tails and sharp steps are as easy as bell curves."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from .._typing import Array
from .arrays import clip_features

_MOST_ROWS = 8000  # from which quantiles are taken
_SHARES = np.r_[0.001, 0.01, np.linspace(0, 1, 25)[1:-1], 0.99, 0.999]
_MOST_RAMPS, _MOST_PER_FEATURE = 120, 12
_HEIGHT = 0.25  # of a ramp, beside a feature's unit spread; taller ones invite overfitting


@dataclass(frozen=True)
class Embedding:
    """Each feature's quantiles at ``_SHARES``; shape (n_features, n_shares)."""

    quantiles: Array

    @classmethod
    def of(cls, features: Array) -> "Embedding":
        """Take the quantiles from the first rows."""
        return cls(np.quantile(features[:, :_MOST_ROWS], _SHARES, axis=1, method="lower").T)

    def normal_scores(self, features: Array) -> Array:
        """Give the point of a bell curve with the same rank; two-valued features are kept."""
        scores = clip_features(features)
        for j, table in self._score_tables.items():
            scores[j] = np.interp(features[j], *table)
        return scores

    def with_ramps(self, features: Array) -> Array:
        """Add a piecewise-linear encoding, which helps with steps (Gorishniy et al., 2022).

        Each ramp rises between two quantiles of one feature. Very many features get none.
        """
        count = min(_MOST_RAMPS // max(len(features), 1), _MOST_PER_FEATURE)
        knots = self.quantiles[:, np.linspace(1, len(_SHARES) - 2, count + 1).round().astype(int)]
        widths = np.diff(knots)
        feature, ramp = np.nonzero((widths > 0) & ((widths > 0).sum(axis=1, keepdims=True) > 1))
        out = np.empty((len(features) + len(feature), features.shape[1]), np.float32)
        out[: len(features)] = clip_features(features)
        for line, j, k in zip(out[len(features) :], feature, ramp):  # each while it is in the cache
            np.subtract(features[j], knots[j, k] + widths[j, k] / 2, out=line)
            line *= 2 * _HEIGHT / widths[j, k]
        np.clip(out[len(features) :], -_HEIGHT, _HEIGHT, out=out[len(features) :])
        return out

    @cached_property
    def _score_tables(self) -> dict[int, tuple[Array, Array]]:
        tied = (np.unique(quantiles, return_inverse=True) for quantiles in self.quantiles)
        return {
            j: (knots, ndtri(np.bincount(tie, _SHARES) / np.bincount(tie)))
            for j, (knots, tie) in enumerate(tied)
            if len(knots) > 2
        }
