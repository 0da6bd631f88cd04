"""Tables as people really have them, and the errors for those that cannot be read."""

import io
from copy import deepcopy

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from worlds import BANDS, ladder, learner, share

from skstrategic import make_log, offers, policy_value
from skstrategic._io.log import read_log

OFFERS = ["offer_0", "offer_1", "offer_2"]


@pytest.fixture(scope="module")
def small(world):
    return world.deploy("pilot", 500, 0)


@pytest.fixture(scope="module")
def expected(small):
    return offers(learner().fit(*small), small[0])


def through(write, read):
    def convert(X, y):
        files = io.BytesIO(), io.BytesIO()
        for frame, file in zip((X, y), files):
            write(frame, file, index=False)
            file.seek(0)
        return tuple(map(read, files))

    return convert


def with_blank_rows(X, y):
    return tuple(frame.reindex([*frame.index[:5], -1, *frame.index[5:], -2]) for frame in (X, y))


FORMS = {
    "csv, pandas": through(pd.DataFrame.to_csv, pd.read_csv),
    "csv, polars": through(pd.DataFrame.to_csv, pl.read_csv),
    "parquet, pandas": through(pd.DataFrame.to_parquet, pd.read_parquet),
    "parquet, polars": through(pd.DataFrame.to_parquet, pl.read_parquet),
    "read as text": through(pd.DataFrame.to_csv, lambda file: pd.read_csv(file, dtype=str)),
    "nullable dtypes": lambda X, y: (X.convert_dtypes(), y.convert_dtypes()),
    "float levels": lambda X, y: (X.astype(float), y.astype(float)),
    "float headers": lambda X, y: (X, y.rename(columns={name: f"{name}.0" for name in OFFERS})),
    "booleans": lambda X, y: (X, y.astype({"treatment": bool})),
    "shuffled columns": lambda X, y: (X, y[y.columns[::-1]]),
    "case and spaces": lambda X, y: (X, y.rename(columns=lambda name: f" {name.upper()} ")),
    "other columns": lambda X, y: (X, y.assign(offer_id=range(len(y)), offer_rate=0.1, note="a")),
    "blank rows": with_blank_rows,
    "lists": lambda X, y: (X.to_numpy().tolist(), y),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_log_gives_the_same_policy(small, expected, form):
    X, y = FORMS[form](*small)
    people = X.dropna() if form == "blank rows" else X
    np.testing.assert_allclose(offers(learner().fit(X, y), people), expected, atol=1e-3)


def renamed(X, y, names):
    spelling = dict(enumerate(names))
    y = y.rename(columns={old: f"offer_{name}" for old, name in zip(OFFERS, names)})
    return X.assign(band=X.band.map(spelling)), y.assign(level=y.level.map(spelling))


@settings(max_examples=4)
@given(
    st.lists(
        st.text("abcXYZ _$é", min_size=1, max_size=5).map("L{}x".format),
        min_size=3,
        max_size=3,
        unique=True,
    )
)
def test_the_names_of_levels_do_not_change_the_policy(small, expected, names):
    X, y = renamed(*small, names)
    model = learner().fit(X, y)
    assert model.levels_.tolist() == names
    np.testing.assert_array_equal(offers(model, X), expected)


@settings(max_examples=3)
@given(st.integers(0, 1000))
def test_the_order_of_rows_changes_neither_policy_nor_estimate(small, expected, seed):
    X, y = (frame.sample(frac=1, random_state=seed) for frame in small)
    model = learner().fit(X, y)
    np.testing.assert_allclose(offers(model, small[0]), expected, atol=1e-6)
    assert policy_value(model, X, y).value == pytest.approx(policy_value(model, *small).value)


@settings(max_examples=4)
@given(st.integers(-6, 8), st.floats(-1e3, 1e3), st.integers(-6, 8))
def test_units_do_not_change_the_policy(small, expected, outcome_power, shift, feature_power):
    X, y = small
    X = X.assign(income=X.income * 10.0**feature_power)
    model = learner().fit(X, y.assign(outcome=(y.outcome + shift) * 10.0**outcome_power))
    assert np.abs(offers(model, X) - expected).mean() < 0.01


def test_named_levels_follow_the_stated_order_and_forgive_case(small, expected):
    X, y = renamed(*small, BANDS)
    y = y[y.columns[::-1]].rename(columns={"offer_mid": "Offer_MID "})
    X = X.assign(band=X.band.mask(X.index % 2 == 0, X.band.str.title() + " "))
    np.testing.assert_array_equal(offers(learner(levels=BANDS).fit(X, y), X), expected)


def messy(n_samples, rng):
    region = rng.choice(["north", "South", None], n_samples)
    income = rng.standard_normal(n_samples)
    return pd.DataFrame(
        {
            "region": region,
            "kind": pd.Categorical(rng.choice([10, 20, 30], n_samples)),
            "income": np.where(rng.random(n_samples) < 0.3, np.nan, income),
            "cents": 1e7 * rng.lognormal(size=n_samples),
            "joined": pd.Timestamp("2020-01-01", tz="UTC")
            + pd.to_timedelta(rng.integers(999, size=n_samples), "D"),
            "constant": 7.0,
            "empty": np.nan,
        }
    )


def messy_effect(X):
    return 3 * X.band - 2 - 9 * (X.region == "north") - 9 * (X.kind == 20) + X.income.fillna(-9)


@pytest.mark.parametrize("polars", [False, True])
def test_text_categories_gaps_and_money_are_all_used(polars):
    population = ladder().replace(
        features=messy, effect=messy_effect, untreated=None, start=[1, 1, 1]
    )
    X, y = population.deploy("pilot", 3000, 0)
    model = learner().fit(
        pl.from_pandas(X.astype({"kind": str}).astype({"kind": "category"})) if polars else X, y
    )
    assert share(population, model) > 0.95
    np.testing.assert_allclose(model.predict_proba(X[:20]), model.predict_proba(X)[:20])
    shouted = X.assign(
        region=X.region.str.upper().str.replace("N", "\N{FULLWIDTH LATIN CAPITAL LETTER N}") + "."
    )
    np.testing.assert_array_equal(model.predict_proba(shouted), model.predict_proba(X))
    assert np.isfinite(
        model.predict_proba(X.assign(region=X.region.mask(X.index < 9, "mars"), cents=np.nan))
    ).all()


def put(frame, column, value):
    return frame.assign(
        **{column: frame[column].astype(object).mask(frame.index == 3, value).infer_objects()}
    )


BAD = {
    "out of step": lambda X, y: (X, y.sample(frac=1, random_state=0)),
    "X has 499 rows and y has 500": lambda X, y: (X[1:], y),
    "'offer_0' holds .*Divide percentages": lambda X, y: (X, y.assign(offer_0=100 * y.offer_0)),
    "'offer_1' holds nan": lambda X, y: (X, put(y, "offer_1", np.nan)),
    "made impossible": lambda X, y: (X, y.assign(offer_1=0.0)),
    "'outcome' holds inf in row 3": lambda X, y: (X, put(y, "outcome", np.inf)),
    "'outcome' holds '1,5' in row 3": lambda X, y: (X, put(y, "outcome", "1,5")),
    "'age' holds -inf": lambda X, y: (put(X, "age", -np.inf), y),
    "'age' holds .*'n/a'": lambda X, y: (put(X, "age", "n/a"), y),
    "'treatment' holds 'yes'.*treated=": lambda X, y: (X, put(y, "treatment", "yes")),
    "'level' holds 7 in row 3, an unknown level": lambda X, y: (X, put(y, "level", 7)),
    "'level' holds nan in row 3, a missing level": lambda X, y: (X, put(y, "level", np.nan)),
    "Got a Series of shape .*make_log": lambda X, y: (X, y.outcome),
    "Got a ndarray .*without column names": lambda X, y: (X, y.to_numpy()),
    "no column 'outcome'": lambda X, y: (X, y.drop(columns="outcome")),
    "2 columns named 'level'": lambda X, y: (X, y.assign(Level=0)),
    "no 'offer_<level>' columns": lambda X, y: (X, y.drop(columns=OFFERS)),
    "exactly one offer column": lambda X, y: (X, y.assign(**{"offer_1.0": 0.5})),
    "check the separator": lambda X, y: (X, pd.read_csv(io.StringIO(y.to_csv(sep=";")))),
    "'round' is missing in row 3": lambda X, y: (X, put(y.assign(round=1), "round", np.nan)),
    "Row 3 of y is blank": lambda X, y: (X, y.drop(3).reindex(y.index)),
    "500 distinct values.*cutpoints=": lambda X, y: (X, y.assign(level=X.age)),
    "'level' is blank": lambda X, y: (X, y.assign(level=None)),
    "X is empty": lambda X, y: (X[:0], y[:0]),
}


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("message", BAD)
def test_bad_input_is_named_and_changes_nothing(small, fitted, method, message):
    model = deepcopy(fitted)
    before = joblib.hash(model)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(*BAD[message](*small))
    assert joblib.hash(model) == before


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"manipulable": "age"}, "'age' has 500 distinct values.*cutpoints="),
        ({"manipulable": "bnad"}, "manipulable='bnad' is not a column"),
        ({"levels": range(101)}, "above the limit of 100"),
        ({"levels": [0, 0, 1]}, "all different"),
        ({"levels": [0, 1, 2], "cutpoints": [1]}, "not both"),
        ({"cutpoints": [1, 2]}, "needs manipulable="),
        ({"solver": "sgd"}, "solver='sgd' is not valid"),
        ({"max_treated": 30}, "max_treated=30 is not valid"),
        ({"hidden_layer_sizes": (0,)}, "positive integers"),
        ({"cost": "fee"}, "cost='fee' is not a column"),
        ({"ineligible": "age"}, "needs true or false"),
        ({"untreated_outcome": 50}, "averages .* among the untreated"),
    ],
)
def test_bad_parameters_are_named(small, params, message):
    with pytest.raises(ValueError, match=message):
        learner(**params).fit(*small)


