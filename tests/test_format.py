"""A scorer that follows doc/formats.rst, and shares no code with the package."""

import hashlib
import json
import math
import shutil
import struct
import subprocess
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from skstrategic import load_policy, offers

DATA = Path(__file__).parent / "data"
SAMPLES = ["network", "scorecard", "tree"]


def laid_out(value):
    match value:
        case None | True | False:
            return {None: b"n", True: b"t", False: b"f"}[value]
        case str():
            return b"s" + len(value.encode()).to_bytes(4) + value.encode()
        case list():
            return b"a" + len(value).to_bytes(4) + b"".join(map(laid_out, value))
        case dict():
            keys = sorted(value, key=str.encode)
            return b"o" + laid_out([each for key in keys for each in (key, value[key])])
    return b"d" + struct.pack(">d", value or 0)


def key(value):
    text = unicodedata.normalize("NFKC", str(value)).strip().removesuffix(".").casefold()
    try:
        return float({"true": 1, "false": 0}.get(text, text))
    except ValueError:
        return text


def match(value, labels):
    return next((i for i, label in enumerate(labels) if key(label) == key(value)), None)


def array(field):
    return np.reshape(field["values"], field["shape"])


def holds(split, value):
    value = match(value, split["labels"]) if split["labels"] else value
    if value is None:
        return split["missing"]
    return value in split["among"] if split["edge"] is None else value < split["edge"]


def features(encoder, row):
    numbers = [math.nan if row[j] is None else row[j] for j in array(encoder["numeric"])]
    knees = zip(array(encoder["skewed"]), array(encoder["knees"]))
    x = np.array([*numbers, *(math.asinh(numbers[i] / knee) for i, knee in knees)])[:, None]
    x = np.nan_to_num(np.float32((x - array(encoder["centre"])) / array(encoder["spread"]))).ravel()
    x = [*x, *(math.isnan(numbers[i]) for i in array(encoder["gappy"]))]
    for j, labels in zip(encoder["text"], encoder["categories"]):
        x += [i == match(row[j], labels) for i in range(len(labels))]
    return np.clip(np.array(x, float), -5, 5)[:, None]


def menu_number(schema, policy, row):
    if not (segments := policy["segments"]):
        x, layers = features(schema["encoder"], row), [array(each) for each in policy["layers"]]
        for i in range(0, len(layers), 2):
            x = layers[i] @ (np.maximum(x, 0) if i else x) + layers[i + 1]
        return x.argmax()
    answers = [holds(split, row[split["position"]]) for split in segments["splits"]]
    if segments["part"] == "Scorecard":
        return 1 + sum(cut <= np.dot(answers, segments["points"]) for cut in segments["cuts"])
    return 1 + [all(answers[i] == side for i, side in p) for p in segments["paths"]].index(True)


def shown(schema, policy, row, name):
    if key(row[schema["names"].index(schema["ineligible"])]) == 1:
        return np.zeros(len(schema["levels"]["labels"]))
    number, lottery = menu_number(schema, policy, row), policy["lottery"]
    lot = (int.from_bytes(hashlib.sha256(f"offers|{name}".encode()).digest()[:8]) >> 11) / 2**53
    hit = np.flatnonzero(lot < array(lottery["chances"])[number].cumsum())
    own = array(policy["menus"])[:, number] * policy["scale"]
    return array(lottery["menus"])[:, hit[0]] if len(hit) else own


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_page_suffices_to_check_and_score_a_file(kind):
    file = DATA / f"policy-v3-{kind}.json"
    document = json.loads(file.read_text())
    assert hashlib.sha256(laid_out(document["content"])).hexdigest() == document["sha256"]
    X = pd.read_csv(file.with_suffix(".csv"))[document["content"][0]["names"]]
    rows = X.astype(object).where(X.notna(), None).to_numpy()
    ours = [shown(*document["content"], row, f"7|2027-02|{i}") for i, row in enumerate(rows)]
    policy, draw = load_policy(file), {"round": "2027-02", "id": X.index, "random_state": 7}
    np.testing.assert_array_equal(ours, offers(policy, X, explore="auto", **draw))
    assert (ours != offers(policy, X)).any()


def test_the_page_suffices_to_find_a_combination_of_columns():
    schema, policy = json.loads((DATA / "policy-v3-columns.json").read_text())["content"]
    X = pd.read_csv(DATA / "policy-v3-columns.csv")[schema["names"]]
    band, word = (each["column"] for each in schema["movable"])
    ours = []
    for row in X.to_numpy():
        first = sum(edge <= row[band["positions"][0]] for edge in band["edges"])
        second = match(row[word["positions"][0]], [label for (label,) in word["spellings"]])
        level = first * len(word["spellings"]) + second
        ours.append(array(policy["menus"])[level, menu_number(schema, policy, row)])
    np.testing.assert_array_equal(
        ours, load_policy(DATA / "policy-v3-columns.json").predict_proba(X)[:, 1]
    )
    assert len(set(ours)) > 1


def through_node(text):
    script = "console.log(JSON.stringify(JSON.parse(require('fs').readFileSync(0, 'utf8'))))"
    return subprocess.check_output(["node", "-e", script], input=text.encode()).decode()


def with_whole_numbers(text):
    return json.dumps(
        json.loads(text, parse_float=lambda s: float(s) if float(s) % 1 else int(float(s)))
    )


needs_node = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


@pytest.mark.parametrize(
    "reprint", [with_whole_numbers, pytest.param(through_node, marks=needs_node)]
)
@pytest.mark.parametrize("kind", SAMPLES)
def test_a_file_survives_being_printed_by_another_language(kind, reprint, tmp_path):
    file, copy = DATA / f"policy-v3-{kind}.json", tmp_path / "policy.json"
    copy.write_text(reprint(file.read_text()), "utf-8")
    assert copy.read_text("utf-8") != file.read_text()
    table = pd.read_csv(file.with_suffix(".csv"))
    expected = table.filter(like="offer_")
    np.testing.assert_allclose(
        offers(load_policy(copy), table.drop(columns=expected.columns)), expected
    )
