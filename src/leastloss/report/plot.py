"""The public `plot`, which loads Matplotlib only when it is called."""

from collections.abc import Sequence

from leastloss.api import Policy
from leastloss.explain.overview import Overview
from leastloss.explain.region_plot import has_regions, region_plot
from leastloss.io.write import AnyPath
from leastloss.policy.case import CaseParser, Given, read_case
from leastloss.tables import Reading


def plot(
    policy: Policy,
    path: AnyPath,
    values: Given = (),
    *,
    by: Sequence[str] | str = (),
    cut: float | str | None = None,
    reading: Reading | None = None,
) -> None:
    """Draw a policy, and write the plot to a file.

    It has a panel for each of these that applies: the plan of a problem with tests, unless `by` or `cut` is given;
    the decision regions over one or two numbers; and the ROC curve of two states.

    If the state or the action is a number, draw the belief and the expected loss of the case that has these `values`.

    Parameters
    ----------
    policy : Policy
    path : path
        A .png, .svg or .pdf file.
    values : mapping
        The values that loss formulas need, if there are any.
    by : sequence of str
        The only columns to observe. By default, all columns.
    cut : float, optional
        A cut-off of your own on the one observed number, to mark.
    reading : Reading, optional
        How to read numbers and dates that are given as ambiguous text.

    Examples
    --------
    >>> from pathlib import Path
    >>> ll.plot(ll.Policy.load("credit.policy"), "regions.svg", by="duration_months")
    >>> "Decision regions" in Path("regions.svg").read_text("utf-8")
    True
    """
    if policy.problem.has_numbers and not by and cut is None:  # `show` refuses those
        plot_case(policy, path, values, reading)
    else:
        plot_overview(policy, policy.show(values, by=by, cut=cut), path, values, by, cut is not None)


def plot_overview(
    policy: Policy, overview: Overview, path: AnyPath, values: Given, by: Sequence[str] | str, has_cut: bool
) -> None:
    """Draw an overview that was made with these arguments. With nothing to draw, say what regions would need."""
    from leastloss.report.figures.panels import save_plot

    if policy.problem.has_numbers:
        plot_case(policy, path, values, None)
        return
    plan, regions = None if by or has_cut else overview.plan, None
    if has_regions(policy, overview, by) or not (plan or overview.roc):
        regions = region_plot(policy, read_case(policy, CaseParser(policy), values), by, overview)
    save_plot(overview, regions, plan, path)


def plot_case(policy: Policy, path: AnyPath, values: Given, reading: Reading | None) -> None:
    """Draw the belief and the expected loss of one case whose state or action is a number."""
    from leastloss.explain.quantity.plot import case_plot
    from leastloss.report.figures.case import save_case_plot

    save_case_plot(case_plot(policy, read_case(policy, CaseParser(policy), values, reading)), path)
