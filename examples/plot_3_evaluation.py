"""
Which policy should be published?
=================================

Learn on half of a pilot, then use the other half to value the candidates and to check the
response model. The simulator's truth is printed only for comparison.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split

from skstrategic import StrategicPolicyLearner, compare_policies
from skstrategic.baselines import CutoffPolicy
from skstrategic.plotting import PolicyValueDisplay, ResponseCalibrationDisplay, ResponseDisplay
from skstrategic.simulation import make_synthetic

population = make_synthetic(n_features=5, response="softmax")
X, y = population.deploy("pilot", 12_000, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

policies = {
    "strategic": StrategicPolicyLearner(random_state=0),
    "strategic, half at most": StrategicPolicyLearner(max_treated=0.5, random_state=0),
    "cutoff": CutoffPolicy(random_state=0),
}
for policy in policies.values():
    policy.fit(X_train, y_train)

comparison = compare_policies(policies, X_test, y_test)
comparison["truth"] = {name: population.value(policy) for name, policy in policies.items()}
print(comparison[["value", "low", "high", "truth", "share_treated"]].round(2))
PolicyValueDisplay.from_comparison(comparison)
plt.show()

# %%
# The estimates are as good as the response model, so look at it.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
ResponseDisplay.from_estimator(policies["strategic"], X_test, ax=left)
ResponseCalibrationDisplay.from_estimator(policies["strategic"], X_test, y_test, ax=right)
plt.show()
