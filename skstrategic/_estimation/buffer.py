"""A bounded memory of logged rows that keeps varied offers and favours recent rounds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._core.sample import People, Sample, shuffled
from .._io.table import preview
from .._typing import Array

MOST_ROWS = 48_000
MOST_PENDING = 250_000
_POPULATION = 8192


@dataclass(frozen=True)
class ReplayBuffer:
    """Rows, most useful first, and a ``crowd`` of recent people that stands for the population.

    Whether a row is kept depends on its offers and its age, never on its level or outcome, so
    the models fitted on it are unbiased.
    """

    rows: Sample
    population: People
    n_rounds: int
    n_seen: int

    @property
    def latest(self) -> Sample:
        """The rows of the last round."""
        return self.rows[self.rows.round == self.n_rounds - 1]

    def trimmed(self) -> "ReplayBuffer":
        """Forget the least useful rows, but not those that wait for an outcome under an id."""
        if len(self.rows) <= MOST_ROWS:
            return self
        keep = np.arange(len(self.rows)) < MOST_ROWS
        waiting = np.flatnonzero(~self.rows.observed & pd.notna(self.rows.id))
        newest = waiting[np.argsort(-self.rows.round[waiting], kind="stable")]
        keep[newest[: max(MOST_PENDING, np.sum(self.rows.round[waiting] == self.n_rounds - 1))]] = (
            True
        )
        return replace(self, rows=self.rows[keep])

    def with_cost(self, cost: float) -> "ReplayBuffer":
        """Apply today's cost of treating to everyone."""
        rows, population = self.rows, self.population
        rows = replace(rows, cost=np.full(len(rows), float(cost)))
        return replace(
            self,
            rows=rows,
            population=replace(population, cost=np.full(len(population), float(cost))),
        )

    def with_outcomes(self, ids: Array, outcome: Array) -> "ReplayBuffer":
        """Fill in or correct the outcomes of the rows with these ids."""
        if (twice := pd.Index(ids).duplicated()).any():
            raise ValueError(
                f"y column 'id' repeats {preview(ids[twice])}. Give each id one outcome."
            )
        source = pd.Index(ids).get_indexer(self.rows.id)
        counts = np.bincount(source[source >= 0], minlength=len(ids))
        if (counts > 1).any():
            raise ValueError(
                f"The ids {preview(ids[counts > 1])} each match several logged rows. Give every "
                "decision its own id."
            )
        # Once rows have been forgotten, an id without a match may well be one of them.
        if not counts.any() or (not counts.all() and self.n_seen == len(self.rows)):
            raise ValueError(
                f"y column 'id' holds {preview(ids[counts == 0])}, which no remembered row has. "
                "Log each decision with its id, and pass it to fit or partial_fit first."
            )
        arrived = (source >= 0) & ~np.isnan(outcome[source])
        return replace(
            self,
            rows=replace(self.rows, outcome=np.where(arrived, outcome[source], self.rows.outcome)),
        )


def remember(buffer: ReplayBuffer | None, batch: Sample, rng: np.random.Generator) -> ReplayBuffer:
    """Add one or more rounds. Nothing is forgotten until ``trimmed``."""
    order = shuffled(batch, rng)
    lot = np.empty(len(batch))
    lot[order] = rng.random(len(batch))
    rows = replace(batch, lot=lot, round=batch.round + (buffer.n_rounds if buffer else 0))
    population = rows.people[order[np.argsort(-rows.round[order], kind="stable")[:_POPULATION]]]
    if buffer is not None:
        rows, population = rows + buffer.rows, (population + buffer.population)[:_POPULATION]
    _check_ids(rows)
    n_seen = len(batch) + (buffer.n_seen if buffer else 0)
    return ReplayBuffer(
        rows[_most_useful_first(rows)], population, int(rows.round.max()) + 1, n_seen
    )


def _most_useful_first(rows: Sample) -> Array:
    """Order the rows as a weighted sample (Efraimidis and Spirakis, 2006) would draw them."""
    variety = 0.15 + 4 * (rows.offers * (1 - rows.offers)).mean(axis=0)
    age = rows.round.max() - rows.round
    return np.argsort(-np.log1p(-rows.lot) * (3 + age) / variety)


def _check_ids(rows: Sample) -> None:
    """A row that waits for its outcome must be the only one with its id."""
    if rows.id[0] is None or rows.observed.all():
        return
    clash = pd.Index(rows.id).duplicated(keep=False) & ~rows.observed & pd.notna(rows.id)
    if clash.any():
        raise ValueError(
            f"y column 'id' repeats {preview(rows.id[clash])}, whose outcomes are pending. Give "
            "every decision its own id, and supply late outcomes with update_outcomes, so that "
            "no row counts twice."
        )
