"""The files in a folder of tables, such as the parts that Spark and DuckDB write."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from leastloss.tables.cells import printable, tidy
from leastloss.utils import InputError, Message, complaint

PartitionValues = dict[str, str | None]
"""The columns that a file gets from the key=value folders that it is in."""

_TABLE_NAME = re.compile(
    r"part-.*|\d+_\d+|.*\.(?:csv|tsv|parquet|pq|jsonl|ndjson|json|xlsx|xlsm|xls|ods|mbox)(?:\.\w+)?", re.IGNORECASE
)
_SPARE_COPY = (".bak", ".tmp", ".old", ".orig", ".crc")
_BLANK_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# Such a folder keeps files of rows that have been deleted or changed since.
_LOGS = ("_delta_log", ".hoodie")


def table_files(source: str) -> tuple[dict[str, PartitionValues], tuple[str, ...]]:
    """Return the paths of a folder's tables in order of name, each with its partitions, and a note on other files."""
    paths = dict(_walk(Path(source), {}))
    if (log := Path(source, "_spark_metadata")).is_dir():
        committed = _committed(log)
        paths = {path: columns for path, columns in paths.items() if columns is None or path.name in committed}
    if not (files := {str(path): columns for path, columns in paths.items() if columns is not None}):
        raise InputError(
            "malformed_file", "{source} is a folder, but holds no tables and no mail. Name the files in it."
        ).format(source=source)
    others = [path.relative_to(source) for path, columns in paths.items() if columns is None]
    note = Message(
        "{source}: passed over {names:list}, as only tables and folders named key=value are read.",
        source=source,
        names=others,
    )
    return files, (note,) if others else ()


def entries(folder: Path) -> list[Path]:
    """Return what a folder holds, hidden things aside."""
    try:
        return [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError as error:
        raise InputError("unreadable_file", "{folder} cannot be read: {reason}. Check its permissions.").format(
            folder=folder, reason=complaint(error)
        ) from None


def _walk(folder: Path, columns: PartitionValues) -> Iterator[tuple[Path, PartitionValues | None]]:
    """Yield each table under the folder with its partition values, and each entry to be noted with None."""
    inside = sorted(entries(folder), key=_in_counting_order)
    if any((folder / log).is_dir() for log in _LOGS):
        raise InputError(
            "malformed_file", "{folder} is a Delta or Hudi table, whose files include old rows. Export it as Parquet."
        ).format(folder=folder)
    for entry in inside:
        name, is_partition, value = (printable(unquote(each)) for each in entry.name.partition("="))
        if is_partition and tidy(name) and tidy(name) not in columns and entry.is_dir():
            yield from _walk(entry, columns | {tidy(name): None if value in ("", _BLANK_PARTITION) else value})
        elif entry.name.startswith(("_", "~$")):  # a job's markers, and a spreadsheet's lock
            continue
        elif not _TABLE_NAME.fullmatch(entry.name) or entry.name.endswith(_SPARE_COPY) or not entry.is_file():
            yield entry, None
        elif entry.stat().st_size:  # Spark writes an empty file for a part with no rows
            yield entry, columns


def _committed(log: Path) -> set[str]:
    """Return the names of the parts that a Spark stream has committed. A task that fails leaves others behind.

    The log has a file for each batch, with a line of JSON for each part. A compacted one replaces all before it.
    """
    names: dict[str, bool] = {}
    batches = (entry for entry in entries(log) if re.fullmatch(r"\d+(?:\.compact)?", entry.name))
    for batch in sorted(batches, key=_in_counting_order):
        names = {} if batch.suffix else names
        try:
            version, *lines = batch.read_bytes().splitlines()
            parts = {"v1": map(json.loads, lines)}[version.decode()]
            names |= {unquote(part["path"]).rpartition("/")[2]: part["action"] == "add" for part in parts}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            raise InputError(
                "malformed_file",
                "{batch} should list the parts that Spark committed, but cannot be read. "
                "Read the folder with Spark, and save it again.",
            ).format(batch=batch) from None
    return {name for name, is_added in names.items() if is_added}


def _in_counting_order(entry: Path) -> tuple[str, str]:
    """Return a sort key under which data_2 comes before data_10."""
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), entry.name), entry.name
