"""The public `plot`, which loads Matplotlib only when it is called."""

from collections.abc import Sequence

from leastloss.api import Policy
from leastloss.explain.region_plot import region_plot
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
    """Draw a policy's decision regions over one or two numbers, and write the plot to a file.

    If the state or the action is a number, draw the belief and the expected loss of the case that has these `values`.

    Parameters
    ----------
    policy : Policy
    path : path
        A .png, .svg or .pdf file.
    values : mapping
        The values that loss formulas need, if there are any.
    by : sequence of str
        The one or two number columns to observe. By default, all columns.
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
    from leastloss.report.figures.regions import save_plot

    if policy.problem.has_numbers:
        from leastloss.explain.quantity.plot import case_plot
        from leastloss.report.figures.case import save_case_plot

        if by or cut is not None:
            policy.problem.check_has_no_numbers("--by" if by else "--cut")
        save_case_plot(case_plot(policy, read_case(policy, CaseParser(policy), values, reading)), path)
        return
    save_plot(region_plot(policy, read_case(policy, CaseParser(policy), values, reading), by, cut), path)
