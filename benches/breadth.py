"""Every function, through each interface, on inputs of several sizes and shapes."""

import subprocess
from functools import partial
from pathlib import Path

import workload
from timing import RELEASE, fastest, phenosql

GRAPH = "temporal_graph('e.parquet', 30, 90)"
# In order: a call whose output has a name may be the input of a later one.
CALLS = [
    ("meds", "read_meds('e.parquet')"),
    ("", "read_csv('e.csv')"),
    ("", "read_omop('omop')"),
    ("", "simulate_ehr({patients})"),
    ("", "observation_window('e.parquet', 'c.parquet', 360)"),
    ("", "event_pairs('e.parquet', 'C0003', 'C0005', 365)"),
    ("", "match_controls('c.parquet', 'index_time', 2)"),
    ("", "assign_folds('c.parquet')"),
    ("", GRAPH),
    ("", "(SELECT temporal_graph_agg(code, time, 30, 90) FROM 'e.parquet' GROUP BY patient_id)"),
    ("signatures", f"signature_fit({GRAPH}, {{k}}, 0.1)"),
    ("", f"signature_transform({GRAPH}, 'signatures.parquet')"),
    ("", f"signature_embed({GRAPH}, {{k}}, 0.1)"),
    ("", "signature_edges('signatures.parquet')"),
    ("counts", "event_counts('e.parquet')"),
    ("patterns", "pattern_fit('e.parquet', {support}, 2, 90)"),
    ("", "pattern_transform('e.parquet', 'patterns.parquet')"),
    ("", "pattern_list('patterns.parquet')"),
    ("motifs", "motif_fit('e.parquet', {k}, 4, 7)"),
    ("", "motif_transform('e.parquet', 'motifs.parquet')"),
    ("", "motif_cells('motifs.parquet')"),
    ("classifier", "classifier_fit('counts.parquet', (SELECT patient_id, label FROM 'c.parquet'))"),
    ("", "classifier_predict('counts.parquet', 'classifier.parquet')"),
    ("", "classifier_weights('classifier.parquet')"),
    ("risk", "risk_fit('e.parquet', 'c.parquet', 'guided', k => {k}, length => 360)"),
    ("scores", "risk_predict('e.parquet', 'risk.parquet', 'c.parquet')"),
    ("", "risk_explain('e.parquet', 'risk.parquet', 'c.parquet')"),
    ("", "risk_weights('risk.parquet')"),
    ("", "risk_fit('v.parquet', 'c.parquet', 'trees', length => 360)"),
    ("", "risk_fit('v.parquet', 'c.parquet', 'auto', k => {k}, length => 360)"),
    ("", "value_summaries('v.parquet')"),
    ("states", "state_fit('v.parquet')"),
    ("", "state_transform('v.parquet', 'states.parquet')"),
    ("", "model_info('risk.parquet')"),
    ("", "cross_validate('e.parquet', 'c.parquet', 'counts', 5, length => 360)"),
    ("", "(SELECT roc_auc_ci(label, score), average_precision(label, score) FROM 'scores.parquet')"),
    ("chrono", "chrono_fit('e.parquet', 4, max_codes => 50)"),
    ("", "chrono_cluster('e.parquet', 4, max_codes => 50)"),
    ("", "chrono_assign('e.parquet', 'chrono.parquet')"),
    ("", "chrono_predict('e.parquet', 'chrono.parquet', 30)"),
    ("", "chrono_backtest('e.parquet', 'chrono.parquet')"),
    ("", "chrono_due('e.parquet', 'chrono.parquet', '2300-01-01')"),
    ("", "chrono_transitions('chrono.parquet')"),
    ("", "chrono_cross_validate('e.parquet', 4, 3, max_codes => 50)"),
]
PREPARE = f"""
    COPY (SELECT * FROM 'e.parquet') TO 'e.csv';
    {workload.ADD_VALUES};
    COPY (SELECT patient_id AS person_id, time AS drug_era_start_date, 1 + length(code) AS drug_concept_id
          FROM 'e.parquet') TO 'omop/drug_era.parquet';
    COPY (SELECT patient_id, max(time) AS index_time,
                 percent_rank() OVER (ORDER BY avg((code LIKE '%7')::INT), patient_id) > 0.7 AS label
          FROM 'e.parquet' GROUP BY 1 ORDER BY 1) TO 'c.parquet'"""
# Patients, codes, k, and a query that reshapes the events.
SHAPES = {
    "Tiny": (100, 1500, 5, ""),
    "Base": (20_000, 1500, 20, ""),
    "10×": (200_000, 1500, 20, ""),
    "Shuffled": (20_000, 1500, 20, "SELECT * FROM 'e.parquet' ORDER BY md5(patient_id || code || time)"),
    "Text ids, timestamps": (
        20_000,
        1500,
        20,
        """SELECT md5(patient_id || '') AS patient_id, code,
                  time::TIMESTAMP + arrow_cast(ascii(right(code, 1)) * 997, 'Duration(Second)') AS time
           FROM 'e.parquet' ORDER BY 1, 3""",
    ),
    "20,000 codes": (20_000, 20_000, 20, ""),
    "K = 5": (20_000, 1500, 5, ""),
    "K = 100": (20_000, 1500, 100, ""),
}


def time_shape(folder: Path, shape: tuple[int, int, int, str], interfaces: bool) -> list[list[float]]:
    """For each call: COPY of all its columns, and if asked `-c` printing them and the Rust API."""
    patients, codes, k, reshape = shape
    workload.write_events(folder / "e.parquet", patients, codes)
    phenosql(folder, f"COPY ({reshape}) TO 'e.parquet'; {PREPARE}" if reshape else PREPARE)
    times = []
    for output, call in CALLS:
        query = "SELECT * FROM " + call.format(k=k, patients=patients, support=0.02 if patients > 100 else 0.9)
        seconds = [phenosql(folder, f"COPY ({query}) TO '{output or 'out'}.parquet'").seconds]
        if interfaces:
            run = partial(subprocess.run, cwd=folder, check=True, stdout=subprocess.DEVNULL)
            printing = [str(RELEASE / "phenosql"), "--quiet", "--format", "csv", "-c", query]
            seconds += [
                fastest(partial(run, each), 1)[0] for each in [printing, [str(RELEASE / "examples/timed"), query]]
            ]
        times.append(seconds)
    return times


def report(folder: Path, chosen: list[str], meds: Path | None) -> None:
    shapes = {name: SHAPES[name] for name in chosen}
    if meds:
        events = "SELECT patient_id, time, code FROM read_meds('{}')".format(str(meds).replace("'", "''"))
        shapes["MIMIC-IV demo"] = (100, 1500, 20, events)
    columns = [time_shape(folder, shape, name == "Base") for name, shape in shapes.items()]
    names = [heading for name in shapes for heading in ([name, "printed", "Rust"] if name == "Base" else [name])]
    print(f"\n| Seconds | {' | '.join(names)} |\n|---|{'---|' * len(names)}")
    for at, (_, call) in enumerate(CALLS):
        name = call.removeprefix("(SELECT ").split("(")[0]
        method = "".join(f", `{method}`" for method in ["'guided'", "'trees'", "'auto'"] if method in call)
        print(f"| `{name}`{method} | {' | '.join(f'{seconds:.2f}' for column in columns for seconds in column[at])} |")
