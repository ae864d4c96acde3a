import datetime
import json
import logging
import pickle
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import phenosql

ROOT = Path(__file__).parents[3]
DAY = datetime.date(2020, 1, 1)
EVENTS = {
    "patient_id": [1, 1, 2, 2],
    "time": [DAY + datetime.timedelta(days) for days in (0, 30, 0, 200)],
    "code": ["042", "a code of more than twelve bytes", "042", "b"],
}
ENDLESS = "SELECT count(*) FROM simulate_ehr(100000000)"


def first_value(session, sql, **params):
    return session.sql(sql, **params).to_arrow().column(0)[0].as_py()


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(EVENTS),
        pd.DataFrame(EVENTS).astype({"code": "category", "time": "datetime64[ns]"}).set_index("patient_id"),
        pd.DataFrame(EVENTS).rename(columns=str.upper).iloc[::-1],
        pl.DataFrame(EVENTS),
        pl.DataFrame(EVENTS).with_columns(pl.col("code").cast(pl.Categorical)),
        pa.table(EVENTS),
        pa.table(EVENTS).to_reader(1),
    ],
)
def test_every_kind_of_frame_gives_the_graph_of_the_definition(frame):
    session = phenosql.connect()
    session.register("Events", pa.table({"old": [1]}))
    session.register("Events", frame)
    edges = session.sql("SELECT * FROM temporal_graph(Events, 30, 90) WHERE source <> target").to_arrow().to_pylist()
    assert edges == [
        {"patient_id": 1, "source": "042", "target": EVENTS["code"][1], "weight": pytest.approx(np.exp(-1) / 2)}
    ]
    assert first_value(session, "SELECT count(DISTINCT patient_id) FROM events") == 2


def test_results_convert_without_loss():
    session = phenosql.connect()
    result = session.sql("SELECT * FROM (VALUES (9007199254740993, '042'), (NULL, NULL)) t(id, code) ORDER BY id")
    rows = [{"id": 9007199254740993, "code": "042"}, {"id": None, "code": None}]
    assert result.to_arrow().to_pylist() == result.to_polars().to_dicts() == pa.table(result).to_pylist() == rows
    assert int(result.to_pandas()["id"][0]) == 9007199254740993
    assert duckdb.sql("SELECT count(*) FROM result").fetchall() == [(len(result),)] == [(2,)]
    assert "9007199254740993" in repr(result)

    events = session.sql("SELECT * FROM simulate_ehr(500)")
    session.register("again", events)
    assert len(events.to_pandas()) == first_value(session, "SELECT count(*) FROM again") > 30_000
    assert session.sql("SELECT * FROM again WHERE false").to_polars().columns == ["patient_id", "time", "code"]
    assert session.sql("CREATE VIEW v AS SELECT 1").to_arrow().shape == (0, 0)


def addresses(table):
    return [chunk.buffers()[1].address for chunk in table["value"].chunks]


def test_numbers_reach_pyarrow_without_a_copy_and_outlive_their_session():
    result = phenosql.connect().sql("SELECT value, 'code ' || value AS code FROM range(20000)")
    first = result.to_arrow()
    second = pa.table(result)
    assert addresses(first) == addresses(second)
    del result, second
    assert sorted(first["value"].to_pylist()) == list(range(20000))


def test_a_saved_result_has_no_text_of_rows_that_were_left_out():
    session = phenosql.connect()
    notes = pa.array(["a note that is selected", "a note that is withheld"], pa.string_view())
    session.register("t", pa.table({"note": notes}))
    saved = pickle.dumps(session.sql("SELECT * FROM t LIMIT 1").to_arrow())
    assert b"is selected" in saved and b"is withheld" not in saved


def test_a_registered_table_keeps_none_of_pythons_memory():
    session = phenosql.connect()
    ids = np.arange(20000)
    codes = pa.array(["a code of more than twelve bytes", None] * 10000)
    table = pa.table(
        {
            "id": ids,
            "text": codes,
            "viewed": codes.cast(pa.string_view()),
            "category": codes.dictionary_encode(),
            "nested": pa.array([[{"a": 1}], None] * 10000),
            "flag": pa.array([True, None, False, True] * 5000),
        }
    ).slice(3)
    expected = table.to_pylist()
    session.register("t", table)
    ids[:] = 0
    owner = weakref.ref(ids)
    del ids, table
    assert owner() is None
    rows = session.sql("SELECT * FROM t").to_arrow()
    assert sorted(rows.to_pylist(), key=lambda row: row["id"]) == expected
    assert max(len(batch) for batch in rows.to_batches()) == 8192


def test_a_registered_table_larger_than_the_memory_limit_can_be_sorted():
    session = phenosql.connect(threads=1, memory_limit="30M")
    session.register("t", pa.table({"id": np.arange(4_000_000)}))
    assert first_value(session, "SELECT id FROM t ORDER BY id DESC") == 3_999_999


def test_streams_that_call_back_into_python_do_not_deadlock():
    batch = pa.record_batch({"id": np.arange(1000)})

    def stream():
        return pa.RecordBatchReader.from_batches(batch.schema, (batch for _ in range(50)))

    session = phenosql.connect()
    for frame in [stream(), duckdb.connect().from_arrow(stream())]:
        session.register("t", frame)
        assert first_value(session, "SELECT count(*) FROM t") == 50_000


