"""Scorecards and trees: their value, their rules, and the page that states them."""

import ast
import sqlite3
from contextlib import closing
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from econml.policy import PolicyTree
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler
from worlds import BANDS, height, ladder, learner, run, share

from skstrategic import export_policy, export_sql, load_policy, offers
from skstrategic._core.constraints import Constraints
from skstrategic._core.variables import Variable
from skstrategic._solvers.forms import Form

CLASSES = ["scorecard", "tree"]
AMOUNT, TOWN = 'pay "net"; --', "it's"  # names that would break careless SQL
TOWNS = ["Ørsta", "x') OR 1=1; --", "a or b", "Bern"]


def applicants(n_samples, rng):
    pay = rng.lognormal(10, 0.5, n_samples).round(2)
    columns = {
        AMOUNT: np.where(rng.random(n_samples) < 0.1, np.nan, pay),
        TOWN: rng.choice(np.array([*TOWNS, None], object), n_samples),
        "late": rng.poisson(0.6, n_samples),
        "noise": rng.normal(size=n_samples),
        "barred": rng.random(n_samples) < 0.05,
    }
    return pd.DataFrame(columns)


def profit(X):
    pay = 4 * np.log(X[AMOUNT].fillna(9000) / 22_000)
    return 2 * height(X) - 1.5 + pay - 4 * X[TOWN].isin(TOWNS[:2]) - 2 * X.late


@pytest.fixture(scope="module")
def lender():
    population = ladder(BANDS).replace(
        features=applicants, effect=profit, untreated=None, start=[1, 1, 1]
    )
    return population, *population.deploy("pilot", 4000, 0)


@pytest.fixture(scope="module", params=CLASSES)
def page(request, lender):
    rules = {"ineligible": "barred", "monotonic_cst": {"late": -1, AMOUNT: 1}, "monotone": True}
    return learner(policy_class=request.param, **rules).fit(*lender[1:])


def test_a_page_gives_up_little(lender, page):
    population, X, _ = lender
    best = population.replace(effect=lambda X: profit(X) - 99 * X.barred).best_value()
    assert population.value(page) > 0.9 * best
    assert len(page.policy_table()) <= 36
    assert np.abs(offers(page, X.assign(noise=-X.noise)) - offers(page, X)).mean() < 0.01


def fits(value, phrase):
    """Read one cell of a table, as a person would."""
    if phrase == "any":
        return True
    if phrase[0] in "'\"" or phrase == "other":
        named = ast.parse(phrase, mode="eval").body
        listed = [getattr(each, "value", "other") for each in getattr(named, "values", [named])]
        return (value if value in TOWNS else "other") in listed
    if pd.isna(value):
        return phrase.endswith("missing")
    match phrase.removesuffix(" or missing").split():
        case ["under", high]:
            return value < float(high)
        case [low, "and", "over"]:
            return value >= float(low)
        case [low, "to", "under", high]:
            return float(low) <= value < float(high)
    return phrase == "present"


def by_hand(table, person):
    """Give the one row of the table that has this person's offers."""
    if person.barred:
        return 0
    rows = table[1:].to_dict("index")
    if "points" not in table:
        asked = [name for name in table if name in person.index]
        (found,) = (i for i, row in rows.items() if all(fits(person[c], row[c]) for c in asked))
        return found
    bins = [row for row in rows.values() if row["column"] in person.index]
    total = sum(row["points"] for row in bins if fits(person[row["column"]], row["values"]))
    (found,) = (
        i for i, r in rows.items() if r["column"] == "total points" and fits(total, r["values"])
    )
    return found


def test_the_table_applied_by_hand_is_the_policy(lender, page):
    X = lender[1][:400]
    X = X.assign(
        **{TOWN: X[TOWN].mask(X.index < 5, "Nowhere"), "late": X.late.mask(X.index % 50 == 0)}
    )
    table = page.policy_table(X)
    rows = [by_hand(table, person) for _, person in X.iterrows()]
    chances = [table.at[row, f"offer_{band}"] for row, band in zip(rows, X.band)]
    np.testing.assert_array_equal(chances, page.predict_proba(X)[:, 1])
    has_offers = table.offer_high.notna()
    counted = np.bincount(rows, minlength=len(table))[has_offers]
    np.testing.assert_allclose(table.share[has_offers] * len(X), counted)


def test_sql_and_the_file_give_the_same_offers(lender, page, tmp_path):
    X = lender[1][:400]
    X = X.assign(**{TOWN: X[TOWN].replace("Bern", " BERN").mask(X.index < 5, "Nowhere")})
    export_policy(page, tmp_path / "policy.json")
    loaded = load_policy(tmp_path / "policy.json")
    np.testing.assert_array_equal(offers(loaded, X), offers(page, X))
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("people", database)
        found = pd.read_sql(f"SELECT {export_sql(loaded)} AS chance FROM people", database)
    np.testing.assert_array_equal(found.chance, page.predict_proba(X)[:, 1])


def test_sql_reads_bands_and_gives_null_for_a_code(pilot):
    X = pilot[0][:600].assign(band=lambda X: 500 + 100 * X.band + X.index % 100)
    model = learner(policy_class="tree", manipulable="band", cutpoints=[700]).fit(X, pilot[1][:600])
    assert list(model.policy_table())[-2:] == ["offer_under 700", "offer_700 and over"]
    with closing(sqlite3.connect(":memory:")) as database:
        pd.concat([X, X[:1].assign(band=9999)]).to_sql("people", database)
        *found, code = database.execute(f"SELECT {export_sql(model)} FROM people").fetchall()
    np.testing.assert_array_equal(np.ravel(found), model.predict_proba(X)[:, 1])
    assert code == (None,)


