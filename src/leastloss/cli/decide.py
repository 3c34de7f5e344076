"""The commands that put a policy to use: `decide` and `export`."""

import sys
from typing import Annotated

from typer import Exit, Option

from leastloss.api import Policy
from leastloss.cli.console import SOME_ROWS_UNDECIDED, echo, echo_err, echo_notes
from leastloss.cli.options import AcceptShift, Data, Json, Keep, PolicyFile, output_option, sources
from leastloss.io.write import check_output
from leastloss.policy.score import ScoreScale, scale_in_words
from leastloss.report.formatting import as_json, escape_controls, paragraph
from leastloss.report.text.batch import batch_text
from leastloss.tables import Reading
from leastloss.utils import InputError, Message, joined

Reasons = Annotated[int, Option(metavar="N", help="Add each row's N strongest reasons.")]
Points = Annotated[float | None, Option(metavar="N", help="The score at the odds of --odds; 600 by default.")]
Odds = Annotated[float | None, Option(metavar="N", help="Those odds, to 1 against the rarer state; 50 by default.")]
Pdo = Annotated[float | None, Option(metavar="N", help="The points that double the odds; 20 by default.")]

_NO_TRIM = Message(
    "The query reviews each case that gains more than the price. Unlike decide, it does not trim to the capacity."
)
_NO_ID = Message(
    "The problem has no id, and a database need not keep rows in order. To tell them apart, add --keep COLUMN."
)


def decide(
    policy: PolicyFile,
    data: Data,
    reading: Reading,
    output: Annotated[str | None, output_option("OUT", "A .csv, .tsv or .parquet file; else standard output.")] = None,
    keep: Keep = None,
    reasons: Reasons = 0,
    intervals: Annotated[bool, Option("--intervals", help="Add the 95% interval of each chance.")] = False,
    score: Annotated[bool, Option("--score", help="Add the odds against the rarer state, as points.")] = False,
    points: Points = None,
    odds: Odds = None,
    pdo: Pdo = None,
    accept_shift: AcceptShift = None,
    json: Json = False,
) -> None:
    """Write a decision for each row of a table."""
    scale = _scale(score, "--score", points=points, odds=odds, pdo=pdo)
    if output is not None:
        check_output(output, [policy])
    loaded = Policy.load(policy)
    summary = loaded.write_decisions(
        sources(data),
        output,
        keep=keep or (),
        reasons=reasons,
        intervals=intervals,
        score=scale or False,
        reading=reading,
        accept_shift=accept_shift or (),
    )
    text = as_json(summary) if json else batch_text(summary)
    if output in (None, "-", "/dev/stdout"):
        for line in text.splitlines():
            echo_err(line)
    else:
        echo(text)
    echo_notes([*summary.notes, *([scale_in_words(loaded, scale)] if scale else [])])
    if summary.undecided:
        raise Exit(SOME_ROWS_UNDECIDED)


def export(
    policy: PolicyFile,
    sql: Annotated[str | None, Option(metavar="DIALECT", help="duckdb, postgres, spark or sqlite.")] = None,
    table: Annotated[str | None, Option(metavar="NAME", help="The table or view to decide, or SCHEMA.NAME.")] = None,
    keep: Keep = None,
    reasons: Reasons = 0,
    card: Annotated[str | None, Option(metavar="FILE.csv", help="Write the scorecard as a table of points.")] = None,
    points: Points = None,
    odds: Odds = None,
    pdo: Pdo = None,
) -> None:
    """Print the whole decision as one SELECT, or write it as a card of points."""
    scale = _scale(card is not None, "--card", points=points, odds=odds, pdo=pdo)
    if card is not None and scale:
        for option, value in {"--sql": sql, "--table": table, "--keep": keep, "--reasons": reasons}.items():
            if value:
                raise InputError("conflict", "{option} is for SQL, and not for --card. Export one at a time.").format(
                    option=option
                )
        _export_card(policy, card, scale)
    elif sql is None or table is None:
        raise InputError("missing", "Say what to export: --sql DIALECT with --table NAME, or --card FILE.csv.")
    else:
        _export_sql(Policy.load(policy), sql, table, keep or [], reasons)


def _export_sql(policy: Policy, dialect: str, table: str, keep: list[str], reasons: int) -> None:
    from leastloss.export.sql.select import to_sql

    query = to_sql(policy, dialect, table, keep, reasons)
    # A column's name has no escapes in SQL, so it may hold what a terminal would obey.
    echo("\n".join(map(escape_controls, query.split("\n"))) if sys.stdout.isatty() else query)
    echo_notes([_NO_TRIM] * (policy.problem.capacity is not None) + [_NO_ID] * (not policy.problem.id and not keep))


def _export_card(source: str, path: str, scale: ScoreScale) -> None:
    from leastloss.export.card.write import write_card

    check_output(path, [source])
    notes = write_card(policy := Policy.load(source), path, scale)
    written = Message("The card of version {version} is in {path}.", version=policy.version, path=path)
    echo("\n".join(paragraph(joined([written, scale_in_words(policy, scale)]), "")))
    echo_notes(notes)


def _scale(is_wanted: bool, option: str, **settings: float | None) -> ScoreScale | None:
    """Return the scale of these settings if an option asks for a score, and refuse any that would have no effect."""
    given = {name: value for name, value in settings.items() if value is not None}
    if given and not is_wanted:
        raise InputError("conflict", "--{name} sets the scale of a score. Add {option}, or leave it out.").format(
            name=next(iter(given)), option=option
        )
    return ScoreScale(**given) if is_wanted else None
