"""The commands that take labelled rows: `init`, `fit`, `evaluate` and `compare`."""

import os
from contextlib import ExitStack
from typing import Annotated

from typer import Exit, Option

from leastloss.api import Policy, Problem
from leastloss.cli.console import NOT_SAVED, SOME_ROWS_UNDECIDED, echo, echo_notes, print_summary
from leastloss.cli.options import AcceptShift, Data, Json, PolicyFile, ProblemFile, output_option, paths, sources
from leastloss.io.write import atomic_write, check_output
from leastloss.report.html import check_report_name, page, write_report
from leastloss.report.text.evaluation import evaluation_text
from leastloss.tables import Reading
from leastloss.utils import InputError

Report = Annotated[str | None, Option(metavar="FILE.html", help="Also write the report as a web page.")]
By = Annotated[str | None, Option(metavar="COLUMN", help="Also give the figures for each segment of this column.")]
Period = Annotated[
    str | None,
    Option(metavar="day|week|month|quarter|year", help="How to part the dates of --by. By default, by month."),
]


def init(
    data: Data,
    state: Annotated[str, Option(metavar="COLUMN", help="The column that holds the truth.")],
    reading: Reading,
    number: Annotated[
        bool | None,
        Option("--number/--classes", help="What the state is. By default, a number if it has over 20 numeric values."),
    ] = None,
) -> None:
    """Print a commented problem file for a table."""
    from leastloss.report.text.problem_file import problem_file_text
    from leastloss.training.draft import profile_data

    profile = profile_data(sources(data), state, reading, number)
    echo(problem_file_text(profile))
    echo_notes(profile.notes)


def fit(
    problem: ProblemFile,
    data: Data,
    reading: Reading,
    output: Annotated[str | None, output_option("POLICY", "Where to save the policy.")] = None,
    report: Report = None,
    by: By = None,
    period: Period = None,
    json: Json = False,
) -> None:
    """Learn a policy and report its held-out loss."""
    if output is not None:
        check_output(output, [problem, *paths(data)])
    if report is not None:
        _check_report(report, [problem, *paths(data)], output)
    policy = Problem.load(problem).fit(sources(data), reading=reading, by=by, period=period)
    with ExitStack() as unfinished:
        # The report takes its place last, so that if either file cannot be written, neither is.
        if report is not None:
            contents = page(policy, data=paths(data))
            unfinished.enter_context(atomic_write(report)).write(contents)
        if output is not None:
            policy.save(output)
    assert policy.evaluation is not None
    print_summary(policy.evaluation, json, evaluation_text)
    if output is None:
        echo_notes([NOT_SAVED])


def evaluate(
    policy: PolicyFile,
    data: Data,
    reading: Reading,
    report: Report = None,
    by: By = None,
    period: Period = None,
    against: Annotated[
        str | None, Option(metavar="OLD.policy", help="Also compare with this policy, the champion, on the same rows.")
    ] = None,
    accept_shift: AcceptShift = None,
    json: Json = False,
) -> None:
    """Report a policy's loss on new labelled rows."""
    if report is not None:
        _check_report(report, [policy, *filter(None, [against]), *paths(data)])
    loaded = Policy.load(policy)
    summary = loaded.evaluate(
        sources(data), reading=reading, accept_shift=accept_shift or (), by=by, period=period, against=against
    )
    if report is not None:
        write_report(loaded, report, summary, paths(data))
    print_summary(summary, json, evaluation_text)
    if summary.undecided:
        raise Exit(SOME_ROWS_UNDECIDED)


def compare(problem: ProblemFile, data: Data, reading: Reading, json: Json = False) -> None:
    """Compare the models' held-out losses."""
    from leastloss.report.text.comparison import comparison_text

    summary = Problem.load(problem).compare(sources(data), reading=reading)
    print_summary(summary, json, comparison_text)


def _check_report(path: str, inputs: list[str], output: str | None = None) -> None:
    """Refuse a path for the report that cannot be written, is no web page, or is also an input's or the policy's."""
    check_output(path, inputs)
    check_report_name(path)
    if output is not None and os.path.realpath(path) == os.path.realpath(output):
        raise InputError(
            "conflict", "{path} is named for both the policy and the report. Choose another name for one."
        ).format(path=path)
