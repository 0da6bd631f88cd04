"""Several movable columns: one that really improves people, and one that is all show."""

import io
import sqlite3
from itertools import product

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from econml.metalearners import TLearner
from hypothesis import given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from worlds import learner, people, share

from skstrategic import (
    compare_policies,
    decide,
    diagnose,
    export_policy,
    export_sql,
    load_policy,
    make_log,
    offers,
    policy_value,
)
from skstrategic._core.constraints import Constraints
from skstrategic._core.grid import Grid
from skstrategic.baselines import CutoffPolicy
from skstrategic.behavior import ChoiceMixture
from skstrategic.plotting import OffersDisplay, ResponseDisplay
from skstrategic.simulation import Population, simulate

COLUMNS, LEVELS = ["skill", "polish"], [[0, 1, 2], ["low", "high"]]
NAMES = ["0|low", "0|high", "1|low", "1|high", "2|low", "2|high"]
PAIR = {"manipulable": COLUMNS, "levels": LEVELS}


def effect(X):
    return 2 * X["skill"] + 3 * (X["polish"] == "high") - 4 + X["income"]


def usual_rule(X):
    return effect(X) > 0


def pair(**options):
    settings = {"cost": [0.3, 0.15], "faking": [0, 1], "cost_spread": 0.3, "noise": 0.5}
    settings |= {"manipulable": COLUMNS, "n_reference": 1500} | options
    return Population(people, settings.pop("levels", LEVELS), np.ones(6), effect, **settings)


@pytest.fixture(scope="module")
def both():
    population = pair()
    log = population.deploy("pilot", 4000, 0)
    return population, log, learner(manipulable=COLUMNS).fit(*log)


def test_true_values_by_hand():
    def plain(X):
        return 2 * X["a"] + 3 * X["b"]

    options = {"manipulable": ["a", "b"], "cost": [0.6, 0.3], "faking": [0, 1]}
    population = Population(None, [[0, 1], [0, 1]], [1, 0, 0, 1], plain, **options)
    assert population.value([0, 0, 0, 1]) == pytest.approx((2 + 5) / 2)  # both steps, one real
    assert population.value([0, 0, 0, 0.8]) == pytest.approx(0.8 * 5 / 2)  # 0.9 is too dear
    assert population.value([0, 0.5, 0, 0.5]) == pytest.approx(0.5 * (0 + 5) / 2)
    np.testing.assert_allclose(population.cost_matrix[0], [0, 0.3, 0.6, 0.9])
    with pytest.raises(ValueError, match="need one movable column"):
        population.replace(response="stepwise")
    with pytest.raises(ValueError, match="needs an entry for each"):
        population.replace(cost=[0.1])


def test_the_log_spells_each_combination():
    X = pd.DataFrame({"skill": [2, 0], "polish": ["low", "high"], "income": [0.5, 2.0]})
    y = decide(usual_rule, X, **PAIR)
    assert y.level.tolist() == ["2|low", "0|high"]
    assert y.columns[3:].tolist() == [f"offer_{name}" for name in NAMES]
    assert y.iloc[:, 3:].to_numpy().tolist() == [[0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 1, 1]]
    shuffled = y.iloc[:, :2:-1]
    again = make_log(X, outcome=0, treatment=y.treatment, offers=shuffled, **PAIR)
    pd.testing.assert_frame_equal(again.iloc[:, 3:], y.iloc[:, 3:])


def test_costs_and_faking_are_learned_by_column(both):
    population, _, model = both
    found = model.movement()
    assert model.levels_.tolist() == NAMES
    assert found.index.tolist() == COLUMNS
    np.testing.assert_allclose(found.faking_share, [0, 1], atol=0.1)
    np.testing.assert_allclose(found[["cost_up", "cost_down"]].T, [[0.3, 0.15]] * 2, atol=0.07)
    assert [cost.shape for cost in model.behavior_model_.column_costs_] == [(3, 3), (2, 2)]
    assert share(population, model) > 0.93
    assert population.cutoff_value() < 0.7 * population.best_value()


