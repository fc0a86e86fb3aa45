"""Data frames and their columns, from pandas, polars or Arrow."""

from typing import Any

import narwhals.stable.v2 as nw


def is_frame(value: Any) -> bool:
    return nw.dependencies.is_into_dataframe(value)


def is_column(value: Any) -> bool:
    return nw.dependencies.is_into_series(value)


def column_names(frame: Any) -> list[Any]:
    """pandas lets them repeat, and narwhals refuses such a frame."""
    is_pandas = nw.dependencies.is_pandas_dataframe(frame)
    return list((frame if is_pandas else nw.from_native(frame, eager_only=True)).columns)


def is_factor(value: Any) -> bool:
    if not is_column(value):
        return getattr(getattr(value, "dtype", None), "name", "") == "category"  # A bare array.
    return nw.from_native(value, series_only=True).dtype in (nw.Categorical, nw.Enum)
