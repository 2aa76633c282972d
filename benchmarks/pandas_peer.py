"""The same tasks in pandas.

Usage: URL load FILE, or URL linear MODELS, or URL boosted MODELS, or URL score MODELS FILE OUTPUT.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd


def score(models: str, path: str, output: str) -> None:
    centre, scale, approval, line = pickle.loads(Path(models).read_bytes())
    frame = pd.read_csv(path)
    x = (frame.filter(regex="^x") - centre) / scale
    frame["approval_score"] = approval.decision_function(x)
    frame["decision"] = np.where(frame["approval_score"] > 0, "approve", "decline")
    frame["credit_line"] = line.predict(x).round(2)
    frame.to_csv(output, index=False)


def with_database(url: str, task: str, path: str) -> None:
    import sqlalchemy as sa

    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        # pandas is much quicker on SQLite through the bare driver.
        bare = connection.connection.driver_connection if url.startswith("sqlite") else connection
        if task == "load":
            pd.read_csv(path).to_sql("book", bare, index=False, chunksize=20_000)
            return
        frame = pd.read_sql("SELECT * FROM book", bare)
    if task == "boosted":
        from sklearn.ensemble import HistGradientBoostingClassifier as Classifier
        from sklearn.ensemble import HistGradientBoostingRegressor as Regressor
    else:
        from sklearn.linear_model import LinearRegression as Regressor
        from sklearn.linear_model import LogisticRegression as Classifier
    x, granted = frame.filter(regex="^x"), frame["credit_line"].notna()
    centre, scale = x.mean(), x.std()
    x = (x - centre) / scale if task == "linear" else x
    approval = Classifier().fit(x, frame["approved"])
    line = Regressor().fit(x[granted], frame["credit_line"][granted])
    Path(path).write_bytes(pickle.dumps((centre, scale, approval, line)))


if __name__ == "__main__":
    url, task, *paths = sys.argv[1:]
    score(*paths) if task == "score" else with_database(url, task, *paths)
