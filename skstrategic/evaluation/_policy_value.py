"""Estimate what policies are worth once people respond."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .._core.params import check_params
from .._numerics.fitting import one_thread
from .._typing import Columns
from ._estimate import Diagnostics, Estimate
from ._options import Options
from ._sample import EvaluationSample


@dataclass(frozen=True)
class PolicyValue:
    """The result of :func:`policy_value`.

    Attributes
    ----------
    value : float
        The value per person after the response, in the outcome's units.
    interval : tuple of float
        A confidence interval. It counts sampling noise and doubt in both models, and widens to
        worst-case bounds for whatever the log never tried.
    gain : float
        The value less that of the policy that was logged.
    gain_interval : tuple of float
        A paired interval for the gain.
    share_treated : float
        The predicted share of people treated.
    level_mix : Series
        The predicted share of people at each level.
    overlap : float
        The share of the policy's treatments whose effect is checked against logged outcomes,
        from 0 to 1. The rest rely on the effect model alone.
    effective_sample_size : float
        The number of equally weighted rows that this check is worth.
    unsupported : float
        The share of people for whom the policy does something that the log never tried, or
        whose outcomes are pending with no ripe round to check them by.
    """

    value: float
    interval: tuple[float, float]
    gain: float
    gain_interval: tuple[float, float]
    share_treated: float
    level_mix: pd.Series
    overlap: float
    effective_sample_size: float
    unsupported: float


def policy_value(
    policy: Any,
    X: Any,
    y: Any,
    *,
    manipulable: Columns | None = None,
    levels: Any = None,
    cutpoints: Any = None,
    cost: float | str | None = None,
    objective: str | None = None,
    untreated_outcome: float | None = None,
    ignorable_delay: bool | None = None,
    faking: Sequence[float] | float | None = None,
    cate_estimator: Any = None,
    behavior_model: Any = None,
    cv: Any = 2,
    confidence_level: float = 0.95,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> PolicyValue:
    """Estimate a policy's value once people have responded to it.

    The response is fitted on the log. The effect is fitted on all folds but one, used on that one,
    and corrected doubly robustly. The policy's own models play no part.

    Parameters
    ----------
    policy : object
        Anything with ``predict_proba``, or a function from X to the probability of treating.
    X : array-like or dataframe of shape (n_samples, n_features)
        People, with the level they reported.
    y : dataframe
        Their log.
    manipulable : str, int or list of them, default=None
        The movable columns, as in :class:`StrategicPolicyLearner`. None finds them from the log.
    levels : list, default=None
        Its levels in order. None takes a learner's, or else the log's.
    cutpoints : list, default=None
        Its band edges, if it is a continuous score. None takes a learner's.
    cost : float or str, default=None
        The cost of treating, or the column of X that holds it. None takes a learner's, or else 0.
    objective : {"effect", "outcome"}, default=None
        What treating adds, or the mean outcome. None takes a learner's, or else ``"effect"``.
    untreated_outcome : float, default=None
        The outcome of everyone untreated, if it is known. None takes a learner's.
    ignorable_delay : bool, default=None
        As in :class:`StrategicPolicyLearner`. None takes a learner's, or else False.
    faking : float or list of float, default=None
        Ask what the policy is worth if this share of every move is faked: 0 is improving, and 1
        changes only the report. A list has a share for each movable column. None learns the
        shares, and counts the doubt about them.
    cate_estimator : EconML estimator, default=None
        The evaluator's own model of the effect, as in :class:`StrategicPolicyLearner`.
    behavior_model : classifier, default=None
        The evaluator's own model of the response, as in :class:`StrategicPolicyLearner`.
    cv : int, splitter or iterable, default=2
        The folds for cross-fitting. Every row must be in exactly one test set. A number keeps
        the rows of each ``person_id`` together.
    confidence_level : float, default=0.95
        The coverage of the intervals.
    random_state : int, RandomState or Generator, default=0
        Seeds the folds and the models.
    n_jobs : int, default=None
        Fit the folds in parallel, through joblib.

    Returns
    -------
    PolicyValue
        The value, its interval and diagnostics.

    Examples
    --------
    >>> import numpy as np
    >>> from skstrategic import policy_value
    >>> from skstrategic.simulation import make_coupon
    >>> X, y = make_coupon().deploy("pilot", 5000, random_state=0)
    >>> low, high = policy_value(lambda X: 0.75 * X.iloc[:, 0], X, y).interval
    >>> low < 1.875 * 0.75 - 1.25 * 0.75**2 < high
    True
    """
    column, task = (manipulable, levels, cutpoints), (cost, objective, untreated_outcome)
    models = cate_estimator, behavior_model
    method = cv, random_state, confidence_level, n_jobs
    options = Options(*column, *task, ignorable_delay, *models, *method, faking=faking)
    return _values([policy], X, y, options, -1)[0]


def compare_policies(
    policies: Mapping[str, Any], X: Any, y: Any, *, baseline: Any = "logged", **options: Any
) -> pd.DataFrame:
    """Value several policies with one evaluator, and give their paired gains over one of them.

    Parameters
    ----------
    policies : dict
        Policies by name, each as in :func:`policy_value`.
    X : array-like or dataframe of shape (n_samples, n_features)
        People, with the level they reported.
    y : dataframe
        Their log.
    baseline : str, default="logged"
        The name of the policy that gains are measured from, such as the incumbent's. By default
        they are from the offers that were logged, pilot and all.
    **options : dict
        The keyword arguments of :func:`policy_value`.

    Returns
    -------
    DataFrame
        A row per policy and one named ``"logged"``: ``value`` between ``low`` and ``high``,
        ``gain`` between ``gain_low`` and ``gain_high``, and the diagnostics of
        :class:`PolicyValue`.

    Examples
    --------
    >>> from skstrategic import compare_policies
    >>> from skstrategic.simulation import make_coupon
    >>> X, y = make_coupon().deploy("pilot", 5000, random_state=0)
    >>> rules = {"everyone": lambda X: 1, "level 1": lambda X: X.iloc[:, 0]}
    >>> compare_policies(rules, X, y).value.idxmax()
    'level 1'
    """
    if not isinstance(policies, Mapping) or "logged" in policies:
        raise ValueError(
            "policies must be a dict from names to policies, with none named 'logged'."
        )
    names = [*policies, "logged"]
    if baseline not in names:
        raise ValueError(f"baseline={baseline!r} must be the name of a policy, one of {names}.")
    results = _values(list(policies.values()), X, y, Options(**options), names.index(baseline))
    rows = [
        {"value": r.value, "low": r.interval[0], "high": r.interval[1]}
        | {"gain": r.gain, "gain_low": r.gain_interval[0], "gain_high": r.gain_interval[1]}
        | {
            name: getattr(r, name)
            for name in ("share_treated", "overlap", "effective_sample_size", "unsupported")
        }
        for r in results
    ]
    return pd.DataFrame(rows, pd.Index(names, name="policy"))


def _values(
    policies: list[Any], X: Any, y: Any, options: Options, baseline: int
) -> list[PolicyValue]:
    """Value each policy, and last the logged one; ``baseline`` is a position among them."""
    check_params(confidence_level=options.confidence_level)
    options = options.with_task_of(policies, X).with_column_of(policies, X)
    log = EvaluationSample.read(X, y, options)
    offers = [log.offers(policy) for policy in policies]
    with one_thread():
        evaluator = log.cross_fitted(options)
        results = [evaluator.estimate(each) for each in [*offers, log.sample.offers]]
    base, level = results[baseline][0], options.confidence_level
    return [_result(log, estimate, found, base, level) for estimate, found in results]


def _result(
    log: EvaluationSample, estimate: Estimate, found: Diagnostics, base: Estimate, level: float
) -> PolicyValue:
    gain, labels = estimate - base, pd.Index(log.schema.levels.labels, name="level")
    return PolicyValue(
        estimate.value,
        estimate.interval(level),
        gain.value,
        (0.0, 0.0) if estimate is base else gain.interval(level),
        **found._asdict()
        | {"level_mix": pd.Series(log.schema.movable.free.summed(found.level_mix), labels)},
    )
