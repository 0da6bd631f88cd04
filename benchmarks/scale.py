"""Time and memory on long logs, and over a thousand rounds."""

import argparse
import pickle
import resource
import time

import numpy as np
import pandas as pd
from timing import seconds

from skstrategic import StrategicPolicyLearner
from skstrategic.simulation import make_synthetic


def long_log(population, n_rows):
    """Build a pilot in pieces, so that the simulator does not set the peak of memory."""
    parts = [population.deploy("pilot", 20_000, seed) for seed in range(n_rows // 20_000)]
    return tuple(pd.concat(frames, ignore_index=True) for frames in zip(*parts))


def rows():
    population = make_synthetic(n_levels=10, n_features=50, cost=0.05)
    for n_rows in (100_000, 1_000_000):
        X, y = long_log(population, n_rows)
        start = time.perf_counter()
        learner = StrategicPolicyLearner(random_state=0).fit(X, y)
        elapsed = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"fit on {n_rows:,} rows: {elapsed:.1f} s, peak {peak:.2f} GB with the data, "
            f"{population.value(learner) / population.best_value():.3f} of the best value"
        )
    for name, data in {"frame": X, "array": np.ascontiguousarray(X)}.items():
        one = data[:1]
        many, single = (seconds(lambda d=d: learner.predict_proba(d)) for d in (data, one))
        print(
            f"predict_proba, {name}: {1 / many:.2f} million rows/s; one row {1e3 * single:.2f} ms"
        )


def rounds():
    population, learner, times = make_synthetic(), StrategicPolicyLearner(random_state=0), []
    for done in range(1000):
        X, y = population.deploy(learner if done else None, 3000, done)
        start = time.perf_counter()
        learner.partial_fit(X, y)
        times.append(time.perf_counter() - start)
        if done + 1 in (100, 500, 1000):
            print(
                f"round {done + 1}: the learner holds {len(pickle.dumps(learner)) / 1e6:.1f} MB; "
                f"the last 100 rounds took {np.mean(times[-100:]):.3f} s each; "
                f"{population.value(learner) / population.best_value():.3f} of the best value"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["rows", "rounds"])
    {"rows": rows, "rounds": rounds}[parser.parse_args().study]()
