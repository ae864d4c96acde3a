"""The rows that a statement returned."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class Result:
    """A result is held in memory, so it can be read any number of times. A notebook draws it as a report would."""

    def __init__(self, session: _native.Session, answer: _native.Answer) -> None:
        self._session = session
        self._answer = answer

    def to_arrow(self) -> pyarrow.Table:
        """Returns a PyArrow table. Its numbers and times share the result's memory."""
        import pyarrow as pa

        return pa.RecordBatchReader.from_stream(self._answer.stream()).read_all()

    def to_pandas(self) -> pandas.DataFrame:
        """Returns a pandas frame. Integers and booleans with nulls keep their types, since floats round long ids."""
        import pandas as pd
        import pyarrow as pa

        table = self.to_arrow()
        frame = table.to_pandas(date_as_object=False)
        for position, column in enumerate(table.columns):
            if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
                frame.isetitem(position, column.to_pandas(types_mapper=pd.ArrowDtype))
        return frame

    def to_polars(self) -> polars.DataFrame:
        """Returns a Polars frame."""
        import polars as pl

        return pl.DataFrame(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: object = None) -> Any:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def __len__(self) -> int:
        return self._answer.rows()

    def __repr__(self) -> str:
        return self._answer.text()

    def _repr_html_(self) -> str:
        return self._session.html(self._answer)
