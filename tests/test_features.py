"""The encoding keeps what predicts, learns what comes later, and describes nobody."""

import datetime
import json
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from threadpoolctl import threadpool_info, threadpool_limits
from worlds import ladder, learner, share

from skstrategic import DriftWarning, export_policy, load_policy, offers
from skstrategic._io import encoding
from skstrategic._numerics.fitting import one_thread
from skstrategic.baselines import CutoffPolicy

SIGNS = np.resize([1, -1, -1, 1, 1, -1, 1], 300)


def shops(n_shops, n_samples, seed=0):
    """Log a coin flip whose effect is set by the shop, which is a number here."""
    X, y = ladder(untreated=None, effect=lambda X: 0 * X.age).deploy(None, n_samples, seed)
    X["shop"] = np.random.default_rng(seed).integers(n_shops, size=n_samples)
    return X, y.assign(outcome=y.outcome + 3 * y.treatment * SIGNS[X.shop])


def named(X):
    return X.assign(shop=[f"s{chr(97 + k // 20)}{chr(97 + k % 20)}" for k in X.shop])


def right(model, X, view):
    return np.mean(model.predict(view(X)) == (SIGNS[X.shop] > 0))


@pytest.mark.parametrize(
    "at_first", [lambda x: np.nan, lambda x: 5.0, lambda x: x / 1e4], ids=["blank", "flat", "faint"]
)
def test_a_column_that_was_idle_at_first_is_learned(world, at_first):
    X, y = world.deploy(None, 300, 0)
    model = learner().partial_fit(X.assign(income=at_first(X.age)), y)
    with warnings.catch_warnings(action="ignore", category=DriftWarning):
        model.partial_fit(*world.deploy("pilot", 2000, 1))
    assert share(world, model) > 0.95
    assert model.history_.n_samples.tolist() == [300, 2300]


@pytest.mark.filterwarnings("ignore::skstrategic.DriftWarning")
@pytest.mark.parametrize("container", [pd.DataFrame.copy, pl.from_pandas])
def test_categories_that_arrive_later_are_served_and_then_learned(container):
    def view(X):
        return container(X.assign(shop=X.shop.astype(str).astype("category")))

    X, y = shops(2, 400)
    model = CutoffPolicy().partial_fit(view(X), y)
    X, y = shops(8, 1200, 1)
    assert right(model, X, view) < 0.8
    assert right(model.partial_fit(view(X), y), X, view) == 1


def test_a_new_encoding_keeps_the_incumbent_and_a_steady_one_is_kept(world, fitted, pilot):
    model = learner().fit(pilot[0].assign(extra=np.nan, flat=1), pilot[1])
    X, y = world.deploy(fitted, 1500, 1)
    X = X.assign(extra=np.sin(np.arange(1500)), flat=1)
    before = offers(model, X)
    encoder = model.partial_fit(X, y)._schema.encoder
    assert encoder.feature_names == ["income", "age", "extra", "missing(extra)"]
    assert np.mean(np.abs(offers(model, X) - before).max(axis=1) > 0.25) < 0.03
    assert model.partial_fit(X, y.assign(round=2))._schema.encoder is encoder


def test_many_categories_are_learned_and_past_the_limit_those_that_predict(monkeypatch):
    X, y = shops(100, 5000)
    assert right(CutoffPolicy().fit(named(X), y), X, named) > 0.99
    monkeypatch.setattr(encoding, "_MOST_INDICATORS", 100)
    noisy = named(X).assign(a=[f"k{chr(97 + k % 26)}" for k in range(5000)])
    assert right(CutoffPolicy().fit(noisy, y), X, lambda X: noisy) > 0.99


CODES = {
    "digits": lambda X: X.assign(shop=[f"{k:05d}" for k in X.shop]),
    "long codes": lambda X: X.assign(shop=pd.Categorical(10**17 + X.shop)),
    "polars": lambda X: pl.from_pandas(X).with_columns(
        pl.col("shop").cast(str).cast(pl.Categorical)
    ),
}


@pytest.mark.parametrize("kind", CODES)
def test_codes_of_digits_are_categories(kind):
    X, y = shops(20, 1000)
    assert right(CutoffPolicy().fit(CODES[kind](X), y), X, CODES[kind]) == 1


@pytest.mark.parametrize("form", ["{:.0f} months", "${:,.2f}", "{:.0f}/01/2027", "u{}@a.invalid"])
def test_text_whose_categories_cover_few_rows_is_refused(pilot, form):
    X, y = pilot
    with pytest.raises(ValueError, match=r"'income' holds text such as .* too rare to learn from"):
        learner().fit(X.assign(income=(200 + 30 * X.income).map(form.format)), y)


@pytest.fixture(scope="module")
def owners(pilot):
    X = pilot[0].assign(owner=np.where(pilot[0].income > 0, "yes", "no"))
    return X, learner().fit(X[:600], pilot[1][:600])


