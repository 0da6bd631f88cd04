"""The learner inside scikit-learn's tools, judged by the true value of what comes out."""

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import model_selection as ms
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.inspection import permutation_importance
from sklearn.pipeline import Pipeline, make_pipeline
from worlds import BANDS, TOP_ONLY, ladder, learner, run, share

from skstrategic import PolicyScorer, offers, policy_value
from skstrategic.baselines import CutoffPolicy
from skstrategic.simulation import simulate

CONTAINERS = {"array": pd.DataFrame.to_numpy, "pandas": pd.DataFrame.copy, "polars": pl.from_pandas}


def columns(*steps):
    return make_column_transformer(*steps, remainder="passthrough")


def one_hot(**options):
    return pre.OneHotEncoder(handle_unknown="ignore", **options)


STEPS = {
    "scaled": pre.StandardScaler,
    "reordered": lambda: columns((pre.StandardScaler(), [2, 1]), (pre.MinMaxScaler(), [0])),
    "ordinal": lambda: columns((pre.OrdinalEncoder(), [0])),
    "one-hot": lambda: columns((one_hot(), [0])),
    "one-hot less one": lambda: columns((pre.OneHotEncoder(drop="first"), [0])),
}


def contained(kind, X, y):
    return CONTAINERS[kind](X), pl.from_pandas(y) if kind == "polars" else y


@pytest.fixture(scope="module")
def scorer(pilot):
    return PolicyScorer(*pilot)


@pytest.mark.parametrize(("step", "kind"), [*zip(STEPS, [*CONTAINERS] * 2), ("one-hot", "polars")])
def test_pipelines_give_the_strategic_offers(pilot, fitted, step, kind):
    X, y = contained(kind, *pilot)
    pipeline = make_pipeline(STEPS[step](), learner()).fit(X, y)
    shown = offers(pipeline, X)
    assert np.abs(shown - offers(fitted, pilot[0])).mean() < 0.04
    by_trying = offers(lambda X: pipeline.predict_proba(X)[:, 1], X, manipulable=0)
    np.testing.assert_allclose(shown, by_trying)


@pytest.mark.parametrize("encoder", [pre.OrdinalEncoder, one_hot])
def test_named_levels_keep_the_logs_order_behind_an_encoder(encoder):
    population = ladder(BANDS)
    pipeline = make_pipeline(
        columns((encoder(), ["band"])), learner(manipulable="band", monotone=True)
    )
    X, y = population.deploy("pilot", 2500, 0)
    pipeline.fit(X, y)
    assert pipeline[-1].levels_.tolist() == BANDS
    assert share(population, pipeline) > 0.96
    assert pipeline.score(X, y) == pytest.approx(population.value(pipeline), rel=0.06)


@pytest.mark.parametrize(
    "step",
    [
        pre.PolynomialFeatures(),
        pre.PolynomialFeatures(interaction_only=True),
        make_pipeline(pre.PolynomialFeatures(interaction_only=True), pre.StandardScaler()),
        pre.FunctionTransformer(lambda X: np.c_[X, X.band**2]),
        pre.FunctionTransformer(
            lambda X: np.c_[X.band, PCA().fit(np.eye(3) * [1, 2, 3]).transform(X.to_numpy())]
        ),
        PCA(),
        PCA(2),
    ],
)
@pytest.mark.parametrize("manipulable", [None, 0])
def test_steps_that_mix_the_level_in_are_refused(pilot, step, manipulable):
    manipulable = None if "Poly" in repr(step) else manipulable
    with pytest.raises(ValueError, match="preprocessor="):
        make_pipeline(step, learner(manipulable=manipulable)).fit(*pilot)


@pytest.mark.parametrize("step", [pre.PolynomialFeatures(), PCA(), STEPS["one-hot"]()])
def test_the_same_steps_work_as_the_preprocessor(world, pilot, step):
    model = learner(preprocessor=step).fit(*pilot)
    run(model, world, 1, 200, first=1)
    assert share(world, model) > 0.95
    assert not hasattr(step, "n_features_in_")


def test_a_rare_category_is_not_taken_for_mixing(pilot):
    X, y = pilot
    rare = (np.arange(len(X)) < 3).astype(float)
    learner().fit(X.assign(a=rare, b=rare, c=1 - rare, twice=2 * X.age), y).predict(
        X.assign(a=0, b=0, c=1, twice=0)
    )


