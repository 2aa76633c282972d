import numpy as np
import pytest
from sklearn import metrics as oracle

from service.learning import metrics


def test_ranking_and_regression_figures_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=500).round(1)
    lines = scores + rng.normal(size=500)
    false, true, _ = oracle.roc_curve(lines > 0, scores)
    expected = oracle.roc_auc_score(lines > 0, scores), np.abs(true - false).max()
    assert metrics.ranking(scores, lines > 0) == pytest.approx(expected)
    measures = oracle.root_mean_squared_error, oracle.mean_absolute_error, oracle.r2_score
    expected = [measure(lines, scores) for measure in measures]
    assert metrics.regression_errors(scores, lines) == pytest.approx(expected)


def test_hoeffding_widens_with_the_versions_compared():
    assert metrics.hoeffding(1000, 1) == pytest.approx(0.04295, abs=1e-5)
    assert metrics.hoeffding(1000, 10) == pytest.approx(0.05473, abs=1e-5)
