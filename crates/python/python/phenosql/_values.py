"""Encodes the parameters of `Session.sql` for the native module, which makes SQL constants of them."""

import datetime
import math
import os
import sys
from collections.abc import Iterable, Mapping


def encode_parameter(value: object) -> tuple[str, object]:
    """Returns a kind and a payload, which is the value's text or a list's encoded items.

    The kind is "null", "text", "list", "spelled" for a number or boolean that is read as SQL would read its spelling,
    or the name of an Arrow type to cast the text to.
    """
    if _is_missing(value):
        return "null", None
    match value:
        case str() | os.PathLike():
            return "text", os.fspath(value)
        case bool():
            return "spelled", str(value).lower()
        case int() if abs(int(value)) < 2**63:
            return "spelled", str(int(value))
        case float() if math.isfinite(value) and value.as_integer_ratio()[1] > 1 and "e" not in repr(float(value)):
            return "spelled", repr(float(value))
        case float():
            return "Float64", repr(float(value))
        case datetime.datetime():
            zone = "None" if value.tzinfo is None else 'Some("UTC")'
            return f"Timestamp(Microsecond, {zone})", value.isoformat()
        case datetime.date():
            return "Date32", value.isoformat()
        case datetime.timedelta():
            return (
                "Interval(MonthDayNano)",
                f"{value.days} days {value.seconds} seconds {value.microseconds} microseconds",
            )
        case _ if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
            # A NumPy time can give its item as a bare count of nanoseconds.
            if "time" not in type(value).__name__ or not isinstance(value.item(), int):
                return encode_parameter(value.item())
        case Iterable() if not isinstance(value, bytes | Mapping) and not hasattr(value, "columns"):
            return "list", _encode_items(value)
    raise TypeError(
        f"a parameter cannot be this {type(value).__name__}; pass text, a number, a date or a list, or register a table"
    )


def _encode_items(values: Iterable[object]) -> list[tuple[str, object]]:
    """Refuses to mix text with numbers, since SQL would compare them as numbers and take '250.0' for '250.00'."""
    # NaN is how pandas marks a missing value, even among text.
    items = [("null", None) if item == ("Float64", "nan") else item for item in map(encode_parameter, values)]
    if len({kind == "text" for kind, _ in items if kind != "null"}) > 1:
        raise TypeError("a parameter cannot be a list that mixes text with other values")
    return items


def _is_missing(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and (value is pandas.NA or value is pandas.NaT))
