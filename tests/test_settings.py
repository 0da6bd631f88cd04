"""A setting changed between rounds takes effect or is refused."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from econml.dml import LinearDML
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from worlds import TOP_ONLY, Rule, ladder, ladder_effect, learner

from skstrategic import (
    PolicyScorer,
    compare_policies,
    decide,
    export_policy,
    offers,
    policy_value,
)
from skstrategic.behavior import ChoiceMixture

STEPS = np.abs(np.arange(3) - np.arange(3)[:, None])


def with_rules(X):
    return X.assign(barred=X.age > 0, fee=20.0 * (X.age > 0))


@pytest.fixture(scope="module")
def rounds(world):
    logs = world.deploy("pilot", 2000, 0), world.deploy("pilot", 100, 1)
    return [(with_rules(X), y) for X, y in logs]


@pytest.fixture(scope="module")
def first_round(rounds):
    return learner().partial_fit(*rounds[0])


def test_lifting_ineligible_keeps_the_cap(world, rounds):
    model = learner(max_treated=0.2, ineligible="barred").partial_fit(*rounds[0])
    model.set_params(ineligible=None).partial_fit(*rounds[1])
    treated = world.summary(Rule(lambda X: model.predict_proba(with_rules(X))[:, 1])).share_treated
    assert treated == pytest.approx(0.2, abs=0.03)
    assert offers(model, rounds[0][0].query("barred")).max() > 0.5


@pytest.mark.parametrize("container", [pd.DataFrame.copy, pl.from_pandas, pd.DataFrame.to_numpy])
def test_a_new_cost_column_is_charged_to_earlier_rows_too(rounds, container):
    (X, y), (later, log) = deepcopy(rounds)
    model, people = learner(exploration=0).partial_fit(X, y), X.copy()
    X["fee"] = 0.0  # the learner has its own copy
    model.set_params(cost="fee").partial_fit(container(later), log)
    best = offers(model, people).max(axis=1)
    assert best[people.fee > 0].mean() < 0.05
    assert best[people.fee == 0].mean() > 0.85


def test_new_known_costs_are_used_even_if_set_in_place(rounds):
    model = learner(behavior_model=ChoiceMixture(0.3 * STEPS)).partial_fit(*rounds[0])
    model.behavior_model.cost *= 2
    assert model.partial_fit(*rounds[1]).behavior_model_.cost_[0, 1] == pytest.approx(0.6, abs=0.01)


@pytest.mark.parametrize("solver", ["plan", "spg"])
def test_new_models_are_used(rounds, solver):
    rounds = [(X.drop(columns="fee"), y) for X, y in rounds]  # it is collinear with the flag
    model = learner(solver=solver, warmup_rounds=0).partial_fit(*rounds[0])
    models = {"behavior_model": LogisticRegression()}
    models["cate_estimator"] = LinearDML(model_y=LinearRegression())
    model.set_params(**models).partial_fit(*rounds[1])
    assert isinstance(model.behavior_model_, LogisticRegression)
    assert isinstance(model.cate_estimator_, LinearDML)
    model.set_params(behavior_model__C=0.5, cate_estimator__cv=3).partial_fit(*rounds[1])
    assert (model.behavior_model_.C, model.cate_estimator_.cv) == (0.5, 3)


@pytest.mark.parametrize(
    "change",
    [
        {"random_state": 1},
        {"hidden_layer_sizes": ()},
        {"alpha": 1.0},
        {"exploration": 0},
        {"max_loss": 0},
    ],
    ids=str,
)
def test_every_other_setting_changes_the_next_policy(rounds, first_round, change):
    same = deepcopy(first_round)
    changed, lottery = deepcopy(same).set_params(**change), {"explore": "auto", "random_state": 0}
    assert not np.allclose(
        *(offers(m.partial_fit(*rounds[1]), rounds[0][0], **lottery) for m in (same, changed))
    )


def test_a_shorter_or_longer_warm_up_takes_effect_under_algorithm_1(rounds):
    model = learner(solver="spg").partial_fit(*rounds[0]).partial_fit(*rounds[1])
    X, y = rounds[1]
    assert (
        model.set_params(warmup_rounds=1).partial_fit(X, y.assign(round=3)).behavior_model_
        is not None
    )
    assert (
        model.set_params(warmup_rounds=9).partial_fit(X, y.assign(round=4)).behavior_model_ is None
    )


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_late_outcomes_take_no_further_step_of_algorithm_1(rounds, method):
    X, y = rounds[0][0], rounds[0][1].assign(id=range(2000))
    model = getattr(learner(solver="spg", warmup_rounds=2), method)(X, y)
    steps, before = model._state.after.steps, offers(model, X)
    for _ in range(3):
        model.update_outcomes(y)
    assert model._state.after.steps == steps
    assert np.abs(offers(model, X) - before).mean() < 0.05


@pytest.mark.parametrize(
    ("first", "change"),
    [
        ({}, {"preprocessor": StandardScaler()}),
        ({"preprocessor": StandardScaler()}, {"preprocessor__with_mean": False}),
        ({"solver": "spg"}, {"hidden_layer_sizes": (3,)}),
        ({}, {"levels": [2, 1, 0]}),
    ],
)
def test_what_cannot_take_effect_is_refused(rounds, first, change):
    model = learner(**first).partial_fit(*rounds[1]).set_params(**change)
    with pytest.raises(ValueError, match=f"{next(iter(change)).split('__')[0]} has changed"):
        model.partial_fit(*rounds[1])


def test_an_equal_setting_is_no_change(rounds):
    def steps():
        return make_pipeline(SimpleImputer(), FunctionTransformer(np.arcsinh))

    model = learner(preprocessor=steps(), levels=[0, 1, 2]).partial_fit(*rounds[1])
    model = pickle.loads(pickle.dumps(model)).set_params(preprocessor=steps(), levels=np.arange(3))
    assert len(model.partial_fit(*rounds[0]).history_) == 2


def test_a_policy_is_not_put_to_work_before_it_follows_a_new_rule(rounds, tmp_path):
    X, y = rounds[1]
    model = learner().fit(X, y).set_params(ineligible="barred")
    for act in (lambda: export_policy(model, tmp_path / "policy.json"), lambda: decide(model, X)):
        with pytest.raises(ValueError, match="ineligible changed after this policy was learned"):
            act()
    assert not decide(model.partial_fit(X, y), X).treatment[X.barred].any()


def test_evaluation_takes_the_learners_task_unless_told_otherwise(rounds):
    X, y = rounds[0]
    model = learner(cost=2.0, objective="outcome").fit(X, y)
    own = policy_value(model, X, y)
    assert own.value == policy_value(model, X, y, cost=2.0, objective="outcome").value
    free = policy_value(model, X, y, cost=0).value
    assert free - own.value == pytest.approx(2 * own.share_treated)
    assert PolicyScorer(X, y)(model, X, y) == pytest.approx(own.value, rel=0.03)
    assert compare_policies({"a": model, "b": TOP_ONLY}, X, y).value.a == own.value
    with pytest.raises(ValueError, match=r"differ in cost: \[0.0, 2.0\]"):
        compare_policies({"a": model, "b": learner().fit(*rounds[1])}, X, y)


def test_a_cost_column_is_found_behind_a_pipeline(rounds):
    steps = make_column_transformer((StandardScaler(), ["age"]), remainder="passthrough")
    pipeline = make_pipeline(steps.set_output(transform="pandas"), learner(cost="remainder__fee"))
    pipeline.fit(*rounds[0])
    assert policy_value(pipeline, *rounds[0]).value == (
        policy_value(pipeline, *rounds[0], cost="fee").value
    )


def test_people_from_before_a_change_in_costs_still_count_as_movers():
    cheap = ladder(cost=0.12, faking=1.0)
    worlds = [cheap] * 3 + [cheap.replace(cost=0.7)]
    logs = [each.deploy("pilot", 1500, t) for t, each in enumerate(worlds)]
    X, y = (pd.concat(parts, ignore_index=True) for parts in zip(*logs))
    y = y.assign(round=np.repeat(range(4), 1500))
    model = learner().fit(X, y)
    assert model.behavior_model_.cost_[0, 1] > 0.5
    assert np.abs(model.effect(X) - ladder_effect(X)).mean() < 0.3
    low, high = policy_value(TOP_ONLY, X, y).interval
    assert low < worlds[-1].value(TOP_ONLY) < high


@pytest.mark.parametrize("pooled", [False, True])
def test_only_rows_that_were_scored_whole_may_come_back_with_their_levels_shuffled(pooled):
    X, y = ladder(start=[1, 1, 1]).deploy("pilot", 1500, 0)
    model, shuffled = learner().fit(X, y), X.sample(frac=1, random_state=0).reset_index(drop=True)
    score = PolicyScorer(X, y) if pooled else type(model).score
    with pytest.raises(ValueError, match="out of step"):
        score(model, X.assign(band=shuffled.band), y)
    assert score(model, X, y) == score(model, X.assign(band=shuffled.band), y)
    with pytest.raises(ValueError, match="out of step"):
        score(model, shuffled, y)
