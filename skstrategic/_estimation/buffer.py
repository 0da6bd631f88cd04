"""A bounded replay buffer of logged rows that keeps varied offers and favours recent rounds."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._core.constraints import Constraints
from .._core.interfaces import Policy
from .._core.sample import People, Sample
from .._io.table import preview
from .._numerics.arrays import resampled
from .._typing import Array
from .logging_policy import with_published

MOST_ROWS = 80_000
MOST_PENDING = 250_000
_POPULATION = 8192
_LEAST_VARIETY = 0.15  # the priority of offers that are all 0 or 1, beside 1.15 for coin flips
_OFF_POLICY = 8  # added for offers that departed from the policy, which teach the most
_HALF_AGE = 3  # the rounds after which a row's priority has halved


@dataclass(frozen=True)
class ReplayBuffer:
    """A ``sample``, most useful rows first, and a target ``population`` of recent people.

    Whether a row is kept depends on its offers and its age, never on its level or outcome, so
    the models fitted on it are unbiased. The people of the population count equally.
    ``policies`` were in force in the last few rounds, the latest first.
    """

    sample: Sample
    population: People
    n_rounds: int
    n_seen: int
    policies: list[Policy]

    @property
    def latest(self) -> Sample:
        """The rows of the last round."""
        return self.sample[self.sample.round == self.n_rounds - 1]

    def round(self, number: int, most: int) -> Sample:
        """Give some rows of a round, picked by lot and not by how useful they are."""
        rows = np.flatnonzero(self.sample.round == number)
        return self.sample[rows[np.argsort(self.sample.lot[rows])[:most]]]

    def trimmed(self) -> "ReplayBuffer":
        """Forget the least useful rows, but not those that wait for an outcome under an id."""
        sample = self.sample
        keep = np.arange(len(sample)) < MOST_ROWS
        pending = np.flatnonzero(~sample.observed)
        waiting = pending[pd.notna(sample.id[pending])]
        newest = waiting[np.argsort(-sample.round[waiting], kind="stable")]
        room = max(MOST_PENDING, np.sum(sample.round[waiting] == self.n_rounds - 1))
        keep[newest[:room]] = True
        return replace(self, sample=sample[keep].detached())

    def with_outcomes(self, ids: Array, outcome: Array) -> "ReplayBuffer":
        """Fill in or correct the outcomes of the rows with these ids."""
        if (twice := pd.Index(ids).duplicated()).any():
            raise ValueError(
                f"y column 'id' repeats {preview(ids[twice])}. Give each id one outcome."
            )
        source = pd.Index(ids).get_indexer(self.sample.id)
        counts = np.bincount(source[source >= 0], minlength=len(ids))
        if (counts > 1).any():
            raise ValueError(
                f"The ids {preview(ids[counts > 1])} each match several logged rows. Give every "
                "decision its own id."
            )
        # Once rows have been forgotten, an id without a match may well be one of them.
        if not counts.any() or (not counts.all() and self.n_seen == len(self.sample)):
            raise ValueError(
                f"y column 'id' holds {preview(ids[counts == 0])}, which no remembered row has. "
                "Log each decision with its id, and pass it to fit or partial_fit first."
            )
        arrived = (source >= 0) & ~np.isnan(outcome[source])
        outcome = np.where(arrived, outcome[source], self.sample.outcome)
        return replace(self, sample=replace(self.sample, outcome=outcome))


def remember(
    buffer: ReplayBuffer | None,
    batch: Sample,
    ours: Policy | None,
    constraints: Constraints,
    rng: np.random.Generator,
) -> ReplayBuffer:
    """Add one or more rounds, perhaps played under ``ours``. Only ``trimmed`` forgets."""
    sample, order = batch.with_lots(rng)
    earlier = buffer.policies if buffer else []
    sample, policies = with_published(sample[order], ours, earlier, constraints, rng)
    sample = replace(sample, round=sample.round + (buffer.n_rounds if buffer else 0))
    recent = np.argsort(-sample.round, kind="stable")[: 4 * _POPULATION]
    population = sample.people[_representative(sample, recent, rng)].detached()
    if buffer is not None:
        sample, population = sample + buffer.sample, population + buffer.population
    _check_ids(sample)
    return ReplayBuffer(
        sample[most_useful_first(sample)],
        population[:_POPULATION].detached(),
        int(sample.round.max()) + 1,
        len(batch) + (buffer.n_seen if buffer else 0),
        policies,
    )


def _representative(sample: Sample, rows: Array, rng: np.random.Generator) -> Array:
    """Draw the newest of these rows by their weights."""
    drawn = rows[resampled(sample.weight[rows], len(rows) + _POPULATION, rng)]
    return drawn[np.argsort(-sample.round[drawn], kind="stable")[:_POPULATION]]


def most_useful_first(sample: Sample) -> Array:
    """Order the rows as a weighted sample (Efraimidis and Spirakis, 2006) would draw them."""
    variety = _LEAST_VARIETY + 4 * (sample.offers * (1 - sample.offers)).mean(axis=0)
    variety += _OFF_POLICY * sample.off_policy
    age = sample.round.max() - sample.round
    return np.argsort(-np.log1p(-sample.lot) * (_HALF_AGE + age) / variety)


def _check_ids(sample: Sample) -> None:
    """A row that waits for its outcome must be the only one with its id."""
    if sample.id[0] is None or sample.observed.all():
        return
    clash = pd.Index(sample.id).duplicated(keep=False) & ~sample.observed & pd.notna(sample.id)
    if clash.any():
        raise ValueError(
            f"y column 'id' repeats {preview(sample.id[clash])}, whose outcomes are pending. Give "
            "every decision its own id, and supply late outcomes with update_outcomes, so that "
            "no row counts twice."
        )
