"""Run the default learner on hard populations that it was not developed on.

    python benchmarks/unseen_worlds.py [--worlds NAME ...] [--seeds 3] [--n-jobs 2]

Every figure is a share of the population's best value, averaged over seeds; the worst fall is the
largest drop below an earlier peak, from round 4 on, under any seed. Tuning the learner on these
populations would spoil them as a test.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax

from skstrategic import StrategicPolicyLearner
from skstrategic.simulation import Population, simulate

N_ROUNDS = 20
N_SAMPLES = 3000
N_PILOT = 20_000


def gaussian(n_features, n_samples, rng):
    values = rng.normal(size=(n_samples, n_features))
    return pd.DataFrame(values, columns=[f"v{j}" for j in range(n_features)])


def around(centre, n_levels, width=1.2):
    """Starting chances that fall away from each person's own centre."""
    distance = np.arange(n_levels) - np.asarray(centre)[:, None]
    return softmax(-0.5 * (distance / width) ** 2, axis=1)


def steps(n_levels):
    """The number of levels climbed, by start and destination."""
    return np.arange(n_levels) - np.arange(n_levels)[:, None]


def quadratic_costs():
    """Long leaps are out of reach, so people must be led up a staircase."""
    return Population(
        partial(gaussian, 6),
        range(8),
        lambda V: around(2.2 + 0.9 * V.v0, 8, 1.6),
        lambda X: 0.8 * X.level - 1.5 + X.v1 - 0.6 * X.v2,
        untreated=lambda X: X.v0 + 0.3 * X.level,
        cost=0.07 * steps(8) ** 2,
        cost_spread=0.3,
        noise=1.5,
    )


def fixed_costs():
    """Any move costs a large fee, and a quarter of the people never move."""
    return Population(
        partial(gaussian, 12),
        range(4),
        lambda V: around(1.2 + 0.5 * V.v0 - 0.5 * V.v3, 4),
        lambda X: np.take([-2.0, 0.3, 1.2, 3.0], X.level) + 1.2 * X.v1 + 0.4 * X.level * X.v2,
        untreated=lambda X: 2 * np.sin(X.v4),
        cost=0.45 * (steps(4) != 0) + 0.06 * np.abs(steps(4)),
        cost_spread=0.5,
        inert=0.25,
        noise=1.0,
    )


def unordered_levels():
    """Six channels with no order, of which the best differs from person to person."""
    names = pd.Index(["branch", "phone", "app", "broker", "post", "web"])
    rng = np.random.default_rng(11)
    taste, habit = rng.normal(size=(2, 5, 6))
    base = np.array([0.5, -1.5, 1.0, -0.5, -2.0, 0.8])

    def effect(X):
        by_channel = base + 0.7 * X.drop(columns="channel").to_numpy() @ taste
        return by_channel[np.arange(len(X)), names.get_indexer(X.channel)]

    return Population(
        partial(gaussian, 5),
        names.tolist(),
        lambda V: softmax(0.5 * V.to_numpy() @ habit, axis=1),
        effect,
        manipulable="channel",
        cost=rng.uniform(0.15, 1.1, (6, 6)) * (steps(6) != 0),
        response="noisy",
        noise=1.0,
    )


def misjudged_chances():
    """People overrate small chances, and slide down more easily than they climb."""
    return Population(
        partial(gaussian, 30),
        range(6),
        lambda V: around(2 + 0.6 * V.v5 + 0.6 * V.v17, 6),
        lambda X: 3 - 0.55 * (X.level - 4) ** 2 + X.v0 + X.v9 - 0.8 * X.v22,
        untreated=lambda X: X.v5 - X.v9,
        cost=0.24,
        cost_down=0.04,
        cost_spread=0.4,
        distortion=0.45,
        noise=1.0,
    )


def half_faking():
    """Half of each move is for show, so luring people from far below loses money."""
    return Population(
        partial(gaussian, 8),
        range(7),
        lambda V: around(2.6 + 0.8 * V.v0, 7, 1.8),
        lambda X: 1.6 * X.level - 6.5 + 1.2 * X.v1 + 0.5 * X.v0,
        untreated=lambda X: 0.8 * X.level + X.v2,
        cost=0.13,
        cost_spread=0.6,
        faking=0.5,
        noise=1.0,
    )


