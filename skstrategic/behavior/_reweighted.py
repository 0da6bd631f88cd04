"""A response whose reports come from one model, and whose starts from another."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from sklearn.utils import gen_batches

from .._core.interfaces import LAPSE
from .._numerics.arrays import take
from .._typing import Array, Traced
from ._latent_class import LatentClassLogit

_PAIRS = 8192  # of a menu and a person, put to the report model at a time
_SMALLEST_BATCH = 128  # people, since each batch works out the menus' choices again


class ReportModel(Protocol):
    """Gives P(report | offers, features)."""

    @property
    def sees_people(self) -> bool:
        """Whether anything but the offers matters."""

    @property
    def slow(self) -> bool:
        """Whether it takes too long to be asked about every menu for many people."""

    def __call__(self, offers: Traced, features: Array, logit: Traced) -> Traced:
        """Give the probabilities, (u, n), perhaps by adjusting the ``logit``'s."""


@dataclass(frozen=True)
class Reweighted:
    """A ``Response``: P(start, report) = ``reports``(report) * ``logit``(start | report).

    Where the logit expects nobody, those who come are a cross-section of everyone.
    """

    logit: LatentClassLogit
    reports: ReportModel
    features: Array

    @property
    def start(self) -> Array:
        """The probability of starting at each level; shape (K, n)."""
        return self.logit.start

    @property
    def move_cost(self) -> Array:
        """The logit's cost of each move; shape (s, u)."""
        return self.logit.move_cost

    @property
    def slow(self) -> bool:
        """Whether the report model is."""
        return self.reports.slow

    def __getitem__(self, rows: Array | slice) -> "Reweighted":
        return Reweighted(self.logit[rows], self.reports, take(self.features, rows))

    def smoothed(self, sharpness: float) -> "Reweighted":
        """Blur the logit."""
        return replace(self, logit=self.logit.smoothed(sharpness))

    def sharpened(self) -> "Reweighted":
        """Sharpen the logit."""
        return replace(self, logit=self.logit.sharpened())

    def costlier(self) -> "Reweighted":
        """Mark up the logit's costs."""
        return replace(self, logit=self.logit.costlier())

    def transitions(self, offers: Traced) -> Traced:
        """Give the probability of starting at ``s`` and reporting ``u``; shape (s, u, n)."""
        joint = self.logit.transitions(offers) + LAPSE * self.start[:, None]
        reported = joint.sum(axis=0)
        return joint * (self.reports(offers, self.features, reported) / reported)

    def menu_values(self, menus: Array, gain: Array, baseline: Array | None) -> Array:
        """Value every menu for every person; shape (n_menus, n)."""
        size = max(_PAIRS // menus.shape[1], 1) if self.reports.sees_people else gain.shape[-1]
        parts = []
        for rows in gen_batches(gain.shape[-1], max(size, _SMALLEST_BATCH)):
            some = self[rows]
            reported = some._totals(menus, np.ones_like(gain[..., rows]))
            worth = menus[..., None] * some._totals(menus, gain[..., rows])
            worth += 0 if baseline is None else some._totals(menus, baseline[..., rows])
            parts.append((worth * some._menu_reports(menus, reported) / reported).sum(axis=0))
        return np.concatenate(parts, axis=1)

    def _totals(self, menus: Array, table: Array) -> Array:
        lapses = LAPSE * np.einsum("sn,sun->un", self.start, table)[:, None]
        return self.logit.totals_by_report(menus, table) + lapses.astype(np.float32)

    def _menu_reports(self, menus: Array, reported: Array) -> Array:
        if not self.reports.sees_people:
            return self.reports(menus, self.features, None)[..., None]
        offers = np.repeat(menus.astype(np.float32), reported.shape[2], axis=1)
        features = np.tile(self.features, menus.shape[1])
        return self.reports(offers, features, reported.reshape(offers.shape)).reshape(
            reported.shape
        )