def test_reasons_name_what_held_someone_back(lender, page):
    X = lender[1][:2].assign(**{AMOUNT: 22_000.0, TOWN: "Bern", "late": 4, "barred": [False, True]})
    late, barred = page.explain(X).reasons
    assert "late: " in late
    assert "and over" in late
    assert barred == "barred: true"


def test_the_shape_stays_from_round_to_round_until_a_change_pays(lender, page):
    population, model = lender[0], deepcopy(page)
    run(model, population, 1, first=1)
    assert model._policy.core.splits == page._policy.core.splits
    assert (
        offers(model, lender[1], explore="auto", random_state=0) != offers(model, lender[1])
    ).any()
    run(model.set_params(cost=3.0, max_loss=1), population, 1, first=2)
    assert offers(model, lender[1]).mean() < 0.7 * offers(page, lender[1]).mean()


@pytest.mark.parametrize("kind", CLASSES)
def test_a_page_keeps_a_cap_with_yes_or_no_offers(world, pilot, kind):
    rules = {"max_treated": 0.4, "binary_offers": True, "max_segments": 4}
    model = learner(policy_class=kind, **rules).fit(*pilot)
    assert 0.33 < world.summary(model, explore="auto").share_treated < 0.43
    assert np.isin(offers(model, pilot[0]), [0, 1]).all()
    assert model.policy_table().offer_2.count() <= 4


def test_the_class_can_change_between_rounds(world, fitted):
    model = deepcopy(fitted)
    for t, kind in enumerate(["tree", "network"], start=1):
        run(model.set_params(policy_class=kind), world, 1, first=t)
        assert ("income" in model.policy_table()) == (kind == "tree")
        assert share(world, model) > 0.96


class Rows:
    """People as a policy class sees them, with numbers alone."""

    def __init__(self, x):
        self.x, self.records = x, self

    def __len__(self):
        return len(self.x)

    def values(self, variable):
        return self.x[:, variable.position]


def problem(rng, n_samples, n_menus=6):
    """Give two sets of people, and rewards that rise and fall with their three features."""
    x = rng.normal(size=(2, n_samples, 3))
    waves = np.sin(x @ rng.normal(size=(3, n_menus)) + rng.normal(size=n_menus))
    return x, waves + x[..., :1] * x[..., 1:2] * rng.normal(0, 0.3, n_menus)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from(CLASSES), st.booleans(), st.booleans())
def test_monotonic_constraints_hold_whatever_the_rewards(seed, kind, binary, gaps):
    rng, rules = np.random.default_rng(seed), Constraints(np.arange(3), True, binary)
    (x, others), (rewards, _) = problem(rng, 300)
    x[gaps & (rng.random(x.shape) < 0.1)], others[:30, 2] = np.nan, np.nan
    form = Form(kind, None, [Variable(0, (), 1), Variable(1, (), -1), Variable(2)])
    menus = np.c_[np.zeros(3), rules.random_offers(5, rng)]
    policy = form.fit(Rows(x), rewards.T, menus, rules, 1.0)
    tuned = policy.with_menus(rules.random_offers(policy.menus.shape[1], rng))
    for each in (policy, tuned, tuned.rationed(0.8)):
        shown = each.offers(Rows(others))
        for step in ([1, 0, 0], [0, -1, 0]):
            assert (
                each.offers(Rows(others + step * rng.exponential(size=(300, 1)))) >= shown
            ).all()
        np.testing.assert_allclose(rules.project(shown), shown, atol=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_the_tree_is_at_least_as_good_as_econmls_with_as_many_leaves(seed):
    x, rewards = problem(np.random.default_rng(seed), 3000)
    theirs = PolicyTree(max_depth=2 + seed % 3, honest=False, random_state=0).fit(x[0], rewards[0])
    form = Form("tree", int(theirs.get_n_leaves()), [*map(Variable, range(3))])
    ours = form.fit(
        Rows(x[0]), rewards[0].T, np.arange(6.0)[None] / 10, Constraints(np.zeros(1, int)), 0.01
    )
    assert len(ours.paths) <= theirs.get_n_leaves()
    picks = (10 * ours.offers(Rows(x[1]))[0]).round().astype(int), theirs.predict(x[1])
    earned = [rewards[1][np.arange(3000), each].mean() for each in picks]
    assert earned[0] > earned[1] - 0.002


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"policy_class": "network", "monotonic_cst": {"age": 1}}, "a network cannot guarantee"),
        ({"solver": "spg"}, "needs solver='plan'"),
        ({"preprocessor": StandardScaler()}, "takes no preprocessor"),
        ({"monotonic_cst": {"agee": 1}}, r"names \['agee'\]"),
        ({"monotonic_cst": [1, 0]}, "for each of X's 3 columns"),
        ({"monotonic_cst": {"band": 1}}, "pass monotone=True"),
        ({"max_segments": 0}, "max_segments=0 is not valid"),
        ({"budget": 1}, "Say what treating costs"),
    ],
)
def test_what_a_page_cannot_do_is_refused(pilot, params, message):
    with pytest.raises(ValueError, match=message):
        learner(**{"policy_class": "tree"} | params).fit(*pilot)


def test_times_and_networks_cannot_be_printed(pilot, fitted):
    with pytest.raises(ValueError, match="'age' holds times"):
        learner(policy_class="tree").fit(
            pilot[0].assign(age=pd.to_timedelta(pilot[0].age, "D")), pilot[1]
        )
    with pytest.raises(ValueError, match="Only a scorecard or a tree"):
        export_sql(fitted)
