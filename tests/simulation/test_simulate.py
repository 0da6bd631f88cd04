import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from sklearn.base import BaseEstimator

from skstrategic.baselines import CutoffPolicy
from skstrategic.simulation import make_banded, make_coupon, make_synthetic, simulate


class Climber(BaseEstimator):
    """Raises its offer at level 1 by a quarter a round, and shows each log to a witness."""

    def __init__(self, witness=None, random_state=None):
        self.witness = witness
        self.random_state = random_state

    def partial_fit(self, X, y):
        self.offer_ = getattr(self, "offer_", 0) + 0.25
        if self.witness is not None:
            self.witness(self.random_state, y)
        return self

    def predict_proba(self, X):
        chance = self.offer_ * X["level"].to_numpy()
        return np.column_stack([1 - chance, chance])


def test_each_round_publishes_the_last_policy_and_records_the_next():
    seen = []
    learner = Climber(lambda seed, y: seen.append((seed, len(y), y["round"][0], y["offer_1"][0])))
    history = simulate(learner, make_coupon(), n_rounds=3, n_samples=40, seeds=[7])
    assert seen == [(7, 40, 1, 0.5), (7, 40, 2, 0.25), (7, 40, 3, 0.5)]
    p = np.array([0.25, 0.5, 0.75])
    np.testing.assert_allclose(history["value"], 1.875 * p - 1.25 * p**2, atol=1e-4)
    np.testing.assert_allclose(history["share_up"], p / 4, atol=1e-4)
    np.testing.assert_allclose(history["share_treated"], p * (0.5 + p / 4), atol=1e-4)
    assert history[["learner", "seed", "round"]].iloc[-1].tolist() == ["Climber", 7, 3]
    assert (history["seconds"] > 0).all()
    assert not hasattr(learner, "offer_")


def test_learners_meet_the_same_people_under_one_seed():
    logs = []
    learner = Climber(lambda seed, y: logs.append(y))
    history = simulate({"a": learner, "b": learner}, make_coupon(), 1, 50, seeds=2)
    assert history["learner"].tolist() == ["a", "a", "b", "b"]
    assert logs[0].equals(logs[2])
    assert not logs[0].equals(logs[1])


def test_the_population_can_change():
    cheap = make_coupon()
    dear = cheap.replace(cost=2 * cheap.cost_matrix)
    history = simulate(Climber(), lambda t: cheap if t <= 2 else dear, 4, 20)
    np.testing.assert_allclose(history["share_up"], [1 / 16, 2 / 16, 3 / 32, 4 / 32], atol=1e-4)


def test_the_outcome_objective_is_recorded():
    history = simulate(Climber(), make_coupon(), 4, 20, objective="outcome")
    assert history["value"].iloc[-1] == pytest.approx(5.625, abs=1e-4)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_parallel_runs_equal_serial_ones(backend):
    arguments = (CutoffPolicy(), make_synthetic(n_features=3, response="noisy"), 2, 300, 2)
    serial = simulate(*arguments).drop(columns="seconds")
    with parallel_config(backend=backend):
        parallel = simulate(*arguments, n_jobs=2).drop(columns="seconds")
    pd.testing.assert_frame_equal(parallel, serial, check_exact=True)
    assert serial["value"].nunique() > 2


def test_learners_are_told_the_bands():
    population = make_banded(n_bands=2, n_features=2, n_reference=500)
    history = simulate(CutoffPolicy(), population, 1, 3000)
    assert history["value"].item() == pytest.approx(population.cutoff_value(), abs=0.02)


def test_a_policy_fitted_on_other_bands_is_refused():
    population = make_banded(n_bands=3, n_levels=15, n_features=2)
    learner = CutoffPolicy(manipulable="score", cutpoints=[5, 10])
    learner.fit(*population.deploy(None, 500, 0))
    with pytest.raises(ValueError, match=r"cutpoints \[\[5.0, 10.0\]\], but the population"):
        population.replace(cutpoints=[4, 10]).value(learner)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_progress_is_shown_on_request(capsys, n_jobs):
    with parallel_config(backend="threading"):
        simulate(Climber(), make_coupon(), 2, 20, 2, n_jobs)
        assert capsys.readouterr().err == ""
        simulate(Climber(), make_coupon(), 2, 20, 2, n_jobs, verbose=True)
    assert "4/4" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learners": BaseEstimator()}, "estimator with partial_fit"),
        ({"learners": {}}, "learners={} must be"),
        ({"population": "coupon"}, "population='coupon' must be a Population"),
        ({"n_rounds": 0}, "n_rounds=0"),
        ({"seeds": 0}, "seeds=0"),
        ({"seeds": [1, 1]}, "none twice"),
        ({"seeds": [-1]}, "seed=-1"),
        ({"objective": "profit"}, "objective='profit'"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        simulate(**{"learners": Climber(), "population": make_coupon()} | options)
