"""Five folds by row index on the six public books, for Creditline's defaults and its peers."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from interpret.glassbox import ExplainableBoostingClassifier, ExplainableBoostingRegressor
from optbinning import BinningProcess, Scorecard
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.common import print_table, public_book
from service.domain.book.arrays import Book, read_book
from service.domain.book.records import content_of
from service.domain.deciding.signal import Signal
from service.domain.schema.fields import Schema
from service.domain.schema.validation import parse_schema
from service.domain.training.options import training_options
from service.domain.training.train import train
from tests.support.books import records_of

BOOKS = {
    "approval": ("amex", "crx", "german", "hmda"),
    "line": ("german", "taiwan", "lending_club"),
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


def ebm(frame: pd.DataFrame, classify: bool) -> Any:
    kind = ExplainableBoostingClassifier if classify else ExplainableBoostingRegressor
    return kind(interactions=0, outer_bags=2, random_state=0)


PEERS: dict[str, Callable[[pd.DataFrame, bool], Any]] = {
    "Logistic or linear regression": linear_model,
    "optbinning scorecard": scorecard,
    "Histogram gradient boosting": boosting,
    "EBM": ebm,
}


def load(name: str) -> tuple[Schema, Book, pd.DataFrame]:
    """The same rows as Creditline's book and as the peers' frame."""
    schema, records = parse_schema(public_book(name)[1]), records_of(name)
    rows = [(n, f"id:{row['external_id']}", *content_of(row)) for n, row in enumerate(records)]
    book = read_book(schema, [rows])
    frame = pd.DataFrame(records)[schema.scored]
    kinds = {n: "category" if schema.fields[n].type == "category" else float for n in frame}
    return schema, book, frame.astype(kinds)


def measure(name: str, model: str) -> dict[str, tuple[float, float]]:
    """For each learner, the pooled figure and the median seconds to train."""
    schema, book, frame = load(name)
    classify, labels = model == "approval", np.full(len(frame), np.nan)
    labels[book.ids] = book.approved if classify else book.lines
    folds, known = np.arange(len(frame)) % 5, ~np.isnan(labels)
    # optbinning takes whole amounts for classes.
    target = labels.astype(int) if classify else labels + 1e-6
    guesses = {learner: np.zeros(len(frame)) for learner in ("Creditline", *PEERS)}
    seconds: dict[str, list[float]] = {learner: [] for learner in guesses}
    for fold in range(5):
        training, held = book.take(book.ids % 5 != fold), book.take(book.ids % 5 == fold)
        with threadpool_limits(1):
            started = time.perf_counter()
            version = train(schema, training, training_options({"holdout": 0}))
            seconds["Creditline"].append(time.perf_counter() - started)
        signals = Signal(getattr(version, model).terms, schema)(held.values)
        guesses["Creditline"][held.ids] = signals > 0 if classify else signals
        rows = known & (folds != fold)
        for learner, make in PEERS.items():
            started = time.perf_counter()
            fitted = make(frame, classify).fit(frame[rows], target[rows])
            seconds[learner].append(time.perf_counter() - started)
            guesses[learner][folds == fold] = fitted.predict(frame[folds == fold])
    return {
        learner: (
            100 * np.mean(found != labels) if classify else r2_score(labels[known], found[known]),
            float(np.median(seconds[learner])),
        )
        for learner, found in guesses.items()
    }


def main() -> None:
    warnings.simplefilter("ignore")
    for model, title, digits in (("approval", "Approval error, %", 2), ("line", "Line R²", 4)):
        results = [measure(name, model) for name in BOOKS[model]]
        timed = 0 if model == "approval" else 1
        rows = []
        for learner in results[0]:
            figures = [result[learner][0] for result in results]
            shown = [f"{figure:.{digits}f}" for figure in (*figures, np.mean(figures))]
            rows.append([learner, *shown, f"{results[timed][learner][1]:.2f}"])
        print_table([title, *BOOKS[model], "mean", f"Seconds on {BOOKS[model][timed]}"], rows)


if __name__ == "__main__":
    main()
