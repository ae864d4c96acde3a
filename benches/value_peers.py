"""What an analyst would write for events with values: summaries in Polars or DuckDB, and LightGBM on them."""

from pathlib import Path
from typing import Any

import duckdb
import lightgbm
import numpy as np
import polars as pl
from numpy.typing import NDArray

Matrix = NDArray[np.float32]
Labels = NDArray[np.int64]

# The settings that were found best for PhysioNet 2012. The tuned peer chooses among these and the others below.
SETTINGS: dict[str, Any] = {"num_leaves": 12, "learning_rate": 0.04, "feature_fraction": 0.15}
GRID = [
    SETTINGS,
    {"num_leaves": 4, "learning_rate": 0.04, "feature_fraction": 0.15},
    {"num_leaves": 6, "learning_rate": 0.04, "feature_fraction": 0.5, "min_data_in_leaf": 40, "lambda_l2": 5},
    {"num_leaves": 31, "learning_rate": 0.04, "feature_fraction": 0.3},
]
COMMON = {"objective": "binary", "verbose": -1, "feature_pre_filter": False, "seed": 0}


def features(folder: Path) -> tuple[Matrix, pl.DataFrame]:
    """Eleven summaries of each code over the window, four over its last half and its last sixth, and the covariates."""
    samples = pl.read_parquet(folder / "samples.parquet").sort("patient_id")
    value, age = pl.col("numeric_value"), pl.col("age_of_event")
    events = (
        pl.scan_parquet(folder / "events.parquet")
        .join(samples.lazy().select("patient_id", "index_time"), on="patient_id")
        .with_columns(age_of_event=pl.col("index_time") - pl.col("time"))
        .filter(age > 0)
        .sort("patient_id", "time")
        .collect()
    )
    short = {"mean": value.mean(), "min": value.min(), "max": value.max(), "count": pl.len()}
    whole = short | {
        "last": value.last(),
        "first": value.first(),
        "sd": value.std(),
        "median": value.median(),
        "since": age.min(),
        "slope": pl.cov(value, -age) / age.var(),
        "change": value.last() - value.first(),
    }
    span = events.select(age.quantile(0.99)).item()
    table = samples.drop("index_time", "label", "fold")
    table = table.to_dummies([name for name, kind in table.schema.items() if kind == pl.String])
    for name, length, summaries in [("all", np.inf, whole), ("half", span / 2, short), ("sixth", span / 6, short)]:
        long = events.filter(age <= length).group_by("patient_id", "code").agg(**summaries)
        wide = long.pivot("code", index="patient_id", sort_columns=True)
        wide = wide.rename({column: f"{column}_{name}" for column in wide.columns[1:]})
        table = table.join(wide, on="patient_id", how="left", maintain_order="left")
    matrix = table.drop("patient_id").cast(pl.Float32).to_numpy(writable=True)
    matrix[~np.isfinite(matrix)] = np.nan
    return matrix[:, ~np.isnan(matrix).all(axis=0)], samples


def early_stopped(training: Matrix, labels: Labels, test: Matrix) -> NDArray[np.float64]:
    """One fit with fixed settings, stopped on a fifth of the training samples. This is the quickest sound way."""
    is_held_out = np.arange(len(labels)) % 5 == 0
    data = lightgbm.Dataset(training[~is_held_out], labels[~is_held_out])
    held_out = lightgbm.Dataset(training[is_held_out], labels[is_held_out], reference=data)
    stop = lightgbm.early_stopping(50, verbose=False)
    model = lightgbm.train(COMMON | SETTINGS, data, 3000, valid_sets=[held_out], callbacks=[stop])
    return np.asarray(model.predict(test, raw_score=True))


def tuned(training: Matrix, labels: Labels, test: Matrix) -> NDArray[np.float64]:
    """Chooses the settings and the number of rounds by four-fold cross-validation, and then fits on all samples."""
    data = lightgbm.Dataset(training, labels, params=COMMON, free_raw_data=False)
    trials = []
    for settings in GRID:
        stop = lightgbm.early_stopping(50, verbose=False)
        results = lightgbm.cv(COMMON | settings, data, 3000, nfold=4, callbacks=[stop])
        losses = np.asarray(results["valid binary_logloss-mean"])
        trials.append((losses[-1], len(losses), settings))
    _, rounds, settings = min(trials, key=lambda trial: trial[0])
    return np.asarray(lightgbm.train(COMMON | settings, data, rounds).predict(test, raw_score=True))


def polars_summaries(path: Path) -> tuple[int, float]:
    """The ten statistics of `value_summaries`, as the number of them that are defined and the sum of the means."""
    value, time = pl.col("numeric_value"), pl.col("time")
    first, last = value.get(time.arg_min()), value.get(time.arg_max())
    has_two_times = time.max() > time.min()
    summaries = (
        pl.scan_parquet(path)
        .with_columns(end=time.max().over("patient_id"))
        .group_by("patient_id", "code")
        .agg(
            last=last,
            first=first,
            mean=value.mean(),
            least=value.min(),
            greatest=value.max(),
            sd=value.std(),
            slope=pl.when(has_two_times).then(pl.cov(value, time) / time.var()),
            count=pl.len(),
            since=pl.col("end").first() - time.max(),
            change=pl.when(has_two_times).then(last - first),
        )
        .drop("patient_id", "code")
        .collect()
    )
    return sum(summaries.count().row(0)), float(summaries["mean"].sum())


def duckdb_summaries(path: Path) -> tuple[int, float]:
    """The same as `polars_summaries`."""
    query = """
        WITH summaries AS (
          SELECT patient_id, arg_max(numeric_value, time) AS last, arg_min(numeric_value, time) AS first,
                 avg(numeric_value) AS mean, min(numeric_value) AS least, max(numeric_value) AS greatest,
                 stddev(numeric_value) AS sd, count(*) AS count, max(time) AS last_time,
                 CASE WHEN max(time) > min(time) THEN regr_slope(numeric_value, time) END AS slope
          FROM read_parquet(?) GROUP BY patient_id, code)
        SELECT count(last) + count(first) + count(mean) + count(least) + count(greatest) + count(sd) + count(slope)
               + count(count) + count(since) + count(last - first + slope), sum(mean)
        FROM (SELECT *, max(last_time) OVER (PARTITION BY patient_id) - last_time AS since FROM summaries)"""
    [(count, total)] = duckdb.connect().execute(query, [str(path)]).fetchall()
    return count, total