def test_a_cost_column_must_be_whole_and_unscaled(small):
    X, y = small
    with pytest.raises(ValueError, match="has been rescaled"):
        learner(cost="age").fit(X.assign(age=(X.age - X.age.mean()) / X.age.std(ddof=0)), y)
    with pytest.raises(ValueError, match="needs everyone's cost"):
        learner(cost="age").fit(put(X, "age", np.nan), y)


@pytest.mark.parametrize("offer", [0, 1])
def test_a_history_with_one_arm_is_refused(world, offer):
    with pytest.raises(ValueError, match=f"'treatment' is {offer} in the whole history"):
        learner().fit(*world.deploy([offer] * 3, 200, 0))


def test_one_arm_in_a_later_round_is_fine(world, fitted):
    assert share(world, deepcopy(fitted).partial_fit(*world.deploy([0, 0, 0], 1500, 1))) > 0.95


def test_predicting_checks_the_columns_and_levels(small, fitted):
    X = small[0]
    for message, bad in {
        "'band' holds 5 in row 3, an unknown level": put(X, "band", 5),
        "feature names should match": X[X.columns[::-1]],
        "X has 2 features": X.to_numpy()[:, :2],
        "Reshape your data": X.to_numpy()[0],
    }.items():
        with pytest.raises(ValueError, match=message):
            fitted.predict_proba(bad)


