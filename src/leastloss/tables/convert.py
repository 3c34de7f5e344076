"""Converting a column to cells, whether Polars, NumPy, pandas or Python stores it."""

import json
import sys
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from leastloss.tables.cells import Cells, printable

PERIOD = "pandas.period"
"""The name of the extension type in which Arrow and Parquet hold periods."""

_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
_MONTHS_IN = {"Y": 12, "A": 12, "Q": 3, "M": 1}
_UNITS = {"D": "D", "h": "h", "H": "h", "min": "m", "T": "m", "s": "s", "S": "s", "ms": "ms", "us": "us", "ns": "ns"}
"""NumPy's unit for each frequency of pandas that is one, as new and old versions spell it."""
_MOST_WHOLE = 10**38
"""The bound on whole numbers that are kept to the last digit, as Polars' decimals."""


def to_cells(values: Any) -> Cells:
    """Return a series, an array or a sequence as cells, without copying where that can be avoided."""
    if isinstance(values, pl.Series):
        return _from_polars(values.alias(""))  # Polars takes a name such as ^a$ for a pattern
    if isinstance(values, np.ma.MaskedArray):
        return _from_objects(values.tolist())
    if isinstance(values, np.ndarray):
        return _from_array(values)
    if type(values).__module__.partition(".")[0] == "pandas":
        if isinstance(values, series := sys.modules["pandas"].Series):
            return _from_pandas(values)
        if getattr(values, "nlevels", 1) > 1 or getattr(values, "ndim", 1) > 1:
            return Cells(pl.repeat([], len(values), dtype=pl.List(pl.Null), eager=True))
        return _from_pandas(series(values, copy=False))
    return _from_objects(list(values))


def period_starts(ordinals: pl.Series, frequency: str) -> pl.Series | None:
    """Return the start of each period, from its number as pandas counts them and a frequency such as "Q-MAR".

    For a frequency that is not of the calendar or the clock, such as business days, return None.
    """
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    numbers = ordinals.fill_null(0).to_numpy()
    if unit in _MONTHS_IN:  # period 0 is the first of the year that ends in 1970
        starts = (_MONTHS_IN[unit] * numbers + _MONTHS.index(end or "DEC") - 11).astype("M8[M]").astype("M8[D]")
    elif unit == "W":  # week 0 of those that end on a Sunday starts on 1969-12-22
        starts = (7 * numbers + _WEEKDAYS.index(end or "SUN") - 10).astype("M8[D]")
    elif unit in _UNITS:
        starts = numbers.astype(f"M8[{_UNITS[unit]}]").astype("M8[D]" if unit == "D" else "M8[us]")
    else:
        return None
    return pl.Series(starts).set(ordinals.is_null(), None)


def _from_polars(series: pl.Series) -> Cells:
    if not isinstance(dtype := series.dtype, pl.BaseExtension):
        return Cells(series)
    if dtype.ext_name() != PERIOD:
        return _from_polars(series.ext.storage())
    starts = period_starts(series.ext.storage(), json.loads(dtype.ext_metadata() or "{}").get("freq", ""))
    return Cells(pl.Series(series.to_list(), dtype=pl.Object) if starts is None else starts)


def _from_array(array: Any) -> Cells:
    if array.ndim != 1 or array.dtype.kind not in "fiubMm":
        return _from_objects(array.tolist())
    if array.dtype.kind in "Mm":
        return Cells(pl.Series(array.astype(f"{array.dtype.kind}8[us]")))
    if array.dtype.kind == "f" and array.itemsize != 4:
        return Cells(array.astype(np.float64, copy=False))
    return Cells(pl.Series(np.ascontiguousarray(array, dtype=array.dtype.newbyteorder("="))))


