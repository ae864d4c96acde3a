"""The benchmark's events. They do not come from simulate_ehr, so its quirks cannot flatter the kernels."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

CODES = 1500
GROUPS = 24


def write_events(path: Path, patients: int) -> None:
    """About 88 events a patient over four years: visits in bursts, and Zipf codes with a bias for each group."""
    rng = np.random.default_rng(0)
    bursts = 1 + rng.poisson(rng.gamma(3.0, 13.5 / 3.0, patients))
    burst_patient = np.repeat(np.arange(patients), bursts)
    burst_day = rng.integers(0, 1460, burst_patient.size)
    visit_burst = np.repeat(np.arange(burst_patient.size), rng.geometric(0.5, burst_patient.size))
    visit_day = burst_day[visit_burst] + rng.exponential(12.0, visit_burst.size).astype(np.int64)
    event_visit = np.repeat(np.arange(visit_burst.size), 1 + rng.poisson(2.0, visit_burst.size))
    patient, day = burst_patient[visit_burst][event_visit], visit_day[event_visit]

    odds = 1.0 / np.arange(1, CODES + 1) ** 1.3
    rank = rng.choice(CODES, patient.size, p=odds / odds.sum())
    rankings = np.stack([rng.permutation(CODES) for _ in range(GROUPS)])
    own = rankings[rng.integers(0, GROUPS, patients)[patient], rank]
    code = np.where(rng.random(patient.size) < 0.4, own, rank)

    order = np.lexsort((day, patient))
    names = pa.array([f"C{number:04}" for number in range(CODES)])
    time = pa.array((16436 + day[order]).astype(np.int32), pa.date32())
    table = pa.table({"patient_id": patient[order], "time": time, "code": names.take(code[order])})
    pq.write_table(table, path, row_group_size=122_880)
