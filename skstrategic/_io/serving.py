"""What any of our policies can do once it is fitted or loaded: make offers."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from .._core.sample import chunks
from .._typing import Array
from .levels import at_level
from .schema import CHUNK, Schema
from .table import Table


class PolicyMixin:
    """Predictions from a schema, which reads X, and a rule, which makes offers."""

    _schema: Schema
    _policy: Any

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
        offer = self._offers(table, self._schema.column.read(table))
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

    def _table(self, X: Any) -> Table:
        self._check_fitted()
        return self._schema.table(X, type(self).__name__)

    def _offers(self, table: Table, level: Array | None = None) -> Array:
        """Give the offers at every logged level, (K, n), or just those at ``level``, (n,)."""
        fixed, parts = self._schema.fixed(table), []
        for rows in chunks(table.n_rows, CHUNK):
            offers = self._policy.offers(self._schema.encoder.transform(fixed, rows))
            parts.append(offers if level is None else at_level(offers, level[rows]))
        return np.concatenate(parts, axis=-1) * self._schema.eligible(table)


def fitted_attributes(schema: Schema, policy: Any) -> dict[str, Any]:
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
