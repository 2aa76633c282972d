"""Sets up Creditline and the other servers, each with a model of the same book."""

import json
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import joblib
import pandas as pd
from sklearn.linear_model import LogisticRegression

from benchmarks.common import creditline, outcomes_of
from benchmarks.servers import Request, Running, running
from tests.support.postgres import free_port
from tests.support.server import CREDITLINE, environment

BATCH = 1000
BY_FIELD, AS_ONE = "a tensor for each field", "one tensor"
_PEER_PATH = "/v2/models/peer/infer"
_DATATYPES = {"category": "BYTES", "boolean": "BOOL"}


class Contestant(NamedTuple):
    start: Callable[[int], AbstractContextManager[Running]]
    worker_settings: tuple[int, ...]
    # The keys are the number of applicants and whether they are recorded.
    requests: dict[tuple[int, bool], Request]
    # What-if batches in the inference protocol that ask for one output, by tensor layout.
    tensors: dict[str, Request]


def ours(url: str, book: Path, schema: dict[str, Any], program: Path = CREDITLINE) -> Contestant:
    creditline(url, "schema", "set", "-", given=schema, program=program)
    creditline(url, "import", book, program=program)
    creditline(url, "train", "--promote", program=program)
    rows = json.loads(
        pd.read_csv(book, nrows=BATCH)[list(schema["fields"])].to_json(orient="records")
    )
    requests = {
        (size, recorded): Request(f"/v1/predictions{path}?record={str(recorded).lower()}", body)
        for size, path, body in ((1, "", rows[0]), (BATCH, "/batch", {"applicants": rows}))
        for recorded in (False, True)
    }

    def start(workers: int) -> AbstractContextManager[Running]:
        command = [program, "serve", "--workers", workers, "--port", port := free_port()]
        return running(str(workers), command, environment(url), port, requests[1, False])

    body = _by_field(pd.DataFrame(rows), schema, "decision") | {"parameters": {"record": False}}
    tensors = {BY_FIELD: Request("/v2/models/creditline/infer", body)}
    return Contestant(start, (1, 2, 3), requests, tensors)


def with_risk_model(url: str, book: Path, schema: dict[str, Any]) -> Contestant:
    """Needs a synthetic book. The approval and risk models both decide on every applicant."""
    contestant = ours(url, book, schema)
    creditline(url, "outcomes", "import", outcomes_of(book))
    creditline(url, "train", "--promote")
    creditline(url, "policy", "set", "-", given={"risk": {"decline_above": 0.5}})
    creditline(url, "models", "promote", 3)
    return contestant._replace(tensors={})


def peers(
    folder: Path, book: Path, schema: dict[str, Any], mlserver: Path
) -> dict[str, Contestant]:
    """Sets up FastAPI and MLServer with one logistic regression. Categories are sent as numbers."""
    frame = pd.read_csv(book)
    x = frame[list(schema["fields"])].copy()
    for name, spec in schema["fields"].items():
        x[name] = x[name].factorize()[0] if spec["type"] == "category" else x[name]
    x = x.astype(float).fillna(0)
    model = LogisticRegression(solver="newton-cholesky").fit(x.to_numpy(), frame["approved"] * 1)
    (folder / "model.pickle").write_bytes(pickle.dumps((list(x), model)))
    joblib.dump(model, folder / "model.joblib")
    settings = {"name": "peer", "implementation": "mlserver_sklearn.SKLearnModel"}
    settings["parameters"] = {"uri": "model.joblib"}
    (folder / "model-settings.json").write_text(json.dumps(settings))
    rows = x[:BATCH].to_dict("records")
    objects = {
        (1, False): Request("/one", rows[0]),
        (BATCH, False): Request("/batch", {"applicants": rows}),
    }
    tensors = {(size, False): _tensor(x[:size]) for size in (1, BATCH)}

    def start_fastapi(workers: int) -> AbstractContextManager[Running]:
        command = [sys.executable, "-m", "uvicorn", "benchmarks.fastapi_peer:app"]
        command += ["--no-access-log", "--workers", workers, "--port", port := free_port()]
        variables = os.environ | {"PEER_MODEL": str(folder / "model.pickle")}
        return running(str(workers), command, variables, port, objects[1, False])

    def start_mlserver(workers: int) -> AbstractContextManager[Running]:
        chosen = {"host": "127.0.0.1", "debug": False, "parallel_workers": workers}
        chosen |= {f"{protocol}_port": free_port() for protocol in ("http", "grpc", "metrics")}
        chosen |= {"metrics_dir": folder / f"metrics{workers}", "environments_dir": folder / "envs"}
        variables = os.environ | {f"MLSERVER_{k.upper()}": str(v) for k, v in chosen.items()}
        # scikit-learn would warn of a data frame's column names on every request.
        variables["PYTHONWARNINGS"] = "ignore"
        command = [mlserver, "start", folder]
        return running(str(workers), command, variables, chosen["http_port"], tensors[1, False])

    as_numbers = {"fields": {name: {"type": "number"} for name in x}}
    by_field = _by_field(x[:BATCH], as_numbers, "predict") | {"parameters": {"content_type": "pd"}}
    layouts = {BY_FIELD: Request(_PEER_PATH, by_field), AS_ONE: tensors[BATCH, False]}
    return {
        "FastAPI": Contestant(start_fastapi, (1, 2, 3), objects, {}),
        "MLServer": Contestant(start_mlserver, (0, 2), tensors, layouts),
    }


def _by_field(rows: pd.DataFrame, schema: dict[str, Any], output: str) -> dict[str, Any]:
    inputs = [
        {
            "name": name,
            "datatype": _DATATYPES.get(spec["type"], "FP64"),
            "shape": [len(rows)],
            "data": json.loads(rows[name].to_json(orient="values")),
        }
        for name, spec in schema["fields"].items()
    ]
    return {"inputs": inputs, "outputs": [{"name": output}]}


def _tensor(rows: pd.DataFrame) -> Request:
    data = rows.to_numpy().ravel().tolist()
    tensor = {"name": "x", "datatype": "FP64", "shape": rows.shape, "data": data}
    return Request(_PEER_PATH, {"inputs": [tensor], "outputs": [{"name": "predict"}]})
