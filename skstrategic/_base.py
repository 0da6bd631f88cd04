"""The scikit-learn surface that the learner and its rivals share."""

from dataclasses import fields, replace
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from ._core.constraints import Constraints
from ._core.params import check_params
from ._estimation.buffer import ReplayBuffer, remember
from ._io.levels import at_level
from ._io.log import log_column, log_table
from ._io.schema import Schema, fit_schema, id_keys
from ._io.serving import PolicyMixin, fitted_attributes
from ._numerics.fitting import as_generator, new_seed, one_thread
from ._outcome.econml import nested_params, with_params
from ._outcome.regression import check_arms
from ._solvers.state import Run, Settings, Solver, State
from ._typing import Array
from .evaluation._scorer import score

_NESTED = "cate_estimator__"
_STRUCTURE = ("manipulable", "levels", "cutpoints", "solver")
_HISTORY = [
    "round",
    "n_samples",
    "value",
    "gradient_norm",
    "log_loss",
    "share_treated",
    "share_moved",
    "faking_share",
]


class BaseLearner(PolicyMixin, BaseEstimator):
    """Reads logs, keeps the memory, and hands both to a solver."""

    _state: State
    _seed: int
    _structure: str
    _reports: tuple[dict[str, float], ...]

    def fit(self, X: Any, y: Any) -> Self:
        """Learn from a log that pools any number of rounds, forgetting all else.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People, with the level they reported.
        y : dataframe
            The log; see :func:`skstrategic.make_log`.

        Returns
        -------
        self
            The learner, holding the policy to publish next.
        """
        return self._learn(X, y, resume=False, pooled=True)

    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add a round, and move to the policy to publish next.

        If this fails or is interrupted, the learner stays as it was.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            The round's people, with the level they reported.
        y : dataframe
            The round's log. Outcomes may be pending.

        Returns
        -------
        self
            The learner, holding the policy to publish next.
        """
        return self._learn(X, y, resume=self.__sklearn_is_fitted__(), pooled=False)

    def update_outcomes(self, y: Any) -> Self:
        """Supply outcomes that arrived late, and update the policy.

        How long an outcome takes may depend on the arm and on X, but must not depend on the
        outcome itself: if losses surface sooner than gains, wait until a whole round is ripe.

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
        table, params = log_table(y), self._checked(resume=True)
        ids = id_keys(table.columns[log_column(table, "id")])
        buffer = self._state.buffer.with_outcomes(ids, table.numbers(log_column(table, "outcome")))
        if isinstance(params["cost"], str) and params["cost"] != self._schema.cost:
            raise ValueError("A new cost column needs new rows: call partial_fit or fit first.")
        schema = self._schema.with_costs(params["cost"], params.get("ineligible"))
        return self._solve(params, schema, buffer, self._seed, self._state, pooled=False)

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
        table = self._table(X)
        effects = self._state.effects.effect(self._schema.people(table).features)
        return at_level(effects, self._schema.column.read(table))

    def score(self, X: Any, y: Any) -> float:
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

        Returns
        -------
        float
            The value per person, in the outcome's units.
        """
        return score(self, X, y)

    @property
    def history_(self) -> pd.DataFrame:
        """One row per update, describing the policy that it produced."""
        check_is_fitted(self)
        return pd.DataFrame(list(self._reports), columns=_HISTORY)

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
        nested = nested_params(self.cate_estimator) if deep else {}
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

    def _checked(self, resume: bool) -> dict[str, Any]:
        """Check the parameters, and that none which shape the memory has changed."""
        params = self.get_params(deep=False)
        check_params(**params)
        if resume and _structure(params) != self._structure:
            raise ValueError(
                f"One of {', '.join(_STRUCTURE)} has changed since the last round. Set it back, "
                "or call fit on the pooled log to start afresh."
            )
        return params

    def _learn(self, X: Any, y: Any, resume: bool, pooled: bool) -> Self:
        params = self._checked(resume)
        if resume:
            schema, previous, seed = self._schema, self._state, self._seed
            table, log = schema.read_log(self._table(X), y)
        else:
            names = ("manipulable", "levels", "cutpoints", "preprocessor")
            schema, table, log = fit_schema(X, y, *(params.get(name) for name in names))
            previous, seed = None, new_seed(as_generator(params["random_state"], "learn"))
        schema = schema.with_costs(params["cost"], params.get("ineligible"))
        rng = np.random.default_rng([seed, previous.buffer.n_rounds if previous else 0])
        buffer = remember(previous.buffer if previous else None, schema.rows(table, log), rng)
        return self._solve(params, schema, buffer, seed, previous, pooled)

    def _solve(
        self,
        params: dict[str, Any],
        schema: Schema,
        buffer: ReplayBuffer,
        seed: int,
        previous: State | None,
        pooled: bool,
    ) -> Self:
        settings = _settings(params, schema)
        check_arms(buffer.rows, settings.untreated_outcome)
        if not isinstance(settings.cost, str):
            buffer = buffer.with_cost(settings.cost)
        rng = np.random.default_rng([seed, buffer.n_rounds, 1])
        with (
            one_thread(),
            tqdm(desc=f"Round {buffer.n_rounds}", disable=not params.get("verbose")) as progress,
        ):
            state = self._solver()(previous, buffer, settings, Run(rng, pooled, progress))
        earlier = [r for r in self._reports if r["round"] < buffer.n_rounds] if previous else []
        learned = fitted_attributes(schema, state.policy) | {
            "_state": replace(state, buffer=state.buffer.trimmed()),
            "_seed": seed,
            "_structure": _structure(params),
            "_reports": (
                *earlier,
                {"round": buffer.n_rounds, "n_samples": buffer.n_seen} | state.report,
            ),
            "cate_estimator_": state.effects.cate.estimator
            if state.effects.cate
            else state.effects,
            "behavior_model_": state.behavior_model,
        }
        # One assignment, so that an interruption leaves either the old learner or the new.
        self.__dict__ = {k: v for k, v in vars(self).items() if k != "feature_names_in_"} | learned
        return self


def _structure(params: dict[str, Any]) -> str:
    return str(joblib.hash([np.asarray(params.get(name)).tolist() for name in _STRUCTURE]))


def _settings(params: dict[str, Any], schema: Schema) -> Settings:
    chosen = {field.name: params[field.name] for field in fields(Settings) if field.name in params}
    if chosen.get("hidden_layer_sizes") is not None:
        chosen["hidden_layer_sizes"] = tuple(np.atleast_1d(chosen["hidden_layer_sizes"]).tolist())
    monotone, binary = (bool(params.get(name)) for name in ("monotone", "binary_offers"))
    return Settings(
        Constraints(schema.groups, monotone, binary, params.get("max_treated")), **chosen
    )
