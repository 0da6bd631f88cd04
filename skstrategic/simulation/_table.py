"""A population built on a table of real people."""

from collections.abc import Callable
from functools import partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from ._population import Population

_MAX_LEVELS = 100
_MAX_FIT_ROWS = 20_000
_SCORE_CELLS = 30


def make_from_table(
    table: Any,
    effect: Callable[[pd.DataFrame], Any],
    *,
    manipulable: str,
    levels: Any = None,
    cutpoints: Any = None,
    start_model: Any = None,
    **options: Any,
) -> Population:
    """Make a population whose people are drawn from the rows of a table.

    Each keeps their fixed features and their real starting level, which no model of ours need fit.

    Parameters
    ----------
    table : pandas or polars DataFrame
        One row per person, with the movable column as it stands before anyone responds.
    effect : callable
        The mean effect of treatment, given a pandas frame of the movable column followed by the
        other columns.
    manipulable : str
        The name of the movable column.
    levels : array-like, default=None
        The levels in order. None takes the order of an ordered categorical, or sorts numbers.
    cutpoints : array-like, default=None
        Band edges, where the movable column is a continuous score. `cost` is then per unit.
    start_model : classifier, default=None
        Draw starting levels afresh from this model of the other columns; a clone is fitted on up
        to 20,000 rows. Use one for a table so short that a policy could learn its rows by heart.
    **options : dict
        Any other parameters of :class:`Population`, such as `cost`, `response` and `faking`.

    Returns
    -------
    Population
        People like those in the table.

    Examples
    --------
    >>> import pandas as pd
    >>> from skstrategic.simulation import make_from_table
    >>> table = pd.DataFrame({"tier": [1, 2, 3, 1, 2, 3], "age": [25, 31, 58, 40, 47, 36]})
    >>> population = make_from_table(
    ...     table, lambda X: X["tier"] - X["age"] / 20, manipulable="tier", cost=0.3
    ... )
    >>> round(population.best_value(), 3)
    1.025
    """
    table = as_pandas(table)
    if manipulable not in table.columns:
        raise ValueError(f"manipulable={manipulable!r} must be one of {table.columns.tolist()}.")
    column, features = table[manipulable], table.drop(columns=manipulable)
    if column.isna().any():
        raise ValueError(
            f"{manipulable!r} is missing in {column.isna().sum()} rows. Drop or fill them first."
        )
    if cutpoints is None:
        levels, rung = _level_rungs(column, levels)
    elif levels is None:
        levels, rung, options["max_score"] = _score_rungs(column, cutpoints)
    else:
        raise ValueError(f"Got both levels={levels!r} and cutpoints={cutpoints!r}. Pass one.")
    start = _fit_start(features, rung, len(levels), start_model)
    options["own_start"] = rung if start_model is None else None
    return Population(
        features, levels, start, effect, manipulable=manipulable, cutpoints=cutpoints, **options
    )


def fit_classifier(features: pd.DataFrame, target: np.ndarray, model: Any = None) -> Any:
    """Fit a clone of ``model``, or a logistic regression for raw tables, on a sample of rows."""
    rows = np.random.default_rng(0).permutation(len(features))[:_MAX_FIT_ROWS]
    model = _raw_table_classifier() if model is None else clone(model)
    return model.fit(features.iloc[rows], target[rows])


def _raw_table_classifier() -> Pipeline:
    numbers = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    encode = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", max_categories=20),
    )
    return make_pipeline(encode, LogisticRegression(max_iter=1000))


def as_pandas(table: Any) -> pd.DataFrame:
    """Accept any eager data frame."""
    frame = nw.from_native(table, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(f"table is a {type(table).__name__}. Pass a pandas or polars DataFrame.")
    return frame.to_pandas()


def _level_rungs(column: pd.Series, levels: Any) -> tuple[np.ndarray, np.ndarray]:
    if levels is None:
        if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.ordered:
            levels = column.cat.categories
        elif pd.api.types.is_numeric_dtype(column):
            levels = np.unique(column)
        else:
            raise ValueError(
                f"The order of {column.unique().tolist()[:10]} is unknown. Pass it as levels=."
            )
    if len(levels) > _MAX_LEVELS:
        raise ValueError(
            f"{column.name!r} has {len(levels)} levels, above {_MAX_LEVELS}. If it is a score, "
            "pass cutpoints=."
        )
    rung = pd.Index(levels).unique().get_indexer(column)
    if np.any(rung < 0):
        raise ValueError(
            f"{column.name!r} holds {column[rung < 0].tolist()[0]!r}, which is not in "
            f"levels={list(levels)}. Add it, or drop those rows."
        )
    return np.asarray(levels), rung


def _score_rungs(column: pd.Series, cutpoints: Any) -> tuple[np.ndarray, np.ndarray, float]:
    """Cut the score into intervals that hold similar numbers of people and straddle no edge."""
    if not pd.api.types.is_numeric_dtype(column):
        raise ValueError(
            f"{column.name!r} has type {column.dtype}, but cutpoints need a numeric score. For "
            "named levels, pass levels=."
        )
    scores, edges = column.to_numpy(float), np.asarray(cutpoints, dtype=float)
    if np.any((edges <= scores.min()) | (edges >= scores.max())):
        raise ValueError(
            f"cutpoints={edges.tolist()} must lie inside the range of {column.name!r}, "
            f"{scores.min()} to {scores.max()}."
        )
    floors = np.union1d(np.quantile(scores, np.arange(_SCORE_CELLS) / _SCORE_CELLS), edges)
    floors = floors[floors < scores.max()]
    return floors, np.searchsorted(floors, scores, side="right") - 1, scores.max()


def _fit_start(features: pd.DataFrame, rung: np.ndarray, n_rungs: int, model: Any) -> Any:
    if features.shape[1] == 0 or np.ptp(rung) == 0:
        return np.bincount(rung, minlength=n_rungs)
    return partial(_predict_start, fit_classifier(features, rung, model), n_rungs)


def _predict_start(model: Any, n_rungs: int, features: pd.DataFrame) -> np.ndarray:
    chances = np.zeros((len(features), n_rungs))
    chances[:, model.classes_] = model.predict_proba(features)
    return chances