def test_the_movable_column_cannot_change_between_rounds(small, fitted):
    with pytest.raises(ValueError, match="has changed since the last round"):
        deepcopy(fitted).set_params(solver="spg").partial_fit(*small)


def test_dates_mean_the_same_in_every_container(small):
    X, y = small
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta((100 * X.income).round(), "D")
    X = X.assign(income=dates.mask(X.index < 3))
    model = learner().fit(X, y)
    assert np.corrcoef(model.effect(X), 3 * X.band + 2 * small[0].income)[0, 1] > 0.99
    as_text = pd.read_csv(io.StringIO(X.to_csv(index=False)))
    for form in (pl.from_pandas(X), X.assign(income=X.income.dt.date), as_text, X[:9]):
        np.testing.assert_allclose(model.effect(form), model.effect(X)[: len(form)], atol=1e-4)


@pytest.mark.parametrize("polars", [False, True])
def test_an_ordered_dtype_states_the_order_of_levels(small, polars):
    X, y = renamed(*small, BANDS)
    if polars:
        X = pl.from_pandas(X).with_columns(pl.col("band").cast(pl.Enum(BANDS)))
    else:
        X = X.astype({"band": pd.CategoricalDtype(BANDS, ordered=True)})
    assert learner().fit(X, y[sorted(y.columns)]).levels_.tolist() == BANDS
    assert offers(lambda X: X["band"] >= "mid", X, manipulable="band")[0].tolist() == [0, 1, 1]


