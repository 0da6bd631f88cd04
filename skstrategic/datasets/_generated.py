"""Made-up applicants, for use with no file and no network."""

import numpy as np
import pandas as pd
from scipy.special import expit

from .._core.params import check_count


def make_applicants(n_samples: int = 5000, random_state: int | None = 0) -> pd.DataFrame:
    """Generate a table of loan applicants in the form that the loaders return.

    Parameters
    ----------
    n_samples : int, default=5000
        The number of applicants.
    random_state : int or None, default=0
        Seeds the table.

    Returns
    -------
    pandas.DataFrame
        "score", "amount", four more fixed features and "default", ready for :func:`make_lending`.

    Examples
    --------
    >>> from skstrategic.datasets import make_applicants
    >>> make_applicants(100).columns.tolist()
    ['score', 'amount', 'age', 'log_income', 'years_employed', 'debt_ratio', 'default']
    """
    check_count("n_samples", n_samples)
    rng = np.random.default_rng(random_state)
    age = rng.integers(21, 70, n_samples)
    wealth = 0.015 * (age - 45) + rng.normal(size=n_samples)
    years_employed = (age - 18) * rng.beta(1.2, 4, n_samples)
    debt_ratio = expit(-0.7 - 0.3 * wealth + rng.normal(size=n_samples))
    reliability = 0.5 * wealth + 0.06 * years_employed - 3 * (debt_ratio - 0.35)
    habits = rng.normal(size=n_samples)
    return pd.DataFrame(
        {
            "score": np.round(620 + 35 * reliability + 55 * habits),
            "amount": np.round(np.exp(1.2 + 0.3 * wealth + 0.4 * rng.normal(size=n_samples)), 2),
            "age": age,
            "log_income": 10.6 + 0.45 * wealth,
            "years_employed": years_employed,
            "debt_ratio": debt_ratio,
            "default": (rng.random(n_samples) > expit(1.5 + reliability + habits / 2)).astype(int),
        }
    )
