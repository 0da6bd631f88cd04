"""Time the slowest kinds of problem on one thread, beside the first release.

    python benchmarks/wide.py [CASE ...]

Each case runs in a process of its own, for this checkout and for the release, which is taken from
git. Times are CPU-seconds; the share of the best value shows that no speed was bought with quality.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.gaussian_process import GaussianProcessClassifier

import skstrategic as sk
from skstrategic.simulation import make_synthetic

FIRST_RELEASE = "d7d1ef0"
LEVELS, FEATURES = {"n_levels": 50, "cost": 0.02}, {"n_features": 500}


def timed(function, *args):
    start = time.process_time()
    function(*args)
    return time.process_time() - start


def share(population, learner):
    return population.value(learner) / population.best_value()


def fit(design):
    population, learner = make_synthetic(**design), sk.StrategicPolicyLearner(random_state=0)
    return timed(learner.fit, *population.deploy("pilot", 3000, 0)), share(population, learner)


def nth_round(design, n_rounds, **params):
    population = make_synthetic(**design)
    learner = sk.StrategicPolicyLearner(random_state=0, **params)
    for done in range(n_rounds):
        log = population.deploy(learner if done else "pilot", 2000, done)
        seconds = timed(learner.partial_fit, *log)
    return seconds, share(population, learner)


def fit_text():
    (X, y), rng = make_synthetic().deploy("pilot", 3000, 0), np.random.default_rng(0)
    words = {
        f"text{j}": np.char.add("word", rng.integers(30, size=3000).astype(str)) for j in range(20)
    }
    return timed(sk.StrategicPolicyLearner(random_state=0).fit, X.assign(**words), y), np.nan


def policy_value(design):
    population = make_synthetic(**design)
    log, top = population.deploy("pilot", 3000, 0), population.n_levels - 1
    return timed(sk.policy_value, lambda X: X.level / top, *log), np.nan


def predict_proba():
    X, y = make_synthetic(n_features=50).deploy("pilot", 4000, 0)
    learner = sk.StrategicPolicyLearner(random_state=0).fit(X, y)
    return timed(learner.predict_proba, pd.concat([X] * 250, ignore_index=True)), np.nan


CASES = {
    "fit, 50 levels": partial(fit, LEVELS),
    "round 4, 50 levels": partial(nth_round, LEVELS, 4),
    "fit, 500 features": partial(fit, FEATURES),
    "fit, 20 text columns": fit_text,
    "policy_value, 50 levels": partial(policy_value, LEVELS),
    "policy_value, 500 features": partial(policy_value, FEATURES),
    "round 2, Gaussian process": partial(
        nth_round, {}, 2, behavior_model=GaussianProcessClassifier()
    ),
    "predict_proba, a million rows": predict_proba,
}


def measure(case, source):
    """Run a case on the package in the folder ``source``."""
    env = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
    return json.loads(subprocess.check_output([sys.executable, __file__, "--here", case], env=env))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help="the default is all")
    parser.add_argument("--here", action="store_true", help="time one case in this process")
    args, root = parser.parse_args(), Path(__file__).parents[1]
    if args.here:
        warnings.simplefilter("ignore")
        return print(json.dumps(CASES[args.cases[0]]()))
    with tempfile.TemporaryDirectory() as release:
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=root)
        subprocess.run(["tar", "-x", "-C", release], input=archive, check=True)
        rows = [[*measure(case, release), *measure(case, root)] for case in args.cases]
    table = pd.DataFrame(rows, args.cases, ["release s", "release share", "s", "share"])
    print(table.assign(faster=table["release s"] / table["s"]).round(2).to_string())


if __name__ == "__main__":
    main()
