"""Single-number scores, for scikit-learn's searches and cross-validation."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._core.params import check_params
from .._core.sample import Sample, fingerprint
from .._estimation.value_model import ValueModel
from .._io.log import log_table
from .._numerics.fitting import one_thread
from .._outcome.regression import check_arms, fit_effects
from .._typing import Array, Column
from ..behavior._response import fit_response
from ._estimate import Evaluator, Fold, arrival_probability
from ._permuted import level_restored
from ._sample import EvaluationSample, read_sample, reading

_MOST_UNSUPPORTED = 0.5
_CACHED_FOLDS = 32


class PolicyScorer:
    """A scikit-learn scorer that grades every candidate with one evaluator.

    Its response model is fitted once on the pooled log, so a fold may be a single round, which
    could not identify a response on its own. Its effect model is fitted for each fold on all
    other rows, and then corrected with the fold's own outcomes.

    Parameters
    ----------
    X : array-like or dataframe of shape (n_samples, n_features)
        Everyone in the pooled log, as the search will be given them.
    y : dataframe
        The pooled log.
    manipulable : str or int, default=None
        As in :func:`policy_value`.
    levels : list, default=None
        As in :func:`policy_value`.
    cutpoints : list of float, default=None
        As in :func:`policy_value`.
    cost : float or str, default=0.0
        As in :func:`policy_value`.
    objective : {"effect", "outcome"}, default="effect"
        As in :func:`policy_value`.
    untreated_outcome : float, default=None
        As in :func:`policy_value`.
    random_state : int, RandomState or Generator, default=0
        Seeds the models.

    Examples
    --------
    >>> from sklearn.model_selection import cross_val_score
    >>> from skstrategic import PolicyScorer, StrategicPolicyLearner
    >>> from skstrategic.simulation import make_coupon
    >>> X, y = make_coupon().deploy("pilot", 3000, random_state=0)
    >>> learner = StrategicPolicyLearner(random_state=0)
    >>> cross_val_score(learner, X, y, scoring=PolicyScorer(X, y), cv=2).shape
    (2,)
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        manipulable: Column | None = None,
        levels: Any = None,
        cutpoints: Any = None,
        cost: float | str = 0.0,
        objective: str = "effect",
        untreated_outcome: float | None = None,
        random_state: Any = 0,
    ) -> None:
        check_params(objective=objective, untreated_outcome=untreated_outcome)
        pool = read_sample(X, y, manipulable, levels, cutpoints, cost, random_state)
        check_arms(pool.rows, untreated_outcome)
        with one_thread():
            self._response = fit_response(pool.rows, None, np.random.default_rng(pool.seed))
            self._pool = replace(pool, rows=self._response.with_origins(pool.rows))
            self._evaluator = self._pool.evaluator([], untreated_outcome, self._response.since)
        self._objective, self._untreated_outcome = objective, untreated_outcome
        self._models: dict[bytes, ValueModel] = {}

    def __call__(self, estimator: Any, X: Any, y: Any) -> float:
        """Estimate a policy's value on one fold.

        Parameters
        ----------
        estimator : object
            A fitted policy.
        X : array-like or dataframe of shape (n_samples, n_features)
            The fold's people.
        y : dataframe
            The fold's log.

        Returns
        -------
        float
            The value per person after the response.
        """
        schema, known = self._pool.schema, self._pool.rows
        table, log = schema.read_log(schema.table(X), y)
        fold = EvaluationSample.of(schema, level_restored(schema, table, log, y), log, 0)
        source = _find(fold.rows, known)
        if (source >= 0).all():
            # The evaluator keeps the true features, even where the candidate saw shuffled ones.
            rows = replace(known[source], outcome=fold.rows.outcome)
            arrival = self._evaluator.arrival[source]
        else:
            rows = replace(fold.rows, round=np.full(len(source), known.round.max()))
            arrival = arrival_probability(rows)
        # The fold is left out of the effect model; by halves, if too little would remain.
        step = 1 if np.sum(source >= 0) < 0.7 * len(known) else 2
        parts = [np.arange(first, len(rows), step) for first in range(step)]
        with one_thread():
            folds = [Fold(part, self._without(source[part])) for part in parts]
            evaluator = replace(self._evaluator, rows=rows, arrival=arrival, folds=folds)
            return _sure_value(
                evaluator, fold.offers(estimator), "Add a pilot; see offers(explore=)."
            )

    def _without(self, positions: Array) -> ValueModel:
        excluded = np.isin(np.arange(len(self._pool.rows)), positions)
        name = np.packbits(excluded).tobytes()
        if name not in self._models:
            rng = np.random.default_rng(self._pool.seed)
            effects = fit_effects(self._pool.rows[~excluded], rng, None, self._untreated_outcome)
            recent = dict(list(self._models.items())[1 - _CACHED_FOLDS :])
            models = ValueModel.of(self._response, effects, self._objective, self._pool.rows)
            self._models = recent | {name: models}
        return self._models[name]


def score(learner: Any, X: Any, y: Any) -> float:
    """Value a learner's policy on a log, with its own cost and objective."""
    table, schema, params = learner._table(X), learner._schema, learner.get_params(deep=False)
    table, log = schema.read_log(table, y)
    X, y = (
        level_restored(schema, table, log, y).data,
        log_table(y).take(np.flatnonzero(log.filled)).data,
    )
    pool = read_sample(X, y, *reading([learner], X, None, None, None), params["cost"], 0)
    with one_thread():
        evaluator = pool.cross_fitted(
            params.get("objective", "effect"), params["untreated_outcome"]
        )
        advice = (
            "Score with a PolicyScorer built on the pooled log, or see policy_value's interval."
        )
        return _sure_value(evaluator, pool.offers(learner), advice)


def _sure_value(evaluator: Evaluator, offers: Array, advice: str) -> float:
    """A bare number cannot carry a wide interval, so refuse where the log cannot tell."""
    estimate, found = evaluator.estimate(offers, with_errors=False)
    if found.unsupported > _MOST_UNSUPPORTED:
        raise ValueError(
            f"This log cannot tell what the policy is worth: for {found.unsupported:.0%} of people "
            f"it does something that the log never tried. {advice}"
        )
    return estimate.value


def _find(rows: Sample, known: Sample) -> Array:
    """Give each row's position among the known ones, or -1, allowing X or outcomes to differ."""
    for fields in (("features", "outcome"), ("outcome",), ("features",)):
        theirs, ours = (_identities(each, fields) for each in (known, rows))
        if "features" in fields or theirs.get_level_values(1).max() == 0:
            source = theirs.get_indexer(ours)
            if (source >= 0).all():
                break
    return source


def _identities(rows: Sample, fields: tuple[str, ...]) -> pd.MultiIndex:
    """Name rows by their content, numbering those that are alike."""
    extra = (np.nan_to_num(getattr(rows, field)) for field in fields)
    content = pd.Series(fingerprint(rows.offers, rows.level, rows.treatment, *extra))
    return pd.MultiIndex.from_arrays([content, content.groupby(content).cumcount()])
