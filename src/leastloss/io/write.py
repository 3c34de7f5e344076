"""Writing files so that a failure leaves no half-written one, and tables so that they open safely."""

import gzip
import io
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import polars as pl

from leastloss.io.parquet import write_parquet
from leastloss.tables.cells import as_text
from leastloss.utils import InputError, complaint, is_failed_write

AnyPath = str | os.PathLike[str]

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_BLOCK_ROWS = 100_000
_FORMULA = r"^[=+\-@\t\r]"
_NUMBER = r"^[-+]?(?:[0-9][0-9,]*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?%?$"
_CONTROL_CHARACTER = r"[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]"


@contextmanager
def atomic_write(path: AnyPath) -> Iterator[BinaryIO]:
    """Yield a file that takes the path's place once it is complete. Until then any earlier file is whole."""
    unrelated = None
    try:
        with Path(path).open("ab") if _is_stream(Path(path)) else _renaming(Path(os.path.realpath(path))) as file:
            try:
                yield file
            except OSError as error:
                unrelated = None if is_failed_write(error) else error
                raise
    except OSError as error:
        if error is unrelated or isinstance(error, BrokenPipeError):
            raise
        raise InputError(
            "unwritable",
            "{path} cannot be written: {reason}. "
            "Check the folder, its permissions and its free space, or choose another path.",
        ).format(path=path, reason=complaint(error)) from None


def check_output(path: AnyPath, inputs: Iterable[AnyPath]) -> None:
    """Refuse a path that cannot or must not be written, before any work is spent on its contents."""
    if os.fspath(path) == "-":
        return
    target = Path(os.path.realpath(path))
    try:
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise InputError("unwritable", "{path} is a folder. Name a file in it.").format(path=path)
        if not target.parent.is_dir():
            raise InputError(
                "unwritable", "{path} cannot be written: its folder does not exist. Create the folder first."
            ).format(path=path)
        for source in inputs:
            read = Path("/dev/stdin" if os.fspath(source) == "-" else source)  # the shell may have opened a file there
            if target.is_file() and read.exists() and target.samefile(read):
                raise InputError("conflict", "{path} would overwrite the input {source}. Choose another name.").format(
                    path=path, source=source
                )
            if os.fspath(source) != "-" and Path(source).is_dir() and any(map(Path(source).samefile, target.parents)):
                raise InputError(
                    "conflict", "{path} is inside the input {source}, and would be read with it. Choose another folder."
                ).format(path=path, source=source)
    except OSError as error:
        raise InputError("unwritable", "{path} cannot be written: {reason}. Choose another path.").format(
            path=path, reason=complaint(error)
        ) from None


def write_table(frame: pl.DataFrame, path: AnyPath | None) -> None:
    """Write one frame in the format that the path's suffix names. None or "-" means CSV on standard output."""
    write_tables([frame], path)


def write_tables(frames: Iterable[pl.DataFrame], path: AnyPath | None) -> None:
    """Write one or more frames with the same columns as one table, holding one at a time.

    The suffix names the format. None or "-" means CSV on standard output.
    """
    if path is None or os.fspath(path) == "-":
        _print(frames)
        return
    suffix, zipped = table_format(path)
    with atomic_write(path) as file:
        if suffix == ".parquet":
            write_parquet(frames, file)
        elif zipped:
            with gzip.GzipFile(filename="", mode="wb", compresslevel=6, fileobj=file, mtime=0) as archive:
                archive.writelines(csv_bytes(frames, _SEPARATORS[suffix]))
        else:
            file.writelines(csv_bytes(frames, _SEPARATORS[suffix]))


def table_format(path: AnyPath) -> tuple[str, bool]:
    """Return the suffix that decides a table's format, and whether it is gzipped. A path without one is CSV."""
    name = Path(path).name.lower()
    suffix, zipped = Path(name.removesuffix(".gz")).suffix or ".csv", name.endswith(".gz")
    if suffix not in _SEPARATORS and (suffix != ".parquet" or zipped):
        raise InputError(
            "bad_value",
            "{path}: a table cannot be written as {suffix!r}. "
            "End the name in .csv, .tsv, .csv.gz, .tsv.gz or .parquet.",
        ).format(path=path, suffix=suffix + ".gz" * zipped)
    return suffix, zipped


def is_atomic(path: AnyPath | None) -> bool:
    """Return whether a failure leaves nothing written at this path, as it does unless that is a pipe or a device."""
    return path is not None and os.fspath(path) != "-" and not _is_stream(Path(path))


def _is_stream(path: Path) -> bool:
    """Return whether the path is a pipe, a device or a descriptor, and so must be written in place."""
    # /dev/stdout may lead to a regular file that the shell holds open, which a rename would orphan.
    is_descriptor = str(path) in ("/dev/stdout", "/dev/stderr") or str(path.parent) == "/dev/fd"
    return is_descriptor or (path.exists() and not path.is_file())


@contextmanager
def _renaming(target: Path) -> Iterator[BinaryIO]:
    """Yield a temporary file beside the target, and rename it to the target if no error is raised."""
    temporary = target.with_name(f".leastloss-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
        # Until the folder is on the disk too, a power cut could bring the old file back. Not every system can do that.
        with suppress(OSError):
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
    finally:
        temporary.unlink(missing_ok=True)


def _print(frames: Iterable[pl.DataFrame]) -> None:
    sys.stdout.flush()
    for block in csv_bytes(frames, ",", sys.stdout.isatty()):
        # A notebook's standard output takes only text.
        if hasattr(sys.stdout, "buffer"):
            sys.stdout.buffer.write(block)
        else:
            sys.stdout.write(block.decode())
    sys.stdout.flush()


def csv_bytes(frames: Iterable[pl.DataFrame], separator: str, for_terminal: bool = False) -> Iterator[bytes]:
    """Yield the frames as delimited text, some rows at a time.

    Python then does the writing, so that a closed pipe or a full disk raises its usual error.
    """
    for index, frame in enumerate(frames):
        header = [] if index else [pl.DataFrame([frame.columns], orient="row")]
        for block in (*header, *frame.iter_slices(_BLOCK_ROWS)):
            safe = pl.DataFrame({str(i): _escaped(series.alias(""), for_terminal) for i, series in enumerate(block)})
            safe.write_csv(buffer := io.BytesIO(), separator=separator, include_header=False)
            yield buffer.getvalue()


def _escaped(series: pl.Series, for_terminal: bool) -> pl.Series:
    """Return a column whose text a spreadsheet will not run as a formula, nor a terminal as a command."""
    if series.dtype == pl.Duration:
        series = as_text(series)
    if series.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return series
    text = series.cast(pl.String)
    # Comparing is quicker than matching, and only text in these ranges can be empty or start a formula.
    if ((text < "0") | ((text >= "=") & (text < "A"))).any():
        is_formula = (text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).fill_null(False)
        text = ("'" + text).zip_with(is_formula, text.replace("", None))
    return text.str.replace_all(_CONTROL_CHARACTER, "\ufffd") if for_terminal else text
