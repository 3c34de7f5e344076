"""A monitor's report as a page, and as a notebook's display."""

from leastloss.io.write import AnyPath, atomic_write
from leastloss.monitoring.summary import Monitoring
from leastloss.report.html import check_report_name, environment
from leastloss.report.text import monitoring as words
from leastloss.utils import as_html

_MOST_COLUMNS = 9


def write_monitoring(monitoring: Monitoring, path: AnyPath) -> None:
    """Write the result of `Policy.monitor` as one HTML file that opens offline, with charts over time.

    Parameters
    ----------
    monitoring : Monitoring
    path : path
        A name that ends in .html or .htm.

    Examples
    --------
    >>> from pathlib import Path
    >>> loans = pd.read_csv("loans.csv").assign(month=[1, 2] * 500)
    >>> ll.write_monitoring(ll.Policy.load("credit.policy").monitor(loans, "month"), "watch.html")
    >>> "No alarm in the latest period" in Path("watch.html").read_text("utf-8")
    True
    """
    check_report_name(path)
    contents = _render("monitoring_page.html", monitoring).encode(errors="replace")
    with atomic_write(path) as file:
        file.write(contents)


@as_html.register
def _display(monitoring: Monitoring) -> str:
    return _render("monitoring.html", monitoring)


def _render(template: str, monitoring: Monitoring) -> str:
    from leastloss.report.figures import over_time

    periods, (current, ended) = monitoring.periods, words.episodes(monitoring)
    named = {name for each in (*current, *ended) for name in each.alarm.columns}
    greatest = {name: max(each.stability[name].psi for each in periods) for name in periods[-1].stability}
    columns = sorted(greatest, key=lambda name: (name not in named, -greatest[name]))
    context = {"monitoring": monitoring, "current": current, "ended": ended, "greatest": greatest}
    context |= {"drawn": columns[:_MOST_COLUMNS], "others": columns[_MOST_COLUMNS:]}
    return environment().get_template(template).render(context, over_time=over_time, said=words)
