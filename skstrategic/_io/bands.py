"""A continuous score, seen as bands."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._typing import Array, Column
from .levels import check_level_count
from .log import Log
from .table import Table, preview


@dataclass(frozen=True)
class BandColumn:
    """A score and the edges of its bands. A score on an edge belongs to the band above."""

    positions: list[int]
    edges: list[float]

    def scores(self, table: Table) -> Array:
        """Read the score, which nobody may lack."""
        scores = table.numbers(self.positions[0])
        if np.isnan(scores).any():
            raise ValueError(
                f"{table.label(self.positions[0])} is missing in row {np.isnan(scores).argmax()}, "
                "so that row has no band. Fill in the score or leave the row out."
            )
        return scores

    def read(self, table: Table) -> Array:
        """Number each row's band 0..K-1."""
        # People land exactly on edges, and float32 or a CSV file can leave them a hair below.
        edges = np.array(self.edges)
        return np.searchsorted(edges - 1e-7 * np.abs(edges), self.scores(table), side="right")

    def write(self, table: Table, level: int) -> Any:
        """Copy X with everyone at the nearest score in band ``level``."""
        low, high = [-np.inf, *self.edges, np.inf][level : level + 2]
        below_high = high - 1e-6 * max(abs(high), min(high - low, 1)) if high < np.inf else high
        return table.replaced({self.positions[0]: np.clip(self.scores(table), low, below_high)})


def band_column(table: Table, manipulable: Column | None, cutpoints: Any) -> BandColumn:
    """Check the user's edges."""
    if manipulable is None:
        raise ValueError("cutpoints= needs manipulable= to say which column holds the score.")
    edges = np.asarray(cutpoints, dtype=float)
    if edges.ndim != 1 or not len(edges) or not (np.diff([-np.inf, *edges, np.inf]) > 0).all():
        raise ValueError(f"cutpoints={cutpoints!r} must be a list of finite, increasing edges.")
    check_level_count(len(edges) + 1, "The list of bands")
    return BandColumn([table.position(manipulable, "manipulable")], edges.tolist())


def logged_bands(wanted: BandColumn, table: Table, log: Log) -> tuple[BandColumn, Array]:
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
        bunched = [(scores == edge).sum() > max(3, len(scores) / 200) for edge in edges[starts]]
        if np.isclose(edges[starts], wanted.edges)[bunched].all() or _is_coarse(scores):
            edges[starts] = wanted.edges
            return BandColumn(wanted.positions, edges.tolist()), groups
    raise ValueError(
        f"cutpoints={preview(wanted.edges)} are not among the edges in force when y was logged, "
        f"whose bands start at about {preview(low[1:].round(6))}. People bunch on the logged "
        "edges, so a log supports only those or fewer of them; pilot other edges first. If a "
        "step before the learner rescales the score, move it into preprocessor=."
    )


def _is_coarse(scores: Array) -> bool:
    """Tell whether ties come from a score with few values, rather than from bunching."""
    counts = np.unique(scores, return_counts=True)[1]
    return bool(np.median(counts) > 1)
