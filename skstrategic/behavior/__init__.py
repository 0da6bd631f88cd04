"""Models of how people respond to offers, and the input gradients of classifiers."""

from ._gradients import input_gradient, register_classifier
from ._response import ChoiceMixture

__all__ = ["ChoiceMixture", "input_gradient", "register_classifier"]
