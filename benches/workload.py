"""The benchmark's events. They do not come from simulate_ehr, so its quirks cannot flatter the kernels."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy.sparse import csr_array

CODES = 1500
GROUPS = 24
# Copies the events, with random values on a tenth of the codes.
ADD_VALUES = """COPY (SELECT patient_id, time, code, CASE WHEN code LIKE '%0' THEN random() END AS numeric_value
                      FROM 'e.parquet') TO 'v.parquet'"""


def write_events(path: Path, patients: int, codes: int = CODES) -> None:
    """About 88 events a patient over four years: visits in bursts, and Zipf codes with a bias for each group."""
    rng = np.random.default_rng(0)
    bursts = 1 + rng.poisson(rng.gamma(3.0, 13.5 / 3.0, patients))
    burst_patient = np.repeat(np.arange(patients), bursts)
    burst_day = rng.integers(0, 1460, burst_patient.size)
    visit_burst = np.repeat(np.arange(burst_patient.size), rng.geometric(0.5, burst_patient.size))
    visit_day = burst_day[visit_burst] + rng.exponential(12.0, visit_burst.size).astype(np.int64)
    event_visit = np.repeat(np.arange(visit_burst.size), 1 + rng.poisson(2.0, visit_burst.size))
    patient, day = burst_patient[visit_burst][event_visit], visit_day[event_visit]

    odds = 1.0 / np.arange(1, codes + 1) ** 1.3
    rank = rng.choice(codes, patient.size, p=odds / odds.sum())
    rankings = np.stack([rng.permutation(codes) for _ in range(GROUPS)])
    group_code = rankings[rng.integers(0, GROUPS, patients)[patient], rank]
    code = np.where(rng.random(patient.size) < 0.4, group_code, rank)

    order = np.lexsort((day, patient))
    names = pa.array([f"C{number:04}" for number in range(codes)])
    time = pa.array((16436 + day[order]).astype(np.int32), pa.date32())
    table = pa.table({"patient_id": patient[order], "time": time, "code": names.take(code[order])})
    pq.write_table(table, path, row_group_size=122_880)


def write_visits(path: Path, patients: int) -> tuple[NDArray[np.int8], NDArray[np.int64]]:
    """Four visits each, of 27 codes, from four overlapping groups. Gives patients x visits x codes, and the groups."""
    rng = np.random.default_rng(0)
    chances = np.clip(rng.beta(1.0, 4.0, 27) + rng.normal(0.0, 0.09, (4, 27)), 0.02, 0.95)
    groups = rng.choice(4, patients, p=[0.4, 0.3, 0.2, 0.1])
    seen = rng.random((patients, 4, 27)) < chances[groups][:, None, :]
    # A last code is in every visit, and stands for null, so that a visit with no finding is still a visit.
    patient, visit, code = np.nonzero(np.concatenate([seen, np.ones((patients, 4, 1), bool)], axis=2))
    names = pa.array([*(f"F{number:02}" for number in range(27)), None])
    time = pa.array((17000 + 90 * visit).astype(np.int32), pa.date32())
    pq.write_table(pa.table({"patient_id": patient, "time": time, "code": names.take(code)}), path, 122_880)
    return seen.astype(np.int8), groups


def code_counts(events: Path) -> csr_array:
    """Patients x codes."""
    rows = pl.read_parquet(events).select("patient_id", pl.col("code").str.slice(1).cast(pl.Int32))
    ends = (rows["patient_id"].to_numpy().astype(np.int32), rows["code"].to_numpy())
    return csr_array((np.ones(rows.height), ends), shape=(ends[0].max() + 1, CODES))


def write_labels(path: Path, counts: csr_array) -> NDArray[np.bool_]:
    """About a quarter are positive, by a logistic model on the log counts of one code in five. Gives ten folds."""
    rng = np.random.default_rng(1)
    score = counts.log1p() @ (rng.normal(0.0, 1.0, CODES) * (rng.random(CODES) < 0.2))
    labels: NDArray[np.bool_] = 1.5 * (score - score.mean()) / score.std() + rng.logistic(size=score.size) > 1.5
    patients = np.arange(labels.size)
    pq.write_table(pa.table({"patient_id": patients, "label": labels, "fold": patients % 10}), path)
    return labels
