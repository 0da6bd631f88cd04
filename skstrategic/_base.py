"""The scikit-learn surface that the learner and its rivals share."""

import warnings
from dataclasses import replace
from threading import RLock
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from ._core.interfaces import Policy
from ._core.params import check_params, snapshot
from ._core.problem import Problem
from ._core.sample import Sample
from ._estimation.buffer import ReplayBuffer, remember
from ._estimation.delay import without_early_outcomes
from ._estimation.models import check_arms, check_models
from ._estimation.monitoring import DriftWarning, shifted_features
from ._fitted import EffectModel, behavior_model, cate_estimator
from ._io.log import read_outcomes
from ._io.plausibility import check_features, check_outcomes, is_remembered
from ._io.records import check_costs
from ._io.schema import Schema, fit_schema
from ._io.serving import PolicyMixin, fitted_attributes
from ._numerics.fitting import as_generator, constructor_params, new_seed, one_thread
from ._outcome.econml import with_params
from ._settings import FORM, READING, RULES, check_table, settings_of
from ._solvers.state import LearnerState, Run, Settings, Solver
from ._typing import Array
from .evaluation._alignment import AlignedRows
from .evaluation._scorer import score

_NESTED = "cate_estimator__"
_HISTORY = [
    "round",
    "n_samples",
    "value",
    "gradient_norm",
    "log_loss",
    "share_treated",
    "share_moved",
    "faking_share",
    "forecast_value",
    "realised_value",
    "forecast_share_treated",
    "realised_share_treated",
    "spending",
]
# Updates of one learner take turns. A lock cannot be pickled, so it is kept outside the learner.
_LOCKS: WeakKeyDictionary[Any, RLock] = WeakKeyDictionary()


