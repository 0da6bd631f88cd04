"""
What do rules and objectives cost?
==================================

Students can raise their grade by one step but not by two. A grant pays off only for the better
ones, while a higher grade helps everyone, with a grant or without.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skstrategic import StrategicPolicyLearner, compare_policies, offers
from skstrategic.simulation import Population

population = Population(
    features=lambda n, rng: pd.DataFrame({"need": rng.standard_normal(n)}),
    levels=[0, 1, 2],
    start=[1, 1, 1],
    effect=lambda X: 2 * X["grade"] - 3 + 1.5 * X["need"],
    untreated=lambda X: 3 * X["grade"],
    manipulable="grade",
    cost=0.3 * (np.arange(3) - np.arange(3)[:, None]) ** 2,
    cost_spread=0.2,
    noise=0.5,
)
X, y = population.deploy("pilot", 8000, random_state=0)

settings = {
    "effect": {},
    "outcome": {"objective": "outcome"},
    "outcome, yes or no": {"objective": "outcome", "binary_offers": True},
    "outcome, 40% at most": {"objective": "outcome", "max_treated": 0.4},
}
policies = {
    name: StrategicPolicyLearner(random_state=0, **params).fit(X, y)
    for name, params in settings.items()
}

# %%
# Counting the whole outcome changes the policy: it makes offers that lose money on the grant
# itself, because they draw people upwards. Each rule then gives some of that back.

X_new, y_new = population.deploy("pilot", 8000, random_state=1)
comparison = compare_policies(policies, X_new, y_new, objective="outcome")
print(comparison[["value", "low", "high", "share_treated"]].round(2))

mean_offers = pd.DataFrame({name: offers(p, X).mean(axis=0) for name, p in policies.items()})
mean_offers.plot(marker="o", xticks=[0, 1, 2], xlabel="Grade", ylabel="Mean offer")
plt.show()

# %%
# What the policy does to one student, and to each half of the population beside the first policy:

learner = policies["outcome"]
print(learner.explain(pd.DataFrame({"grade": [0], "need": [0.5]})).iloc[0].to_string())
X_now, _ = population.deploy(policies["effect"], 4000, random_state=2)
halves = np.where(X_now["need"] > 0, "needier", "less needy")
impact = learner.impact(X_now, baseline=policies["effect"], by=halves)
print(impact.filter(regex="_(before|after)").round(2).T.to_string())
