"""The commands that take labelled rows."""

from typing import Annotated

import typer

from leastloss.cli.console import SOME_ROWS_UNDECIDED, note, say
from leastloss.cli.options import Data, Dates, Decimal, Encoding, Json, PolicyFile, ProblemFile, paths, sources
from leastloss.policy.evaluation import Evaluation
from leastloss.policy.policy import Policy
from leastloss.policy.problem import Problem
from leastloss.policy.survey import survey
from leastloss.report.comparison import comparison_text
from leastloss.report.evaluation import evaluation_text
from leastloss.report.layout import as_json
from leastloss.report.template import template
from leastloss.tables.table import Reading
from leastloss.tables.writing import check_output


def init(
    data: Data,
    state: Annotated[str, typer.Option(metavar="COLUMN", help="The column that holds the truth.")],
    encoding: Encoding = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Print a commented problem file for a table."""
    found = survey(sources(data), state, Reading(encoding, decimal, dates))
    say(template(found))
    note(found.notes)


def fit(
    problem: ProblemFile,
    data: Data,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="POLICY", help="Where to save the policy.")
    ] = None,
    json: Json = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Learn a policy and report its held-out loss."""
    if output is not None:
        check_output(output, [problem, *paths(data)])
    policy = Problem.load(problem).fit(sources(data), reading=Reading(encoding, decimal, dates))
    if output is not None:
        policy.save(output)
    assert policy.evaluation is not None
    _report(policy.evaluation, json)
    if output is None:
        note(["The policy was not saved. To keep it, add -o FILE."])


def evaluate(
    policy: PolicyFile,
    data: Data,
    json: Json = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Report a policy's loss on new labelled rows."""
    summary = Policy.load(policy).evaluate(sources(data), reading=Reading(encoding, decimal, dates))
    _report(summary, json)
    if summary.undecided:
        raise typer.Exit(SOME_ROWS_UNDECIDED)


def compare(
    problem: ProblemFile,
    data: Data,
    json: Json = False,
    encoding: Encoding = None,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Compare the models' held-out losses."""
    summary = Problem.load(problem).compare(sources(data), reading=Reading(encoding, decimal, dates))
    say(as_json(summary) if json else comparison_text(summary))
    note(summary.notes)


def _report(summary: Evaluation, json: bool) -> None:
    say(as_json(summary) if json else evaluation_text(summary))
    note(summary.notes)
