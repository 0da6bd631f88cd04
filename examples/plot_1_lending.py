"""
Does allowing for the response pay in lending?
==============================================

Applicants can raise their credit score, one of ten levels, at a cost. The incumbent rule lends
exactly where a loan pays today, which gives those who already qualify no reason to improve. The
learner starts from that rule's log, and publishes a new policy and a small lottery each round.

It gains much where people really improve. Where few react and those fake, there is little to
gain, and the learner's job is to stay close to the incumbent.

The applicants are generated unless you name a real table::

    python examples/plot_1_lending.py --csv taiwan_credit.csv.gz
    python examples/plot_1_lending.py --openml
"""

import argparse

import matplotlib.pyplot as plt
import pandas as pd

from skstrategic import StrategicPolicyLearner
from skstrategic.datasets import load_taiwan, make_lending
from skstrategic.plotting import ValueCurveDisplay
from skstrategic.simulation import simulate

parser = argparse.ArgumentParser(description="Learn a lending policy round by round.")
source = parser.add_mutually_exclusive_group()
source.add_argument("--csv", help="path of the Taiwan credit-card table")
source.add_argument("--openml", action="store_true", help="fetch that table from OpenML")
parser.add_argument("--rounds", type=int, default=6)
parser.add_argument("--save", metavar="PNG", help="write the plot here instead of showing it")
args = parser.parse_args()

# %%
# Simulate how the applicants respond. A declined loan earns 0, and saying so helps the learner.

applicants = load_taiwan(args.csv) if args.csv or args.openml else None
lending = make_lending(applicants, cost=0.2, cost_spread=0.3)
populations = {
    "People improve": lending,
    "Few react, and they fake": lending.replace(inert=0.9, faking=1.0, cost=0.5),
}


def incumbent(X):
    return lending.effect(X) > 0


learners = {"learner": StrategicPolicyLearner(untreated_outcome=0)}
histories = {
    name: simulate(learners, population, args.rounds, n_samples=3000, incumbent=incumbent)
    for name, population in populations.items()
}
usual = {name: population.value(incumbent) for name, population in populations.items()}
ratios = pd.DataFrame(
    {name: h.set_index("round").value / usual[name] for name, h in histories.items()}
)
print("Profit of the policy published after each round, lottery included, over the incumbent's")
print(ratios.round(2).to_string())

# %%

figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
for ax, (name, history) in zip(axes, histories.items()):
    profit = history.assign(value=100_000 * history["value"])
    ValueCurveDisplay.from_history(profit, references={"incumbent": 100_000 * usual[name]}, ax=ax)
    ax.set(title=name, ylabel="Profit per applicant", ylim=(0, 1.15 * profit["value"].max()))
if args.save:
    figure.savefig(args.save, dpi=120)
    print(f"The plot is in {args.save}.")
else:
    plt.show()
