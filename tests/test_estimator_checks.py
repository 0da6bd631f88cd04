"""scikit-learn's own checks, which pass a 1-D y and so need a subclass that makes up a log."""

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks

from skstrategic import StrategicPolicyLearner, baselines


class MadeUpLog:
    """Adds a level to X, and turns y into the outcomes of a pilot. Only tests may do this."""

    def fit(self, X, y):
        return self._without_level(super().fit(self._with_level(X), self._log(y)))

    def partial_fit(self, X, y):
        return self._without_level(super().partial_fit(self._with_level(X), self._log(y)))

    def score(self, X, y):
        return float(np.mean(self.predict_proba(X)[:, 1] * np.ravel(y).astype(float)))

    def predict_proba(self, X):
        return super().predict_proba(self._with_level(X, alternate=False))

    def _with_level(self, X, alternate=True):
        X = X.toarray() if sparse.issparse(X) else np.asarray(X)
        if X.ndim != 2 or not X.size:
            return X
        return np.column_stack([np.arange(len(X)) % 2 * alternate, X])

    def _without_level(self, fitted):
        fitted.n_features_in_ -= 1
        return fitted

    def _log(self, y):
        if y is None:
            return y
        row = np.arange(len(np.asarray(y)))
        columns = {"level": row % 2, "treatment": row // 2 % 2, "outcome": np.ravel(y)}
        return pd.DataFrame(columns | {"offer_0": 0.5, "offer_1": 0.5})


class Learner(MadeUpLog, StrategicPolicyLearner):
    pass


class Cutoff(MadeUpLog, baselines.CutoffPolicy):
    pass


class Vanilla(MadeUpLog, baselines.VanillaPolicyGradient):
    pass


EXPECTED_FAILURES = {
    "check_estimator_sparse_array": "it takes anything with predict_proba to be a classifier",
    "check_estimator_sparse_matrix": "the same",
    "check_n_features_in_after_fitting": "the message counts the level that this subclass adds",
    "check_estimators_partial_fit_n_features": "the same",
    "check_estimators_empty_data_messages": "the message is ours, not scikit-learn's",
    "check_fit2d_1sample": "one row is refused as a history with one arm, in those words",
    "check_requires_y_none": "the message says that y is a log, and how to build one",
}


@parametrize_with_checks(
    [Learner(0), Cutoff(0), Vanilla(0, warmup_rounds=1)],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)