def test_parameters_keep_their_types_and_never_become_sql(tmp_path):
    session = phenosql.connect()
    moment = datetime.datetime(2020, 1, 2, 3, 4, 5, 6)
    for value in ["42", "'; DROP TABLE t; --", "$query", -7, 0.1, 2.0, 1e-9, True, None, DAY, moment, ["a", "1"]]:
        returned = first_value(session, "SELECT $query", query=value)
        assert returned == value and isinstance(returned, type(value))
    assert first_value(
        session, "SELECT $t", t=moment.replace(tzinfo=datetime.timezone(datetime.timedelta(hours=1)))
    ) == moment.replace(hour=2, tzinfo=datetime.timezone.utc)
    assert first_value(
        session, "SELECT $t + $gap", t=moment, gap=datetime.timedelta(-1.5)
    ) == moment - datetime.timedelta(1.5)
    assert first_value(session, "SELECT count(*) FROM range(9) WHERE value IN $ids", ids=np.array([1, 2, 30])) == 2
    assert (
        first_value(
            session, "COPY (SELECT 5 AS a) TO '$f/a.parquet'; SELECT a FROM $p", f=tmp_path, p=tmp_path / "a.parquet"
        )
        == 5
    )
    session.register("e", pa.table(EVENTS))
    assert (
        first_value(session, "SELECT count(*) FROM temporal_graph(e, $r, $d)", r=30.0, d=datetime.timedelta(200)) == 6
    )
    assert (
        first_value(
            session, "SELECT count(*) FROM (VALUES ('250.0'), ('250')) WHERE column1 IN $x", x=["250.0", np.nan]
        )
        == 1
    )
    assert first_value(session, "SELECT count(*) FROM e WHERE code IN $none", none=[]) == 0
    assert first_value(session, "SELECT count(*) FROM e WHERE code NOT IN $none", none=[]) == 4
    for odd in [["1", 1], b"bytes", {"a": 1}, 2**70, pd.DataFrame(EVENTS), np.datetime64("2020-01-01", "ns")]:
        with pytest.raises(TypeError, match="a parameter cannot be"):
            session.sql("SELECT $odd", odd=odd)


def test_faults_are_exceptions_and_notices_are_logged(caplog):
    session = phenosql.connect(memory_limit="1M")
    with pytest.raises(phenosql.ScriptError, match="did you mean temporal_graph"):
        session.sql("SELECT * FROM temporal_grph(e, 1, 2)")
    with pytest.raises(phenosql.DataError, match="no Parquet or CSV file"):
        session.sql("SELECT * FROM 'absent.parquet'")
    with pytest.raises(phenosql.ResourceError):
        session.sql("SELECT * FROM signature_fit(temporal_graph(simulate_ehr(2000), 30, 90), 5)")
    with pytest.raises(TypeError, match="Arrow stream"):
        session.register("e", [1])
    with pytest.raises(ValueError, match="memory_limit"):
        phenosql.connect(memory_limit="lots")
    session.register("e", pd.DataFrame(EVENTS | {"code": ["a", None, "b", "c"]}))
    with pytest.raises(phenosql.Error):
        session.sql("CREATE OR REPLACE TABLE e AS SELECT 1 / 0")
    with caplog.at_level(logging.WARNING, "phenosql"):
        session.sql("SELECT * FROM event_counts(e)")
    assert "skipped 1 row" in caplog.text


def test_ctrl_c_from_another_thread_stops_a_query_and_keeps_the_session():
    session = phenosql.connect()
    # The timer could not fire if the query held the GIL.
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        session.sql(ENDLESS)
    assert first_value(session, "SELECT 1") == 1
    time.sleep(2)
    before = time.process_time()
    time.sleep(0.5)
    assert time.process_time() - before < 0.2


def test_a_notebook_gets_drawings_in_which_codes_stay_text():
    session = phenosql.connect()
    session.register("e", pa.table(EVENTS | {"code": ["<b>Na&K</b>", "b", "c", "d"]}))
    page = session.sql("SELECT * FROM temporal_graph(e, 30, 90) WHERE patient_id = 1")._repr_html_()
    assert "<svg" in page and "Na&" in page and "<b>Na" not in page and "<html" not in page


@pytest.fixture
def some_patients(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events = ROOT / "datasets/events.parquet"
    phenosql.connect().sql("COPY (SELECT * FROM $all WHERE patient_id < 2000) TO 'datasets/events.parquet'", all=events)


def test_the_command_and_a_session_run_the_main_study_alike(some_patients):
    command = [sys.executable, "-m", "phenosql"]
    study = ROOT / "sql/heart_failure.sql"
    printed = subprocess.check_output([*command, "run", study, "--format", "json"], text=True)
    assert {row["method"] for row in json.loads(printed.splitlines()[1])} == {"signatures", "counts", "edges"}
    scores = pl.read_parquet("out/heart_failure_scores.parquet")
    session = phenosql.connect()
    session.sql(study.read_text())
    assert session.sql("SELECT * FROM scores ORDER BY method, patient_id").to_polars().equals(scores)
    assert subprocess.run([*command, "-c", "SELEC"], capture_output=True).returncode == 2


def test_the_manuals_example_runs(some_patients):
    names = {}
    exec((ROOT / "docs/python.md").read_text().split("```python")[1].split("```")[0], names)
    assert len(names["mixes"]) > 0
