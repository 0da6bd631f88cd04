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
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert runner.run(test).failed == 0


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


def test_the_lending_example_gains_where_it_can_and_is_safe_where_not(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["", "--rounds", "1", "--save", str(tmp_path / "a.png")])
    ratios = runpy.run_path(ROOT / "examples" / "plot_1_lending.py")["ratios"]
    plt.close("all")
    assert ratios.iloc[-1, 0] > 1.03
    assert ratios.min(axis=None) > 0.95
    assert (tmp_path / "a.png").stat().st_size > 10_000
