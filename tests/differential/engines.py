"""Runs a query in PostgreSQL, DuckDB and phenosql, and gives rows that can be compared."""

import datetime
import decimal
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import psycopg
import pyarrow as pa
from psycopg.types.string import TextLoader
from tables import NAMES

import phenosql

Rows = list[tuple[Any, ...]]


@dataclass
class Refusal:
    message: str
    # Whether it is the query that is at fault, whatever the data.
    is_of_query: bool


def comparable(cell: Any) -> Any:
    """A date is its midnight, an instant is its time in UTC, and an interval is its length."""
    match cell:
        case pa.MonthDayNano(months, days, nanoseconds):
            return (months * 30 + days) * 86400 + nanoseconds / 1e9
        case datetime.timedelta():
            return cell.total_seconds()
        case datetime.datetime():
            return (cell.astimezone(datetime.UTC).replace(tzinfo=None) if cell.tzinfo else cell).isoformat()
        case datetime.date():
            return datetime.datetime.combine(cell, datetime.time()).isoformat()
        case decimal.Decimal():
            return float(cell)
    return cell


def in_order(rows: Iterable[Iterable[Any]]) -> Rows:
    def key(row: tuple[Any, ...]) -> list[str]:
        return [f"{round(cell, 7) + 0.0:.5g}" if isinstance(cell, int | float) else str(cell) for cell in row] + [
            str(row)
        ]

    return sorted((tuple(map(comparable, row)) for row in rows), key=key)


def agree(first: Rows, second: Rows) -> bool:
    """To the precision of a float32."""

    def is_same(left: Any, right: Any) -> bool:
        if isinstance(left, int | float) and isinstance(right, int | float) and float in (type(left), type(right)):
            return math.isclose(left, right, rel_tol=1e-6, abs_tol=1e-7)
        return bool(left == right)

    unmatched = list(second)
    for row in first:
        match = next((other for other in unmatched if all(map(is_same, row, other))), None)
        if match is None:
            return False
        unmatched.remove(match)
    return not unmatched


def rows_of(table: pa.Table) -> Rows:
    return in_order(zip(*(column.to_pylist() for column in table.columns), strict=True))


class Postgres:
    def __init__(self, socket_folder: str, setup: list[str]) -> None:
        self.connection = psycopg.connect(host=socket_folder, user="postgres", autocommit=True)
        self.connection.execute("SET timezone = 'UTC'; SET intervalstyle = 'iso_8601'; SET jit = off")
        self.connection.adapters.register_loader("interval", TextLoader)
        for statement in setup:
            self.connection.execute(statement.replace("CREATE TABLE", "CREATE TEMPORARY TABLE"))

    def run(self, query: str) -> Rows | Refusal:
        try:
            cursor = self.connection.execute(query)
            is_interval = [column.type_display == "interval" for column in cursor.description or []]
            return in_order(
                [seconds(cell) if is_span and cell else cell for cell, is_span in zip(row, is_interval, strict=True)]
                for row in cursor.fetchall()
            )
        except psycopg.Error as error:
            return Refusal(str(error), isinstance(error, psycopg.ProgrammingError))


def seconds(interval: str) -> float:
    """Of an interval in ISO 8601. The driver would count a year as 365 days, where the others count 12 months of 30."""
    days, _, time = interval.partition("T")
    lengths = [(days, {"Y": 360 * 86400, "M": 30 * 86400, "D": 86400}), (time, {"H": 3600, "M": 60, "S": 1})]
    return sum(
        float(count) * units[unit] for text, units in lengths for count, unit in re.findall(r"(-?[\d.]+)(\w)", text)
    )


class DuckDb:
    def __init__(self, setup: list[str]) -> None:
        self.setup = setup
        self.connect()

    def connect(self) -> None:
        self.connection = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        self.connection.execute("; ".join(["SET timezone = 'UTC'", *self.setup]))

    def run(self, query: str) -> Rows | Refusal:
        try:
            return rows_of(self.connection.sql(query).to_arrow_table())
        except (duckdb.Error, OverflowError, OSError) as error:
            if isinstance(error, duckdb.InternalException | duckdb.FatalException):
                self.connect()
            return Refusal(str(error), isinstance(error, duckdb.BinderException) or "Unimplemented type" in str(error))


class Phenosql:
    """One session has the tables in memory, and another reads them from Parquet."""

    def __init__(self, setup: list[str], folder: Path) -> None:
        self.folder = folder
        self.sessions = {"memory": phenosql.connect(threads=3), "Parquet": phenosql.connect(threads=2)}
        self.sessions["memory"].sql("; ".join(setup))
        # Small batches and row groups put these few rows through the paths that large tables take.
        self.sessions["memory"].sql("SET datafusion.execution.batch_size = 4")
        for name in NAMES:
            options = "OPTIONS ('format.max_row_group_size' 3)"
            self.sessions["memory"].sql(f"COPY {name} TO '{folder}/{name}.parquet' {options}")
            self.sessions["Parquet"].sql(f"CREATE VIEW {name} AS FROM '{folder}/{name}.parquet'")

    def run(self, query: str) -> Iterator[tuple[str, Rows | Refusal]]:
        """The outcome of each way to run it."""
        result = self.folder / "result.parquet"
        scripts = {
            "bare": query,
            "table": f"CREATE OR REPLACE TABLE result AS {query}; FROM result",
            "view": f"CREATE OR REPLACE VIEW shown AS {query}; FROM shown",
            "COPY": f"COPY ({query}) TO '{result}'; FROM '{result}'",
        }
        for source, session in self.sessions.items():
            for form, script in scripts.items():
                try:
                    outcome: Rows | Refusal = rows_of(session.sql(script).to_arrow())
                except phenosql.Error as error:
                    outcome = Refusal(str(error), isinstance(error, phenosql.ScriptError))
                yield f"{form} from {source}", outcome
