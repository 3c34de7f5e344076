"""Parquet files, a block of rows at a time."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import polars as pl
from polars.io.plugins import register_io_source

from leastloss.tables.cells import common_type, converted


def write_parquet(frames: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """A column has one type in the file, which only the last frame settles. So frames wait in a temporary file."""
    frames = iter(frames)
    if len(first := list(islice(frames, 2))) == 1:
        first[0].write_parquet(buffer := io.BytesIO())
        file.write(buffer.getbuffer())
        return
    with TemporaryFile() as spool:
        sizes, types = [], []
        for frame in chain((first.pop(0) for _ in range(2)), frames):
            sizes.append(spool.write(frame.write_ipc(None, compression="lz4").getbuffer()))
            types.append([(series.dtype, series.null_count() < len(series)) for series in frame])
        schema = dict(zip(frame.columns, map(common_type, zip(*types, strict=True)), strict=True))

        def stored(*_: Any) -> Iterator[pl.DataFrame]:
            spool.seek(0)
            for size in sizes:
                columns = zip(pl.read_ipc(spool.read(size)), schema.items(), strict=True)
                yield pl.DataFrame({name: converted(series, dtype) for series, (name, dtype) in columns})

        register_io_source(stored, schema=schema).sink_parquet(file)
