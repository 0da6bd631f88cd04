"""Outcomes that are still pending, where how soon one arrives may depend on what it is."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge

from .._core.problem import Problem
from .._core.sample import Sample
from .._numerics.arrays import TINY, clip_features, mean_and_error, one_hot
from .._typing import Array

_FEWEST_RIPE = 200  # outcomes, against which to check other rounds
_AS_RIPE = 0.01  # a share pending this near that of the ripest rounds is as good
_CLEARLY = 2  # standard errors; few, since a round that is held back is only put off
_MOST_PENDING = 0.25  # of the outcomes, for a bare number to be of use
_MOST_ROWS, _MOST_STEPS = 50_000, 1000


@dataclass(frozen=True)
class Delay:
    """A logistic model of whether an outcome is pending, for each arm that has any such."""

    n_levels: int
    models: dict[int, LogisticRegression]

    @classmethod
    def fit(cls, sample: Sample, arms: dict[int, Array]) -> "Delay":
        """Learn from these rows of each arm."""
        parts = {arm: sample[np.flatnonzero(rows)[:_MOST_ROWS]] for arm, rows in arms.items()}
        models = {
            arm: LogisticRegression(max_iter=_MOST_STEPS).fit(_inputs(s), ~s.observed, s.weight)
            for arm, s in parts.items()
            if len(np.unique(s.observed)) == 2
        }
        return cls(sample.n_levels, models)

    def pending(self, features: Array) -> Array:
        """Give the chance of a pending outcome by arm and level; shape (2, K, n)."""
        chances = np.zeros((2, self.n_levels, features.shape[1]), np.float32)
        for arm, model in self.models.items():
            levels, slopes = np.split(model.coef_[0], [self.n_levels])
            log_odds = levels[:, None] + slopes @ clip_features(features) + model.intercept_
            chances[arm] = expit(log_odds)
        return chances

    def misleads(self, features: Array) -> bool:
        """Tell whether so much is pending that a value needs its interval beside it."""
        return bool(self.pending(features).sum(axis=0).mean() > _MOST_PENDING)


def arrival_probability(sample: Sample) -> Array:
    """Give the chance that each row's outcome is in, from its arm, level and features."""
    delay = Delay.fit(sample, {arm: sample.treatment == arm for arm in (0, 1)})
    if not delay.models:
        return np.ones(len(sample))
    everyone = sample.treatment.astype(int), sample.level, np.arange(len(sample))
    return 1 - delay.pending(sample.features)[everyone]


def unchecked_delay(sample: Sample, since: tuple[int, int], problem: Problem) -> Delay:
    """Model what is pending even in the ripest rounds. Nothing says what those outcomes are."""
    arms = _arms(sample, problem).items()
    current = {arm: rows & (sample.round >= since[arm]) for arm, rows in arms}
    return Delay.fit(sample, {arm: _ripest(sample, rows) for arm, rows in current.items()})


def without_early_outcomes(sample: Sample, problem: Problem) -> Sample:
    """Hold back what has arrived of a round, if it is not what riper rounds lead one to expect."""
    held = np.zeros(len(sample), bool)
    for rows in _arms(sample, problem).values():
        ripe = _ripest(sample, rows)
        if (rows & ~ripe & sample.observed).any():
            early = _unlike_the_ripe(sample[rows], ripe[rows])
            held |= rows & np.isin(sample.round, early)
    return replace(sample, outcome=np.where(held, np.nan, sample.outcome)) if held.any() else sample


def _arms(sample: Sample, problem: Problem) -> dict[int, Array]:
    """Mark the rows of each arm whose pending outcomes could mislead."""
    arms = () if problem.ignorable_delay else range(problem.baseline_known, 2)
    marked = {arm: sample.treatment == arm for arm in arms}
    return {arm: rows for arm, rows in marked.items() if (rows & ~sample.observed).any()}


def _ripest(sample: Sample, rows: Array) -> Array:
    """Narrow some rows to the rounds with least pending that hold enough outcomes between them."""
    sizes, arrived = (np.bincount(sample.round, rows * m) for m in (1.0, sample.observed))
    pending = 1 - arrived / np.maximum(sizes, 1)
    order = np.argsort(pending)
    last = order[np.argmax(np.cumsum(arrived[order]) >= min(_FEWEST_RIPE, arrived.sum()))]
    return rows & ((pending <= pending[last] + _AS_RIPE) & (arrived > 0))[sample.round]


def _unlike_the_ripe(arm: Sample, ripe: Array) -> list[int]:
    """List the rounds that depart, alone or together, by no more than what is pending could mend.

    A larger departure is a real change.
    """
    x, known = _inputs(arm), ripe & arm.observed
    residual = arm.outcome - Ridge().fit(x[known], arm.outcome[known], arm.weight[known]).predict(x)
    doubt, widest = mean_and_error(residual[known], arm.weight[known])[1], np.ptp(residual[known])

    def departs(rounds: list[int]) -> bool:
        rows = np.isin(arm.round, rounds)
        arrived = rows & arm.observed
        mean, error = mean_and_error(residual[arrived], arm.weight[arrived])
        mendable = widest * (arm.count(rows) / arm.count(arrived) - 1)
        return bool(_CLEARLY * np.hypot(error, doubt) + TINY < abs(mean) <= mendable)

    partial = np.unique(arm.round[~ripe & arm.observed]).tolist()
    early = [number for number in partial if departs([number])]
    rest = [number for number in partial if number not in early]
    return partial if rest and departs(rest) else early


def _inputs(sample: Sample) -> Array:
    return np.vstack([one_hot(sample.level, sample.n_levels), clip_features(sample.features)]).T
