"""Public credit tables, brought into one form."""

from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from ._source import Source

_AMOUNT_UNIT = 100_000
_DELAYS = ["PAY_0", "PAY_2", "PAY_3", "PAY_4", "PAY_5", "PAY_6"]  # the latest month first
_BILLS = [f"BILL_AMT{month}" for month in range(1, 7)]
_PAYMENTS = [f"PAY_AMT{month}" for month in range(1, 7)]
_TAIWAN_COLUMNS: dict[str, tuple[float, float]] = {
    "LIMIT_BAL": (1000, np.inf),
    "AGE": (16, 120),
    "EDUCATION": (0, 6),
    **dict.fromkeys(_DELAYS, (-2, 9)),
    **dict.fromkeys(_BILLS, (-np.inf, np.inf)),
    **dict.fromkeys(_PAYMENTS, (0, np.inf)),
}
_TAIWAN = Source(
    data_id=46919,
    target=("DEFAULT", "DefaultOnPaymentNextMonth", "default payment next month"),
    columns=_TAIWAN_COLUMNS,
    whole=tuple(_TAIWAN_COLUMNS),
)
_HOME_CREDIT = Source(
    data_id=45567,
    target=("TARGET",),
    columns={
        "EXT_SOURCE_2": (0, 1),
        "AMT_CREDIT": (1000, np.inf),
        "AMT_INCOME_TOTAL": (1000, np.inf),
        "AMT_ANNUITY": (0, np.inf),
        "CNT_CHILDREN": (0, 50),
        "DAYS_BIRTH": (-45_000, -5000),
        "DAYS_EMPLOYED": (-45_000, 365_243),
        "REGION_RATING_CLIENT": (1, 3),
    },
    whole=("CNT_CHILDREN", "DAYS_BIRTH", "DAYS_EMPLOYED", "REGION_RATING_CLIENT"),
    optional=("EXT_SOURCE_2", "AMT_ANNUITY"),
)


def load_taiwan(path: str | PathLike[str] | None = None, **read_options: Any) -> pd.DataFrame:
    """Load 30,000 credit-card holders in Taiwan as loan applicants.

    The table has no credit score, so one is built from six months of payments: minus the months
    of delay, with recent ones counting more, plus up to half a point for the share of bills paid.
    The amount is the credit limit. Sex and marital status are left out.

    The data are by I-C. Yeh and C-H. Lien (2009), from the UCI Machine Learning Repository,
    doi:10.24432/C55S3H, under CC BY 4.0.

    Parameters
    ----------
    path : str or path-like, default=None
        A CSV file with the original column names, compressed or not. None downloads data set
        46919 from OpenML; that route has not been run against the live service.
    **read_options : dict
        Passed to :func:`pandas.read_csv`, for example `sep`, `skiprows` or `encoding`.

    Returns
    -------
    pandas.DataFrame
        "score", "amount" (in NT$100,000), more fixed features and "default", ready for
        :func:`make_lending`.

    Examples
    --------
    >>> from skstrategic.datasets import load_taiwan, make_lending
    >>> population = make_lending(load_taiwan("taiwan_credit.csv"))  # doctest: +SKIP
    """
    raw = _TAIWAN.read(path, read_options)
    delay = raw[_DELAYS].clip(lower=0) @ (0.7 ** np.arange(len(_DELAYS)))
    bills = raw[_BILLS].clip(lower=0)
    share_paid = ((raw[_PAYMENTS].sum(axis=1) + 1) / (bills.sum(axis=1) + 1)).clip(upper=1)
    return pd.DataFrame(
        {
            "score": share_paid / 2 - delay,
            "amount": raw["LIMIT_BAL"] / _AMOUNT_UNIT,
            "age": raw["AGE"],
            "graduate_school": (raw["EDUCATION"] == 1).astype(int),
            "university": (raw["EDUCATION"] == 2).astype(int),
            "log_bill": np.log1p(bills.mean(axis=1)),
            "utilization": bills.mean(axis=1) / raw["LIMIT_BAL"],
            "bill_growth": (bills[_BILLS[0]] - bills[_BILLS[-1]]) / raw["LIMIT_BAL"],
            "default": raw["default"],
        }
    )


def load_home_credit(path: str | PathLike[str] | None = None, **read_options: Any) -> pd.DataFrame:
    """Load Home Credit's loan applications, the table used in the paper.

    The score is ``EXT_SOURCE_2`` and the amount ``AMT_CREDIT``. Of the 307,511 applications, those
    with no score or no annuity are dropped.

    The data are by Home Credit Group, from its 2018 Home Credit Default Risk competition on
    Kaggle, whose terms apply. This loader has been tested only on made-up rows of the same form.

    Parameters
    ----------
    path : str or path-like, default=None
        The competition's ``application_train.csv``, compressed or not. None downloads data set
        45567 from OpenML; that route has not been run against the live service.
    **read_options : dict
        Passed to :func:`pandas.read_csv`, for example `sep`, `nrows` or `encoding`.

    Returns
    -------
    pandas.DataFrame
        "score", "amount" (in units of 100,000), more fixed features and "default", ready for
        :func:`make_lending`.

    Examples
    --------
    >>> from skstrategic.datasets import load_home_credit, make_lending
    >>> population = make_lending(load_home_credit(), cost=0.2)  # doctest: +SKIP
    """
    raw = _HOME_CREDIT.read(path, read_options).dropna().reset_index(drop=True)
    # Days count back from the application; a positive number marks someone with no job.
    return pd.DataFrame(
        {
            "score": raw["EXT_SOURCE_2"],
            "amount": raw["AMT_CREDIT"] / _AMOUNT_UNIT,
            "age": -raw["DAYS_BIRTH"] / 365.25,
            "log_income": np.log(raw["AMT_INCOME_TOTAL"]),
            "payment_rate": raw["AMT_ANNUITY"] / raw["AMT_CREDIT"],
            "employed": (raw["DAYS_EMPLOYED"] <= 0).astype(int),
            "years_employed": raw["DAYS_EMPLOYED"].clip(upper=0).abs() / 365.25,
            "children": raw["CNT_CHILDREN"],
            "region_rating": raw["REGION_RATING_CLIENT"],
            "default": raw["default"],
        }
    )