@pytest.mark.parametrize(
    "respelt",
    [
        lambda X: X.assign(owner=X.owner == "yes"),
        lambda X: X.assign(owner=X.owner.replace("yes", "oui")),
        lambda X: X.assign(owner=X.owner.mask(X.index < 5, "Y")),
        lambda X: X[:1].assign(owner="ja"),
    ],
    ids=["booleans", "one answer", "a few rows", "one person"],
)
def test_respelt_answers_are_refused_by_a_policy_and_by_its_file(owners, respelt, tmp_path):
    X, model = owners
    export_policy(model, tmp_path / "policy.json")
    for policy in (model, load_policy(tmp_path / "policy.json")):
        with pytest.raises(ValueError, match=r"'owner' holds .* but held only \['no', 'yes'\]"):
            policy.predict_proba(respelt(X))


def days(X):
    return (900 + 200 * X.income).round().mask(X.index % 7 == 3)


def dates(X):
    return [None if pd.isna(d) else datetime.date.fromordinal(738_000 + int(d)) for d in days(X)]


TIMES = {
    "timedelta": lambda X: X.assign(income=pd.to_timedelta(days(X), "D")),
    "Arrow dates": lambda X: X.assign(income=pd.array(dates(X), pd.ArrowDtype(pa.date32()))),
    "Arrow table": lambda X: pa.Table.from_pandas(X.assign(income=dates(X)), preserve_index=False),
    "polars duration": lambda X: pl.from_pandas(X.assign(income=pd.to_timedelta(days(X), "D"))),
    "time zone": lambda X: X.assign(income=pd.to_datetime(dates(X)).tz_localize("Asia/Tokyo")),
}


@pytest.mark.parametrize("kind", TIMES)
def test_times_with_gaps_read_alike_for_one_person_and_for_many(pilot, kind):
    X, y = TIMES[kind](pilot[0][:500]), pilot[1][:500]
    model = CutoffPolicy().fit(X, y)
    alone = np.concatenate([model.effect(X[i : i + 1]) for i in range(8)])
    np.testing.assert_allclose(alone, model.effect(X)[:8], atol=1e-5)
    assert np.corrcoef(model.effect(X) - 3 * y.level, pilot[0].income[:500])[0, 1] > 0.85


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X: pl.from_pandas(X).lazy(), r"X is a LazyFrame. Call its collect\(\)"),
        (lambda X: X.assign(age=[[1, 2]] * len(X)), "'age' holds lists"),
        (lambda X: X.assign(age=["a", {"b": 1}] * (len(X) // 2)), "'age' holds lists"),
        (lambda X: pl.from_pandas(X).with_columns(age=pl.concat_list("age")), "'age' holds lists"),
        (lambda X: pl.from_pandas(X).with_columns(age=pl.struct("age")), "'age' holds lists"),
        (lambda X: sparse.csr_array((len(X), 10**7)), "above the limit of 1000 features"),
        (lambda X: np.c_[X, np.random.default_rng(0).random((len(X), 999))], "makes 1001 features"),
    ],
)
def test_tables_past_the_limits_are_refused_by_name(pilot, spoil, message):
    with pytest.raises(ValueError, match=message):
        learner().fit(spoil(pilot[0][:200]), pilot[1][:200])


def exported(model, path):
    export_policy(model, path / "policy.json")
    return (path / "policy.json").read_text()


def test_labels_that_name_people_stay_out_of_the_file(pilot, tmp_path):
    X, y = (part[:900] for part in pilot)
    for n_people, log in ((300, y), (30, y.assign(person_id=y.index % 30))):
        contact = pd.Categorical([f"user{k % n_people}@example.invalid" for k in range(len(X))])
        text = exported(learner().fit(X.assign(contact=contact, town="oslo"), log), tmp_path)
        assert "oslo" in text
        assert "example.invalid" not in text


@pytest.mark.parametrize(("rest", "scaler"), [(np.nan, None), (0.0, StandardScaler())])
def test_an_amount_that_few_people_have_stays_out_of_the_file(pilot, tmp_path, rest, scaler):
    X, y = (part[:300] for part in pilot)

    def schema(amount):
        model = learner(preprocessor=scaler).fit(
            X.assign(debt=np.where(X.index < 2, amount, rest)), y
        )
        return json.loads(exported(model, tmp_path))["content"][0]

    assert schema(48_213.77) == schema(125.0)


@pytest.mark.parametrize("scaler", [MinMaxScaler(), MaxAbsScaler(), RobustScaler()], ids=str)
def test_a_scalers_extremes_and_medians_stay_out_of_the_file(pilot, tmp_path, scaler):
    X, y = (part[:101] for part in pilot)
    with_scaler, without = (learner(preprocessor=each).fit(X, y) for each in (scaler, None))
    assert exported(with_scaler, tmp_path) == exported(without, tmp_path)


def test_blas_gets_its_threads_back_however_fits_overlap():
    with threadpool_limits(2, "blas"):
        first, second = one_thread(), one_thread()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        during = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        second.__exit__(None, None, None)
        after = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
    assert (during, after) == ({1}, {2})


def test_concurrent_updates_lose_no_outcomes(pilot):
    X, y = pilot[0], pilot[1].assign(id=pilot[1].index)
    model = CutoffPolicy().fit(X, y.assign(outcome=np.nan))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(model.update_outcomes, (y[i::4] for i in range(4))))
    assert model._state.buffer.sample.observed.all()
