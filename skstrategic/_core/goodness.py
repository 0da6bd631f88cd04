"""How well predictions fit a round."""

import numpy as np

from .._numerics.arrays import at_level, mean_and_error
from .._typing import Array
from .interfaces import LAPSE
from .sample import Sample

# A departure counts beyond a size too small to matter, plus this many standard errors.
_REPORT_SLACK, _REPORT_ERRORS = 0.01, 2.5
_OUTCOME_SLACK, _OUTCOME_ERRORS = 0.02, 3.0


def log_loss(reports: Array, sample: Sample) -> float:
    """Average the surprise at the logged levels, given each level's probability, (u, n)."""
    return float(-sample.mean(np.log(at_level(reports, sample.level) + LAPSE)))


def reports_depart(reports: Array, sample: Sample) -> bool:
    """Tell whether the logged levels are clearly less likely, or better paid, than predicted."""
    for measure in (-np.log(reports + LAPSE), sample.offers):
        excess = at_level(measure, sample.level) - (reports * measure).sum(axis=0)
        mean, error = mean_and_error(excess, sample.weight)
        if mean > _REPORT_SLACK + _REPORT_ERRORS * error:
            return True
    return False


def outcomes_depart(residuals: Array, sample: Sample) -> bool:
    """Tell whether the standardised residuals of either arm are clearly off zero."""
    arms = [sample.observed & (sample.treatment == arm) for arm in (False, True)]
    found = (mean_and_error(residuals[arm], sample.weight[arm]) for arm in arms if arm.any())
    return any(abs(mean) > _OUTCOME_SLACK + _OUTCOME_ERRORS * error for mean, error in found)
