import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from worlds import BANDS, ladder, learner

from skstrategic import decide, export_policy, load_policy, offers, policy_value
from skstrategic.baselines import CutoffPolicy
from skstrategic.simulation import make_banded, make_coupon

DATA = Path(__file__).parent / "data"


@pytest.fixture
def path(fitted, tmp_path):
    export_policy(fitted, tmp_path / "policy.json")
    return tmp_path / "policy.json"


def messy():
    X, y = ladder(BANDS).deploy("pilot", 600, 0)
    extra = {"town": np.resize(["a", "é", None], 600), "gap": np.nan, "barred": X.age > 1}
    return X.assign(income=np.exp(X.income).mask(X.age < -1), **extra), y


CASES = {
    "messy": (messy, {"ineligible": "barred", "monotone": True, "max_treated": 0.4}),
    "scaled": (
        lambda: ladder().deploy("pilot", 600, 0),
        {"preprocessor": make_pipeline(StandardScaler(), MinMaxScaler())},
    ),
    "bands": (
        lambda: make_banded(n_features=2).deploy("pilot", 600, 0),
        {"manipulable": 0, "cutpoints": make_banded().cutpoints[1:]},
    ),
    "no features": (lambda: make_coupon().deploy("pilot", 600, 0), {}),
    "algorithm 1": (lambda: ladder().deploy("pilot", 600, 0), {"solver": "spg"}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_policy_acts_like_the_original(case, tmp_path):
    (X, y), file = CASES[case][0](), tmp_path / "policy.json"
    model = learner(**CASES[case][1]).fit(X, y)
    export_policy(model, file)
    export_policy(load_policy(file), file)
    loaded = load_policy(file)
    np.testing.assert_allclose(loaded.predict_proba(X), model.predict_proba(X), atol=1e-12)
    np.testing.assert_allclose(
        *(offers(p, X, explore=0.3, random_state=0) for p in (loaded, model)), atol=1e-12
    )
    pd.testing.assert_frame_equal(
        decide(loaded, X, random_state=0), decide(model, X, random_state=0)
    )
    assert policy_value(loaded, X, y).value == pytest.approx(policy_value(model, X, y).value)


def test_what_cannot_be_exported_is_refused_by_name(pilot, path):
    X, y = (part[:300] for part in pilot)
    for name, model in {
        "PCA": learner(preprocessor=PCA()),
        "CutoffPolicy": CutoffPolicy(),
        "Pipeline": make_pipeline(StandardScaler(), learner()),
    }.items():
        with pytest.raises(ValueError, match=name):
            export_policy(model.fit(X, y), path)
    load_policy(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "truncated"),
        (lambda text: "", "truncated"),
        (lambda text: "[1]", "not a policy file"),
        (lambda text: text.replace('"scale": 1.0', '"scale": 0.5'), "has been altered"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "upgrade skstrategic"),
    ],
)
def test_a_damaged_file_is_refused(path, damage, message):
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=message):
        load_policy(path)


def test_reformatting_is_no_damage(pilot, fitted, path):
    text = json.dumps(json.loads(path.read_text()), indent=2, sort_keys=True)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(offers(load_policy(path), pilot[0]), offers(fitted, pilot[0]))


def test_a_failed_write_leaves_the_old_file_whole(fitted, path, monkeypatch):
    def full(descriptor):
        raise OSError("No space left on device")

    path.write_text("the old policy")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        export_policy(fitted, path)
    assert path.read_text() == "the old policy"
    assert list(path.parent.iterdir()) == [path]


# The files in data/ stand for what users have stored. Never regenerate them; add new versions.
@pytest.mark.parametrize("name", ["levels", "bands"])
def test_version_1_policies_still_give_their_offers(name):
    table = pd.read_csv(DATA / f"policy-v1-{name}.csv")
    expected = table.filter(like="offer_")
    shown = offers(
        load_policy(DATA / f"policy-v1-{name}.json"), table.drop(columns=expected.columns)
    )
    np.testing.assert_allclose(shown, expected, atol=1e-6)


def test_a_version_1_log_still_opens():
    y = pd.read_csv(DATA / "log-v1.csv")
    model = learner().fit(y[["level", "income"]], y)
    rows = model._state.memory.rows
    assert model.levels_.tolist() == BANDS
    assert (len(rows), rows.round.max(), np.sum(~rows.observed)) == (60, 1, 6)
    assert np.nansum(rows.outcome) == pytest.approx(y.outcome.sum())
    np.testing.assert_allclose(rows.offers.sum(axis=1), y.filter(like="offer_").sum(), rtol=1e-5)
    model.update_outcomes(y[y.outcome.isna()].assign(outcome=1.0))
