"""A session, and the tables that are given to it."""

import sys
from collections.abc import Iterator
from typing import Any

from . import _native
from ._result import Result
from ._values import constant

BATCH_ROWS = 1 << 16


class Session:
    """Tables and views last as long as it does."""

    def __init__(self, *, threads: int | None = None, memory_limit: str | None = None) -> None:
        if threads is not None and not 1 <= threads <= 1024:
            raise ValueError("threads must be from 1 to 1024")
        self._native = _native.Session(threads, memory_limit)

    def register(self, name: str, frame: object) -> None:
        """Copies a pandas, Polars or PyArrow table, or any Arrow stream, into the table `name`, which it replaces."""
        self._native.register(name, _messages(_batches(frame)))

    def sql(self, query: str, /, **params: object) -> Result:
        """Runs the statements of `query`, with each `$name` from `params`, and gives the last one's result."""
        return Result(self._native, self._native.sql(query, {name: constant(own) for name, own in params.items()}))


def connect(*, threads: int | None = None, memory_limit: str | None = None) -> Session:
    """A new session. The options are as `--threads` and `--memory-limit`, such as "2G"."""
    return Session(threads=threads, memory_limit=memory_limit)


def _batches(frame: Any) -> Any:
    import pyarrow as pa

    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(frame, pandas.DataFrame):
        # An index with a name, such as patient_id, is a column. Row numbers are not.
        is_column = any(name is not None and name not in frame.columns for name in frame.index.names)
        frame = pa.Table.from_pandas(frame, preserve_index=is_column).replace_schema_metadata()
    if not hasattr(frame, "__arrow_c_stream__"):
        raise TypeError(f"a {type(frame).__name__} is not a pandas, Polars or PyArrow table, or an Arrow stream")
    batches = pa.RecordBatchReader.from_stream(frame)
    for field in batches.schema:
        if "pandas.period" in f"{field.type} {field.metadata}":
            raise TypeError(f"{field.name} is a Period, which would be read as a bare number; use to_timestamp()")
    return batches


def _messages(batches: Any) -> Iterator[bytes]:
    """The columns, and then some rows at a time, so that a table is never held a third time."""
    import pyarrow as pa

    def message(*rows: Any) -> bytes:
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batches.schema) as writer:
            for batch in rows:
                writer.write_batch(batch)
        return bytes(sink.getvalue())

    yield message()
    for batch in batches:
        # A slice of views or of a dictionary would be written with all of the whole's text.
        shares_text = any(pa.types.is_string_view(own) or pa.types.is_dictionary(own) for own in batch.schema.types)
        step = max(len(batch), 1) if shares_text else BATCH_ROWS
        yield from (message(batch.slice(start, step)) for start in range(0, len(batch), step))
