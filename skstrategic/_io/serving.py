"""What any of our policies can do once it is fitted or loaded: make offers."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._core.interfaces import Policy
from .._numerics.arrays import at_level
from .._typing import Array
from .schema import Schema
from .table import Table


class PolicyMixin:
    """Predictions from a schema, which reads X, and a policy, which makes offers."""

    _schema: Schema
    _policy: Policy

    def predict_proba(self, X: Any) -> Array:
        """Give each person's probability of being treated, at the level they report.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People, with the columns seen in fit.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            Column 1 is the probability of treating.
        """
        table = self._table(X)
        offer = self._offers(table, self._schema.movable.read(table, ~self._eligible(table)))
        return np.column_stack([1 - offer, offer])

    def predict(self, X: Any) -> Array:
        """Give the likelier decision for each person.

        Deploying this is a different policy, to which people respond differently. Draw
        decisions with :func:`skstrategic.decide`, or learn with ``binary_offers=True``.

        Parameters
        ----------
        X : array-like or dataframe of shape (n_samples, n_features)
            People, with the columns seen in fit.

        Returns
        -------
        ndarray of shape (n_samples,)
            1 where treating is likelier than not, else 0.
        """
        return (self.predict_proba(X)[:, 1] > 0.5).astype(int)

    def __sklearn_is_fitted__(self) -> bool:
        return "_policy" in vars(self)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():  # scikit-learn's own check is slow for one row
            check_is_fitted(self)

    def _check_current(self, rules_only: bool = False) -> None:
        """Refuse to act on a policy that was learned under other settings; a file has none."""

    def _table(self, X: Any) -> Table:
        self._check_fitted()
        return self._schema.table(X)

    def _offers(self, table: Table, level: Array | None = None) -> Array:
        """Give the offers at every logged level, (K, n), or just those at ``level``, (n,)."""
        policy, parts = self._policy, []
        for rows, people in self._schema.batches(table):
            offers = policy.offers(people)
            offers = offers if level is None else at_level(offers, level[rows])
            parts.append(offers * policy.constraints.eligible(people))
        return np.concatenate(parts, axis=-1)

    def _drawn_offers(self, table: Table, lots: Array) -> Array:
        """Give the offers after the policy's lottery, if it has one."""
        if (draw := getattr(self._policy, "drawn_offers", None)) is None:
            return self._offers(table)
        parts = [draw(people, lots[rows]) for rows, people in self._schema.batches(table)]
        return np.concatenate(parts, axis=1) * self._eligible(table)

    def _eligible(self, table: Table) -> Array:
        return self._policy.constraints.eligible(self._schema.unencoded(table))


def fitted_attributes(schema: Schema, policy: Policy) -> dict[str, Any]:
    """List what a policy that can make offers has on it."""
    named = schema.names and not all(name.isdecimal() for name in schema.names)
    names = {"feature_names_in_": np.array(schema.names, dtype=object)} if named else {}
    return names | {
        "_schema": schema,
        "_policy": policy,
        "classes_": np.array([0, 1]),
        "levels_": schema.levels.labels,
        "n_features_in_": schema.n_columns,
    }
