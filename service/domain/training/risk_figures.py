"""How well probabilities of default agree with the outcomes of one set of loans."""

from typing import Annotated

import numpy as np

from service.domain.book.arrays import Loans
from service.domain.training.metrics import ClassifierFigures, Figure
from service.learning.arrays import Floats
from service.learning.metrics import ranking, rate


class RiskFigures(ClassifierFigures, frozen=True):
    """Both rates cover the whole performance window, so a loan counts by its exposure."""

    rows: Annotated[int, Figure("Loans", "count")]
    defaults: Annotated[int, Figure("Defaults", "count")]
    default_rate: Annotated[float, Figure("Default rate", "percent")]
    predicted_rate: Annotated[float, Figure("Predicted", "percent")]


def risk_figures(probabilities: Floats, loans: Loans, default_rate: float) -> RiskFigures:
    defaulted, exposure = loans.defaulted, loans.weighted_exposure
    auc, ks = ranking(probabilities, defaulted, exposure)

    def brier(predicted: Floats | float) -> float:
        errors = (loans.exposure * predicted - defaulted) ** 2
        return float(np.average(errors, weights=loans.weights))

    return RiskFigures(
        rows=len(defaulted),
        defaults=int(defaulted.sum()),
        default_rate=rate(defaulted, exposure),
        predicted_rate=float(np.average(probabilities, weights=exposure)),
        auc=auc,
        gini=None if auc is None else 2 * auc - 1,
        ks=ks,
        brier=brier(probabilities),
        baseline_brier=brier(default_rate),
    )
