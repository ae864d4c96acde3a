"""A whole warehouse, a million patients, one patient among them, and doing nothing."""

import json
from pathlib import Path

import workload
from timing import Run, phenosql, require

COHORT = "SELECT patient_id, DATE '2018-06-01' AS index_time, patient_id % 4 = 0 AS label FROM {} GROUP BY 1"
MODELS = f"""
    CREATE TABLE e AS SELECT * FROM 'e.parquet' WHERE patient_id < 5000;
    COPY (SELECT * FROM risk_fit(e, ({COHORT.format("e")}), 'guided', length => 360)) TO 'risk.parquet';
    COPY (SELECT * FROM chrono_fit(e, 4, max_codes => 27)) TO 'chrono.parquet'"""


def show(work: str, run: Run, note: str = "") -> None:
    print(f"| {work} | {run.seconds:.3f} s | {run.peak_gb:.2f} GB | {note} |", flush=True)


def warehouse(folder: Path) -> None:
    workload.write_events(folder / "e.parquet", 319_650)
    for arguments in ["20, 0.1", "32, 0"]:
        embed = f"signature_embed(temporal_graph('e.parquet', 30, 90), {arguments})"
        sql = f"SELECT bit_xor(CAST(weight * 1e15 AS BIGINT) + patient_id) FROM {embed}"
        limited, free = phenosql(folder, sql, "--memory-limit", "2G"), phenosql(folder, sql)
        same = require(limited.rows == free.rows, "the same answer as with no limit")
        show(f"`signature_embed(…, {arguments})`, 319,650 patients, `--memory-limit 2G`", limited, same)


def scoring(folder: Path, patients: int) -> None:
    workload.write_events(folder / "e.parquet", patients)
    census = f"""COPY ({COHORT.format("'e.parquet'")} ORDER BY 1) TO 'census.parquet'"""
    phenosql(folder, f"{MODELS}; {census}")
    for name, rest in [
        ("risk_predict", "'risk.parquet', 'census.parquet'"),
        ("chrono_predict", "'chrono.parquet', 30"),
    ]:
        sql = f"COPY (SELECT * FROM {name}('e.parquet', {rest})) TO 'out.parquet'"
        show(f"`{name}` to Parquet, {patients:,} patients", phenosql(folder, sql))


def scoring_values(folder: Path) -> None:
    """Gives values to a tenth of the codes in the extract that `scoring` has left, and scores it with `'auto'`."""
    training = "(FROM 'census.parquet' WHERE patient_id < 5000)"
    model = f"risk_fit((FROM 'v.parquet' WHERE patient_id < 5000), {training}, 'auto', length => 360)"
    phenosql(folder, f"{workload.ADD_VALUES}; COPY (FROM {model}) TO 'auto.parquet'")
    sql = "COPY (FROM risk_predict('v.parquet', 'auto.parquet', 'census.parquet')) TO 'out.parquet'"
    show("`risk_predict` with `'auto'` and values, a million patients", phenosql(folder, sql))


def one_patient(folder: Path) -> None:
    """In the extract that `scoring` has left."""
    census = "(SELECT 654321 AS patient_id, DATE '2018-06-01' AS index_time)"
    for work, source in [
        ("`temporal_graph`, `WHERE patient_id = …`", "temporal_graph('e.parquet', 30, 90) WHERE patient_id = 654321"),
        ("`chrono_predict`, the same", "chrono_predict('e.parquet', 'chrono.parquet', 30) WHERE patient_id = 654321"),
        ("`risk_explain`, with one row in `patients`", f"risk_explain('e.parquet', 'risk.parquet', {census})"),
    ]:
        run = phenosql(folder, f"SELECT * FROM {source}", runs=5)
        phenosql(folder, f"SELECT * FROM {source}", "--record", "run.json")
        rows = json.loads((folder / "run.json").read_text())["statements"][0]["rows_in"]
        show(f"One patient of a million: {work}", run, f"reads {rows:,} rows")


def report(folder: Path) -> None:
    print("\n| Work | Time | Peak memory | |\n|---|---|---|---|")
    show("`SELECT 1`", phenosql(folder, "SELECT 1", runs=20))
    warehouse(folder)
    scoring(folder, 100_000)
    scoring(folder, 1_000_000)
    scoring_values(folder)
    one_patient(folder)
