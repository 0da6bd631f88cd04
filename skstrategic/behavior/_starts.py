"""The flexible part of the model of where people start.

A rigid model would leave misfit that follows the features. So do the logged offers, and the misfit
would then be read as movement.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from .. import autodiff as ad
from .._core.grid import Grid
from .._core.interfaces import LAPSE
from .._core.sample import Sample
from .._core.usual import fit_usual_offers, usual_offers
from .._numerics.embedding import Embedding
from .._numerics.network import Layers, forward, new_network, train_with_early_stopping
from .._typing import Array, Traced

_CONTROLS = 5  # the most summaries of the usual offers; smoother shapes come first
_FEWEST_ROWS = 1000
_HIDDEN, _RATE, _ALPHA = (48, 24), 0.01, 1e-3


@cache
def control_waves(grid: Grid) -> Array:
    """Give the weights on the usual offers that make each control, of about unit size."""
    return (grid.waves(_CONTROLS)[0] * 4 / len(grid)).astype(np.float32)


@dataclass(frozen=True)
class Starts:
    """Two terms for the log odds of each starting level.

    The ``usual`` offers of people with given features enter as controls, so that only the rest of
    the offers' variation speaks of movement, as in double machine learning. The ``halves`` are
    cross-fitted networks of the features; None where held-out rows saw no use for one.
    """

    grid: Grid
    embedding: Embedding
    usual: Layers | None = None
    halves: tuple[Layers | None, ...] = (None, None)

    @property
    def flexible(self) -> bool:
        """Whether the starts are more than linear."""
        return any(self.halves)

    def controls(self, features: Array) -> Array:
        """Summarise the usual offers."""
        waves = control_waves(self.grid)
        if self.usual is None:
            return np.zeros((len(waves), features.shape[1]), np.float32)
        return waves @ (usual_offers(self.usual, features) - 0.5)

    def offset(self, features: Array, fold: Array | None = None) -> Array:
        """Ask both networks about new people, and about logged ones the one that never saw them."""
        first = 0.5 if fold is None else fold < 0.5
        offset = np.zeros((len(self.grid), features.shape[1]), np.float32)
        x = self.embedding.with_ramps(features) if self.flexible else None
        for layers, share in zip(self.halves, (first, 1 - first)):
            if layers is not None:
                offset += share * forward(layers, x)
        return offset

    def with_controls(self, sample: Sample, rng: np.random.Generator) -> "Starts":
        """Learn the usual offers, unless nobody had a reason to move."""
        if not len(sample.features) or not sample.incentivised.any():
            return self
        return replace(self, usual=fit_usual_offers(sample, rng, self.usual))

    def fit(
        self, sample: Sample, linear: Array, likelihood: Array, rng: np.random.Generator
    ) -> "Starts":
        """Learn what the ``linear`` log odds miss, given each row's ``likelihood`` by start."""
        if len(sample) < _FEWEST_ROWS or not len(sample.features):
            return self
        x = self.embedding.with_ramps(sample.features)
        linear, likelihood = linear.astype(np.float32), likelihood.astype(np.float32)

        def score(offset: Traced, rows: Array) -> Traced:
            start = ad.softmax(linear.take(rows, axis=1) + offset)
            return ad.log(ad.inner(start, likelihood.take(rows, axis=1)) + LAPSE)

        def fit_half(layers: Layers | None, held_out: Array) -> Layers | None:
            layers = layers or new_network([len(x), *_HIDDEN, len(self.grid)], rng)
            return train_with_early_stopping(
                layers, score, x, sample.weight, held_out, _RATE, _ALPHA, rng
            )

        first = sample.fold < 0.5
        return replace(self, halves=tuple(map(fit_half, self.halves, (first, ~first))))
