"""Estimate what policies are worth once people respond."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from .._core.params import check_params
from .._numerics.fitting import one_thread
from .._typing import Column
from ._estimate import Diagnostics, Estimate
from ._sample import EvaluationSample, read_sample, reading


@dataclass(frozen=True)
class PolicyValue:
    """The result of :func:`policy_value`.

    Attributes
    ----------
    value : float
        The value per person after the response, in the outcome's units.
    interval : tuple of float
        A 95% interval. It counts sampling noise and doubt in both models, and widens to
        worst-case bounds for whatever the log never tried.
    gain : float
        The value less that of the policy that was logged.
    gain_interval : tuple of float
        A paired 95% interval for the gain.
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
        The share of people for whom the policy does something that the log never tried.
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
    manipulable: Column | None = None,
    levels: Any = None,
    cutpoints: Any = None,
    cost: float | str = 0.0,
    objective: str = "effect",
    untreated_outcome: float | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> PolicyValue:
    """Estimate a policy's value once people have responded to it.

    Response and effect models are fitted on each half of the log and used on the other, and
    the effect is corrected doubly robustly. The policy's own models play no part.

    Parameters
    ----------
    policy : object
        Anything with ``predict_proba``, or a function from X to the probability of treating.
    X : array-like or dataframe of shape (n_samples, n_features)
        People, with the level they reported.
    y : dataframe
        Their log.
    manipulable : str or int, default=None
        The movable column. None finds it from the log's ``level``.
    levels : list, default=None
        Its levels in order. None takes a learner's, or else the log's.
    cutpoints : list of float, default=None
        Its band edges, if it is a continuous score. None takes a learner's.
    cost : float or str, default=0.0
        The cost of treating, or the column of X that holds it.
    objective : {"effect", "outcome"}, default="effect"
        What treating adds, or the mean outcome.
    untreated_outcome : float, default=None
        The outcome of everyone untreated, if it is known.
    random_state : int, RandomState or Generator, default=0
        Seeds the halves and the models.
    n_jobs : int, default=None
        Fit the two halves in parallel, through joblib.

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
    where = {"manipulable": manipulable, "levels": levels, "cutpoints": cutpoints, "cost": cost}
    return _values([policy], X, y, objective, untreated_outcome, random_state, n_jobs, **where)[0]


def compare_policies(policies: Mapping[str, Any], X: Any, y: Any, **options: Any) -> pd.DataFrame:
    """Value several policies with one evaluator, each paired with the policy that was logged.

    Parameters
    ----------
    policies : dict
        Policies by name, each as in :func:`policy_value`.
    X : array-like or dataframe of shape (n_samples, n_features)
        People, with the level they reported.
    y : dataframe
        Their log.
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
    rows = [
        {"value": r.value, "low": r.interval[0], "high": r.interval[1]}
        | {"gain": r.gain, "gain_low": r.gain_interval[0], "gain_high": r.gain_interval[1]}
        | {
            name: getattr(r, name)
            for name in ("share_treated", "overlap", "effective_sample_size", "unsupported")
        }
        for r in _values(list(policies.values()), X, y, **options)
    ]
    return pd.DataFrame(rows, pd.Index([*policies, "logged"], name="policy"))


def _values(
    policies: list[Any],
    X: Any,
    y: Any,
    objective: str = "effect",
    untreated_outcome: float | None = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
    manipulable: Column | None = None,
    levels: Any = None,
    cutpoints: Any = None,
    cost: float | str = 0.0,
) -> list[PolicyValue]:
    """Value each policy, and last the logged one."""
    check_params(objective=objective, untreated_outcome=untreated_outcome)
    pool = read_sample(
        X, y, *reading(policies, X, manipulable, levels, cutpoints), cost, random_state
    )
    offers = [pool.offers(policy) for policy in policies]
    with one_thread():
        evaluator = pool.cross_fitted(objective, untreated_outcome, n_jobs)
        logged = evaluator.estimate(pool.rows.offers)
        results = [*(evaluator.estimate(each) for each in offers), logged]
    return [_result(pool, estimate, found, logged[0]) for estimate, found in results]


def _result(
    pool: EvaluationSample, estimate: Estimate, found: Diagnostics, logged: Estimate
) -> PolicyValue:
    gain = estimate - logged
    gain_interval = (0.0, 0.0) if estimate is logged else gain.interval
    mix = pd.Series(
        pool.schema.summed(found.level_mix), pd.Index(pool.schema.levels.labels, name="level")
    )
    return PolicyValue(
        estimate.value,
        estimate.interval,
        gain.value,
        gain_interval,
        **found._asdict() | {"level_mix": mix},
    )
