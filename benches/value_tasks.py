"""Prediction tasks whose events have values.

Each gives events with a numeric time, and samples with an index time, a label and covariates.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.model_selection import StratifiedKFold
from timing import phenosql

Task = tuple[pl.DataFrame, pl.DataFrame]


def physionet(data: Path, _folder: Path) -> Task:
    """Death in hospital, from the first 48 hours in intensive care."""
    patients = pl.read_parquet(data / "physionet2012-a/patients.parquet").drop("saps_i", "sofa")
    return pl.read_parquet(data / "physionet2012-a/events.parquet"), patients.with_columns(index_time=48.0)


def physionet_across_units(data: Path, folder: Path) -> Task:
    """The same, with each of the four kinds of unit held out in turn."""
    events, patients = physionet(data, folder)
    return events, patients.with_columns(fold=pl.col("icu_type").rank("dense")).drop("icu_type")


def nafld(data: Path, _folder: Path) -> Task:
    """Heart failure within five years of day 0, among those who are free of it then and whose outcome is known."""
    people, labs, diagnoses = (pl.read_csv(data / f"nafld/nafld{part}.csv.gz", null_values="NA") for part in (1, 2, 3))
    onsets = diagnoses.filter(event="heart failure").group_by("id").agg(onset=pl.col("days").min())
    samples = (
        people.join(onsets, on="id", how="left")
        .filter(pl.col("onset").fill_null(1) > 0)
        .with_columns(label=(pl.col("onset") <= 1826).fill_null(False))
        .filter(pl.col("label") | (pl.col("futime") > 1826))
        .select("label", "age", "male", "bmi", patient_id="id", index_time=0)
    )
    labs = labs.select(patient_id="id", time="days", code="test", numeric_value="value")
    diagnoses = diagnoses.select(patient_id="id", time="days", code="event")
    return pl.concat([labs, diagnoses], how="diagonal"), samples


def pbcseq(data: Path, _folder: Path) -> Task:
    """Death within five years of day 400, from the visits up to then."""
    visits = pl.read_csv(data / "r-small/pbcseq.csv.gz", null_values="NA", infer_schema_length=None)
    findings = visits.columns[visits.columns.index("ascites") :]
    events = visits.unpivot(findings, index=["id", "day"], variable_name="code", value_name="numeric_value")
    samples = (
        visits.unique("id")
        .filter(pl.col("futime") > 400)
        .with_columns(label=(pl.col("status") == 2) & (pl.col("futime") <= 400 + 1826))
        .filter(pl.col("label") | (pl.col("futime") > 400 + 1826))
        .select("label", "age", "sex", patient_id="id", index_time=400)
    )
    return events.drop_nulls().rename({"id": "patient_id", "day": "time"}), samples


def simulated(_data: Path, folder: Path) -> Task:
    """Heart failure within a year of 2017, from the simulator's commoner codes and its labs."""
    phenosql(
        folder,
        """COPY (SELECT patient_id, time - DATE '2017-01-01' AS time, code, numeric_value
                 FROM simulate_ehr(6000, labs => true) WHERE code NOT LIKE '%other%')
           TO 'simulated.parquet'; SELECT 1""",
    )
    events = pl.read_parquet(folder / "simulated.parquet")
    onset = pl.col("time").filter(pl.col("code") == "dx:heart_failure").min()
    samples = events.group_by("patient_id").agg(onset=onset, end=pl.col("time").max())
    samples = samples.filter(pl.col("onset").fill_null(0) >= 0, pl.col("end") >= 365)
    return events, samples.select("patient_id", label=(pl.col("onset") < 365).fill_null(False), index_time=0)


TASKS: dict[str, Callable[[Path, Path], Task]] = {
    "PhysioNet 2012, set A": physionet,
    "The same, across units": physionet_across_units,
    "NAFLD": nafld,
    "pbcseq": pbcseq,
    "Simulated": simulated,
}


def write(task: Task, folder: Path) -> None:
    """Writes `events.parquet` and `samples.parquet`. Samples with no folds of their own get five, stratified."""
    events, samples = task
    samples = samples.sort("patient_id")
    if "fold" not in samples.columns:
        folds = np.zeros(samples.height, int)
        splits = StratifiedKFold(5, shuffle=True, random_state=0).split(folds, samples["label"])
        for fold, (_, held_out) in enumerate(splits):
            folds[held_out] = fold
        samples = samples.with_columns(fold=folds)
    events.write_parquet(folder / "events.parquet")
    samples.write_parquet(folder / "samples.parquet")
