"""The rows that a statement gave."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from . import _native

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class Result:
    """Held in memory, so it can be converted any number of times. A notebook draws it as a report would."""

    def __init__(self, session: _native.Session, answer: _native.Answer) -> None:
        self._session, self._answer = session, answer

    def to_arrow(self) -> pyarrow.Table:
        import pyarrow as pa

        messages = (self._answer.message(number) for number in range(len(self._answer)))
        return pa.concat_tables(pa.ipc.open_stream(own).read_all() for own in messages)

    def to_pandas(self) -> pandas.DataFrame:
        """Integers and booleans with nulls keep their types, since as floats long ids would be rounded."""
        import pandas as pd
        import pyarrow as pa

        table = self.to_arrow()
        frame = table.to_pandas(date_as_object=False)
        for at, column in enumerate(table.columns):
            if column.null_count and (pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)):
                frame.isetitem(at, column.to_pandas(types_mapper=pd.ArrowDtype))
        return frame

    def to_polars(self) -> polars.DataFrame:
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
