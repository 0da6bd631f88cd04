"""Models of how people respond to offers, and the input gradients of classifiers."""

from ._choice_mixture import ChoiceMixture
from ._gradients import input_gradient, register_classifier

__all__ = ["ChoiceMixture", "input_gradient", "register_classifier"]
