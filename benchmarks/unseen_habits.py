"""Run the default learner, from an incumbent, on habits that its model has no parameter for.

    python benchmarks/unseen_habits.py [--seeds 3] [--n-jobs 2]

The people here share no code with the package's simulators. Figures are shares of the best value
over a grid of menus for each band of income, and count what the lottery costs. Tuning the learner
on these habits would spoil them as a test.
"""

import argparse
import warnings
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import skstrategic as sk

LEVELS = np.arange(3)
N_ROUNDS, N_SAMPLES, N_TEST, N_BANDS = 10, 3000, 30_000, 15
FAKED, NOISE = 0.5, 2.0


class People(NamedTuple):
    income: np.ndarray
    start: np.ndarray
    effort: np.ndarray  # the cost of a step
    quirk: np.ndarray  # uniform on [0, 1]


def draw(n, rng):
    income = rng.normal(size=n)
    start = np.digitize(np.sin(1.5 * income) + rng.normal(size=n), [-0.4, 0.7])
    return People(income, start, 0.3 * rng.lognormal(0, 0.5, n), rng.random(n))


def own(offers, level):
    return offers[np.arange(len(level)), level]


def costs(people):
    return people.effort[:, None] * np.abs(LEVELS - people.start[:, None])


def rational(offers, people):
    return (offers - costs(people)).argmax(axis=1)


def satisficing(offers, people):
    """Take the nearest affordable level whose offer meets an aspiration."""
    good = (offers >= 0.3 + 0.6 * people.quirk[:, None]) & (costs(people) < 0.7)
    nearest = np.where(good, costs(people), np.inf).argmin(axis=1)
    return np.where(good.any(axis=1), nearest, people.start)


def certainty_seeking(offers, people):
    """Move only for an offer that is nearly sure."""
    aim = rational(offers, people)
    return np.where(own(offers, aim) > 0.7 + 0.25 * people.quirk, aim, people.start)


def overshooting(offers, people):
    """Half of those who climb go a level further than they need."""
    aim = rational(offers, people)
    return np.minimum(aim + (aim > people.start) * (people.quirk < 0.5), LEVELS[-1])


def discouraged(offers, people):
    """Those who can reach no fair offer let themselves slip a level."""
    aim = rational(offers, people)
    return np.maximum(aim - (own(offers, aim) < 0.5 * people.quirk), 0)


def in_proportion(offers, people):
    """Judge offers by their ratios, not their differences."""
    return rational(0.3 * np.log(offers + 0.05), people)


def ladder(people, level):
    return 2.5 * (FAKED * people.start + (1 - FAKED) * level) - 2.5 + 1.5 * people.income


def able_move_cheaply(people, level):
    return ladder(people, level) - 3 * np.log(people.effort / 0.3)


def survey(people, level):
    """Only those who start at the top are worth treating, whatever anyone answers."""
    return np.where(people.start == LEVELS[-1], 4.0, -2.0)


HABITS = {
    **{
        choose.__name__: (choose, ladder)
        for choose in (satisficing, certainty_seeking, overshooting, discouraged, in_proportion)
    },
    **{effect.__name__: (rational, effect) for effect in (able_move_cheaply, survey)},
}


def earnings(habit, offers, people):
    choose, effect = HABITS[habit]
    level = choose(offers, people)
    return own(offers, level) * effect(people, level)


def best_value(habit, people):
    band = pd.qcut(people.income, N_BANDS, labels=False)
    menus = product(np.linspace(0, 1, 11), repeat=len(LEVELS))
    totals = [np.bincount(band, earnings(habit, np.tile(m, (len(band), 1)), people)) for m in menus]
    return np.max(totals, axis=0).sum() / len(band)


def incumbent(habit, people):
    """Treat wherever that would pay if nobody moved."""
    typical = people._replace(effort=np.full(len(people.start), 0.3))
    at = (np.full(len(people.start), k) for k in LEVELS)
    return np.column_stack([HABITS[habit][1](typical._replace(start=k), k) > 0 for k in at]) * 1.0


def table(people, level):
    return pd.DataFrame({"level": level, "income": people.income})


def play(habit, people, offers, rng):
    choose, effect = HABITS[habit]
    level = choose(offers, people)
    X, treated = table(people, level), rng.random(len(level)) < own(offers, level)
    outcome = people.income + treated * effect(people, level) + rng.normal(0, NOISE, len(level))
    column = {"manipulable": "level", "levels": LEVELS}
    return X, sk.make_log(X, outcome=outcome, treatment=treated, offers=offers, **column)


def roll_out(habit, seed, crowd):
    """Give each round's earnings, and the error in its forecast."""
    warnings.simplefilter("ignore", sk.DriftWarning)
    rng, learner, rows = np.random.default_rng(seed), sk.StrategicPolicyLearner("level"), []
    people = draw(3 * N_SAMPLES, rng)
    learner.set_params(random_state=seed).fit(*play(habit, people, incumbent(habit, people), rng))

    def shown(people, explore="auto"):
        return sk.offers(learner, table(people, people.start), explore=explore, random_state=rng)

    for _ in range(N_ROUNDS):
        earned, core = (earnings(habit, shown(crowd, e), crowd).mean() for e in ("auto", 0))
        rows.append([earned, learner.history_.value.iloc[-1] - core])
        people = draw(N_SAMPLES, rng)
        learner.partial_fit(*play(habit, people, shown(people), rng))
    return rows


def measure(habit, n_seeds):
    crowd = draw(N_TEST, np.random.default_rng(10_000))
    best, usual = best_value(habit, crowd), earnings(habit, incumbent(habit, crowd), crowd).mean()
    earned, error = np.array([roll_out(habit, seed, crowd) for seed in range(n_seeds)]).T / best
    return {
        "incumbent": usual / best,
        "worst round": earned.min(),
        "rounds 8-10": earned[-3:].mean(),
        "overrated by": error[-3:].mean(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3, help="how many seeds to run")
    parser.add_argument("--n-jobs", type=int, default=None, help="how many to run at a time")
    args = parser.parse_args()
    rows = Parallel(args.n_jobs)(delayed(measure)(habit, args.seeds) for habit in HABITS)
    print(pd.DataFrame(rows, list(HABITS)).round(2).to_string())


if __name__ == "__main__":
    main()
