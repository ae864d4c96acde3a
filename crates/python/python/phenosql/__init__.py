"""Temporal studies of health records in SQL."""

from ._native import DataError, Error, ResourceError, ScriptError
from ._result import Result
from ._session import Session, connect

__all__ = ["DataError", "Error", "ResourceError", "Result", "ScriptError", "Session", "connect"]
