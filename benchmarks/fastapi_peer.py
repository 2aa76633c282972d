"""A scikit-learn model behind FastAPI. It checks no key and records nothing."""

import os
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import FastAPI
from pydantic import create_model

names, model = pickle.loads(Path(os.environ["PEER_MODEL"]).read_bytes())
Applicant = create_model("Applicant", **dict.fromkeys(names, (float, ...)))
Batch = create_model("Batch", applicants=(list[Applicant], ...))
app = FastAPI()


def decide(applicants: list[Any]) -> list[dict[str, Any]]:
    scores = model.decision_function(np.array([list(vars(one).values()) for one in applicants]))
    return [{"decision": "approve" if x > 0 else "decline", "score": x} for x in scores.tolist()]


@app.post("/one")
async def one(applicant: Applicant) -> dict[str, Any]:
    return decide([applicant])[0]


@app.post("/batch")
async def batch(body: Batch) -> dict[str, Any]:
    return {"predictions": decide(body.applicants)}
