"""Tables of loan applicants, and the lending population built on them."""

from ._generated import make_applicants
from ._lending import make_lending
from ._loaders import load_home_credit, load_taiwan

__all__ = ["load_home_credit", "load_taiwan", "make_applicants", "make_lending"]