class BaseLearner(PolicyMixin, BaseEstimator):
    """Reads logs, keeps the replay buffer, and hands both to a solver."""

    cate_estimator: Any
    random_state: Any
    _state: LearnerState
    _settings: Settings
    _seed: int
    _snapshots: dict[str, Any]
    _reports: dict[int, dict[str, float]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from a log that pools any number of rounds, forgetting all else.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People, with the level they reported.
        y : dataframe
            The log; see :func:`skstrategic.make_log`.
        sample_weight : array-like of shape (n_samples,), default=None
            How many people each row stands for; it fills the log's column of that name.

        Returns
        -------
        self
            The learner, holding the policy to publish next.
        """
        with _LOCKS.setdefault(self, RLock()):
            return self._start(X, y, sample_weight, pooled=True)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add a round, and move to the policy to publish next.

        Settings changed since the last round apply to all that is remembered, or are refused.
        A round that is passed again counts once. If this fails or is interrupted, the learner
        stays as it was.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            The round's people, with the level they reported.
        y : dataframe
            The round's log. Outcomes may be pending.
        sample_weight : array-like of shape (n_samples,), default=None
            How many people each row stands for; it fills the log's column of that name.

        Returns
        -------
        self
            The learner, holding the policy to publish next.
        """
        with _LOCKS.setdefault(self, RLock()):
            if self.__sklearn_is_fitted__():
                return self._resume(X, y, sample_weight)
            return self._start(X, y, sample_weight, pooled=False)

    def update_outcomes(self, y: Any) -> Self:
        """Supply outcomes that arrived late, and update the policy.

        Parameters
        ----------
        y : dataframe
            Has the columns ``id`` and ``outcome``. An outcome supplied twice replaces the first.

        Returns
        -------
        self
            The learner, holding the policy to publish next.
        """
        check_is_fitted(self)
        with _LOCKS.setdefault(self, RLock()):
            schema, state = self._schema, self._state
            settings = settings_of(self._checked(resume=True), schema)
            ids, outcome, checked = read_outcomes(y)
            check_outcomes(outcome, checked, state.buffer.sample)
            buffer = state.buffer.with_outcomes(ids, outcome)
            check_features(buffer.sample, schema.encoder.feature_names)
            return self._solve(schema, buffer, settings, self._seed_for(resume=True), state)

    def effect(self, X: Any) -> Array:
        """Estimate what treating each person adds to their outcome, before its cost.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People, taken to be really at the level they report.

        Returns
        -------
        ndarray of shape (n_samples,)
            The conditional average treatment effect.
        """
        return self._effect_model().effect(X)

    def effect_interval(self, X: Any, confidence_level: float = 0.95) -> tuple[Array, Array]:
        """Give an interval around each person's :meth:`effect`.

        With a ``cate_estimator`` it is that estimator's own, and one that has none is refused.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People, taken to be really at the level they report.
        confidence_level : float, default=0.95
            The coverage of each interval on its own.

        Returns
        -------
        low, high : ndarray of shape (n_samples,)
            The ends of the intervals.
        """
        return self._effect_model().effect_interval(X, confidence_level)

    def cate_inputs(self, X: Any) -> Any:
        """Give people in the form that ``cate_estimator_`` takes, to call its own methods.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People, with the columns seen in fit.

        Returns
        -------
        array-like or dataframe
            For an estimator that the learner fitted, named indicators of the levels and then the
            encoded features. The default model and frozen ones take X as it is.
        """
        return self._effect_model()._inputs(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Estimate the policy's value once people have responded.

        This is :func:`skstrategic.policy_value` with the learner's ``cost`` and ``objective``,
        except that it refuses a log that cannot tell. To score single rounds, use
        :class:`skstrategic.PolicyScorer`.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People, with the level they reported.
        y : dataframe
            Their log.
        sample_weight : array-like of shape (n_samples,), default=None
            How many people each row stands for; it fills the log's column of that name.

        Returns
        -------
        float
            The value per person, in the outcome's units.
        """
        return score(self, X, y, sample_weight)

    @property
    def history_(self) -> pd.DataFrame:
        """One row per update, describing the policy that it produced."""
        check_is_fitted(self)
        return pd.DataFrame(list(self._reports.values()), columns=_HISTORY)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get parameters, including nested ones of an EconML estimator.

        Parameters
        ----------
        deep : bool, default=True
            Include the parameters of the estimators among them.

        Returns
        -------
        dict
            Values by name.
        """
        estimator = self.cate_estimator
        has_own = hasattr(estimator, "fit") and not isinstance(estimator, FrozenEstimator | type)
        nested = constructor_params(estimator) if deep and has_own else {}
        return super().get_params(deep) | {_NESTED + name: v for name, v in nested.items()}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including nested ones of an EconML estimator.

        Parameters
        ----------
        **params : dict
            Such as ``alpha=0.01`` or ``cate_estimator__cv=3``.

        Returns
        -------
        self
            The learner. The EconML estimator is replaced by a changed copy.
        """
        nested = {
            name.removeprefix(_NESTED): params.pop(name)
            for name in list(params)
            if name.startswith(_NESTED)
        }
        if nested:
            params["cate_estimator"] = with_params(
                params.get("cate_estimator", self.cate_estimator), nested
            )
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _solver(self) -> Solver:
        raise NotImplementedError

    def _effect_model(self) -> EffectModel:
        self._check_fitted()
        return EffectModel(self._schema, self._state.outcome)

    def _changed(self, names: Any = None) -> list[str]:
        """List the settings that differ from those of the last update."""
        names = self._snapshots.keys() & (names or self._snapshots)
        return sorted(n for n in names if snapshot(getattr(self, n)) != self._snapshots[n])

    def _check_current(self, rules_only: bool = False) -> None:
        self._check_fitted()
        if changed := self._changed([*RULES, *FORM] if rules_only else None):
            raise ValueError(
                f"{', '.join(changed)} changed after this policy was learned, so the policy does "
                "not follow it yet. Set it back, or call fit, partial_fit or update_outcomes first."
            )

    def _checked(self, resume: bool) -> dict[str, Any]:
        """Check the parameters, and that none which shape the buffer has changed."""
        params = self.get_params(deep=False)
        check_params(**params)
        check_models(params.get("behavior_model"), params["cate_estimator"])
        if resume and (changed := self._changed([*READING, "solver"])):
            raise ValueError(
                f"{changed[0]} has changed since the last round. Set it back, or call fit on the "
                "pooled log to start afresh."
            )
        return params

    def _seed_for(self, resume: bool) -> int:
        if resume and not self._changed(["random_state"]):
            return self._seed
        return new_seed(as_generator(self.random_state, "learn"))

    def _start(self, X: Any, y: Any, sample_weight: Any, pooled: bool) -> Self:
        params, seed = self._checked(resume=False), self._seed_for(resume=False)
        reading = {name: params[name] for name in READING}
        schema, table, log = fit_schema(X, y, **reading, sample_weight=sample_weight)
        check_table(table, schema, params, ordered=False)
        settings, rng = settings_of(params, schema), np.random.default_rng([seed, 0])
        buffer = _extended(None, schema.sample(table, log), None, settings.problem, rng)
        return self._solve(schema, buffer, settings, seed, None, pooled, fresh=True)

    def _resume(self, X: Any, y: Any, sample_weight: Any) -> Self:
        params, seed = self._checked(resume=True), self._seed_for(resume=True)
        schema, earlier = self._schema, self._state.buffer
        table, log = schema.read_log(self._table(X), y, sample_weight)
        check_table(table, schema, params, ordered=not self._changed(["monotone"]))
        settings, rng = settings_of(params, schema), np.random.default_rng([seed, earlier.n_rounds])
        batch = schema.sample(table, log, earlier.sample)
        if is_remembered(batch, earlier.sample):
            return self._solve(schema, earlier, settings, seed, self._state)
        buffer = _extended(earlier, batch, self._policy, settings.problem, rng)
        _warn(shifted_features(earlier.population, buffer.latest, schema.encoder.feature_names), 4)
        if (refitted := schema.refitted(table, buffer.sample)) is schema:
            return self._solve(schema, buffer, settings, seed, self._state)
        # Every model reads the old features, so all start afresh from what is remembered.
        with one_thread():
            buffer = buffer.encoded(refitted.encoded, settings.problem.constraints, rng)
        check_features(buffer.sample, refitted.encoder.feature_names)
        return self._solve(refitted, buffer, settings_of(params, refitted), seed, None, pooled=True)

    def _solve(
        self,
        schema: Schema,
        buffer: ReplayBuffer,
        settings: Settings,
        seed: int,
        previous: LearnerState | None,
        pooled: bool = False,
        fresh: bool = False,
    ) -> Self:
        """Move on from the ``previous`` state; a ``fresh`` start also clears the history."""
        check_arms(buffer.sample, settings.problem)
        changed, params = set(self._changed() if previous else ()), self.get_params(deep=False)
        rng = np.random.default_rng([seed, buffer.n_rounds, 1])
        with (
            one_thread(),
            tqdm(desc=f"Round {buffer.n_rounds}", disable=not params.pop("verbose", 0)) as progress,
        ):
            ripe = replace(buffer, sample=without_early_outcomes(buffer.sample, settings.problem))
            state = self._solver()(previous, ripe, settings, Run(rng, pooled, changed, progress))
        _warn(state.departures, 5)
        learned = fitted_attributes(schema, state.policy) | {
            "_state": replace(state, buffer=buffer.trimmed()),
            "_settings": settings,
            "_seed": seed,
            "_snapshots": snapshot(params),
            "_reports": _with_report({} if fresh else self._reports, state),
            "_aligned": AlignedRows(),
            "cate_estimator_": cate_estimator(schema, state.outcome),
            "behavior_model_": behavior_model(schema, state.behavior),
        }
        # One assignment, so that an interruption leaves either the old learner or the new.
        self.__dict__ = {k: v for k, v in vars(self).items() if k != "feature_names_in_"} | learned
        return self


def _extended(
    earlier: ReplayBuffer | None,
    batch: Sample,
    ours: Policy | None,
    problem: Problem,
    rng: np.random.Generator,
) -> ReplayBuffer:
    check_costs(batch, problem)
    problem.constraints.eligible(batch)  # refuses a bad flag in any row
    with one_thread():
        return remember(earlier, batch, ours, problem.constraints, rng)


def _with_report(
    reports: dict[int, dict[str, float]], state: LearnerState
) -> dict[int, dict[str, float]]:
    """Add a state's row of ``history_``, and what it found about earlier rows."""
    number = state.buffer.n_rounds
    report = {"round": number, "n_samples": state.buffer.n_seen} | state.report
    reports = reports | {number: reports.get(number, {}) | report}
    return {number: row | state.checks.get(number, {}) for number, row in reports.items()}


def _warn(found: list[str], stacklevel: int) -> None:
    if found:
        message = f"Something has changed: {'; '.join(found)}. Check the data, and see history_."
        warnings.warn(message, DriftWarning, stacklevel=stacklevel)