def curved_start():
    """The starting level is not linear in the features, and most movement is faked."""
    return Population(
        partial(gaussian, 4),
        range(5),
        lambda V: around(2 + 1.8 * np.tanh(2 * V.v0 * V.v1) + 0.5 * (V.v2**2 - 1), 5, 0.8),
        lambda X: 1.5 * X.level - 3.2 + X.v3,
        untreated=lambda X: X.v0 * X.v1,
        cost=0.22,
        cost_spread=0.3,
        response="softmax",
        sharpness=12,
        faking=0.8,
        noise=0.8,
    )


def step_effects():
    """Twelve levels, with an effect that jumps at a level set by the features."""

    def effect(X):
        qualifies = X.level >= np.where(X.v0 > 0.3, 5, 8)
        return np.where(qualifies, 3.0, -2.0) - 4.0 * (X.v1 < -0.7) + 1.5 * (X.level >= 10)

    return Population(
        partial(gaussian, 10),
        range(12),
        lambda V: around(4.5 + 1.5 * V.v2, 12, 2.5),
        effect,
        untreated=lambda X: 2.0 * (X.v3 > 0),
        cost=0.2,
        cost_spread=0.35,
        noise=1.5,
    )


def other_units():
    """Money in thousands, raw skewed features, three uneven tiers and rare large losses."""

    def customers(n_samples, rng):
        columns = {
            "income": rng.lognormal(10.7, 0.6, n_samples),
            "age": rng.integers(18, 80, n_samples),
            "fee_rate": rng.beta(2, 400, n_samples),
            "owner": rng.integers(2, size=n_samples),
        }
        return pd.DataFrame(columns)

    def effect(X):
        by_tier = X.deposit.map({500: -2500, 2000: 400, 10_000: 2600})
        return by_tier + 1800 * np.log(X.income / 45_000) + 3e5 * (X.fee_rate - 0.005)

    return Population(
        customers,
        [500, 2000, 10_000],
        lambda V: around(0.4 + V.age / 120 + 0.3 * V.owner, 3, 0.8),
        effect,
        untreated=lambda X: 20_000 + 0.05 * X.income,
        manipulable="deposit",
        cost=[[0, 0.3, 1.0], [0.05, 0, 0.6], [0.1, 0.05, 0]],
        cost_spread=0.5,
        faking=0.2,
        noise=1500,
        loss_rate=0.01,
        loss_size=40_000,
    )


WORLDS = {
    make.__name__: make
    for make in (
        quadratic_costs,
        fixed_costs,
        unordered_levels,
        misjudged_chances,
        half_faking,
        curved_start,
        step_effects,
        other_units,
    )
}


def pilot_value(learner, population, seed):
    X, y = population.deploy("pilot", N_PILOT, seed)
    return population.value(learner.set_params(random_state=seed).fit(X, y))


def measure(learner, population, n_seeds, n_jobs):
    """One row of the table."""
    best = population.best_value()
    history = simulate(learner, population, N_ROUNDS, N_SAMPLES, n_seeds, n_jobs)
    share = history.pivot(index="round", columns="seed", values="value") / best
    return {
        "cutoff": population.cutoff_value() / best,
        "round 3": share.loc[3].mean(),
        "round 10": share.loc[10].mean(),
        "rounds 16-20": share.loc[16:20].to_numpy().mean(),
        "worst fall": (share.cummax() - share).loc[4:].to_numpy().max(),
        "pilot": np.mean([pilot_value(learner, population, s) for s in range(n_seeds)]) / best,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--worlds", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--seeds", type=int, default=3, help="how many seeds to run")
    parser.add_argument("--n-jobs", type=int, default=None, help="how many to run at a time")
    args = parser.parse_args()
    for position, name in enumerate(args.worlds):
        population = WORLDS[name]()
        learner = StrategicPolicyLearner(manipulable=population.manipulable)
        row = measure(learner, population, args.seeds, args.n_jobs)
        if position == 0:
            print(f"{'world':<18}" + "".join(f"{title:>14}" for title in row))
        print(f"{name:<18}" + "".join(f"{share:>14.3f}" for share in row.values()), flush=True)


if __name__ == "__main__":
    main()
