"""A log made ready for evaluation."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv
from sklearn.utils.parallel import Parallel, delayed

from .._core.interfaces import OutcomeModel, ResponseModel
from .._core.sample import Sample
from .._estimation.buffer import most_useful_first
from .._estimation.delay import arrival_probability, unchecked_delay, without_early_outcomes
from .._estimation.incentives import fit_incentive_overlap
from .._estimation.logging_policy import with_published
from .._estimation.models import ModelChoice, check_arms
from .._estimation.overlap import fit_overlap
from .._estimation.value_model import ValueModel
from .._io.adapter import as_it_sees, ask_model, our_policy, try_levels
from .._io.bands import BandColumn
from .._io.log import Log
from .._io.manipulable import LevelColumn
from .._io.records import check_costs
from .._io.schema import Schema, fit_schema
from .._io.table import Table, preview
from .._numerics.fitting import as_generator, new_seed, one_thread
from .._typing import Array
from ._estimate import Evaluator, Fold
from ._options import Options

_FEWEST_ROWS = 8
_SAME_OFFER = 0.05  # a mean difference within a band that gives people no reason to move
_FEWEST_PIECES = 2000  # a row that weighs more than one such part of the log is split up


@dataclass(frozen=True)
class EvaluationSample:
    """A log in a seeded random order; ``order`` holds its rows' positions in ``table``.

    ``kept`` marks the rows of the user's X that are in that table.
    """

    schema: Schema
    table: Table
    sample: Sample
    order: Array
    kept: Array
    seed: int

    @classmethod
    def of(cls, schema: Schema, table: Table, log: Log, random_state: Any) -> "EvaluationSample":
        """Join X to its log, in rows light enough for every fold to be like the others."""
        rng = as_generator(random_state, "evaluate")
        sample, order = schema.sample(table, log).with_lots(rng)
        most = _FEWEST_PIECES * sample.weight / sample.count()
        pieces = np.clip(np.minimum(sample.weight, most), 1, None).astype(int)
        if pieces.max() > 1:
            order = rng.permutation(np.repeat(order, pieces[order]))
            sample = replace(sample, weight=sample.weight / pieces)
        sample = sample[order]
        apart = (pieces[order] > 1) & (sample.person == 0)
        sample = replace(sample, fold=np.where(apart, rng.random(len(order)), sample.fold))
        with one_thread():
            sample = with_published(sample, None, [], schema.movable.free, rng)[0]
        return cls(schema, table, sample, order, log.kept, new_seed(rng))

    @classmethod
    def read(
        cls, X: Any, y: Any, options: Options, sample_weight: Any = None
    ) -> "EvaluationSample":
        """Read a log afresh, so that nothing a candidate policy learned enters its evaluation."""
        column = options.manipulable, options.levels, options.cutpoints
        read = cls.of(*fit_schema(X, y, *column, None, sample_weight), options.random_state)
        check_costs(read.sample, problem := options.problem(read.schema))
        return replace(read, sample=without_early_outcomes(read.sample, problem))

    def offers(self, policy: Any) -> Array:
        """Ask a policy for its offers at the logged levels, in the order of the sample."""
        X, movable = self.table.data, self.schema.movable
        if (ours := our_policy(policy)) is not None:
            offers = ours._offers(as_it_sees(policy, X))[matching(ours._schema, self.schema)]
            return offers[:, self.order]
        for column in movable.columns:
            if isinstance(column, BandColumn):
                _check_banded(policy, Table(X), column)
        return try_levels(policy, Table(X), movable)[:, self.order]

    def folds(self, cv: Any) -> list[tuple[Array, Array]]:
        """Give pairs of positions in the sample, to fit on and to estimate on."""
        if isinstance(cv, Integral | None):
            group = pd.factorize(self.sample.fold)[0]  # in the sample's own random order
            parts = check_cv(2 if cv is None else cv).split(np.arange(group.max() + 1))
            return [(_among(group, train), _among(group, test)) for train, test in parts]
        source = np.flatnonzero(self.kept)[self.order]
        splits = check_cv(cv).split(np.arange(len(self.kept)))
        folds = [(_among(source, train), _among(source, test)) for train, test in splits]
        tested = np.concatenate([np.zeros(0, int), *(test for _, test in folds)])
        apart = all(len(train) and not np.isin(train, test).any() for train, test in folds)
        if not apart or not np.array_equal(np.sort(tested), np.arange(len(source))):
            raise ValueError(
                "cv must put every row in exactly one test set, and fit on other rows. Pass a "
                "number of folds, or a splitter such as KFold."
            )
        return [(train, test) for train, test in folds if len(test)]

    def evaluator(self, folds: list[Fold], model: ValueModel) -> Evaluator:
        """Measure what the log supports, since the last changes that ``model`` found."""
        sample, rng = self.sample, np.random.default_rng(self.seed)
        overlap = fit_overlap(sample, model.outcome.since, model.problem, rng)
        tried = fit_incentive_overlap(sample[sample.round >= model.response.since], rng)
        delay = unchecked_delay(sample, model.outcome.since, model.problem)
        return Evaluator(sample, folds, overlap, tried, delay, arrival_probability(sample))

    def response(self, choice: ModelChoice) -> tuple[ResponseModel, Array]:
        """Fit the response, which cross-fits its own flexible part; also infer the starts."""
        rows = self.sample[most_useful_first(self.sample)]
        response = choice.response(rows).fit(rows, np.random.default_rng(self.seed))
        return response, response.start_posterior(self.sample)

    def cross_fitted(self, options: Options) -> Evaluator:
        """Fit the outcome model on all folds but one, to be used on that one."""
        sample, problem = self.sample, options.problem(self.schema)
        check_arms(sample, problem)
        if len(np.unique(sample.fold)) < _FEWEST_ROWS or not sample.observed.any():
            raise ValueError(
                f"y has {len(sample)} rows and {sample.observed.sum()} known outcomes, too few to "
                "value a policy, or of too few people. Pass a longer log, or wait for its outcomes."
            )
        choice = ModelChoice.of(self.schema, options.behavior_model, options.cate_estimator)
        training, tests = zip(*self.folds(options.cv))
        response, start = self.response(choice)
        outcomes = Parallel(n_jobs=options.n_jobs)(
            delayed(_fit)(choice.outcome(sample, problem), sample[at], start[:, at], self.seed + i)
            for i, at in enumerate(training)
        )
        models = [ValueModel.of(problem, response, outcome, sample) for outcome in outcomes]
        latest = max(models, key=lambda model: model.outcome.since)
        return self.evaluator([Fold(*pair) for pair in zip(tests, models)], latest)


def _among(labels: Array, wanted: Array) -> Array:
    return np.flatnonzero(np.isin(labels, wanted))


def _check_banded(policy: Any, table: Table, column: BandColumn) -> None:
    """Refuse a policy with edges of its own, at which people would bunch."""

    def ask(score: float) -> Array:
        return ask_model(policy, table.replaced({at: np.full(table.n_rows, score)}), table.n_rows)

    at, bands = column.positions[0], range(len(column.edges) + 1)
    ends = np.array([column.ends(table, band) for band in bands])
    ends = np.where(np.isfinite(ends), ends, ends[:, ::-1])
    gaps = np.array([np.abs(ask(low) - ask(high)).mean() for low, high in ends])
    if gaps.max() > _SAME_OFFER:
        raise ValueError(
            f"The policy's offers vary within band {gaps.argmax()} of the edges "
            f"{preview(column.edges)}, and a log supports only its own edges. Make the policy "
            "constant on each band; a score on an edge is in the band above."
        )


def _fit(model: OutcomeModel, sample: Sample, start: Array, seed: int) -> OutcomeModel:
    with one_thread():
        return model.fit(sample, start, np.random.default_rng(seed))


def matching(policy: Schema, log: Schema) -> Array:
    """Give, for each of the log's levels, the policy's logged level that covers it."""
    ours, theirs = policy.movable, log.movable
    if len(ours.columns) != len(theirs.columns):
        raise ValueError(
            f"The policy has {len(ours.columns)} movable columns, but the log has offers for "
            f"{len(theirs.columns)}. Log it with the same manipulable=."
        )
    each = zip(map(_covering, ours.columns, theirs.columns), theirs.grid.coordinates)
    return policy.firsts[np.ravel_multi_index(tuple(own[at] for own, at in each), ours.free.shape)]


def _covering(policy: LevelColumn | BandColumn, log: LevelColumn | BandColumn) -> Array:
    """Give, for each of a column's logged levels, the policy's level."""
    if not (isinstance(policy, BandColumn) and isinstance(log, BandColumn)):
        return policy.levels.codes(log.levels.labels[log.groups], "y column 'level'")
    known = np.isclose(policy.cutpoints[:, None], log.edges)
    if not known.any(axis=1).all():
        raise ValueError(
            f"The policy's cutpoints {preview(policy.cutpoints)} are not among the log's, "
            f"{preview(log.edges)}. A log supports only its own edges or fewer of them."
        )
    return np.r_[0, np.cumsum(known.any(axis=0))]
