"""Rival methods, built from the learner's own parts so that comparisons are fair."""

from ._estimators import (
    CutoffPolicy,
    EndToEndPolicyGradient,
    ParametricPerformativeGradient,
    VanillaPolicyGradient,
    ZerothOrderSearch,
)

__all__ = [
    "CutoffPolicy",
    "EndToEndPolicyGradient",
    "ParametricPerformativeGradient",
    "VanillaPolicyGradient",
    "ZerothOrderSearch",
]
