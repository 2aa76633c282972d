"""Whatever `Decision` and `MODELS` declare reaches every output."""

import csv
import io
import sqlite3

import pytest

from service.domain.decisioning.decision import DECISION_KEYS
from service.domain.decisioning.scorecard import MODELS
from service.domain.training.registry import FITTERS
from tests.support.api import APPLICANT
from tests.support.visitor import Visitor


@pytest.fixture
def lender(new_api):
    return new_api().with_repaid_book()


def test_every_key_of_a_decision_is_read_back_exported_and_given_as_a_tensor(lender):
    given = lender.predict()
    stored = lender.get(f"/v1/predictions/{given['id']}")
    assert {key: stored[key] for key in DECISION_KEYS} == {key: given[key] for key in DECISION_KEYS}
    [row] = csv.DictReader(io.StringIO(lender.get("/v1/predictions?format=csv")))
    assert set(DECISION_KEYS) - set(row) == set()
    inputs = [
        {"name": n, "datatype": "FP64", "shape": [1], "data": [x]} for n, x in APPLICANT.items()
    ]
    body = {"inputs": inputs, "outputs": [{"name": key} for key in DECISION_KEYS]}
    outputs = lender.post("/v2/models/creditline/infer", body)["outputs"]
    assert set(DECISION_KEYS) - {tensor["name"] for tensor in outputs} == set()


def test_every_model_is_trained_explained_monitored_compared_exported_and_shown(lender):
    assert tuple(fitter.model for fitter in FITTERS) == MODELS
    lender.retrain()
    given = lender.post("/v1/predictions?explain=true", APPLICANT)
    drift, compared = lender.get("/v1/monitoring")["drift"], lender.get("/v1/models/1/compare/2")
    sql = lender.get("/v1/models/1/export?format=sql")
    database = sqlite3.connect(":memory:")
    database.row_factory = sqlite3.Row
    columns = ", ".join(f"{value} AS {name}" for name, value in APPLICANT.items())
    database.execute(f"CREATE TABLE applicants AS SELECT 'a' AS external_id, {columns}")
    in_sql, page = database.execute(sql).fetchone(), Visitor(lender).open("/versions/1").text
    for model in MODELS:
        assert in_sql[model.output] == pytest.approx(given[model.output])
        assert given["contributions"][model.name]["fields"]
        assert drift[model.drift_key]["psi"] is not None
        assert compared["metrics"][model.name]["rows"]
        assert f"{model.title} by decile" in page
        assert f"Terms of the {model.predictor}" in page
