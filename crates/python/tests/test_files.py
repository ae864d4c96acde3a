"""Files and frames that only other tools write."""

import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import phenosql


def test_sparks_old_timestamps_keep_far_dates(tmp_path):
    times = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 1), datetime.datetime(2020, 1, 1, 8, 30)]
    path = tmp_path / "spark.parquet"
    pq.write_table(pa.table({"time": times}), path, use_deprecated_int96_timestamps=True, store_schema=False)
    session = phenosql.connect()
    session.sql(f"CREATE EXTERNAL TABLE spark STORED AS PARQUET LOCATION '{path}'")
    for table in ["spark", f"'{path}'"]:
        assert session.sql(f"SELECT * FROM {table}").to_arrow()["time"].to_pylist() == times


def test_a_flipped_bit_in_a_page_with_a_checksum_is_an_error(tmp_path):
    path = tmp_path / "values.parquet"
    table = pa.table({"x": range(1000)})
    pq.write_table(table, path, write_page_checksum=True, compression="none", use_dictionary=False)
    total = f"SELECT sum(x) AS total FROM '{path}'"
    assert phenosql.connect().sql(total).to_arrow()["total"].to_pylist() == [499500]
    damaged = bytearray(path.read_bytes())
    damaged[4000] ^= 1
    path.write_bytes(damaged)
    with pytest.raises(phenosql.Error, match="checksum"):
        phenosql.connect().sql(total).to_arrow()


def test_a_period_is_refused_wherever_it_stands_in_a_frame():
    frame = pd.DataFrame({"patient_id": [1, 2], "time": pd.period_range("2020-01", periods=2, freq="M"), "code": "a"})
    for shaped in [frame, frame.set_index("time"), frame.set_index(["patient_id", "time"]), frame.astype("category")]:
        with pytest.raises(TypeError, match="Period"):
            phenosql.connect().register("events", shaped)
