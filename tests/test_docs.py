import doctest
import importlib
import inspect
import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from numpydoc.validate import validate

ROOT = Path(__file__).parents[1]
PAGES = [
    p
    for p in [ROOT / "README.md", *sorted(ROOT.glob("doc/*.rst"))]
    if ">>>" in p.read_text("utf-8")
]
TAIWAN = ROOT.parent / "shared" / "data" / "taiwan_credit.csv.gz"
MODULES = [
    "",
    ".autodiff",
    ".baselines",
    ".behavior",
    ".datasets",
    ".evaluation",
    ".plotting",
    ".simulation",
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_in_the_manual_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8").replace("```", "")
    test = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0


def public_names():
    for module in (importlib.import_module(f"skstrategic{suffix}") for suffix in MODULES):
        for name in module.__all__:
            if name not in ("Diagnosis", "PolicyValue", "Summary"):  # these list attributes
                yield f"{module.__name__}.{name}"
            if inspect.isclass(owner := getattr(module, name)):
                for member, method in inspect.getmembers(owner, inspect.isroutine):
                    ours = (getattr(method, "__module__", None) or "").startswith("skstrategic")
                    if ours and not member.startswith("_") and name != "Tensor":
                        yield f"{module.__name__}.{name}.{member}"


def test_public_names_document_their_parameters():
    serious = {"GL08", "PR01", "PR02", "PR03", "RT01"}  # missing, unknown or disordered parts
    errors = {
        name: [e for e in validate(name)["errors"] if e[0] in serious] for name in public_names()
    }
    assert {name: found for name, found in errors.items() if found} == {}


@pytest.mark.parametrize("table", [[], ["--csv", str(TAIWAN)]], ids=["generated", "real"])
def test_the_lending_example_clearly_beats_the_cutoff_rule(table, tmp_path, monkeypatch):
    if table and not TAIWAN.exists():
        pytest.skip("the Taiwan table is not here")
    monkeypatch.setattr(
        sys, "argv", ["", "--rounds", "3", "--save", str(tmp_path / "a.png"), *table]
    )
    last = runpy.run_path(ROOT / "examples" / "plot_1_lending.py")["last"]
    plt.close("all")
    assert last["strategic learner"] > 1.3 * last["cutoff rule"]
    assert (tmp_path / "a.png").stat().st_size > 10_000
