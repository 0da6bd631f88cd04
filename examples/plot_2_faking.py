"""
What changes when people fake?
==============================

Two populations move just as easily. In one, moving improves people; in the other it changes only
their report. The learner is not told which is which.
"""

import matplotlib.pyplot as plt

from skstrategic import StrategicPolicyLearner
from skstrategic.plotting import LevelMixDisplay, OffersDisplay
from skstrategic.simulation import make_synthetic

figure, axes = plt.subplots(2, 2, figsize=(10, 7), layout="constrained")
for (left, right), (name, faking) in zip(axes, {"Improving": 0, "Faking": 1}.items()):
    population = make_synthetic(n_features=3, cost=0.2, cost_spread=0.3, faking=faking)
    X, y = population.deploy("pilot", 10_000, random_state=0)
    learner = StrategicPolicyLearner(monotone=True, random_state=0).fit(X, y)
    print(
        f"{name}: {learner.history_.faking_share.item():.0%} of the movement looks faked. Value "
        f"{population.value(learner):.2f}, the cutoff rule's {population.cutoff_value():.2f}."
    )
    OffersDisplay.from_estimator(learner, X, ax=left).ax_.set_title(name)
    LevelMixDisplay.from_estimator(learner, X, ax=right).ax_.set_title(name)
plt.show()

# %%
# Where moving is real, the offers jump at the top and draw everyone there. Where it is faked,
# they climb in steps too small to be worth a lie.
