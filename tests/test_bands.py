"""Scores near an edge, beyond all others, or missing."""

import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier
from worlds import learner

from skstrategic import decide, export_policy, load_policy, make_log, offers, policy_value


@pytest.mark.parametrize("step", [1, 5, 0.01, None], ids=str)
@pytest.mark.parametrize("kind", ["comparison", "tree"])
def test_an_old_rule_is_asked_about_scores_that_people_have(kind, step):
    scores = np.random.default_rng(0).uniform(590, 610, 400)
    X = pd.DataFrame({"score": scores if step is None else (scores // step * step).round(2)})
    below = X.score[X.score < 600].max()
    tree = DecisionTreeClassifier(max_depth=1).fit(X, X.score >= 600)
    rule = tree if kind == "tree" else lambda X: X.score > below
    where = {"manipulable": "score", "cutpoints": [600]}
    y = make_log(X, outcome=np.sin(X.score), treatment=X.score >= 600, policy=rule, **where)
    assert (y.offer_0.max(), y.offer_1.min()) == (0, 1)
    assert policy_value(rule, X, y, **where).gain == pytest.approx(0, abs=1e-6)


def test_one_person_with_a_whole_score_is_asked_about_whole_scores():
    X = pd.DataFrame({"score": [640]})
    shown = offers(lambda X: X.score > 599, X, manipulable="score", cutpoints=[600, 700])
    assert shown.tolist() == [[0, 1, 1]]


@pytest.mark.parametrize(
    ("edge", "below", "on"),
    [
        (10**7, 9_999_999, 10**7),
        (10**9, 999_999_999.99, 1e9),
        (0.7, np.float32(0.69999), np.float32(0.7)),
        (0.3, 0.2999999, 0.7 - 0.4),
    ],
)
def test_only_rounding_puts_a_lower_score_on_an_edge(edge, below, on):
    X = pd.DataFrame({"score": np.array([below, on])})
    assert decide(lambda X: 0.5, X, manipulable="score", cutpoints=[edge]).level.tolist() == [0, 1]


@pytest.fixture(scope="module")
def scored(pilot):
    X, y = (part[:1500] for part in pilot)
    X = X.assign(band=500 + 100 * X.band + X.index % 100.0, barred=False)
    return X, y, learner(manipulable="band", cutpoints=[600, 700], ineligible="barred").fit(X, y)


@pytest.mark.parametrize("code", [9999, 99_999, -1, np.nan])
def test_a_score_that_is_none_is_refused_unless_the_row_is_ineligible(scored, code, tmp_path):
    X, _, model = scored
    export_policy(model, tmp_path / "policy.json")
    spoilt = X.assign(band=X.band.mask(X.index == 5, code))
    expected = np.where(X.index == 5, 0, model.predict_proba(X)[:, 1])
    for policy in (model, load_policy(tmp_path / "policy.json")):
        with pytest.raises(ValueError, match="in row 0, so that row has no band"):
            policy.predict_proba(spoilt[5:6])
        barred = spoilt.assign(barred=X.index == 5)
        np.testing.assert_allclose(policy.predict_proba(barred)[:, 1], expected)
        decided = decide(policy, barred).loc[5]
        assert decided.treatment == 0
        assert pd.isna(decided.level)


def test_a_code_is_refused_in_a_first_log_too(scored):
    X, y, _ = scored
    X = X.assign(band=X.band.mask((X.band > 700) & (X.index % 5 == 0), 9999))
    with pytest.raises(ValueError, match="'band' is 9999, far beyond all others"):
        learner(manipulable="band", cutpoints=[600, 700]).fit(X, y)


@pytest.mark.parametrize("n_samples", [60, 1500])
def test_a_long_tail_is_no_code(n_samples):
    sizes = np.random.default_rng(0).lognormal(10, 1.5, 200_000)
    X, where = (
        pd.DataFrame({"size": sizes[:n_samples]}),
        {"manipulable": "size", "cutpoints": [3e4]},
    )
    y = decide(lambda X: 0.5, X, **where, random_state=0)
    model = learner(**where).fit(X, y.assign(outcome=y.treatment))
    assert np.isfinite(model.predict_proba(pd.DataFrame({"size": sizes}))).all()


def test_the_file_holds_nobodys_score(scored, tmp_path):
    X, y, _ = scored
    X = X.assign(band=X.band + 0.4321)
    model = learner(manipulable="band", cutpoints=[700]).fit(X[:400], y[:400])
    export_policy(model, tmp_path / "policy.json")
    assert "0.4321," not in (tmp_path / "policy.json").read_text()
    np.testing.assert_allclose(offers(load_policy(tmp_path / "policy.json"), X), offers(model, X))
