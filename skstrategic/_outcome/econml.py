"""Fit any EconML estimator on a log, with the propensities that were logged."""

import warnings
from copy import deepcopy
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from .._core.sample import Sample
from .._numerics.fitting import interruptible, new_seed, seeded
from .._typing import Array

_TRIM = 0.05
_FEWEST_PER_ARM = 10


class LoggedPropensity(ClassifierMixin, BaseEstimator):
    """A treatment model that looks up its answer in the last column, as EconML takes no other."""

    def fit(self, X: Array, y: Array, sample_weight: Array | None = None) -> "LoggedPropensity":
        """Learn nothing."""
        self.classes_ = np.array([0, 1])
        return self

    def predict_proba(self, X: Array) -> Array:
        """Return the logged probabilities."""
        return np.column_stack([1 - X[:, -1], X[:, -1]])

    def predict(self, X: Array) -> Array:
        """Return the likelier arm."""
        return (X[:, -1] > 0.5).astype(int)


@dataclass(frozen=True)
class FittedCate:
    """A fitted estimator. Its inputs are indicators of all ``seen`` levels but the first, then
    the features that ``varied``."""

    estimator: Any
    n_levels: int
    seen: Array
    varied: Array

    def inputs(self, level: Array, features: Array) -> Array:
        """Lay out the estimator's X."""
        columns = [self.seen[1:, None] == level, features[self.varied]]
        x = np.concatenate(columns, dtype=float).T
        return x if x.shape[1] else np.zeros((len(x), 1))

    def levels(self, features: Array) -> Array:
        """Predict at every level, giving one never seen the effect of the nearest seen."""
        predict = getattr(self.estimator, "effect", None) or self.estimator.predict
        ones = np.ones(features.shape[1], int)
        effects = np.array([np.ravel(predict(self.inputs(k * ones, features))) for k in self.seen])
        return effects[np.abs(self.seen - np.arange(self.n_levels)[:, None]).argmin(axis=1)]


def check_cate_estimator(estimator: Any) -> None:
    """Refuse anything that is not shaped like an EconML estimator."""
    arguments = signature(estimator.fit).parameters if hasattr(estimator, "fit") else {}
    if estimator is not None and (isinstance(estimator, type) or "T" not in arguments):
        raise ValueError(
            f"cate_estimator={estimator!r} is not an EconML estimator: it has no fit(Y, T, X=...). "
            "Pass one such as LinearDML(), or None for the default."
        )


def nested_params(estimator: Any) -> dict[str, Any]:
    """List an estimator's parameters; most of EconML has no ``get_params``."""
    names = signature(type(estimator)).parameters if hasattr(estimator, "fit") else []
    return {name: getattr(estimator, name) for name in names if hasattr(estimator, name)}


def with_params(estimator: Any, params: dict[str, Any]) -> Any:
    """Copy an estimator with nested parameters set; most of EconML has no ``set_params``."""
    estimator = deepcopy(estimator)
    for path, value in params.items():
        name, _, rest = path.partition("__")
        if name not in signature(type(estimator)).parameters:
            raise ValueError(
                f"Invalid parameter {name!r} for cate_estimator {type(estimator).__name__}. "
                f"Valid parameters are {sorted(signature(type(estimator)).parameters)}."
            )
        setattr(
            estimator, name, getattr(estimator, name).set_params(**{rest: value}) if rest else value
        )
    return estimator


def fit_cate(
    estimator: Any, rows: Sample, untreated_outcome: float | None, rng: np.random.Generator
) -> FittedCate | None:
    """Fit a copy on the rows that could have gone either way; give None if there are too few."""
    rows = _overlapping(rows) if untreated_outcome is None else _with_twins(rows, untreated_outcome)
    if _smaller_arm(rows) < _FEWEST_PER_ARM:
        warnings.warn(
            "cate_estimator was not fitted: too few offers lie strictly between 0 and 1 to compare "
            "treated with untreated people. The default effect model stands in until they do.",
            stacklevel=2,
        )
        return None
    counts = [
        np.bincount(rows.level[rows.treatment == arm], minlength=rows.n_levels) for arm in (0, 1)
    ]
    seen = np.flatnonzero(np.minimum(*counts) >= min(3, np.minimum(*counts).max()))
    rows = rows[np.isin(rows.level, seen)]
    cate = FittedCate(
        _prepared(estimator, rng), rows.n_levels, seen, np.ptp(rows.features, axis=1) > 0
    )
    x, treatment = cate.inputs(rows.level, rows.features), rows.treatment.astype(int)
    arguments = signature(estimator.fit).parameters
    logged = {"W": rows.propensity[:, None].astype(float)} if "W" in arguments else {}
    with interruptible():
        if "Y" in arguments:
            cate.estimator.fit(rows.outcome, treatment, X=x, **logged)
        else:  # the bare forests of econml.grf expect a centred treatment
            cate.estimator.fit(x, treatment - rows.propensity, rows.outcome)
    return cate


def _prepared(estimator: Any, rng: np.random.Generator) -> Any:
    """Copy the estimator, seed it, and hand it the logged propensities if it can take them."""
    estimator = deepcopy(estimator)
    for name, part in vars(estimator).items():
        if isinstance(part, BaseEstimator):
            setattr(estimator, name, seeded(part, rng))
    if getattr(estimator, "random_state", 0) is None:
        estimator.random_state = new_seed(rng)
    if "W" in signature(estimator.fit).parameters:
        for name in ("model_t", "model_propensity"):
            if hasattr(estimator, name):
                setattr(estimator, name, LoggedPropensity())
                estimator.discrete_treatment = True
    return estimator


def _overlapping(rows: Sample) -> Sample:
    """Drop near-certain decisions, whose weights would swamp the rest, unless that is most."""
    margin = np.minimum(rows.propensity, 1 - rows.propensity)
    trimmed = rows[margin >= _TRIM]
    return trimmed if _smaller_arm(trimmed) >= 10 * _FEWEST_PER_ARM else rows[margin > 1e-3]


def _with_twins(treated: Sample, untreated_outcome: float) -> Sample:
    """Pair every treated person with an untreated self, as if a coin had been flipped."""
    treated = replace(treated, offers=np.full_like(treated.offers, 0.5))
    outcome = np.full(len(treated), float(untreated_outcome))
    return treated + replace(treated, treatment=~treated.treatment, outcome=outcome)


def _smaller_arm(rows: Sample) -> int:
    return int(min(rows.treatment.sum(), (~rows.treatment).sum()))
