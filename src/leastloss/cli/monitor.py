"""The command that watches a policy in use: `monitor`."""

from typing import Annotated

from typer import Exit, Option

from leastloss.api import Policy
from leastloss.cli.console import print_summary
from leastloss.cli.fit import Report
from leastloss.cli.options import Data, Json, PolicyFile, paths, sources
from leastloss.io.write import check_output
from leastloss.report.html import check_report_name
from leastloss.tables import Reading

ALARM = 4


def monitor(
    policy: PolicyFile,
    data: Data,
    reading: Reading,
    by: Annotated[
        str | None, Option(metavar="COLUMN", help="The dates or periods. By default, the problem's time, or a log's.")
    ] = None,
    period: Annotated[
        str | None, Option(metavar="NAME", help="day, week, month, quarter or year. By default, month.")
    ] = None,
    outcomes: Annotated[
        list[str] | None, Option(metavar="FILE", help="States that came later, by id. May be repeated.")
    ] = None,
    wait: Annotated[
        float | None, Option(metavar="N", help="How many days an outcome takes; or periods, if --by is no date.")
    ] = None,
    accept_shift: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Raise no alarm for this column's values. May be repeated.")
    ] = None,
    report: Report = None,
    json: Json = False,
) -> None:
    """Watch a policy's cases and outcomes, period by period."""
    from leastloss.report.monitoring import write_monitoring
    from leastloss.report.text.monitoring import monitoring_text

    if report is not None:
        check_output(report, [policy, *paths(data), *paths(outcomes or [])])
        check_report_name(report)
    summary = Policy.load(policy).monitor(
        sources(data),
        by,
        period=period,
        outcomes=sources(outcomes) if outcomes else None,
        wait=wait,
        reading=reading,
        accept_shift=accept_shift or (),
    )
    if report is not None:
        write_monitoring(summary, report)
    print_summary(summary, json, monitoring_text)
    if summary.alarms:
        raise Exit(ALARM)
