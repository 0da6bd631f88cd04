"""The paper's lending design, on any table of applicants."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._core.params import check_count
from ..simulation import Population, make_from_table
from ..simulation._table import as_pandas, fit_classifier
from ._generated import make_applicants

_MODEL_WEIGHT = 0.4


def make_lending(
    applicants: Any = None, cost: float = 0.1, *, n_levels: int = 10, **options: Any
) -> Population:
    """Make a population of borrowers who can raise their credit score.

    The score is cut into levels of equal size, numbered from 0. A borrower repays with probability
    ``p = 0.4 * modelled + 0.6 * (level + 0.5) / n_levels``, where `modelled` comes from a logistic
    regression of repayment on the fixed features. A loan earns ``amount * (5 * p - 4)``, and a
    declined application earns 0. Logged outcomes and true values use the same weights.

    Parameters
    ----------
    applicants : pandas or polars DataFrame, default=None
        Has the columns "score" (higher is better), "amount" and "default" (0 or 1). All but
        "score" and "default" are fixed features. None uses :func:`make_applicants`.
    cost : float, default=0.1
        The cost of moving one level, where getting the loan is worth 1.
    n_levels : int, default=10
        The number of levels.
    **options : dict
        Any other parameters of :func:`~skstrategic.simulation.make_from_table`, such as `faking`
        or, for rare large losses, `loss_rate`.

    Returns
    -------
    Population
        Its movable column is "score", which holds the level.

    See Also
    --------
    load_home_credit, load_taiwan : Real applicants.

    Examples
    --------
    >>> from skstrategic.datasets import make_lending
    >>> X, y = make_lending(cost=0.2).deploy(n_samples=200, random_state=0)
    >>> bool((y.loc[y["treatment"] == 0, "outcome"] == 0).all())
    True
    """
    check_count("n_levels", n_levels, 2)
    table = make_applicants() if applicants is None else as_pandas(applicants)
    _check_applicants(table)
    fixed = table.drop(columns=["score", "default"])
    repayment = fit_classifier(fixed, 1 - table["default"].to_numpy(int))
    level = ((table["score"].rank().to_numpy() - 0.5) * n_levels / len(table)).astype(int)
    return make_from_table(
        fixed.assign(score=level),
        partial(_profit, repayment, n_levels),
        manipulable="score",
        levels=range(n_levels),
        cost=cost,
        **options,
    )


def _profit(repayment: Any, n_levels: int, X: pd.DataFrame) -> np.ndarray:
    modelled = repayment.predict_proba(X.drop(columns="score"))[:, 1]
    scored = (X["score"].to_numpy() + 0.5) / n_levels
    repaid = _MODEL_WEIGHT * modelled + (1 - _MODEL_WEIGHT) * scored
    return X["amount"].to_numpy() * (5 * repaid - 4)


def _check_applicants(table: pd.DataFrame) -> None:
    for name in ("score", "amount", "default"):
        if name not in table.columns:
            raise ValueError(
                f"applicants has no column {name!r} among {table.columns.tolist()}. Rename yours, "
                "or start from load_taiwan, load_home_credit or make_applicants."
            )
        if not pd.api.types.is_numeric_dtype(table[name]) or table[name].isna().any():
            raise ValueError(
                f"applicants[{name!r}] has type {table[name].dtype} and {table[name].isna().sum()} "
                "missing values. Every row needs a number."
            )
    if set(table["default"]) != {0, 1}:
        raise ValueError(
            f"applicants['default'] holds {table['default'].unique().tolist()[:5]}. It needs both "
            "0 (repaid) and 1 (defaulted), and nothing else."
        )
