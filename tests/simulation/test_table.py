import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.dummy import DummyClassifier

from skstrategic.simulation import make_from_table


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    income = rng.normal(size=1000)
    score = 600 + 50 * income + 30 * rng.normal(size=1000)
    return pd.DataFrame(
        {
            "income": np.where(rng.random(1000) < 0.05, np.nan, income),
            "region": rng.choice(["north", "south"], 1000),
            "score": score,
            "tier": pd.cut(score, [0, 560, 640, 2000], labels=["low", "mid", "high"]),
        }
    )


def one(X):
    return 1.0


def test_starting_levels_keep_their_shares_and_their_link_to_features(table):
    population = make_from_table(table.drop(columns="score"), one, manipulable="tier")
    mix = population.summary(None).starting_mix
    assert mix.index.tolist() == ["low", "mid", "high"]
    np.testing.assert_allclose(mix, table["tier"].value_counts(True, sort=False), atol=0.01)
    X, _ = population.deploy(None, 3000, random_state=0)
    assert X.groupby("tier")["income"].mean()["high"] > 0.8


def test_each_person_keeps_their_real_start(table):
    people = table.assign(row=table.index)
    population = make_from_table(people, lambda X: X.row % 2 - 0.5, manipulable="tier")
    X, _ = population.deploy(None, 500, random_state=0)
    assert X["tier"].tolist() == table["tier"][X["row"]].tolist()


def test_the_planner_does_not_see_those_starts():
    table = pd.DataFrame({"tier": [0, 1] * 50, "age": 30})
    population = make_from_table(table, lambda X: 4 * X.tier - 3, manipulable="tier", faking=1.0)
    assert population.best_value() < 0.1  # knowing each start, it would earn 0.5


def test_the_start_model_can_be_replaced(table):
    population = make_from_table(table, one, manipulable="tier", start_model=DummyClassifier())
    X, _ = population.deploy(None, 3000, random_state=0)
    assert X.groupby("tier")["income"].mean().abs().max() < 0.2


def test_a_score_keeps_its_distribution(table):
    people = pl.from_pandas(table.drop(columns="tier"))
    population = make_from_table(people, one, manipulable="score", cutpoints=[560, 640], cost=0.01)
    X, _ = population.deploy(None, 5000, random_state=0)
    quartiles = [0.25, 0.5, 0.75]
    np.testing.assert_allclose(
        X["score"].quantile(quartiles), table["score"].quantile(quartiles), atol=4
    )
    within_reach = table["score"].between(540, 640).mean()
    assert population.summary([0, 0, 1]).share_up == pytest.approx(within_reach, abs=0.03)


@pytest.mark.parametrize("features", [{}, {"age": [30, 30, 30, 30]}])
def test_levels_that_nobody_holds_are_kept(features):
    table = pd.DataFrame({"tier": [1, 1, 1, 3], **features})
    population = make_from_table(table, one, manipulable="tier", levels=[1, 2, 3])
    np.testing.assert_allclose(population.summary(None).starting_mix, [0.75, 0, 0.25], atol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"manipulable": "band"}, "manipulable='band' must be one of"),
        ({"manipulable": "income"}, r"missing in \d+ rows"),
        ({"manipulable": "region"}, "order of .* is unknown"),
        ({"manipulable": "score"}, "1000 levels.*cutpoints="),
        ({"manipulable": "tier", "levels": ["low", "mid"]}, "holds 'high'"),
        ({"manipulable": "score", "cutpoints": [5]}, "inside the range"),
        ({"manipulable": "region", "cutpoints": [5]}, "'region' has type .* numeric"),
        ({"manipulable": "score", "cutpoints": [600], "levels": [0, 1]}, "Pass one"),
    ],
)
def test_bad_columns_are_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        make_from_table(table, one, **options)


def test_an_array_is_refused():
    with pytest.raises(ValueError, match="table is a ndarray"):
        make_from_table(np.zeros((3, 2)), one, manipulable="tier")
