"""Time every public function through arrays, pandas and polars, on small and large inputs."""

import argparse
import tempfile
from copy import copy
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from timing import seconds

import skstrategic as sk
from skstrategic.simulation import make_synthetic

SHAPES = {  # rows, levels, fixed features
    "small": (500, 3, 4),
    "long": (200_000, 5, 20),
    "50-levels": (20_000, 50, 10),
    "500-features": (20_000, 5, 500),
    "both": (20_000, 50, 500),
}


def calls(X, y, path):
    learner = sk.StrategicPolicyLearner(random_state=0)
    yield "fit", lambda: learner.fit(X, y)
    shown, scorer = sk.offers(learner, X), []
    logged = {"outcome": y["outcome"], "treatment": y["treatment"], "manipulable": 0}
    late = pd.DataFrame({"id": np.arange(len(y)), "outcome": np.asarray(y["outcome"])})[-100:]
    yield "partial_fit", lambda: copy(learner).partial_fit(X[:3000], y[:3000])
    yield (
        "update_outcomes",
        lambda: copy(learner).update_outcomes(late[late.id.isin(learner._state.buffer.sample.id)]),
    )
    yield "predict_proba", lambda: learner.predict_proba(X)
    yield "predict_proba, 1 row", lambda: learner.predict_proba(X[:1])
    for method in ("effect", "predict_response", "explain", "impact"):
        yield method, lambda method=method: getattr(learner, method)(X)
    yield "offers, explore", lambda: sk.offers(learner, X, explore=0.2)
    yield "decide", lambda: sk.decide(learner, X)
    yield "make_log", lambda: sk.make_log(X, offers=0.01 + 0.98 * shown, **logged)
    yield "diagnose", lambda: sk.diagnose(X, y)
    yield "policy_value", lambda: sk.policy_value(learner, X, y)
    yield "PolicyScorer", lambda: scorer.append(sk.PolicyScorer(X, y))
    yield "scoring a fold", lambda: scorer[0](learner, X[: len(y) // 5], y[: len(y) // 5])
    yield "export_policy", lambda: sk.export_policy(learner, path)
    yield "load_policy", lambda: sk.load_policy(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--kinds", nargs="+", default=["array", "pandas", "polars"])
    args = parser.parse_args()
    for shape in args.shapes:
        n_rows, n_levels, n_features = SHAPES[shape]
        population = make_synthetic(n_levels=n_levels, n_features=n_features, cost=0.5 / n_levels)
        X, y = population.deploy("pilot", n_rows, random_state=0)
        y = y.assign(id=np.arange(n_rows))
        kinds = {
            "array": (X.to_numpy(), y),
            "pandas": (X, y),
            "polars": map(pl.from_pandas, (X, y)),
        }
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "policy.json")
            table = {
                kind: {name: 1e3 * seconds(call, 0.1) for name, call in calls(*kinds[kind], path)}
                for kind in args.kinds
            }
        print(f"{n_rows:,} rows, {n_levels} levels, {n_features} features; milliseconds")
        print(pd.DataFrame(table).round(2).to_string(), flush=True)


if __name__ == "__main__":
    main()
