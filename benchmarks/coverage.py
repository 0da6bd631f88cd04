"""Measure how often policy_value's 95% intervals cover the truth.

    python benchmarks/coverage.py [--seeds 25] [--n-jobs 2]

Each run is one pilot around a hard cutoff, on which three policies are valued. Starting levels are
irregular, and some of the habits are ones that the default model has no parameter for.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from sklearn.utils.parallel import Parallel, delayed
from unseen_worlds import around, gaussian

from skstrategic import compare_policies
from skstrategic.simulation import Population

N_SAMPLES, EXPLORE = 3000, 0.3
HABITS = {
    "improving": {},
    "faking": {"faking": 1.0},
    "mostly inert": {"inert": 0.75},
    "stepwise": {"response": "stepwise"},
    "giving up": {"step_failure": 0.4},
    "saturating": {"saturation": 4.0, "cost": 0.4},
    "straight line": {"response": "straight"},
    "rare losses": {"loss_rate": 0.02, "loss_size": 40.0},
}


def effect(X):
    return 1.5 * X.level - 2 + X.v0 + (X.v2 > 0.5)


def start(V):
    return around(1.5 + 1.5 * np.tanh(np.sin(2 * V.v0) + V.v1 * V.v2), 4, 0.9)


def untreated(X):
    return np.sin(X.v1) + 0.3 * X.level


def incumbent(X):
    return effect(X) > 0


def ramp(slope, X):
    return np.clip(1 - slope * (3 - X.level), 0, 1) * incumbent(X.assign(level=3))


POLICIES = {"incumbent": incumbent, "staircase": partial(ramp, 0.33), "top": partial(ramp, 1)}


def population(habit):
    usual = {"cost": 0.25, "cost_spread": 0.4, "faking": 0.5, "noise": 1.0, "n_reference": 30_000}
    options = usual | HABITS[habit]
    return Population(partial(gaussian, 3), range(4), start, effect, untreated=untreated, **options)


def run(people, truth, seed):
    """Give each policy's estimate and interval less its truth, over the best true value."""
    X, y = people.deploy(incumbent, N_SAMPLES, seed, explore=EXPLORE)
    table = compare_policies(POLICIES, X, y, random_state=seed).drop("logged")
    return table[["value", "low", "high"]].sub(truth, axis=0) / truth.max()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=25, help="how many runs for each habit")
    parser.add_argument("--n-jobs", type=int, default=None, help="how many to run at a time")
    args = parser.parse_args()
    print(f"{'habit':<15}{'covered':>9}{'bias':>8}{'half-width':>12}")
    for number, habit in enumerate(HABITS):
        people, seeds = population(habit), number * args.seeds + np.arange(args.seeds)
        truth = pd.Series({name: people.value(policy) for name, policy in POLICIES.items()})
        runs = pd.concat(Parallel(args.n_jobs)(delayed(run)(people, truth, s) for s in seeds))
        covered, half = np.mean((runs.low < 0) & (runs.high > 0)), (runs.high - runs.low) / 2
        print(f"{habit:<15}{covered:>9.2f}{runs.value.mean():>8.3f}{half.median():>12.3f}")


if __name__ == "__main__":
    main()
