"""Fit any EconML estimator on a log, with the propensities that were logged."""

from copy import deepcopy
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.utils import check_random_state

from .._core.grid import Grid
from .._core.sample import Sample
from .._numerics.arrays import one_hot, repeated
from .._numerics.fitting import constructor_params, interruptible, new_seed, seeded
from .._typing import Array

_TRIM = 0.05  # propensities nearer to 0 or 1 have weights that would swamp the rest
_LEAST_TRIM = 1e-3  # used instead where that would leave an arm with fewer rows than this:
_ENOUGH_PER_ARM = 100
_FEWEST_PER_ARM = 10
_FEWEST_PER_LEVEL = 3  # in each arm; a level seen less often can get a wild effect
_MOST_REPEATS = 200_000  # rows that weights may add
_GROUPS = 128  # EconML balances groups across folds one at a time, so we make only a few
_TREATMENT_MODELS = {"model_t", "model_propensity"}
_TREATMENT_MODELS |= {"model_T", "model_T_final", "propensity_model", "propensity_model_final"}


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
    """A fitted estimator, whose effects count ``unit`` times.

    Its inputs are indicators of all ``seen`` levels but the first, then the features that
    ``varied``. ``names`` has an entry for every level and then every feature.
    """

    estimator: Any
    grid: Grid
    seen: Array
    varied: Array
    names: list[str]
    unit: float = 1.0

    def inputs(self, features: Array, level: Array) -> pd.DataFrame:
        """Lay out X for non-movers, putting a level that was never seen at the nearest seen."""
        nearest = self.seen[np.abs(self.grid.steps[..., self.seen]).sum(axis=0).argmin(axis=1)][
            level
        ]
        return self.frame(features, one_hot(nearest, len(self.grid)))

    def frame(self, features: Array, levels: Array) -> pd.DataFrame:
        """Lay out X, given the probability of really being at each level, (K, n)."""
        used = np.r_[self.seen[1:], len(self.grid) + np.flatnonzero(self.varied)]
        if not len(used):
            return pd.DataFrame({"constant": np.zeros(levels.shape[1])})
        x = np.concatenate([levels, features], dtype=float)[used].T
        return pd.DataFrame(x, columns=[self.names[j] for j in used])

    def effects(self, features: Array) -> Array:
        """Predict at every level; shape (K, n)."""
        predict = getattr(self.estimator, "effect", None) or self.estimator.predict
        ones = np.ones(features.shape[1], int)
        tables = (self.inputs(features, k * ones).to_numpy() for k in range(len(self.grid)))
        return self.unit * np.array([np.reshape(predict(x), len(x)) for x in tables], float)

    def interval(self, features: Array, level: Array, confidence: float) -> tuple[Array, Array]:
        """Give the estimator's own interval at each person's level."""
        x = self.inputs(features, level).to_numpy()
        low, high = interval_of(self.estimator, x, confidence)
        return self.unit * low, self.unit * high


def interval_of(estimator: Any, X: Any, confidence_level: float) -> tuple[Array, Array]:
    """Ask an estimator for its interval."""
    try:
        ask = getattr(estimator, "predict_interval", None) or estimator.effect_interval
        low, high = ask(X, alpha=1 - confidence_level)
    except AttributeError as error:  # which is also what EconML raises without inference
        raise ValueError(
            f"cate_estimator {type(estimator).__name__} gives no intervals ({error}). Use one "
            "that does, such as LinearDML, LinearDRLearner, CausalForestDML or the default."
        ) from None
    return np.ravel(low), np.ravel(high)


def check_cate_estimator(estimator: Any) -> None:
    """Refuse anything that does not estimate the effect of a treatment that we assigned."""
    if isinstance(estimator, FrozenEstimator):
        if not hasattr(estimator, "effect"):
            raise ValueError(
                f"The frozen cate_estimator {type(estimator.estimator).__name__} has no "
                "effect(X). Freeze a fitted estimator of effects, such as LinearDML."
            )
        return
    arguments = signature(estimator.fit).parameters if hasattr(estimator, "fit") else {}
    if isinstance(estimator, type) or "T" not in arguments:
        problem = "is not an EconML estimator: it has no fit(Y, T, X=...)"
    elif "Z" in arguments:
        problem = "needs an instrument, which a log does not have"
    elif not hasattr(estimator, "effect" if "Y" in arguments else "predict"):
        problem = "has no effect(X): it advises a treatment, but estimates no effect"
    else:
        return
    raise ValueError(
        f"cate_estimator={estimator!r} {problem}. Pass one such as LinearDML(), or None for the "
        "default."
    )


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
    estimator: Any,
    sample: Sample,
    real: Array,
    untreated_outcome: float | None,
    names: list[str],
    rng: np.random.Generator,
) -> FittedCate | None:
    """Fit a copy on the rows that could have gone either way; give None if there are too few.

    ``real`` is the probability that each person is really at each level; shape (K, n).
    """
    if not len(sample):
        return None
    arguments = signature(estimator.fit).parameters
    source = repeated(sample.weight / min(sample.weight.min(), 1), len(sample) + _MOST_REPEATS, rng)
    if untreated_outcome is None:
        source = source[_overlapping(sample[source])]
        rows = sample[source]
    else:
        cross_fits_blindly = "W" in arguments and "groups" not in arguments
        source = source if cross_fits_blindly else np.repeat(source, 2)
        rows = _half_untreated(sample[source], untreated_outcome)
    if _smaller_arm(rows) < _FEWEST_PER_ARM:
        return None
    seen = _seen_levels(rows)
    usable = np.isin(rows.level, seen)
    rows, source = rows[usable], source[usable]
    varied, unit = np.ptp(rows.features, axis=1) > 0, _unit(estimator, rows.outcome)
    cate = FittedCate(_prepared(estimator, rng), sample.grid, seen, varied, names, unit)
    groups = source % _GROUPS if len(np.unique(source)) < len(source) else None
    _fit(cate.estimator, cate.frame(rows.features, real[:, source]), rows, groups)
    return cate


