import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException

from tests.support import books
from tests.support.api import ADMIN_KEY, APPLICANT, WEAK

INFER = "/v2/models/creditline/infer"
OF_RISK = ("default_probability", "grade", "interest_rate")


def tensors(shape, wrap=lambda x: x):
    return [
        {
            "name": name,
            "datatype": "FP64",
            "shape": shape,
            "data": [wrap(APPLICANT[name]), wrap(WEAK[name])],
        }
        for name in APPLICANT
    ]


def columns(reply):
    return {output["name"]: output["data"] for output in reply["outputs"]}


def test_both_shapes_decide_and_record_as_a_batch_does(live):
    expected = live.batch([APPLICANT, WEAK], "record=false")
    for inputs in (tensors([2]), tensors([2, 1]), tensors([2, 1], lambda x: [x])):
        reply = live.post(INFER, {"id": "mine", "inputs": inputs})
        found = columns(reply)
        assert (reply["id"], reply["model_version"], list(found)) == (
            "mine",
            "1",
            [name for name in expected[0] if name not in OF_RISK],
        )
        for name in ("decision", "credit_line", "approval_score"):
            assert found[name] == [answer[name] for answer in expected]
        assert json.loads(found["reasons"][1]) == expected[1]["reasons"]
    live.post(INFER, {"inputs": tensors([2]), "parameters": {"record": False}})
    assert len(live.everything("/v1/predictions")) == 6


def test_bad_tensors_get_the_protocols_error(live):
    for request, status, words in (
        ({"inputs": tensors([3])}, 400, "as many values as its shape"),
        ({"inputs": tensors([1, 2])}, 400, "[n] or [n, 1]"),
        ({"inputs": tensors([2]) * 2}, 400, "one input for each field"),
        ({"inputs": tensors([2]), "outputs": [{"name": "verdict"}]}, 400, "no output"),
        ({"inputs": tensors([2])[1:]}, 422, "annual_income: Is required"),
    ):
        assert words in live.post(INFER, request, status)["error"]
    assert live.post("/v2/models/other/infer", {}, 404)["error"]
    assert live.everything("/v1/predictions") == []


def test_nvidias_client_works_unchanged(serve, new_database):
    server = serve(new_database("sqlite")).with_book("amex")
    server.retrain(holdout=0.5)
    client = triton.InferenceServerClient(f"127.0.0.1:{server.port}")
    keyed = {"headers": {"Authorization": f"Bearer {ADMIN_KEY}"}}
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["name"] == "creditline"
    assert client.is_model_ready("creditline", "2", **keyed)
    assert not client.is_model_ready("creditline", "3", **keyed)
    metadata = client.get_model_metadata("creditline", **keyed)
    assert metadata["versions"] == ["1", "2"]
    applicants, inputs = [books.as_applicant(row) for row in books.records_of("amex")[:20]], []
    for spec in metadata["inputs"]:
        data = np.array(
            [[row[spec["name"]]] for row in applicants], triton.triton_to_np_dtype(spec["datatype"])
        )
        inputs.append(triton.InferInput(spec["name"], [20, 1], spec["datatype"]))
        inputs[-1].set_data_from_numpy(data, binary_data=False)
    for version in ("", "2"):
        result = client.infer("creditline", inputs, version, **keyed)
        expected = server.batch(applicants, f"version={version or 1}")
        for name in ("decision", "approval_score"):
            assert result.as_numpy(name).tolist() == [answer[name] for answer in expected]
    with pytest.raises(InferenceServerException, match="API key"):
        client.infer("creditline", inputs)
    inputs[-1].set_data_from_numpy(data)
    with pytest.raises(InferenceServerException, match="binary_data=False"):
        client.infer("creditline", inputs, **keyed)
    client.close()
