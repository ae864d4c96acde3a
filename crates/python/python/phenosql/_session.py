"""A session, and the tables that are given to it."""

import sys
from typing import Any

from . import _native
from ._result import Result
from ._values import encode_parameter


class Session:
    """A session runs SQL. Its tables and views last as long as it does."""

    def __init__(self, *, threads: int | None = None, memory_limit: str | None = None) -> None:
        if threads is not None and not 1 <= threads <= 1024:
            raise ValueError("threads must be from 1 to 1024")
        self._native = _native.Session(threads, memory_limit)

    def register(self, name: str, frame: object) -> None:
        """Copies a pandas, Polars or PyArrow table, or any Arrow stream, into the table `name`, which it replaces."""
        self._native.register(name, _arrow_stream(frame))

    def sql(self, query: str, /, **params: object) -> Result:
        """Runs the statements of `query`, with each `$name` from `params`, and returns the last one's result."""
        parameters = {name: encode_parameter(value) for name, value in params.items()}
        return Result(self._native, self._native.sql(query, parameters))


def connect(*, threads: int | None = None, memory_limit: str | None = None) -> Session:
    """Returns a new session. The options mean the same as `--threads` and `--memory-limit`, such as "2G"."""
    return Session(threads=threads, memory_limit=memory_limit)


def _arrow_stream(frame: Any) -> Any:
    """Returns a PyArrow reader of the rows of `frame`."""
    import pyarrow as pa

    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        # An index with a name, such as patient_id, is a column. Row numbers are not.
        has_named_index = any(name is not None and name not in frame.columns for name in frame.index.names)
        frame = pa.Table.from_pandas(frame, preserve_index=has_named_index).replace_schema_metadata()
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(f"a {type(frame).__name__} is not a pandas, Polars or PyArrow table, or an Arrow stream")
    reader = pa.RecordBatchReader.from_stream(frame)
    for field in reader.schema:
        if "pandas.period" in f"{field.type} {field.metadata}":
            raise TypeError(f"{field.name} is a Period, which would be read as a bare number; use to_timestamp()")
    return reader
