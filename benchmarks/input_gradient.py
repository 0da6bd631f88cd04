"""Time input_gradient against central finite differences of predict_proba.

Run with ``OMP_NUM_THREADS=1 python benchmarks/input_gradient.py``. Times are CPU seconds, the
best of three, and include the set-up and checks that each call of input_gradient does.
"""

import time
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import RBF, Matern
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from skstrategic.behavior._gradients import input_gradient

N_FEATURES, N_CLASSES, N_TRAINING_ROWS = 25, 5, 300

# Name, model and the number of rows at which to differentiate.
CASES = [
    ("MLP, relu", MLPClassifier((50, 50), max_iter=100, random_state=0), 5000),
    ("MLP, tanh", MLPClassifier((50, 50), "tanh", max_iter=100, random_state=0), 5000),
    ("Logistic regression", LogisticRegression(), 5000),
    ("GP, fixed RBF", GaussianProcessClassifier(RBF(5.0), optimizer=None), 500),
    ("GP, tuned RBF", GaussianProcessClassifier(1.0 * RBF(5.0)), 500),
    ("GP, tuned Matern", GaussianProcessClassifier(1.0 * Matern(5.0, nu=2.5)), 500),
]


def finite_differences(model, X, step=1e-5):
    slopes = [
        (model.predict_proba(X + move) - model.predict_proba(X - move)) / (2 * step)
        for move in step * np.eye(X.shape[1])
    ]
    return np.stack(slopes, axis=-1)


def timed(function, *args):
    seconds = []
    for _ in range(3):
        start = time.process_time()
        result = function(*args)
        seconds.append(time.process_time() - start)
    return min(seconds), result


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((N_TRAINING_ROWS, N_FEATURES))
    scores = X @ rng.standard_normal((N_FEATURES, N_CLASSES)) / 2
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    print(f"{N_FEATURES} inputs, {N_CLASSES} classes, {N_TRAINING_ROWS} training rows")
    print(f"{'model':<20}{'rows':>6}{'autodiff':>10}{'differences':>13}{'ratio':>7}{'gap':>9}")
    for name, model, n_rows in CASES:
        model.fit(X, y)
        rows = rng.standard_normal((n_rows, N_FEATURES))
        fast, exact = timed(input_gradient, model, rows)
        slow, measured = timed(finite_differences, model, rows)
        # A high quantile, since a few differences straddle a kink of the rectifier.
        gap = np.quantile(np.abs(exact - measured), 0.99)
        print(f"{name:<20}{n_rows:>6}{fast:>9.3f}s{slow:>12.3f}s{slow / fast:>7.1f}{gap:>9.0e}")
    print("gap: 99th percentile of the absolute difference between the two Jacobians")


if __name__ == "__main__":
    main()
