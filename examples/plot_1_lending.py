"""
Does allowing for the response pay in lending?
==============================================

Applicants can raise their credit score, one of ten levels, at a cost. The usual rule lends
wherever a loan pays today, which gives those who already qualify no reason to improve. The
learner starts from a coin flip and publishes a new policy each round.

The applicants are generated unless you name a real table::

    python examples/plot_1_lending.py --csv taiwan_credit.csv.gz
    python examples/plot_1_lending.py --openml
"""

import argparse

import matplotlib.pyplot as plt

from skstrategic import StrategicPolicyLearner
from skstrategic.baselines import CutoffPolicy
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
# Simulate how the applicants respond. A declined loan earns 0, and saying so helps both rules.

applicants = load_taiwan(args.csv) if args.csv or args.openml else None
population = make_lending(applicants, cost=0.2)
learners = {
    "strategic learner": StrategicPolicyLearner(untreated_outcome=0),
    "cutoff rule": CutoffPolicy(untreated_outcome=0),
}
history = simulate(learners, population, n_rounds=args.rounds, n_samples=3000)

profit = 100_000 * history.pivot(index="round", columns="learner", values="value")
print("Profit per applicant, by the policy published after each round")
print(profit.round().astype(int).to_string())
last = profit.iloc[-1]
print(f"The learner earns {last['strategic learner'] / last['cutoff rule']:.2f} times as much.")

# %%

display = ValueCurveDisplay.from_history(
    history.assign(value=100_000 * history["value"]),
    references={"best attainable": 100_000 * population.best_value()},
)
display.ax_.set_ylabel("Profit per applicant")
if args.save:
    display.figure_.savefig(args.save, dpi=120)
    print(f"The plot is in {args.save}.")
else:
    plt.show()
