"""Pictures of policies and of how people respond, as scikit-learn Display classes.

Matplotlib is loaded on first use; install it with ``pip install "skstrategic[plot]"``.
"""

from ._levels import LevelMixDisplay, OffersDisplay
from ._response import ResponseCalibrationDisplay, ResponseDisplay
from ._table import PolicyTableDisplay
from ._values import PolicyValueDisplay, ValueCurveDisplay

__all__ = [
    "LevelMixDisplay",
    "OffersDisplay",
    "PolicyTableDisplay",
    "PolicyValueDisplay",
    "ResponseCalibrationDisplay",
    "ResponseDisplay",
    "ValueCurveDisplay",
]
