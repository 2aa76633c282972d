"""The same tasks in pandas. Usage: URL load FILE, or URL linear, or URL boosted."""

import sys

import pandas as pd
import sqlalchemy as sa


def main(url: str, task: str, path: str = "") -> None:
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
    x = (x - x.mean()) / x.std() if task == "linear" else x
    Classifier().fit(x, frame["approved"])
    Regressor().fit(x[granted], frame["credit_line"][granted])


if __name__ == "__main__":
    main(*sys.argv[1:])
