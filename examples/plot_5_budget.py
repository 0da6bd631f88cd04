"""
Who should get a coupon, on a budget?
=====================================

Shoppers can fill a bigger basket to qualify for a coupon, whose cost differs from one to the next.
The usual plan ranks them by effect per unit of cost until the money runs out. It must leave room
for those who move up once they hear of it, and it gives those who qualify no reason to move.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.optimize import brentq

from skstrategic import StrategicPolicyLearner
from skstrategic.plotting import OffersDisplay, PolicyTableDisplay
from skstrategic.simulation import Population

BUDGET = 1.0  # per shopper, with a coupon or without


def shoppers(n, rng):
    return pd.DataFrame({"visits": rng.poisson(4, n), "coupon": rng.uniform(2, 6, n).round(2)})


def margin(X):
    return X["basket"].map({"small": 0.0, "medium": 4.0, "large": 7.0}) + 0.8 * X["visits"]


shop = Population(
    shoppers,
    ["small", "medium", "large"],
    start=[5, 3, 2],
    effect=margin,
    manipulable="basket",
    cost=0.35,
    cost_spread=0.5,
    noise=2,
)
X, y = shop.deploy("pilot", 8000, random_state=0)
learner = StrategicPolicyLearner(
    policy_class="tree", max_segments=8, cost="coupon", budget=BUDGET, monotone=True, random_state=0
).fit(X, y)

# %%
# The ranking is given every advantage: the true effects, and the bar that just meets the budget.

spending = shop.replace(effect=lambda X: X["coupon"]).value


def ranking(bar):
    return lambda X: margin(X) / X["coupon"] > bar


bar = brentq(lambda bar: spending(ranking(bar)) - BUDGET, 1, 10, xtol=0.005)
policies = {"ranking": ranking(bar), "learner": learner}
spent = pd.Series({name: spending(policy) for name, policy in policies.items()})
earned = np.array([shop.value(policy) for policy in policies.values()]) - spent
print(pd.DataFrame({"spent": spent, "net of coupons": earned}).round(2))

figure, axes = plt.subplots(1, 2, figsize=(12, 3.6), width_ratios=[2, 1], layout="constrained")
PolicyTableDisplay.from_estimator(learner, ax=axes[0])
OffersDisplay.from_estimator(learner, X, ax=axes[1])
plt.show()
