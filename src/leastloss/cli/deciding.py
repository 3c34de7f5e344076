"""The commands that put a policy to use."""

from typing import Annotated

import typer

from leastloss.cli.console import SOME_ROWS_UNDECIDED, note
from leastloss.cli.options import Data, Dates, Decimal, Encoding, PolicyFile, paths, sources
from leastloss.errors import counted
from leastloss.policy.policy import Policy
from leastloss.tables.table import Reading
from leastloss.tables.writing import check_output, table_format, write_table


def decide(
    policy: PolicyFile,
    data: Data,
    output: Annotated[
        str | None,
        typer.Option("--output", "-o", metavar="OUT", help="A .csv, .tsv or .parquet file; else standard output."),
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy this column to the output. May be repeated.")
    ] = None,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Write a decision for each row of a table."""
    if output is not None:
        check_output(output, [policy, *paths(data)])
        table_format(output)
    loaded = Policy.load(policy)
    table = loaded.read(sources(data), Reading(encoding, decimal, dates))
    decisions = loaded.decide(table, keep=keep or ())
    write_table(decisions, output)
    note(table.notes)
    undecided = decisions["action"].is_null()
    if remarks := (decisions["note"].is_not_null() & ~undecided).sum():
        note([f"{counted(remarks, 'decided row')} had something unusual; see the note column."])
    if undecided.any():
        row = undecided.arg_max()
        first = f"{table.place(row)}: {decisions['note'][row]}"
        note([f"No action for {counted(undecided.sum(), 'row')}. The first is {first}."])
        raise typer.Exit(SOME_ROWS_UNDECIDED)