SEARCHES = {
    "grid": (ms.GridSearchCV, {}, "array"),
    "halving random": (ms.HalvingRandomSearchCV, {"min_resources": 1200, "factor": 2}, "polars"),
}


@pytest.mark.parametrize("name", SEARCHES)
def test_searches_pick_the_strategic_policy(pilot, fitted, name):
    search, options, kind = SEARCHES[name]
    X, y = contained(kind, *pilot)
    candidates = {"policy": [CutoffPolicy(random_state=0), learner()]}
    pipeline = Pipeline([("scale", pre.StandardScaler()), ("policy", learner())])
    found = search(pipeline, candidates, cv=2, error_score="raise", **options).fit(X, y)
    assert not isinstance(found.best_params_["policy"], CutoffPolicy)
    assert np.abs(offers(found, X) - offers(fitted, pilot[0])).mean() < 0.04


def test_cross_validation_estimates_the_true_value(world, pilot):
    scores = ms.cross_val_score(learner(), *pilot, cv=ms.KFold(2))
    assert scores.mean() == pytest.approx(world.best_value(), rel=0.07)


@pytest.mark.parametrize("splitter", [ms.GroupKFold(3), ms.TimeSeriesSplit(2, test_size=900)])
def test_a_scorer_makes_folds_by_round_possible(world, splitter):
    X, y = run(learner(), world, 4, 900)
    groups = y["round"] if isinstance(splitter, ms.GroupKFold) else None
    scores = ms.cross_val_score(
        learner(), X, y, groups=groups, cv=splitter, scoring=PolicyScorer(X, y)
    )
    np.testing.assert_allclose(scores, world.best_value(), rtol=0.1)


def test_a_learning_curve_rises_to_the_best(world, pilot, scorer):
    _, train, test = ms.learning_curve(
        learner(), *pilot, train_sizes=[20, 1200], cv=2, scoring=scorer
    )
    assert test[0].mean() < test[1].mean()
    assert test[1].mean() == pytest.approx(world.best_value(), rel=0.07)
    assert np.isfinite(train).all()


@pytest.mark.parametrize(("kind", "pooled"), [("array", True), ("pandas", False)])
def test_permutation_importance_finds_the_feature_behind_the_effect(pilot, kind, pooled):
    X, y = contained(kind, *pilot)
    model, scoring = learner(cost=4.0).fit(X, y), PolicyScorer(X, y, cost=4.0) if pooled else None
    band, income, age = permutation_importance(
        model, X, y, scoring=scoring, n_repeats=1, random_state=0
    ).importances_mean
    assert income > 0.4
    assert band == 0
    assert abs(age) < 0.25


def test_a_fold_that_lacks_a_rare_level_still_works(pilot):
    X, y = pilot
    order = np.r_[np.flatnonzero(X.band == 0)[:2], np.flatnonzero(X.band > 0)]
    pipeline = make_pipeline(pre.StandardScaler(), learner())
    scores = ms.cross_val_score(pipeline, X.iloc[order], y.iloc[order], cv=2, error_score="raise")
    assert (scores > 2).all()


@pytest.mark.parametrize(
    "encoder", [one_hot(), pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)]
)
def test_an_unknown_code_is_not_read_as_the_level_that_nobody_has_had(pilot, encoder):
    X, y = (part[pilot[0].band > 0][:300] for part in pilot)
    pipeline = make_pipeline(columns((encoder, [0])), learner()).fit(X, y)
    with pytest.raises(ValueError, match="an unknown level"):
        pipeline.predict_proba(X.assign(band=7))


def test_a_dask_cluster_gives_the_serial_results(world, pilot, scorer):
    short = [part[:400] for part in pilot]

    def work(n_jobs):
        search = ms.GridSearchCV(
            learner(), {"alpha": [1e-4, 1]}, cv=2, scoring=scorer, n_jobs=n_jobs, refit=False
        )
        return [
            *search.fit(*short).cv_results_["mean_test_score"],
            *policy_value(TOP_ONLY, *short, n_jobs=n_jobs).interval,
            *simulate(learner(), world, 1, 200, seeds=2, n_jobs=n_jobs).value,
        ]

    from distributed import Client, LocalCluster

    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            spread = work(2)
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) >= 6
    assert spread == work(None)
