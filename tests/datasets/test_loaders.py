from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.utils import Bunch

from skstrategic.datasets import _source, load_home_credit, load_taiwan, make_lending

REAL_TAIWAN = Path(__file__).parents[3] / "shared" / "data" / "taiwan_credit.csv.gz"

# Made-up rows in the form of the real tables.
TAIWAN = pd.DataFrame(
    {"ID": [1, 2, 3], "LIMIT_BAL": [50_000, 200_000, 80_000], "EDUCATION": [1, 2, 3]}
    | {"AGE": [30, 41, 52], "PAY_0": [2, -1, 0], "PAY_2": [1, -1, 0]}
    | {f"PAY_{month}": [0, -2, 0] for month in range(3, 7)}
    | {f"BILL_AMT{month}": [25_000, 1234, 40_000] for month in range(1, 7)}
    | {f"PAY_AMT{month}": [0, 1234, 4000] for month in range(1, 7)}
    | {"DEFAULT": [1, 0, 0]}
)
HOME_CREDIT = pd.DataFrame(
    {
        "TARGET": [0, 1, 0],
        "NAME_CONTRACT_TYPE": "Cash loans",
        "CNT_CHILDREN": [0, 2, 1],
        "AMT_INCOME_TOTAL": [150_000.0, 90_000.0, 120_000.0],
        "AMT_CREDIT": [400_000.0, 250_000.5, 100_000.0],
        "AMT_ANNUITY": [20_000.0, 12_000.5, 9000.0],
        "DAYS_BIRTH": [-14_610, -23_000, -9000],
        "DAYS_EMPLOYED": [-1461, 365_243, -100],
        "REGION_RATING_CLIENT": [1, 2, 3],
        "EXT_SOURCE_2": [0.71, 0.25, np.nan],
    }
)
CSV = TAIWAN.to_csv(index=False, lineterminator="\n")


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "table.csv"
        path.write_bytes(text.encode(encoding))
        return path

    return save


def test_taiwan_scores_prompt_payers_highest(save):
    table = load_taiwan(save(CSV))
    np.testing.assert_allclose(table["score"], [-2.7, 0.5, 0.05], atol=1e-4)
    assert table["amount"].tolist() == [0.5, 2, 0.8]
    assert table["default"].tolist() == [1, 0, 0]


def test_home_credit_drops_unscored_rows_and_decodes_days(save):
    table = load_home_credit(save(HOME_CREDIT.to_csv(index=False).replace(",", ", ")))
    assert table["score"].tolist() == [0.71, 0.25]
    assert table.loc[0, ["amount", "age", "years_employed", "employed"]].tolist() == [4, 40, 4, 1]
    assert table.loc[1, ["years_employed", "employed", "default"]].tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("load", "raw", "data_id", "target", "labels"),
    [
        (load_taiwan, TAIWAN, 46919, ("DEFAULT", "DefaultOnPaymentNextMonth"), ["No", "Yes"]),
        (load_home_credit, HOME_CREDIT, 45567, ("TARGET", "TARGET"), ["0", "1"]),
    ],
)
def test_openml_gives_the_same_table(monkeypatch, save, load, raw, data_id, target, labels):
    frame = raw.drop(columns=target[0])
    frame[target[1]] = pd.Categorical.from_codes(raw[target[0]], labels)
    frame[frame.columns[2]] = frame[frame.columns[2]].astype(str).astype("category")
    served = {data_id: Bunch(frame=frame)}
    monkeypatch.setattr(_source, "fetch_openml", lambda data_id, as_frame: served[data_id])
    pd.testing.assert_frame_equal(load(), load(save(raw.to_csv(index=False))))


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("\ufeff" + CSV.replace("\n", "\r\n"), {}),
        (CSV.lower().replace(",", ", "), {}),
        (CSV.replace("DEFAULT", "default.payment.next.month"), {}),
        (CSV + "," * 22 + "\n\n", {}),
        (CSV.replace(",", ";").replace("50000", "50.000"), {"sep": ";", "thousands": "."}),
        ("Card holders\n" + CSV, {"skiprows": 1}),
    ],
)
def test_other_ways_of_saving_give_the_same_table(save, text, options):
    expected = load_taiwan(save(CSV))
    pd.testing.assert_frame_equal(load_taiwan(save(text), **options), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace(",", ";"), "No column 'LIMIT_BAL'.*ID;LIMIT_BAL.*sep="),
        ("Card holders\n" + CSV, "skiprows="),
        (CSV.replace("ID", "AGE"), r"\['AGE', 'AGE.1'\] could each be 'AGE'"),
        (CSV.replace("50000", "50.000"), "'LIMIT_BAL' has '50.0' in data row 1.*thousands="),
        (CSV.replace("1234", "1.234"), "'1.234' in data row 2, where a whole number"),
        (CSV.replace("80000", '"80,000"'), "'80,000' in data row 3, where a number"),
        (CSV.replace(",41,", ",,"), "'AGE' has nothing in data row 2"),
        (CSV.replace("0,1\n", "0,2\n"), "'DEFAULT' has '2' in data row 1"),
        (CSV.splitlines()[0], "a header but no rows"),
        ("", "could not be read as CSV"),
    ],
)
def test_unclear_files_are_refused_with_the_cause(save, text, message):
    with pytest.raises(ValueError, match=message):
        load_taiwan(save(text))


def test_another_encoding_must_be_named(save):
    path = save(CSV, "utf-16")
    with pytest.raises(ValueError, match="Pass encoding="):
        load_taiwan(path)
    assert len(load_taiwan(path, encoding="utf-16")) == 3


def test_file_options_need_a_file():
    with pytest.raises(ValueError, match="Pass its path"):
        load_taiwan(sep=";")


@pytest.mark.skipif(not REAL_TAIWAN.exists(), reason="the Taiwan table is not present")
def test_the_real_taiwan_table():
    table = load_taiwan(REAL_TAIWAN)
    assert len(table) == 30_000
    assert roc_auc_score(table["default"], -table["score"]) > 0.72
    np.testing.assert_allclose(make_lending(table).summary(None).starting_mix, 0.1, atol=0.04)
