"""A bounded replay buffer of logged rows that keeps varied offers and favours recent rounds."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from .._core.constraints import Constraints
from .._core.interfaces import Policy
from .._core.sample import People, Sample
from .._io.draws import hashed
from .._io.table import preview
from .._numerics.arrays import resampled
from .._typing import Array
from .logging_policy import copy_policy, with_published

MOST_ROWS = 80_000
MOST_PENDING = 250_000
_MOST_FORGOTTEN = 2_000_000  # ids, at 8 bytes each
_WAITING = 0.01  # of a round, pending under an id, for it to be kept whole
_POPULATION, _FEWEST_PEOPLE = 8192, 512
_LEAST_VARIETY = 0.15  # the priority of offers that are all 0 or 1, beside 1.15 for coin flips
_OFF_POLICY = 8  # added for offers that departed from the policy, which teach the most
_HALF_AGE = 3  # the rounds after which a row's priority has halved


@dataclass(frozen=True)
class ReplayBuffer:
    """A ``sample``, most useful rows first, and a target ``population`` of recent people.

    Whether a row is kept depends on its offers and its age, never on its level or outcome, so
    the models fitted on it are unbiased. The people of the population count equally.
    ``policies`` were in force in the last few rounds, the latest first. The ids of ``forgotten``
    rows are kept as hashes, to tell them from mistyped ones.
    """

    sample: Sample
    population: People
    n_rounds: int
    n_seen: int
    policies: list[Policy]
    forgotten: Array

    @property
    def latest(self) -> Sample:
        """The rows of the last round."""
        return self.sample[self.sample.round == self.n_rounds - 1]

    def round(self, number: int, most: int) -> Sample:
        """Give some rows of a round, picked by lot and not by how useful they are."""
        rows = np.flatnonzero(self.sample.round == number)
        return self.sample[rows[np.argsort(self.sample.lot[rows])[:most]]]

    def trimmed(self) -> "ReplayBuffer":
        """Forget the least useful rows, but not the rounds that wait for outcomes under an id.

        To keep just the rows that wait would be to favour the outcomes that come late.
        """
        sample = self.sample
        if len(sample) <= MOST_ROWS:
            return replace(self, sample=sample.detached())
        keep, pending = np.arange(len(sample)) < MOST_ROWS, ~sample.observed
        pending[pending] = pd.notna(sample.id[pending])
        waits = np.bincount(sample.round, pending) > _WAITING * np.bincount(sample.round)
        waiting = np.flatnonzero(waits[sample.round])
        newest = waiting[np.argsort(-sample.round[waiting], kind="stable")]
        keep[newest[: max(MOST_PENDING, np.sum(sample.round[waiting] == self.n_rounds - 1))]] = True
        forgotten, ids = self.forgotten, sample.id[~keep]
        if len(ids := ids[pd.notna(ids)]):
            forgotten = np.concatenate([hashed(ids), forgotten])[:_MOST_FORGOTTEN]
        return replace(self, sample=sample[keep].detached(), forgotten=forgotten)

    def encoded(
        self, encode: Callable[[People], Array], constraints: Constraints, rng: np.random.Generator
    ) -> "ReplayBuffer":
        """Give everyone new features. Policies read the old ones, so the last is copied.

        Only the newest people have all of them, so the others leave the target population.
        """
        sample = replace(self.sample, features=encode(self.sample))
        people = self.population[: max(len(self.latest), _FEWEST_PEOPLE)]
        population = replace(people, features=encode(people)).detached()
        new = replace(self, sample=sample, population=population)
        rows = constraints.eligible_or_all(new.round(self.n_rounds - 1, 2 * _POPULATION))
        incumbent = copy_policy(replace(rows, offers=rows.published[0]), constraints, rng)
        return replace(new, policies=[incumbent])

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
        unmatched = ids[counts == 0]
        if len(unknown := unmatched[~pd.Index(hashed(unmatched)).isin(self.forgotten)]):
            raise ValueError(
                f"y column 'id' holds {preview(unknown)}, which no remembered row has. Log each "
                "decision with its id, and pass it to fit or partial_fit first."
            )
        outcome = np.append(outcome, np.nan)[source]
        outcome = np.where(np.isnan(outcome), self.sample.outcome, outcome)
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
        buffer.forgotten if buffer else np.zeros(0, np.uint64),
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
