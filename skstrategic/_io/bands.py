"""A continuous score, seen as bands."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._numerics.arrays import TINY
from .._typing import Array, Column
from .levels import Levels, check_level_count
from .log import Log
from .plausibility import is_wild
from .table import Table, preview

_NOISE = 1e-12  # relative to an edge: arithmetic may leave someone who is on it this far below
_TAIL, _TAILS_BEYOND = 0.1, 5  # a score this many tails' lengths beyond all those seen is a code
_SURE_ROWS = 3000  # with fewer, the tails are longer than they look
_CODE_RATIO = 2  # a score of all nines is a code, if it lies this many times beyond the rest
_STEP = 1e-6  # below an edge, relative to it, where nobody shows what scores there can be
_BUNCH, _BUNCH_SHARE = 3, 0.005  # more rows than both on one score are bunched there


@dataclass(frozen=True)
class BandColumn:
    """A score and the edges of its bands. A score on an edge belongs to the band above.

    ``groups`` numbers the policy's band for each. Nobody has a score outside the ``span``.
    """

    positions: list[int]
    edges: list[float]
    groups: Array
    span: tuple[float, float] = (-np.inf, np.inf)

    @property
    def levels(self) -> Levels:
        """The policy's bands."""
        return Levels(range(self.groups[-1] + 1))

    @property
    def cutpoints(self) -> Array:
        """The edges between the policy's bands."""
        return np.array(self.edges)[np.diff(self.groups) > 0]

    def scores(self, table: Table, optional: Array | bool = False) -> Array:
        """Read the score; NaN for an ``optional`` row that has none."""
        scores = table.numbers(self.positions[0])
        known = (scores >= self.span[0]) & (scores <= self.span[1])
        if not (fine := known | optional).all():
            raise _no_score(table.label(self.positions[0]), scores, fine.argmin())
        return np.where(known, scores, np.nan)

    def read(self, table: Table, optional: Array | bool = False) -> Array:
        """Number each row's band 0..K-1; an ``optional`` row may lack one, and gets -1."""
        scores, edges = self.scores(table, optional), np.array(self.edges)
        band = np.searchsorted(edges - _NOISE * np.abs(edges), scores, side="right")
        # People land exactly on edges, and float32 leaves them a hair below one such as 0.7.
        short = edges.astype(np.float32)
        band += np.isin(scores, short[(short < edges - _NOISE * np.abs(edges)) & (edges % 1 > 0)])
        return np.where(np.isnan(scores), -1, band)

    def ends(self, table: Table, level: int) -> tuple[float, float]:
        """Give the least and greatest score in a band, as far as possible ones that people have."""
        scores = self.scores(table)
        if len(seen := scores[self.read(table) == level]):
            return seen.min(), seen.max()
        low, high = [-np.inf, *self.edges, np.inf][level : level + 2]
        if not (scores % 1).any() and np.ceil(low) < high:
            return np.ceil(low), np.ceil(high) - 1
        return low, high - _STEP * max(abs(high), min(high - low, 1)) if high < np.inf else high

    def cells(self, table: Table, level: int | None = None) -> dict[int, Array]:
        """Give everyone's nearest score in band ``level``, or else the top edge."""
        if level is None:
            return {self.positions[0]: np.full(table.n_rows, self.edges[-1])}
        return {self.positions[0]: np.clip(self.scores(table), *self.ends(table, level))}


def band_column(table: Table, manipulable: Column | None, cutpoints: Any) -> BandColumn:
    """Check the user's edges."""
    if manipulable is None:
        raise ValueError("cutpoints= needs manipulable= to say which column holds the score.")
    edges = np.asarray(cutpoints, dtype=float)
    if edges.ndim != 1 or not len(edges) or not (np.diff([-np.inf, *edges, np.inf]) > 0).all():
        raise ValueError(f"cutpoints={cutpoints!r} must be a list of finite, increasing edges.")
    check_level_count(len(edges) + 1, "The list of bands")
    position = table.position(manipulable, "manipulable")
    if (wild := is_wild(scores := table.numbers(position), edges, _CODE_RATIO)).any():
        raise _no_score(table.label(position), scores, wild.argmax())
    return BandColumn([position], edges.tolist(), np.arange(len(edges) + 1))


def logged_bands(wanted: BandColumn, table: Table, log: Log) -> BandColumn:
    """Recover the log's own bands, and the wanted band that each one lies in.

    People bunch on the edges that were in force, so a log says nothing about any other edge.
    """
    scores, band, n_logged = wanted.scores(table), wanted.read(table), len(log.levels)
    seen = np.unique(log.level)
    low, high = (np.array([f(scores[log.level == k]) for k in seen]) for f in (np.min, np.max))
    if (high[:-1] >= low[1:]).any():
        raise ValueError(
            f"X and y are out of step: y's 'level' is not a banding of "
            f"{table.label(wanted.positions[0])}. Sort, filter and shuffle them together."
        )
    groups = np.arange(n_logged)
    if n_logged != len(wanted.edges) + 1:
        groups[:] = 0
        groups[log.level] = band
        groups = np.maximum.accumulate(groups)
    edges = np.interp(np.arange(1, n_logged), seen, low)
    starts = np.flatnonzero(np.diff(groups))
    if (groups[log.level] == band).all() and len(starts) == len(wanted.edges):
        crowd = max(_BUNCH, _BUNCH_SHARE * len(scores))
        bunched = [(scores == edge).sum() > crowd for edge in edges[starts]]
        if np.isclose(edges[starts], wanted.edges)[bunched].all() or _is_coarse(scores):
            edges[starts] = wanted.edges
            return BandColumn(wanted.positions, edges.tolist(), groups, _span(np.r_[scores, edges]))
    raise ValueError(
        f"cutpoints={preview(wanted.edges)} are not among the edges in force when y was logged, "
        f"whose bands start at about {preview(low[1:].round(6))}. People bunch on the logged "
        "edges, so a log supports only those or fewer of them; pilot other edges first. If a "
        "step before the learner rescales the score, move it into preprocessor=."
    )


def _no_score(label: str, scores: Array, row: Any) -> ValueError:
    fault = "is missing" if np.isnan(scores[row]) else f"is {scores[row]:g}, far beyond all others,"
    return ValueError(
        f"{label} {fault} in row {row}, so that row has no band. Give its real score, leave the "
        "row out, or to make offers mark it with ineligible=."
    )


def _span(scores: Array) -> tuple[float, float]:
    """Bound the scores that there can be, loosely under a long tail, and by round numbers."""
    least, low, middle, high, most = np.quantile(np.unique(scores), [0, _TAIL, 0.5, 1 - _TAIL, 1])
    tails, bulk = np.array([low - least, most - high]), (high - low) or 1
    halves = np.array([middle - low, high - middle]) + TINY
    stretch = np.max([tails / bulk, halves / halves.min()], axis=0)
    margins = _TAILS_BEYOND * tails * stretch**2
    margins = np.maximum(margins, bulk / 2) * max(_SURE_ROWS / len(scores), 1) ** 0.5
    unit = 10 ** np.floor(np.log10(margins.min()) - 1)
    ends = np.array([least - margins[0], most + margins[1]]) // unit * unit
    return float(ends[0]), float(ends[1])


def _is_coarse(scores: Array) -> bool:
    """Tell whether ties come from a score with few values, rather than from bunching."""
    counts = np.unique(scores, return_counts=True)[1]
    return bool(np.median(counts) > 1)
