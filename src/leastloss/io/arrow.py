"""Converting Arrow's columns to cells, with the types that Polars lacks or misreads."""

import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

import numpy as np
import polars as pl

from leastloss.tables.cells import Cells
from leastloss.tables.convert import PERIOD, period_starts
from leastloss.utils import Message

EXTENSION_NAME = b"ARROW:extension:name"
"""The key under which an Arrow field names a type that is built on a plainer one."""
PARQUET_INTERVAL = "parquet.interval"
"""Our name for Parquet's INTERVAL, of which Arrow gives only the bytes."""

_MOST_DIGITS = 38  # of a Polars decimal
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # from 1970-01-01
_TICKS_A_DAY = {"day": 1, "ms": 86_400_000, "us": 86_400_000_000}


@dataclass(frozen=True, eq=False)
class OpaqueCells(Cells):
    """A stand-in for a column that cannot be read. Like a column of bytes, it is refused only when it is used."""

    type_name: str = ""

    @staticmethod
    def of(type_name: object, count: int) -> "OpaqueCells":
        return OpaqueCells(
            pl.repeat(b"", count, dtype=pl.Binary, eager=True),
            type_name=type_name if isinstance(type_name, Message) else str(type_name),
        )


def arrow_cells(values: Any) -> Cells:
    """Return an Arrow array as cells; or a table of one column, whose field may name a type unknown to Arrow."""
    import pyarrow as pa

    metadata = None
    if isinstance(values, pa.Table | pa.RecordBatch):
        if values.num_columns != 1:
            return OpaqueCells.of("table", len(values))
        values, metadata = values.column(0), values.field(0).metadata
    return _from_column(values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values]), metadata)


def _from_column(column: Any, metadata: dict[bytes, bytes] | None = None) -> Cells:
    """Return a chunked array as cells, given its field's metadata."""
    import pyarrow as pa

    kind, metadata = column.type, metadata or {}
    extension, parameters = metadata.get(EXTENSION_NAME, b"").decode(), metadata.get(b"ARROW:extension:metadata")
    if isinstance(kind, pa.BaseExtensionType):
        extension, parameters = kind.extension_name, getattr(kind, "__arrow_ext_serialize__", bytes)()
        column = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
    if extension == PERIOD:
        starts = period_starts(pl.Series(column), json.loads(parameters or "{}").get("freq", ""))
        return OpaqueCells.of(extension, len(column)) if starts is None else Cells(starts)
    if extension == "arrow.uuid":
        return Cells(pl.Series([each and str(UUID(bytes=each)) for each in column.to_pylist()], dtype=pl.String))
    if extension == "arrow.bool8":
        return Cells(pl.Series(column) != 0)
    if extension == PARQUET_INTERVAL:
        return _from_intervals(column, lambda packed: np.frombuffer(packed, "<i4").astype(np.int64) * [1, 1, 10**6])
    cells = _from_plain_arrow(column)
    return OpaqueCells.of(extension or kind, len(column)) if cells is None else cells


def _from_plain_arrow(column: Any) -> Cells | None:
    """Return a chunked array of one of Arrow's own types as cells, or None if it does not hold single values."""
    import pyarrow as pa

    kind = column.type
    if pa.types.is_dictionary(kind) and not pa.types.is_string(kind.value_type):
        parts = [chunk.dictionary.take(chunk.indices) for chunk in column.chunks]
        return replace(_from_column(pa.chunked_array(parts, kind.value_type)), declared_category=True)
    if pa.types.is_run_end_encoded(kind):
        from pyarrow.compute import run_end_decode

        return _from_column(run_end_decode(column))
    if pa.types.is_nested(kind):
        return None
    if pa.types.is_interval(kind):
        return _from_intervals(column, tuple)
    if pa.types.is_decimal(kind) and (kind.bit_width > 128 or not 0 <= kind.scale <= kind.precision):
        texts = pl.Series(column.cast(pa.string()))
        if kind.scale == 0 or 0 < kind.scale <= kind.precision <= _MOST_DIGITS:
            with suppress(pl.exceptions.InvalidOperationError):
                return Cells(texts.cast(pl.Decimal(_MOST_DIGITS, kind.scale)))
        return Cells(texts.cast(pl.Float64))
    if pa.types.is_timestamp(kind) and kind.tz:
        moments = _finite(pl.Series(column.cast(pa.timestamp(kind.unit, "UTC"))))
        with suppress(pl.exceptions.ComputeError):  # Polars has no zone such as +05:30
            moments = moments.dt.convert_time_zone(kind.tz)
        return Cells(moments)
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Cells(_finite(pl.Series(column)))
    try:
        column.validate(full=True)  # Polars takes it on trust that text is UTF-8
    except pa.ArrowInvalid:
        return OpaqueCells.of(Message("invalid {type}", type=kind), len(column))
    cells = Cells(pl.Series(column))
    return cells if cells.is_flat else None


def _finite(moments: pl.Series) -> pl.Series:
    """Return dates or moments with DuckDB's infinities, the extreme integers, as 9999-12-31 and 0001-01-01."""
    counts, per_day = moments.to_physical(), _TICKS_A_DAY.get(getattr(moments.dtype, "time_unit", "day"))
    if per_day is None:
        return moments
    infinity = 2**31 - 1 if moments.dtype == pl.Date else 2**63 - 1
    if not ((counts == infinity) | (counts <= -infinity)).any():
        return moments
    ends = {infinity: _LAST_DAY * per_day} | dict.fromkeys((-infinity, -infinity - 1), _FIRST_DAY * per_day)
    return counts.replace(ends).cast(moments.dtype)


def _from_intervals(column: Any, parts: Callable[[Any], Any]) -> Cells:
    """Return intervals as durations, unless one has months, whose length varies.

    `parts` gives an interval's months, days and nanoseconds.
    """
    rows = [(0, None, None) if each is None else tuple(map(int, parts(each))) for each in column.to_pylist()]
    months, days, nanoseconds = pl.DataFrame(rows, schema=dict.fromkeys("mdn", pl.Int64), orient="row")
    if (months != 0).any():
        return OpaqueCells.of(Message("interval of months"), len(column))
    return Cells((days * _TICKS_A_DAY["us"] + nanoseconds // 1000).cast(pl.Duration("us")).alias(""))
