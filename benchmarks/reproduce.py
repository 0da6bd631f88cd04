"""Run the experiments of Chen, Chen and Li, with the default solver beside theirs and the rivals.

Prints the true value of the last policy and the share of people who move up, as means over the
seeds, and draws each experiment's curves.
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.gaussian_process import GaussianProcessClassifier

from skstrategic import StrategicPolicyLearner, baselines
from skstrategic.datasets import load_home_credit, load_taiwan, make_lending
from skstrategic.plotting import ValueCurveDisplay
from skstrategic.simulation import make_banded, make_synthetic, simulate

DEFAULT_ROUNDS = 10  # the default solver and the cutoff rule have settled by then


def learners(warmup_rounds=30, **options):
    gradient = {"warmup_rounds": warmup_rounds} | options
    return {
        "default": StrategicPolicyLearner(**options),
        "Algorithm 1": StrategicPolicyLearner(solver="spg", **gradient),
        "cutoff": baselines.CutoffPolicy(**options),
        "vanilla": baselines.VanillaPolicyGradient(**gradient),
        "end-to-end": baselines.EndToEndPolicyGradient(**gradient),
        "zeroth-order": baselines.ZerothOrderSearch(**gradient),
        "parametric": baselines.ParametricPerformativeGradient(**gradient),
    }


def experiments(applicants):
    """Yield each experiment's name, population and learners."""
    ours = {name: learners()[name] for name in ("default", "Algorithm 1", "cutoff")}
    for cost in (0.05, 0.1, 0.15):
        yield f"cost {cost}", make_synthetic(cost=cost), learners()
    for response in ("softmax", "noisy"):
        yield response, make_synthetic(response=response), learners()
    process = {"behavior_model": GaussianProcessClassifier()}
    yield (
        "Gaussian process",
        make_synthetic(),
        {
            "default": StrategicPolicyLearner(**process),
            "Algorithm 1": StrategicPolicyLearner(solver="spg", **process),
        },
    )
    for n_levels in (15, 50):
        for n_bands in (2, 3, 4, 5, 10):
            yield (
                f"{n_levels} levels in {n_bands} bands",
                make_banded(n_bands=n_bands, n_levels=n_levels),
                ours,
            )
    for cost in (0.1, 0.2):
        yield (
            f"lending at {cost}",
            make_lending(applicants, cost),
            learners(50, untreated_outcome=0),
        )


def run(population, named, args):
    histories = []
    for name, learner in named.items():
        n_rounds = DEFAULT_ROUNDS if name in ("default", "cutoff") else args.rounds
        histories.append(
            simulate({name: learner}, population, n_rounds, 3000, args.seeds, args.n_jobs)
        )
    return pd.concat(histories, ignore_index=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rounds", type=int, default=100)
    parser.add_argument("--n-jobs", type=int, default=-1)
    parser.add_argument("--only", default="", help="run the experiments whose name contains this")
    parser.add_argument("--out", type=Path, default=Path("build/reproduce"))
    table = parser.add_mutually_exclusive_group()
    table.add_argument(
        "--taiwan", metavar="CSV", help="lend to these applicants, not generated ones"
    )
    table.add_argument("--home-credit", metavar="CSV")
    args = parser.parse_args()
    applicants = load_taiwan(args.taiwan) if args.taiwan else None
    applicants = load_home_credit(args.home_credit) if args.home_credit else applicants
    args.out.mkdir(parents=True, exist_ok=True)
    for title, population, named in experiments(applicants):
        if args.only not in title:
            continue
        history, best = run(population, named, args), population.best_value()
        last = (
            history.groupby(["learner", "seed"], sort=False).last().groupby("learner", sort=False)
        )
        summary = last.agg(
            value=("value", "mean"), worst=("value", "min"), moved_up=("share_up", "mean")
        )
        print(
            f"{title}: best attainable {best:.3f}\n{summary.round(3).T.to_string()}\n", flush=True
        )
        history.to_csv(args.out / f"{title}.csv", index=False)
        display = ValueCurveDisplay.from_history(history, references={"best attainable": best})
        display.figure_.savefig(args.out / f"{title}.png", dpi=120)
        plt.close(display.figure_)


if __name__ == "__main__":
    main()
