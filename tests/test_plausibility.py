"""A log is checked before it is believed, at every entry point, and honest ones pass."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
from worlds import OLD_CUTOFF, TOP_ONLY, ladder, ladder_effect, learner, pool

from skstrategic import PolicyScorer, diagnose, make_log, policy_value
from skstrategic._estimation import buffer
from skstrategic._io.plausibility import is_remembered
from skstrategic._io.schema import fit_schema
from skstrategic.baselines import CutoffPolicy

ENTRY_POINTS = {
    "fit": lambda model, X, y: learner().fit(X, y),
    "partial_fit": lambda model, X, y: deepcopy(model).partial_fit(X, y),
    "score": lambda model, X, y: model.score(X, y),
    "diagnose": lambda model, X, y: diagnose(X, y),
    "policy_value": lambda model, X, y: policy_value(TOP_ONLY, X, y),
    "scorer": lambda model, X, y: PolicyScorer(X, y),
}


def chance(y):
    return y.filter(like="offer_").to_numpy()[np.arange(len(y)), y.level]


def lots(y):
    return np.random.default_rng(7).random(len(y))


def treating(y, treatment):
    return y.assign(treatment=np.asarray(treatment, int))


def coded(y, rows, code):
    return y.assign(outcome=y.outcome.mask(y.index.isin(rows), code))


FAULTS = {
    "take-up": (lambda X, y: (X, treating(y, y.treatment * (lots(y) < 0.8))), "cannot have been"),
    "other label": (lambda X, y: (X, treating(y, 1 - y.treatment)), "cannot have been drawn"),
    "cut scores": (lambda X, y: (X, treating(y, chance(y) > 0.6)), "threshold="),
    "approved only": (lambda X, y: (X[y.treatment > 0], y[y.treatment > 0]), "100% were treated"),
    "outcome": (lambda X, y: (X.assign(age=np.cbrt(y.outcome)), y), "'age' gives away y's 'outc"),
    "treatment": (lambda X, y: (X.assign(age=y.treatment + X.age), y), "'age' gives away y's 'tr"),
    "code": (lambda X, y: (X, coded(y, range(0, 2000, 9), -999)), "'outcome' holds -999 in row 0"),
    "slip": (lambda X, y: (X, coded(y, [4], 123456)), "'outcome' holds 123456 in row 4"),
}


@pytest.fixture(scope="module")
def later(world):
    return world.deploy("pilot", 2000, 1)


@pytest.mark.parametrize("entry", ENTRY_POINTS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_log_that_cannot_be_true_is_refused_everywhere(fitted, later, fault, entry):
    spoil, message = FAULTS[fault]
    with pytest.raises(ValueError, match=message):
        ENTRY_POINTS[entry](fitted, *spoil(*later))


def test_make_log_refuses_the_wrong_treated_label(later):
    X, y = later
    given = {"outcome": y.outcome, "offers": y.filter(like="offer_"), "manipulable": "band"}
    with pytest.raises(ValueError, match="which label means treated"):
        make_log(X, treatment=np.where(y.treatment, "yes", "no"), treated="no", **given)


def test_one_bad_round_among_good_ones_is_found(world):
    logs = [world.deploy("pilot", 500, t) for t in range(12)]
    X, y = logs[5]
    logs[5] = X, treating(y, y.treatment * (lots(y) < 0.6))
    with pytest.raises(ValueError, match="of 500 rows offered"):
        diagnose(*pool(logs))


def test_what_follows_a_hard_decision_is_refused_but_what_it_rests_on_is_not(world):
    X, y = world.replace(inert=0.5).deploy(OLD_CUTOFF, 600, 0)
    with pytest.raises(ValueError, match=r"lent.* gives away y's 'treatment'"):
        diagnose(X.assign(lent=y.treatment * np.exp(X.age)), y)
    X, y = world.deploy(lambda X: X.age > 0, 600, 0)
    assert diagnose(X.assign(member=X.age > 0), y).randomised == 0


def test_a_wild_outcome_is_judged_by_earlier_rounds_and_when_it_comes_late(fitted, later):
    X, y = later[0][:10], later[1][:10].assign(id=range(10))
    with pytest.raises(ValueError, match="holds -9999 in row 2"):
        deepcopy(fitted).partial_fit(X, coded(y, [2], -9999))
    waiting = deepcopy(fitted).partial_fit(X, y.assign(outcome=np.nan))
    with pytest.raises(ValueError, match="holds -9999 in row 2"):
        waiting.update_outcomes(coded(y, [2], -9999))


@pytest.mark.parametrize(("rows", "loss", "checked"), [(8, -2000, False), (1, -9999, True)])
def test_rare_large_losses_keep_their_full_weight(rows, loss, checked):
    X, y = ladder(untreated=None).deploy([1, 1, 1], 1500, 0)
    y = coded(y, range(rows), loss).assign(outcome_checked=checked)
    found = policy_value(lambda X: 1, X, y, untreated_outcome=0)
    assert found.value == pytest.approx(y.outcome.mean(), rel=0.05)


def test_blank_outcomes_of_the_declined_are_refused_unless_said_to_be_only_slow(later):
    X, y = later[0], later[1].assign(id=later[1].index)
    y["outcome"] = y.outcome.where(y.treatment == 1)
    with pytest.raises(ValueError, match="blank for all the untreated"):
        learner().fit(X, y)
    model = learner(ignorable_delay=True).fit(X, y).update_outcomes(later[1].assign(id=y.id))
    assert np.abs(model.effect(X) - ladder_effect(X)).mean() < 0.2


@pytest.mark.parametrize("names", [{}, {"id": range(2000), "round": "2027-01"}], ids=str)
def test_a_round_fed_twice_counts_once_and_an_overlap_is_refused(world, later, names):
    X, y = later[0], later[1].assign(**names)
    model = CutoffPolicy().partial_fit(X, y).partial_fit(X[::-1], y[::-1])
    assert model.history_.n_samples.tolist() == [2000]
    more = world.deploy("pilot", 2000, 2)
    both = (
        pd.concat(pair, ignore_index=True)
        for pair in zip((X, y), (more[0], more[1].assign(**names)))
    )
    for log in (both, (X, y.assign(outcome=y.outcome + 1))):
        with pytest.raises(ValueError, match="y repeats decisions"):
            model.partial_fit(*log)
    assert model.partial_fit(X, y.assign(round="2027-02")).history_.n_samples.iloc[-1] == 4000


def test_a_file_pooled_twice_is_refused_by_its_ids(later):
    X, y = later[0], later[1].assign(id=later[1].index)
    rows = np.r_[:2000, :100]
    with pytest.raises(ValueError, match="y repeats decisions"):
        diagnose(X.iloc[rows], y.iloc[rows])


def test_mistyped_ids_are_refused_after_rows_were_forgotten(later, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_ROWS", 500)
    X, y = later[0], later[1].assign(id=[f"a{i}" for i in later[1].index])
    model = CutoffPolicy().fit(X, y).update_outcomes(y.assign(outcome=y.outcome + y.treatment))
    assert np.mean(model.effect(X) - ladder_effect(X)) == pytest.approx(1, abs=0.2)
    with pytest.raises(ValueError, match=r"holds \['A7'\], which no remembered row has"):
        model.update_outcomes(y.replace({"id": {"a7": "A7"}}))


def honest_log(rng, people):
    """Draw from a table of people, under offers and outcomes of many kinds, and save it roughly."""
    n = int(np.exp(rng.uniform(np.log(8), np.log(1500))))
    X = people.sample(n, replace=True, random_state=rng).reset_index(drop=True)
    score = X.a.to_numpy()[:, None] + np.arange(3) - 1
    kinds = rng.random((n, 3)), rng.beta(0.2, 0.2, (n, 3)), 1 / (1 + np.exp(-3 * score)), score > 0
    shown = [*kinds, np.full((n, 3), rng.choice([0.02, 0.5, 0.99]))][rng.integers(5)] * 1.0
    treated = rng.random(n) < shown[np.arange(n), X.level]
    noises = rng.normal(size=n), rng.standard_t(2, n), rng.lognormal(0, 2, n), rng.random(n) < 0.3
    noise = [*noises, 1 - 100 * (rng.random(n) < 0.01)][rng.integers(5)]
    outcome = rng.choice([1, 100]) * treated * (rng.integers(2) * X.a + noise)
    y = pd.DataFrame({"level": X.level, "treatment": treated, "outcome": outcome})
    y[["offer_0", "offer_1", "offer_2"]] = np.where(
        shown % 1, shown.round(2).clip(0.01, 0.99), shown
    )
    y["round"] = rng.integers(rng.choice([1, 6]), size=n)
    rows = X.index.repeat(rng.choice([1, 1, 3]))
    return X.loc[rows], y.loc[rows]


def test_at_least_999_honest_logs_in_1000_pass():
    rng, refused = np.random.default_rng(0), []
    people = pd.DataFrame({"level": rng.integers(3, size=3000), "a": rng.normal(size=3000)})
    people = people.assign(b=rng.lognormal(size=3000), c=rng.random(3000) < 0.1)
    schema = fit_schema(*honest_log(np.random.default_rng(5), people), "level", range(3), None)[0]
    assert schema.encoder.n_features >= 3
    earlier = None
    for _ in range(1000):
        X, y = honest_log(rng, people)
        try:
            sample = schema.sample(*schema.read_log(schema.table(X), y))
            assert earlier is None or not is_remembered(sample, earlier)
            earlier = sample
        except ValueError as error:
            refused.append(error)
    assert len(refused) <= 1, refused