def test_values_follow_each_columns_faking(both):
    population, log, model = both
    table = compare_policies({"new": model, "old": usual_rule}, *log, baseline="old")
    for name, policy in {"new": model, "old": usual_rule}.items():
        assert table.low[name] < population.value(policy) < table.high[name]
        assert table.high[name] - table.low[name] < 0.5 * population.best_value()
    swapped = policy_value(usual_rule, *log, faking=[1, 0])
    assert swapped.value == pytest.approx(pair(faking=[1, 0]).value(usual_rule), abs=0.15)
    assert swapped.level_mix.index.tolist() == diagnose(*log).by_level.index.tolist() == NAMES
    with pytest.raises(ValueError, match="one for each of the 2 movable"):
        policy_value(usual_rule, *log, faking=[0, 0, 1])


def test_the_cap_holds_when_both_columns_move(both):
    population, log, _ = both
    model = learner(max_treated=0.25, monotone=True).fit(*log)
    assert 0.22 < population.summary(model, explore="auto").share_treated < 0.27
    shown = offers(model, log[0], explore="auto", random_state=0).reshape(-1, 3, 2)
    assert (np.diff(shown, axis=1) >= 0).all()
    assert (np.diff(shown, axis=2) >= 0).all()


@given(st.lists(st.integers(2, 4), min_size=1, max_size=3), st.integers(0, 99))
def test_monotone_offers_rise_along_every_column(shape, seed):
    rng, size = np.random.default_rng(seed), np.prod(shape)
    rules = Constraints(np.arange(size), monotone=True, shape=tuple(shape))
    wanted = rng.random((size, 5))
    found = rules.project(wanted)
    for each in (found, rules.random_offers(5, rng)):
        assert all((np.diff(each.reshape(*shape, 5), axis=d) >= 0).all() for d in range(len(shape)))
    np.testing.assert_allclose(found.mean(axis=0), wanted.mean(axis=0))
    np.testing.assert_allclose(rules.project(found), found)


def test_a_blend_keeps_each_columns_share_of_its_own_rise():
    a, b = Grid((3, 2)).coordinates
    kept = Grid((3, 2)).blend([0.25, 1]) @ (a**2 + 3 * b)
    np.testing.assert_allclose(kept - kept[0], 0.25 * a**2 + 3 * b)


def test_an_untidy_log_reads_the_same(both):
    _, (X, y), model = both
    untidy = y.assign(level=y.level.str.upper().str.replace("|", ".0 | ")).iloc[:, ::-1]
    untidy = pl.read_csv(io.StringIO(untidy.to_csv(index=False)))
    ordered = X.astype({"polish": pd.CategoricalDtype(LEVELS[1], ordered=True)})
    np.testing.assert_allclose(offers(learner().fit(ordered, untidy), X), offers(model, X))


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"manipulable": ["polish", "skill"]}, "out of step"),
        ({"manipulable": ["skill", "polish", "age"]}, "3 movable columns"),
        ({"manipulable": "skill"}, "has offers for 2 movable columns"),
        ({"manipulable": COLUMNS, "levels": [0, 1, 2]}, "for each of the 2 movable"),
        ({"manipulable": COLUMNS, "levels": [range(11), range(10)]}, "limit of 100"),
        ({"manipulable": COLUMNS, "levels": [None, ["a|b", "c"]]}, "Rename them"),
        (PAIR | {"cutpoints": [[1], None]}, "not both"),
    ],
)
def test_bad_columns_are_named(both, params, message):
    with pytest.raises(ValueError, match=message):
        learner(**params).fit(*both[1])


def test_a_row_out_of_step_names_its_column(both):
    _, (X, y), model = both
    with pytest.raises(ValueError, match="X column 'polish' holds"):
        model.score(X.assign(polish=X.polish.to_numpy()[::-1]), y)
    with pytest.raises(ValueError, match="names one column of X twice"):
        offers(usual_rule, X, manipulable=["skill", "skill"])


