"""Learn whom to treat when people change their features in response to the policy."""

from ._deploy import decide, make_log, offers
from ._estimation.monitoring import DriftWarning
from ._learner import StrategicPolicyLearner
from ._persistence.file import export_policy, load_policy
from ._persistence.sql import export_sql
from .evaluation import PolicyScorer, compare_policies, diagnose, policy_value

__version__ = "0.1.0"

__all__ = [
    "DriftWarning",
    "PolicyScorer",
    "StrategicPolicyLearner",
    "compare_policies",
    "decide",
    "diagnose",
    "export_policy",
    "export_sql",
    "load_policy",
    "make_log",
    "offers",
    "policy_value",
]
