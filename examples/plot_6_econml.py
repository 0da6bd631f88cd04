"""
How do I bring my own causal forest?
====================================

You have fitted a ``CausalForestDML`` on a trial in which nobody had a reason to move, and you treat
where its effect is positive. Freeze it, and the learner takes its effects as they are. It then
learns from a pilot only how people respond, and how much of that is for show.
"""

import matplotlib.pyplot as plt
from econml.dml import CausalForestDML
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

from skstrategic import StrategicPolicyLearner
from skstrategic.plotting import PolicyValueDisplay
from skstrategic.simulation import make_synthetic

population = make_synthetic(n_features=3, response="softmax")
X, y = population.deploy(None, 4000, random_state=0)  # a coin flip
forest = CausalForestDML(
    model_y=LinearRegression(),
    model_t=DummyClassifier(),
    discrete_treatment=True,
    n_estimators=48,
    random_state=0,
).fit(y["outcome"], y["treatment"], X=X)


def incumbent(X):
    return forest.effect(X) > 0


X, y = population.deploy(incumbent, 4000, random_state=1, explore=0.3)
learner = StrategicPolicyLearner(cate_estimator=FrozenEstimator(forest), random_state=0).fit(X, y)

# %%
# On a fresh pilot, with an evaluator that shares no model with either policy:

policies = {"forest, cut at 0": incumbent, "forest, with the response": learner}
X, y = population.deploy(incumbent, 4000, random_state=2, explore=0.3)
PolicyValueDisplay.from_policies(policies, X, y, gain=True, baseline="forest, cut at 0")
plt.show()
print({name: round(population.value(policy), 2) for name, policy in policies.items()})
