"""Simulated populations on which to rehearse a policy before publishing it.

A :class:`Population` produces logs like an organisation's own and also knows the true value of
any policy. :func:`simulate` runs learners against one, round by round.
"""

from ._designs import make_banded, make_coupon, make_synthetic
from ._population import Population
from ._reference import Summary
from ._simulate import simulate
from ._table import make_from_table

__all__ = [
    "Population",
    "Summary",
    "make_banded",
    "make_coupon",
    "make_from_table",
    "make_synthetic",
    "simulate",
]
