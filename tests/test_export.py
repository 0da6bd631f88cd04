import json
import os
import re
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from worlds import BANDS, ladder, learner

from skstrategic import decide, export_policy, load_policy, offers, policy_value
from skstrategic._persistence.digest import digest_of
from skstrategic.baselines import CutoffPolicy
from skstrategic.simulation import make_banded, make_coupon

DATA = Path(__file__).parent / "data"
# The files in data/ stand for what users have stored. Never regenerate them; add new versions.
STORED = sorted(file.stem for file in DATA.glob("policy-*.json"))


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
        (lambda text: "[" * 10**5, "not a policy file"),
        (lambda text: text.replace('"scale": 1.0', '"scale": 0.5'), "has been altered"),
        (lambda text: text.replace('"version": ', '"version": 9'), "upgrade skstrategic"),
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


def test_a_new_export_keeps_the_files_mode_and_looks_new(fitted, path):
    path.chmod(0o640)
    os.utime(path, (0, 0))
    export_policy(fitted, path)
    assert path.stat().st_mode & 0o777 == 0o640
    assert path.stat().st_mtime > 0


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid(), reason="only root gives files away")
@pytest.mark.parametrize("may_chown", [True, False])
def test_a_new_export_keeps_the_files_owner(fitted, path, monkeypatch, may_chown):
    def forbidden(*args):
        raise PermissionError

    path.write_text("the old policy")
    os.chown(path, 1234, 5678)
    if not may_chown:
        monkeypatch.setattr(os, "chown", forbidden)
    export_policy(fitted, path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)
    assert load_policy(path).levels_.tolist() == [0, 1, 2]
    assert list(path.parent.iterdir()) == [path]


def stored(name):
    """Give a sample's document, its people and their offers."""
    table = pd.read_csv(DATA / f"{name}.csv")
    expected = table.filter(like="offer_")
    document = json.loads((DATA / f"{name}.json").read_text())
    return document, table.drop(columns=expected.columns), expected


@pytest.mark.parametrize("name", STORED)
def test_stored_policies_still_give_their_offers(name, tmp_path):
    _, X, expected = stored(name)
    export_policy(load_policy(DATA / f"{name}.json"), tmp_path / "again.json")
    for file in (DATA / f"{name}.json", tmp_path / "again.json"):
        np.testing.assert_allclose(offers(load_policy(file), X), expected, atol=1e-6)


def test_a_stored_lottery_still_draws_the_same_people():
    table = pd.read_csv(DATA / "lottery-v2.csv")
    expected, policy = table.filter(like="offer_"), load_policy(DATA / "policy-v2-lottery.json")
    X, draw = table.drop(columns=expected.columns), {"round": "2027-02", "random_state": 7}
    np.testing.assert_allclose(offers(policy, X, explore="auto", id=X.index, **draw), expected)
    assert (offers(policy, X) != expected).any(axis=None)


def signed(document, folder):
    """Write a document with a digest that matches its content."""
    digest = ""
    with suppress(OverflowError):  # no reader could hash such a number
        digest = digest_of(document["content"], document["version"])
    (folder / "policy.json").write_text(json.dumps(document | {"sha256": digest}))
    return folder / "policy.json"


def places(node, path=()):
    for key in list(node) if isinstance(node, dict) else range(min(len(node), 3)):
        yield node, key, (*path, key)
        if isinstance(node[key], dict | list):
            yield from places(node[key], (*path, key))


JUNK = [None, True, 0, -1, 2, 7.5, 1e-320, 1e308, 10**400, np.nan, np.inf, "x", "", [], {}, [[1]]]
ABOUT_X = {
    "names",
    "n_columns",
    "spellings",
    "positions",
    "ineligible",
    "numeric",
    "text",
    "position",
    "span",
}


@pytest.mark.filterwarnings("ignore:overflow encountered")
@settings(max_examples=400)
@given(st.sampled_from(STORED), st.integers(0, 10**6), st.sampled_from([*JUNK, "delete"]))
def test_damaged_content_is_refused_or_gives_probabilities(tmp_path_factory, name, where, junk):
    document, X, _ = stored(name)
    found = list(places(document["content"]))
    node, key, path = found[where % len(found)]
    node[key] = junk
    if junk == "delete":
        del node[key]
    stage = "load"
    try:
        policy = load_policy(signed(document, tmp_path_factory.getbasetemp()))
        stage = "predict"
        proba = policy.predict_proba(X)
    except ValueError as error:
        # Some damage leaves a sound policy for another X, and then it is X that is refused.
        expected = "is damaged: |too large" if stage == "load" else "X |feature names"
        assert re.search(expected, str(error))  # noqa: PT017
        assert stage == "load" or {*ABOUT_X, "preprocessor", "splits", "categories"} & set(path)
    else:
        assert ((proba >= 0) & (proba <= 1)).all()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ({"dtype": "U200000000"}, r"content\[1\].menus.dtype is 'U200000000', but must be one of"),
        ({"shape": [3, 10**8]}, "menus.values is .*, but must be a list of 300000000"),
        ({"shape": [3, 1], "values": [0, 7.5, 1]}, r"values\[1\] is 7.5, .* from 0 to 1"),
        ({"shape": [3, 1], "values": [0, 0.5, 1]}, "must be a network with 1 outputs"),
    ],
)
def test_damage_is_named_before_anything_is_allocated(tmp_path, damage, message):
    document = stored("policy-v1-scaler")[0]
    document["content"][1]["menus"] |= damage
    tracemalloc.start()
    with pytest.raises(ValueError, match=message):
        load_policy(signed(document, tmp_path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_weights_that_would_overflow_are_refused(tmp_path):
    document = stored("policy-v1-spg-monotone")[0]
    for layer in document["content"][1]["layers"]:
        layer["values"] = [1e200 * value for value in layer["values"]]
    with pytest.raises(ValueError, match="small enough not to overflow"):
        load_policy(signed(document, tmp_path))


def test_a_version_1_log_still_opens():
    y = pd.read_csv(DATA / "log-v1.csv")
    model = learner().fit(y[["level", "income"]], y)
    rows = model._state.buffer.sample
    assert model.levels_.tolist() == BANDS
    assert (len(rows), rows.round.max(), np.sum(~rows.observed)) == (60, 1, 6)
    assert np.nansum(rows.outcome) == pytest.approx(y.outcome.sum())
    np.testing.assert_allclose(rows.offers.sum(axis=1), y.filter(like="offer_").sum(), rtol=1e-5)
    model.update_outcomes(y[y.outcome.isna()].assign(outcome=1.0))
