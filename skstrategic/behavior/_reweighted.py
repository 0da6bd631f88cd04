"""A response whose reports come from one model, and whose starts from another."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
from sklearn.utils import gen_batches

from .._core.interfaces import LAPSE, Response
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
class Reweighted(Response):
    """P(start, report) = ``reports``(report) * ``logit``(start | report).

    Where the logit expects nobody, those who come are a cross-section of everyone.
    """

    logit: LatentClassLogit
    reports: ReportModel
    features: Array

    def __post_init__(self) -> None:
        vars(self).update(
            start=self.logit.start, move_cost=self.logit.move_cost, slow=self.reports.slow
        )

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
        return self._reweighted(offers, partial(self.reports, offers, self.features))

    def assigned(self, menus: Traced, members: Array) -> Traced:
        """Ask a report model that sees only the offers once for each menu."""
        if self.reports.sees_people:
            return self.transitions(menus @ members)
        reports = self.reports(menus, self.features, None) @ members
        return self._reweighted(menus @ members, lambda reported: reports)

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

    def _reweighted(self, offers: Traced, reports: Callable[[Traced], Traced]) -> Traced:
        joint = self.logit.transitions(offers) + LAPSE * self.start[:, None]
        reported = joint.sum(axis=0)
        return joint * (reports(reported) / reported)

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
