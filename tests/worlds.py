"""Small populations and shortcuts that the tests share."""

import warnings

import numpy as np
import pandas as pd

from skstrategic import DriftWarning, StrategicPolicyLearner, make_log, offers
from skstrategic.simulation import Population

BANDS = ["low", "mid", "high"]
STEEP = 0.3 * (np.arange(3) - np.arange(3)[:, None]) ** 2  # nobody moves two levels


def people(n_samples, rng):
    return pd.DataFrame(rng.standard_normal((n_samples, 2)), columns=["income", "age"])


def height(X):
    return X["band"].map(dict(zip(BANDS, range(3)))).fillna(X["band"]).astype(float)


def ladder_effect(X):
    return 3 * height(X) - 2 + 2 * X["income"]


def baseline(X):
    return X["age"] + height(X)


def start(V):
    return np.exp(np.outer(V["income"] + V["age"], [-0.5, 0, 0.5]))


def irregular_start(V):
    """No logistic model of the features describes these."""
    centre = 1 + np.tanh(1.5 * np.sin(2 * V["income"]) + V["income"] * V["age"])
    return np.exp(-1.5 * (np.arange(3) - centre.to_numpy()[:, None]) ** 2)


def ladder(levels=(0, 1, 2), **options):
    """Three levels with a rising effect, where the cutoff rule earns about three quarters."""
    settings = {"cost": 0.25, "cost_spread": 0.3, "noise": 0.5, "untreated": baseline}
    settings |= {"effect": ladder_effect, "start": start, "n_reference": 2000} | options
    return Population(people, list(levels), manipulable="band", **settings)


def learner(**params):
    return StrategicPolicyLearner(**{"random_state": 0} | params)


def share(population, policy):
    """The policy's true value, as a share of the best."""
    return population.value(policy) / population.best_value()


def run(model, population, n_rounds, n_samples=1500, first=0, **options):
    """Deploy and learn, from a coin flip if the model is new; give the pooled log."""
    logs = []
    for t in range(first, first + n_rounds):
        policy = model if hasattr(model, "levels_") else None
        X, y = population.deploy(policy, n_samples, t, **options)
        with warnings.catch_warnings(action="ignore", category=DriftWarning):
            model.partial_fit(X, y)
        logs.append((X, y))
    return pool(logs, first)


def pool(logs, first=0):
    """Join the logs of successive rounds."""
    numbered = [(X, y.assign(round=t)) for t, (X, y) in enumerate(logs, first)]
    return tuple(pd.concat(parts, ignore_index=True) for parts in zip(*numbered))


def history(population, policies, n_samples):
    """Publish each policy in turn, and pool the logs."""
    rounds = enumerate(policies)
    return pool(population.deploy(each, n_samples, t, earlier=policies[:t]) for t, each in rounds)


class Rule:
    """A policy from a function, as a user's old model would be."""

    def __init__(self, function):
        self.function = function

    def predict_proba(self, X):
        offer = np.broadcast_to(np.asarray(self.function(X), dtype=float), len(X))
        return np.column_stack([1 - offer, offer])


TOP_ONLY = Rule(lambda X: height(X) == 2)
USUAL_RULE = Rule(lambda X: ladder_effect(X) > 0)
OLD_CUTOFF = Rule(lambda X: X["income"] + 0.5 * height(X) > 1)


def pilot_around(policy, population, n_samples, explore):
    """Log a pilot on people who do not move, which needs no simulator."""
    rng = np.random.default_rng(5)
    X, _ = population.deploy(None, n_samples, rng)
    shown = offers(policy, X, manipulable="band", explore=explore, random_state=1)
    treatment = rng.random(n_samples) < shown[np.arange(n_samples), X["band"]]
    outcome = baseline(X) + treatment * ladder_effect(X)
    return X, make_log(X, outcome=outcome, treatment=treatment, offers=shown, manipulable="band")