def test_bands_on_one_column_can_be_merged_exported_and_written_as_sql(tmp_path):
    population = pair(cutpoints=[[1, 2], None], max_score=[3, None])
    X, y = population.deploy("pilot", 2500, 0)
    params = {"manipulable": COLUMNS, "cutpoints": [[2], None], "policy_class": "tree"}
    model = learner(**params).fit(X, y)
    assert model.levels_.tolist() == NAMES[:4]
    assert "offer_2 and over|high" in model.policy_table()
    chances = model.predict_proba(X)[:, 1]
    level = 2 * (X.skill >= 2) + (X.polish == "high")
    np.testing.assert_array_equal(chances, offers(model, X)[X.index, level])
    assert np.ptp(chances) == 1

    export_policy(model, tmp_path / "policy.json")
    loaded = load_policy(tmp_path / "policy.json")
    np.testing.assert_array_equal(loaded.predict_proba(X)[:, 1], chances)
    database = sqlite3.connect(":memory:")
    X.to_sql("people", database)
    found = database.execute(f"SELECT {export_sql(loaded)} FROM people").fetchall()
    database.close()
    np.testing.assert_array_equal(np.ravel(found), chances)

    model.partial_fit(*population.deploy("pilot", 300, 1))
    X, y = population.deploy([0, 0.2, 0, 0.2, 0.7, 0.9], 300, 2)
    merged = y.iloc[:, [3, 4, 7, 8]].to_numpy()
    model.partial_fit(X, make_log(X, **y[["outcome", "treatment"]], policy=model, offers=merged))
    assert model.history_.n_samples.tolist() == [2500, 2800, 3100]


def test_explanations_and_plots_name_combinations(both):
    _, (X, _), model = both
    explained = model.explain(X[:200])
    assert explained.level.tolist() == [f"{a}|{b}" for a, b in zip(X.skill, X.polish)][:200]
    assert set(explained.next_level.dropna()) <= set(NAMES)
    assert model.impact(X[:500], baseline=usual_rule).share_treated_before.item() > 0.3
    display = OffersDisplay.from_estimator(usual_rule, X, **PAIR)
    assert display.levels == NAMES
    assert np.isnan(display.line_.get_ydata()).tolist() == [0, 0, 1, 0, 0, 1, 0, 0]
    assert ResponseDisplay.from_estimator(model, X[:50]).level == "2|high"
    plt.close("all")


def test_plugged_models_and_encoders_follow(both):
    population, (X, y), _ = both
    costs = [rate * np.abs(np.subtract.outer(*[range(n)] * 2)) for rate, n in ((0.3, 3), (0.15, 2))]
    model = learner(
        cate_estimator=TLearner(models=LinearRegression()), behavior_model=ChoiceMixture(costs, 15)
    )
    encoder = make_column_transformer((OneHotEncoder(), ["polish"]), remainder="passthrough")
    pipeline = make_pipeline(encoder, model).fit(X, y)
    np.testing.assert_allclose(model.behavior_model_.cost_, population.cost_matrix)
    assert share(population, pipeline) > 0.85


def test_three_columns_and_the_baselines_run_in_a_simulation():
    def total(X):
        return X[["a", "b", "c"]].sum(axis=1) - 1.6

    options = {"manipulable": ["a", "b", "c"], "cost": 0.2, "cost_spread": 0.2, "noise": 0.3}
    population = Population(None, [[0, 1]] * 3, np.ones(8), total, **options)
    assert population.deploy(None, 50, 0)[1].columns[3:].tolist() == [
        "offer_" + "|".join(each) for each in product("01", repeat=3)
    ]
    learners = {"ours": learner(), "cutoff": CutoffPolicy()}
    last = simulate(learners, population, n_rounds=3, n_samples=1000).groupby("learner").last()
    assert last.value["ours"] > 1.5 * last.value["cutoff"]
