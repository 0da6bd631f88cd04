"""A log made ready for evaluation."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from .._core.params import check_params
from .._core.sample import Sample, shuffled
from .._estimation.incentives import fit_incentive_overlap
from .._estimation.overlap import fit_overlap
from .._estimation.value_model import ValueModel, fit_models
from .._io.adapter import as_it_sees, our_policy, try_levels
from .._io.bands import BandColumn
from .._io.log import Log
from .._io.schema import Schema, fit_schema
from .._io.table import Table, preview
from .._numerics.fitting import as_generator, new_seed, one_thread
from .._outcome.regression import check_arms
from .._typing import Array, Column
from ._estimate import Evaluator, Fold, arrival_probability

_FEWEST_ROWS = 8


@dataclass(frozen=True)
class EvaluationSample:
    """Rows in a seeded random order; ``order`` holds their positions in ``table``."""

    schema: Schema
    table: Table
    rows: Sample
    order: Array
    seed: int

    @classmethod
    def of(cls, schema: Schema, table: Table, log: Log, random_state: Any) -> "EvaluationSample":
        """Join X to its log."""
        rng, rows = as_generator(random_state, "evaluate"), schema.rows(table, log)
        order = shuffled(rows, rng)
        return cls(
            schema, table, replace(rows[order], lot=rng.random(len(rows))), order, new_seed(rng)
        )

    def offers(self, policy: Any, X: Any = None) -> Array:
        """Ask a policy for its offers at the logged levels, in the order of the rows."""
        X, ours = self.table.data if X is None else X, our_policy(policy)
        if ours is None:
            if isinstance(self.schema.column, BandColumn):
                _check_banded(policy, Table(X), self.schema.column)
            return try_levels(policy, Table(X), self.schema.column, self.rows.n_levels)[
                :, self.order
            ]
        offers = ours._offers(as_it_sees(policy, X))
        return offers[_matching(ours._schema, self.schema)][:, self.order]

    def evaluator(
        self, folds: list[Fold], untreated_outcome: float | None, since: int
    ) -> Evaluator:
        """Measure what the log supports, around models that are already fitted."""
        rng = np.random.default_rng(self.seed)
        current = self.rows[self.rows.round >= since]
        overlap = fit_overlap(self.rows, untreated_outcome is not None, rng)
        return Evaluator(
            self.rows,
            folds,
            overlap,
            fit_incentive_overlap(current, rng),
            arrival_probability(self.rows),
        )

    def cross_fitted(
        self, objective: str, untreated_outcome: float | None, n_jobs: int | None = None
    ) -> Evaluator:
        """Fit models on each half of the rows, to be used on the other."""
        check_arms(self.rows, untreated_outcome)
        if len(self.rows) < _FEWEST_ROWS or not self.rows.observed.any():
            raise ValueError(
                f"y has {len(self.rows)} rows and {self.rows.observed.sum()} known outcomes, too "
                "few to value a policy. Pass a longer log, or wait for its outcomes."
            )
        halves = [np.arange(first, len(self.rows), 2) for first in (0, 1)]
        fits = Parallel(n_jobs=n_jobs)(
            delayed(_fit)(self.rows[half], objective, untreated_outcome, self.seed + i)
            for i, half in enumerate(halves)
        )
        return self.evaluator(
            [Fold(*pair) for pair in zip(halves[::-1], fits)],
            untreated_outcome,
            max(fit.response.since for fit in fits),
        )


def read_sample(
    X: Any, y: Any, manipulable: Any, levels: Any, cutpoints: Any, cost: Any, random_state: Any
) -> EvaluationSample:
    """Read a log afresh, so that nothing a candidate policy learned enters its evaluation."""
    check_params(manipulable=manipulable, levels=levels, cutpoints=cutpoints, cost=cost)
    schema, table, log = fit_schema(X, y, manipulable, levels, cutpoints)
    return EvaluationSample.of(schema.with_costs(cost, None), table, log, random_state)


def reading(
    policies: list[Any], X: Any, manipulable: Any, levels: Any, cutpoints: Any
) -> tuple[Any, Any, Any]:
    """Fill in what the user left out about the movable column, if the policies know it."""
    known = [(policy, ours._schema) for policy in policies if (ours := our_policy(policy))]
    if not known or levels is not None or cutpoints is not None:
        return manipulable, levels, cutpoints
    policy, schema = known[0]
    if manipulable is None:
        manipulable = _passed_through(Table(X), as_it_sees(policy, X), schema.column.positions)
    if not isinstance(schema.column, BandColumn):
        return manipulable, schema.levels.labels, None
    return manipulable, None, np.unique(np.concatenate([schema.cutpoints for _, schema in known]))


def _passed_through(raw: Table, seen: Table, positions: list[int]) -> Column | None:
    """Find the column of X that reaches the policy unchanged as its movable one."""
    target = seen.columns[positions[0]][:1000].tolist()
    same = [
        j
        for j in (positions[0], *range(raw.n_columns))
        if j < raw.n_columns and raw.columns[j][:1000].tolist() == target
    ]
    return (raw.names[same[0]] if raw.names else same[0]) if same and len(positions) == 1 else None


def _check_banded(policy: Any, table: Table, column: BandColumn) -> None:
    """Refuse a policy with edges of its own, at which people would bunch."""
    scores, n_bands = column.scores(table), len(column.edges) + 1
    ends = (
        Table(table.replaced({column.positions[0]: np.full(len(scores), end)}))
        for end in (scores.min(), scores.max())
    )
    gaps = np.abs(np.subtract(*(try_levels(policy, end, column, n_bands) for end in ends))).mean(
        axis=1
    )
    if gaps.max() > 0.05:
        raise ValueError(
            f"The policy's offers vary within band {gaps.argmax()} of the edges "
            f"{preview(column.edges)}, and a log supports only its own edges. Make the policy "
            "constant on each band; a score on an edge is in the band above."
        )


def _fit(rows: Sample, objective: str, untreated_outcome: float | None, seed: int) -> ValueModel:
    with one_thread():
        return fit_models(rows, objective, untreated_outcome, np.random.default_rng(seed))


def _matching(policy: Schema, log: Schema) -> Array:
    """Give, for each of the log's levels, the policy's logged level that covers it."""
    if isinstance(policy.column, BandColumn) and isinstance(log.column, BandColumn):
        published = policy.cutpoints
        edges = np.array(log.column.edges)
        known = np.isclose(published[:, None], edges)
        if not known.any(axis=1).all():
            raise ValueError(
                f"The policy's cutpoints {preview(published)} are not among the log's, "
                f"{preview(edges)}. A log supports only its own edges or fewer of them."
            )
        return policy.firsts[np.r_[0, np.cumsum(known.any(axis=0))]]
    return policy.firsts[policy.levels.codes(log.levels.labels[log.groups], "y column 'level'")]