def _from_pandas(series: Any) -> Cells:
    """Return a pandas series as cells, without loading Arrow, as Polars' own conversion would."""
    dtype, pandas = series.dtype, sys.modules["pandas"]
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return _from_array(series.to_numpy())
    if isinstance(dtype, pandas.SparseDtype):
        return _from_pandas(series.sparse.to_dense())
    if isinstance(dtype, pandas.PeriodDtype):
        frequency = dtype.name.removeprefix("period[").removesuffix("]")
        if (starts := period_starts(_masked(series.array.asi8, series), frequency)) is not None:
            return Cells(starts)
    if dtype.name == "category":
        codes = pl.Series(series.cat.codes.to_numpy()).cast(pl.Int64).replace(-1, None)
        return Cells(to_cells(dtype.categories).series.gather(codes), declared_category=True)
    if getattr(dtype, "tz", None):
        return Cells(_from_array(series.dt.tz_convert(None).to_numpy()).series.dt.replace_time_zone("UTC"))
    if dtype.kind == "f":
        return Cells(series.to_numpy(dtype=np.float64, na_value=np.nan))
    if dtype.name in ("str", "string") and dtype.storage == "pyarrow":
        return Cells(pl.Series(series.array.__arrow_array__()))
    if isinstance(series.array, pandas.arrays.IntegerArray):
        return Cells(_masked(series.to_numpy(dtype=f"{dtype.kind}8", na_value=0), series))
    return _from_objects(series.astype(object).where(series.notna(), None).tolist())


def _masked(array: Any, series: Any) -> pl.Series:
    """Return an array of integers with null wherever the pandas series is missing."""
    return pl.Series(array).set(pl.Series(series.isna().to_numpy()), None)


def _from_objects(values: list[Any]) -> Cells:
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return Cells(_strings(values))
    if types == {float}:
        return Cells(np.array(values, dtype=np.float64))
    values = [None if is_missing(value) else builtin(value) for value in values]
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(each, complex) or (hasattr(each, "__len__") and not issubclass(each, str)) for each in types):
        return Cells(pl.Series(values, dtype=pl.Object))
    if types in ({bool}, {date}):
        return Cells(pl.Series(values))
    if types == {int} and (largest := max(abs(value or 0) for value in values)) < _MOST_WHOLE:
        return Cells(
            pl.Series(values) if largest < 2**63 else pl.Series(values, dtype=pl.Int128).cast(pl.Decimal(38, 0))
        )
    if types and all(issubclass(each, timedelta) for each in types):
        return _from_array(np.array(values, "m8[us]"))
    if types and all(value is None or (isinstance(value, datetime) and not value.tzinfo) for value in values):
        return _from_array(np.array(values, "M8[us]"))
    # A long id among floats would lose its last digits.
    if types <= {int, float} and all(abs(value) <= 2**53 for value in values if type(value) is int):
        return Cells(np.array(values, dtype=np.float64))
    return _from_mixture(values)


def _from_mixture(values: list[Any]) -> Cells:
    """Return values of mixed types as text. Numbers keep their values too: the float 1.234 is not ambiguous."""
    exact = [float(value) if type(value) in (int, float) else np.nan for value in values]
    return Cells(_strings([None if value is None else to_text(value) for value in values]), exact=np.array(exact))


def to_text(value: object) -> str:
    """Return a Python value as it would stand in a text file: True as true, and 1.0 as 1."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value + 0.0).removesuffix(".0") if isinstance(value, float) else str(value)


def _strings(values: list[str | None]) -> pl.Series:
    try:
        return pl.Series(values, dtype=pl.String)
    except UnicodeEncodeError:  # half of a surrogate pair
        return _strings([value and printable(value) for value in values])


def is_missing(value: object) -> bool:
    """Return whether a Python value stands for a blank cell, as None, NaN and NaT do."""
    if isinstance(value, Real | Decimal | np.datetime64 | np.timedelta64):
        return value.is_nan() if isinstance(value, Decimal) else bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def builtin(value: Any) -> Any:
    """Return a NumPy scalar as Python's own, and any other number as an int or a float, which may be an infinity."""
    if isinstance(value, int | Decimal | Fraction) and not -sys.float_info.max <= value <= sys.float_info.max:
        return np.inf if value > 0 else -np.inf
    if isinstance(value, Decimal | Fraction):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_ | np.datetime64) else value
