"""Single-number scores, for scikit-learn's searches and cross-validation."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from .._core.interfaces import OutcomeModel
from .._core.params import check_params
from .._core.sample import Sample
from .._estimation.delay import arrival_probability, unchecked_delay
from .._estimation.models import ModelChoice, check_arms
from .._estimation.value_model import ValueModel
from .._io.log import log_table
from .._io.records import check_costs
from .._numerics.fitting import one_thread
from .._typing import Array, Columns
from ._alignment import AlignedRows, identities
from ._estimate import Evaluator, Fold
from ._options import Options
from ._sample import EvaluationSample

_MOST_UNSUPPORTED = 0.5
_MOST_LEFT_OUT = 0.7  # of the pooled log; a larger fold is cross-fitted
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
    manipulable : str, int or list of them, default=None
        As in :func:`policy_value`.
    levels : list, default=None
        As in :func:`policy_value`.
    cutpoints : list, default=None
        As in :func:`policy_value`.
    cost : float or str, default=None
        As in :func:`policy_value`: None takes each candidate's own.
    objective : {"effect", "outcome"}, default=None
        As in :func:`policy_value`: None takes each candidate's own.
    untreated_outcome : float, default=None
        The outcome of everyone untreated, if it is known.
    ignorable_delay : bool, default=False
        As in :func:`policy_value`.
    cate_estimator : EconML estimator, default=None
        As in :func:`policy_value`.
    behavior_model : classifier, default=None
        As in :func:`policy_value`.
    cv : int, splitter or iterable, default=2
        How the rows to be scored are cross-fitted when they are most of the pooled log.
    confidence_level : float, default=None
        Score by the lower end of an interval with this coverage, which favours policies that
        the log can vouch for. None scores by the estimate.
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
        manipulable: Columns | None = None,
        levels: Any = None,
        cutpoints: Any = None,
        cost: float | str | None = None,
        objective: str | None = None,
        untreated_outcome: float | None = None,
        ignorable_delay: bool = False,
        cate_estimator: Any = None,
        behavior_model: Any = None,
        cv: Any = 2,
        confidence_level: float | None = None,
        random_state: Any = 0,
    ) -> None:
        column, task = (manipulable, levels, cutpoints), (cost, objective, untreated_outcome)
        models = cate_estimator, behavior_model
        options = Options(*column, *task, ignorable_delay, *models, cv, random_state)
        if confidence_level is not None:
            check_params(confidence_level=confidence_level)
        log = EvaluationSample.read(X, y, options)
        sample, self._problem = log.sample, options.problem(log.schema)
        check_arms(sample, self._problem)
        self._choice = ModelChoice.of(log.schema, behavior_model, cate_estimator)
        self._log, self._options, self._confidence_level = log, options, confidence_level
        self._outcomes: dict[bytes, OutcomeModel] = {}
        self._aligned = AlignedRows()
        with one_thread():
            self._response, self._start = log.response(self._choice)
            model = ValueModel.of(self._problem, self._response, self._without(np.zeros(0)), sample)
            self._evaluator = log.evaluator([], model)

    def __call__(self, estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Estimate a policy's value on one fold.

        Parameters
        ----------
        estimator : object
            A fitted policy.
        X : array-like or dataframe of shape (n_samples, n_features)
            The fold's people.
        y : dataframe
            The fold's log.
        sample_weight : array-like of shape (n_samples,), default=None
            Fills the log's column of that name.

        Returns
        -------
        float
            The value per person after the response.
        """
        schema, known = self._log.schema, self._log.sample
        table, log = schema.read_log(schema.table(X), y, sample_weight)
        with one_thread():
            table = self._aligned.recognised(schema, table, log)
            fold = EvaluationSample.of(schema, table, log, 0)
            problem = self._options.with_task_of([estimator], X).problem(schema)
            problem = replace(problem, untreated_outcome=self._problem.untreated_outcome)
            check_costs(fold.sample, problem)
            source = _find(fold.sample, known)
            parts = [np.arange(len(source))]
            if np.sum(source >= 0) >= _MOST_LEFT_OUT * len(known):
                parts = [test for _, test in fold.folds(self._options.cv)]
            folds = [
                Fold(
                    part, ValueModel.of(problem, self._response, self._without(source[part]), known)
                )
                for part in parts
            ]
            evaluator = replace(self._evaluator_of(fold.sample, source), folds=folds)
            advice = "Add a pilot; see offers(explore=)."
            return _sure_value(evaluator, fold.offers(estimator), self._confidence_level, advice)

    def _evaluator_of(self, fold: Sample, source: Array) -> Evaluator:
        """Keep the true features, even where the candidate saw shuffled ones."""
        known = self._log.sample
        if (source >= 0).all():
            outcome = np.where(known.observed[source], fold.outcome, np.nan)
            sample = replace(known[source], outcome=outcome, weight=fold.weight)
            return replace(self._evaluator, sample=sample, arrival=self._evaluator.arrival[source])
        sample = replace(fold, round=np.full(len(fold), known.round.max()))
        delay, arrival = unchecked_delay(sample, (0, 0), self._problem), arrival_probability(sample)
        return replace(self._evaluator, sample=sample, delay=delay, arrival=arrival)

    def _without(self, positions: Array) -> OutcomeModel:
        """Fit the outcome model on the pooled log's other rows."""
        known = self._log.sample
        others = ~np.isin(np.arange(len(known)), positions)
        if (name := np.packbits(others).tobytes()) not in self._outcomes:
            model, rng = self._choice.outcome(known, self._problem), self._log.seed
            model = model.fit(known[others], self._start[:, others], np.random.default_rng(rng))
            self._outcomes = dict(list(self._outcomes.items())[1 - _CACHED_FOLDS :]) | {name: model}
        return self._outcomes[name]


def score(learner: Any, X: Any, y: Any, sample_weight: Any) -> float:
    """Value a learner's policy on a log, with its own cost and objective."""
    table = learner._table(X)
    table, log = learner._schema.read_log(table, y, sample_weight)
    X = learner._aligned.recognised(learner._schema, table, log).data
    y = log_table(y).take(np.flatnonzero(log.kept)).data
    options = Options().with_task_of([learner], X).with_column_of([learner], X)
    read = EvaluationSample.read(X, y, options, log.weight)
    advice = "Score with a PolicyScorer built on the pooled log, or see policy_value's interval."
    with one_thread():
        return _sure_value(read.cross_fitted(options), read.offers(learner), None, advice)


def _sure_value(evaluator: Evaluator, offers: Array, level: float | None, advice: str) -> float:
    """Give a lower bound at ``level``, or else the estimate where the log can tell."""
    estimate, found = evaluator.estimate(offers, with_errors=level is not None)
    if level is not None:
        return estimate.interval(level)[0]
    if evaluator.delay.misleads(evaluator.sample.features):
        raise ValueError(
            "Too many outcomes are pending, even in the ripest rounds, and the first to arrive may "
            "be unlike the rest. Wait, see policy_value's interval, or if delay says nothing of "
            "an outcome, pass ignorable_delay=True."
        )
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
    extra = (np.nan_to_num(getattr(rows, field)) for field in fields)
    return identities(rows.offers, rows.level, rows.treatment, *extra)
