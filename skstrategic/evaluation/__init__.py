"""Estimate what policies are worth after people respond, and what a log can tell."""

from ._diagnosis import Diagnosis, diagnose
from ._policy_value import PolicyValue, compare_policies, policy_value
from ._scorer import PolicyScorer

__all__ = [
    "Diagnosis",
    "PolicyScorer",
    "PolicyValue",
    "compare_policies",
    "diagnose",
    "policy_value",
]
