"""Five-fold cross-validation on the public books, for Creditline's defaults and other tools."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from optbinning import BinningProcess, Scorecard
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table, public_book
from service.domain.decisioning.linear_predictor import LinearPredictor
from service.domain.schema.validation import parse_schema
from service.domain.training.options import training_options
from service.domain.training.train import train
from service.learning.arrays import probabilities_of
from tests.support.books import arrays, decide, known_on, trained, with_outcomes

BOOKS = {
    "approval": ("amex", "crx", "german", "hmda"),
    "line": ("german", "taiwan", "lending_club"),
    "risk": ("amex", "club2011", "hmeq", "taiwan"),
}


def linear_model(frame: pd.DataFrame, classify: bool) -> Any:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    return make_pipeline(
        columns, LogisticRegression(max_iter=1000) if classify else LinearRegression()
    )


def scorecard(frame: pd.DataFrame, classify: bool) -> Any:
    binning = BinningProcess(
        list(frame), categorical_variables=list(frame.select_dtypes("category"))
    )
    return Scorecard(binning, LogisticRegression(max_iter=1000) if classify else LinearRegression())


def boosting(frame: pd.DataFrame, classify: bool) -> Any:
    kind = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    return kind(random_state=0)


def ebm(frame: pd.DataFrame, classify: bool, pairs: bool = False) -> Any:
    kind = ExplainableBoostingClassifier if classify else ExplainableBoostingRegressor
    return kind(outer_bags=2, random_state=0, **({} if pairs else {"interactions": 0}))


PEERS: dict[str, Callable[[pd.DataFrame, bool], Any]] = {
    "optbinning scorecard": scorecard,
    "Histogram gradient boosting": boosting,
    "EBM": ebm,
}


class Result(NamedTuple):
    figure: float
    # The median time to train on a fold.
    seconds: float
    predicted_over_observed: float


def measure(name: str, model: str) -> dict[str, Result]:
    """Returns each learner's result, with the five folds' predictions pooled."""
    document, records = public_book(name)[1], with_outcomes(name)
    schema, frame = parse_schema(document), pd.DataFrame(records)
    book, loans = arrays(document, records)
    labels = np.full(len(frame), np.nan)
    if model == "risk":
        labels[loans.ids - 1] = loans.defaulted
    else:
        labels[book.ids - 1] = book.approved if model == "approval" else book.lines
    kinds = {n: "category" if schema.fields[n].type == "category" else float for n in schema.scored}
    frame = frame[schema.scored].astype(kinds)
    folds, known, classify = np.arange(len(frame)) % 5, ~np.isnan(labels), model != "line"
    # optbinning would treat whole amounts as classes.
    target = labels.astype(int) if classify else labels + 1e-6
    peers = {"Logistic regression" if classify else "Linear regression": linear_model} | PEERS
    peers |= {"EBM with its default pairs": partial(ebm, pairs=True)} if model == "risk" else {}
    predicted = {learner: np.zeros(len(frame)) for learner in ("Creditline", *peers)}
    seconds: dict[str, list[float]] = {learner: [] for learner in predicted}
    for fold in range(5):
        is_held = folds == fold
        training, held = book.take(~is_held[book.ids - 1]), book.take(is_held[book.ids - 1])
        repaid = loans.take(~is_held[loans.ids - 1] & (model == "risk"))
        with threadpool_limits(1):
            started = time.perf_counter()
            version = train(schema, training, training_options({"holdout": 0}), repaid)
            seconds["Creditline"].append(time.perf_counter() - started)
        linear = LinearPredictor(getattr(version, model).terms, schema)(held.values)
        outputs = {"approval": linear > 0, "line": linear, "risk": probabilities_of(linear)}
        predicted["Creditline"][held.ids - 1] = outputs[model]
        for learner, make in peers.items():
            started = time.perf_counter()
            fitted = make(frame, classify).fit(frame[known & ~is_held], target[known & ~is_held])
            seconds[learner].append(time.perf_counter() - started)
            asked = frame[is_held]
            predicted[learner][is_held] = (
                fitted.predict_proba(asked)[:, 1] if model == "risk" else fitted.predict(asked)
            )
    return {
        learner: Result(
            FIGURES[model][2](labels[known], found[known]),
            float(np.median(seconds[learner])),
            found[known].mean() / labels[known].mean(),
        )
        for learner, found in predicted.items()
    }


# For each model: the table's title, its decimal places, and its metric.
FIGURES: dict[str, tuple[str, int, Callable[[Any, Any], float]]] = {
    "approval": ("Approval error, %", 2, lambda labels, found: 100 * np.mean(found != labels)),
    "line": ("Line R²", 4, r2_score),
    "risk": ("Default AUC", 4, roc_auc_score),
}


def as_known_on(day: str) -> list[object]:
    """Trains on what was known of `club_dated` on that day, and tests on the eventual outcomes."""
    known = known_on(day)
    version = trained(public_book("club_dated")[1], known)
    found = [x["default_probability"] for x in decide(version, known)]
    so_far, eventually = ([row[name] for row in known] for name in ("defaulted", "eventually"))
    rates = (f"{np.mean(x):.1%}" for x in (so_far, eventually, found))
    auc = roc_auc_score(eventually, found)
    return [day, f"{len(known):,}", *rates, version["risk"]["horizon_months"], f"{auc:.3f}"]


def main() -> None:
    warnings.simplefilter("ignore")
    for model, (title, digits, _) in FIGURES.items():
        results = [measure(name, model) for name in BOOKS[model]]
        timed = 1 if model == "line" else 0
        rows = []
        for learner in results[0]:
            figures = [result[learner].figure for result in results]
            shown = [f"{figure:.{digits}f}" for figure in (*figures, np.mean(figures))]
            rows.append([learner, *shown, f"{results[timed][learner].seconds:.2f}"])
        print_table([title, *BOOKS[model], "Mean", f"Seconds on {BOOKS[model][timed]}"], rows)
    rows = [
        [learner, *(f"{result[learner].predicted_over_observed:.3f}" for result in results)]
        for learner in results[0]
    ]
    print_table(["Predicted ÷ observed default rate", *BOOKS["risk"]], rows)
    headers = ["Known on", "Loans", "Defaulted so far", "Eventually", "Predicted"]
    print_table(
        [*headers, "Performance window, months", "AUC"],
        [as_known_on(f"{year}-12-31") for year in (2010, 2011, 2012)],
    )


if __name__ == "__main__":
    main()