@pytest.mark.parametrize("names", [["L", "M", "H"], pd.Categorical(BANDS)])
def test_the_order_of_names_is_never_guessed(names):
    with pytest.raises(ValueError, match="whose order is unknown"):
        offers(lambda X: 1, pd.DataFrame({"band": names}), manipulable="band")


@pytest.mark.parametrize(
    "names",
    [
        ["r2", "r10"],
        ["2024-9", "2024-10"],
        ["Q4 2026", "Q1 2027"],
        ["12/2026", "01/2027"],
        ["wave A", "wave B"],
        pd.Categorical(["Jan", "Feb"], ["Jan", "Feb"], True),
    ],
)
def test_rounds_are_put_in_their_own_order(small, names):
    y = small[1].assign(round=pd.Series(names).iloc[[1] * 200 + [0] * 300].array)
    assert read_log(y).round.tolist() == [1] * 200 + [0] * 300


@pytest.mark.parametrize(
    "names",
    [["02/01/2023", "01/02/2023"], ["pilot", "main"], ["Q4 26", "Q1 27"], ["April", "March"]],
    ids=str,
)
def test_rounds_whose_order_is_in_doubt_are_refused(small, names):
    with pytest.raises(ValueError, match="order is ambiguous"):
        read_log(small[1].assign(round=np.repeat(names, 250)))


def test_words_for_rounds_are_sorted_if_the_rows_agree(small):
    y = small[1].assign(round=np.repeat(["before", "later"], 250))
    assert read_log(y).round.tolist() == [0] * 250 + [1] * 250


def test_alphabetised_offer_columns_do_not_set_the_order_of_monotone_levels(small):
    X, y = renamed(*small, BANDS)
    with pytest.raises(ValueError, match=r"that of the alphabet.*levels="):
        learner(monotone=True).fit(X, y[sorted(y)])
    X, y = renamed(*small, "ABC")
    assert learner(monotone=True).fit(X, y).levels_.tolist() == [*"ABC"]


@pytest.mark.parametrize("drop", [0, 3])
def test_a_shuffled_series_is_not_matched_by_position(small, drop):
    X, y = small
    given = {"treatment": y.treatment, "offers": y[OFFERS], "manipulable": "band"}
    shuffled = y.outcome.sample(frac=1, random_state=0).rename({k: 900 + k for k in range(drop)})
    with pytest.raises(ValueError, match="X and outcome are out of step"):
        make_log(X, outcome=shuffled, **given)
    some, given = y.index[::-2], given | {"treatment": 0, "offers": np.zeros((250, 3))}
    fresh = y.outcome[some].reset_index(drop=True)
    assert make_log(X.loc[some], outcome=fresh, **given).outcome.equals(y.outcome[some])


def test_indexes_that_disagree_are_refused(small, fitted):
    X, y = small
    with pytest.raises(ValueError, match="out of step"):
        learner().fit(X.sort_values(["band", "age"]), y.sort_values("level"))
    with pytest.raises(ValueError, match="out of step"):
        fitted.impact(X, by=X.age.sort_values() > 0)
    with pytest.raises(ValueError, match="out of step"):
        fitted.predict_response(X, y[OFFERS][::-1])


def test_columns_of_offers_are_matched_by_name(small, fitted):
    X, shown = small[0], small[1][OFFERS]
    backwards = shown.set_axis([0, 1, 2], axis=1)[[2, 1, 0]]
    np.testing.assert_array_equal(*(fitted.predict_response(X, o) for o in (shown, backwards)))
    with pytest.raises(ValueError, match="which are not the levels"):
        fitted.predict_response(X, shown.set_axis(["offer_1", "offer_2", "offer_3"], axis=1))


def test_a_number_that_is_both_a_name_and_a_position_is_refused(small):
    with pytest.raises(ValueError, match="both a position and the name"):
        learner(manipulable=1).fit(small[0].set_axis([1, 2, 3], axis=1), small[1])


def test_large_ids_stay_exact(small):
    X, y = small[0], small[1].assign(id=2**60 + np.arange(500))
    model = learner().fit(X, y).update_outcomes(y[5:6].assign(outcome=77.0))
    rows = model._state.buffer.sample
    assert rows.id[rows.outcome == 77].tolist() == [str(2**60 + 5)]


def test_a_gap_does_not_hide_a_product_with_the_level(small):
    X = put(small[0], "income", np.nan)
    with pytest.raises(ValueError, match="'both' is computed from the level"):
        learner().fit(X.assign(both=X.band * X.income), small[1])