def _fit(estimator: Any, X: pd.DataFrame, rows: Sample, groups: Array | None) -> None:
    """Fit, keeping the copies of a row in one fold, or each would give away the other."""
    arguments, treatment = signature(estimator.fit).parameters, rows.treatment.astype(int)
    options = {"W": rows.propensity[:, None].astype(float)} if "W" in arguments else {}
    if groups is not None and "groups" in arguments:
        options["groups"] = groups
        if isinstance(getattr(estimator, "cv", None), KFold | StratifiedKFold):
            estimator.cv = estimator.cv.n_splits  # EconML adds groups only to a number of folds
    with interruptible():
        if "Y" not in arguments:  # the bare forests of econml.grf expect a centred treatment
            estimator.fit(X.to_numpy(), treatment - rows.propensity, rows.outcome)
        else:  # EconML keeps a frame's names for its summaries; other estimators expect arrays
            named = hasattr(estimator, "cate_feature_names")
            estimator.fit(rows.outcome, treatment, X=X if named else X.to_numpy(), **options)


def _prepared(estimator: Any, rng: np.random.Generator) -> Any:
    """Copy the estimator, seed it, and hand it the logged propensities if it can take them."""
    state = getattr(estimator, "random_state", 0)
    unseeded = state is None or state is check_random_state(None)
    estimator = deepcopy(estimator)
    changes = {name: seeded(part, rng) for name, part in constructor_params(estimator).items()}
    if unseeded:
        changes["random_state"] = new_seed(rng)
    if "W" in signature(estimator.fit).parameters:
        stubbed = changes.keys() & _TREATMENT_MODELS
        changes |= {name: LoggedPropensity() for name in stubbed}
        changes |= dict.fromkeys(changes.keys() & {"discrete_treatment"}, True)
    if type(estimator).__module__.startswith("econml.orf"):  # these bind their parts when made
        return type(estimator)(**changes)
    vars(estimator).update({name: changes[name] for name in changes.keys() & vars(estimator)})
    return estimator


def _overlapping(rows: Sample) -> Array:
    """Drop near-certain decisions, unless that is most of them."""
    margin = np.minimum(rows.propensity, 1 - rows.propensity)
    enough = _smaller_arm(rows[margin >= _TRIM]) >= _ENOUGH_PER_ARM
    return margin >= _TRIM if enough else margin > _LEAST_TRIM


def _half_untreated(treated: Sample, untreated_outcome: float) -> Sample:
    """Make every other treated row untreated, as if by a coin flip; its outcome is known."""
    arm = np.arange(len(treated)) % 2 == 0
    outcome, offers = np.where(arm, treated.outcome, untreated_outcome), 0 * treated.offers + 0.5
    return replace(treated, treatment=arm, outcome=outcome, offers=offers)


def _seen_levels(rows: Sample) -> Array:
    arms = (rows.level[rows.treatment == arm] for arm in (False, True))
    counts = np.minimum(*(np.bincount(levels, minlength=rows.n_levels) for levels in arms))
    return np.flatnonzero(counts >= min(_FEWEST_PER_LEVEL, counts.max()))


def _unit(estimator: Any, outcome: Array) -> float:
    """A discrete outcome's effect is a probability: that of the better of two outcomes."""
    if not getattr(estimator, "discrete_outcome", False):
        return 1.0
    if len(values := np.unique(outcome)) != 2:
        raise ValueError(
            f"cate_estimator has discrete_outcome=True, but y column 'outcome' takes {len(values)} "
            "values, not two. Set it to False."
        )
    return float(np.ptp(values))


def _smaller_arm(rows: Sample) -> int:
    return int(min(rows.treatment.sum(), (~rows.treatment).sum()))
