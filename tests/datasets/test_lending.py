import pickle

import numpy as np
import pytest

from skstrategic.datasets import make_applicants, make_lending


@pytest.fixture(scope="module")
def lending():
    return make_lending(make_applicants(2000), n_reference=2000)


def test_profit_follows_the_papers_formula(lending):
    applicants = make_applicants(2000)
    X = applicants.drop(columns="default")
    repaid = np.array([lending.effect(X.assign(score=k)) / X["amount"] + 4 for k in range(10)]) / 5
    modelled = (repaid - 0.6 * (np.arange(10)[:, None] + 0.5) / 10) / 0.4
    np.testing.assert_allclose(modelled, np.tile(modelled[0], (10, 1)))
    assert modelled.mean() == pytest.approx(1 - applicants["default"].mean(), abs=0.005)
    assert np.corrcoef(modelled[0], applicants["default"])[0, 1] < -0.2


def test_logged_profit_is_the_true_value(lending):
    offers = np.linspace(0, 1, 10) ** 2
    X, y = lending.deploy(offers, 20_000, random_state=0)
    assert y["outcome"].mean() == pytest.approx(lending.value(offers), abs=4 * y["outcome"].sem())
    assert (y.loc[y["treatment"] == 0, "outcome"] == 0).all()
    assert "default" not in X


def test_levels_are_deciles_that_follow_creditworthiness(lending):
    np.testing.assert_allclose(lending.summary(None).starting_mix, 0.1, atol=0.015)
    X, _ = lending.deploy(None, 2000, random_state=0)
    assert X["score"].corr(X["debt_ratio"]) < -0.2


def test_anticipating_the_response_pays_less_as_moving_gets_dearer(lending):
    dear = pickle.loads(pickle.dumps(lending)).replace(cost=0.2)
    assert lending.best_value() > dear.best_value() > 1.2 * dear.cutoff_value()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.drop(columns="amount"), "no column 'amount'"),
        (lambda t: t.assign(score=t["score"].where(t.index > 1)), "'score'.* 2 missing"),
        (lambda t: t.assign(amount="many"), "'amount'.* needs a number"),
        (lambda t: t.assign(default=0), r"holds \[0\]"),
        (lambda t: t.assign(default=t["default"] + 1), r"both 0 \(repaid\) and 1"),
    ],
)
def test_bad_tables_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        make_lending(change(make_applicants(100)))


def test_generated_applicants_depend_only_on_the_seed():
    assert make_applicants(50, 1).equals(make_applicants(50, 1))
    assert not make_applicants(50, 1).equals(make_applicants(50, 2))
    with pytest.raises(ValueError, match="n_samples=0"):
        make_applicants(0)
