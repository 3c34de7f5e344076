"""The commands that show the working of a fitted policy, or of stated likelihoods: `ask` and `show`."""

from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any

from typer import Argument, Option

from leastloss.api import Policy
from leastloss.cli.console import print_summary
from leastloss.cli.options import Dates, Decimal, Json, PolicyFile
from leastloss.io.write import check_output
from leastloss.report.plot import plot_case, plot_overview
from leastloss.report.text.answer import answer_text
from leastloss.report.text.overview import overview_text
from leastloss.tables import Reading
from leastloss.utils import InputError, as_text


def ask(
    policy: PolicyFile,
    values: Annotated[
        list[str] | None, Argument(metavar="NAME=VALUE", help="Observations, in order. A name may be repeated.")
    ] = None,
    plot: Annotated[
        str | None, Option(metavar="FILE", help="For a number, draw the belief and the loss: .png, .svg or .pdf.")
    ] = None,
    json: Json = False,
    decimal: Decimal = None,
    dates: Dates = None,
) -> None:
    """Work through one case, an observation at a time."""
    loaded, given, reading = Policy.load(policy), _pairs(values), Reading(None, decimal, dates)
    answer = loaded.ask(given, reading=reading)
    if plot is not None:
        if not loaded.problem.has_numbers:
            raise InputError("unsupported", "ask --plot needs a state or an action that is a number. Use show --plot.")
        check_output(plot, [policy])
        plot_case(loaded, plot, given, reading)
    print_summary(answer, json, _layout(loaded, answer_text))


def show(
    policy: PolicyFile,
    values: Annotated[
        list[str] | None, Argument(metavar="NAME=VALUE", help="Values that the loss formulas need.")
    ] = None,
    by: Annotated[list[str] | None, Option(metavar="COLUMN", help="Observe only this column. May be repeated.")] = None,
    cut: Annotated[str | None, Option(metavar="VALUE", help="A cut of your own, to compare.")] = None,
    plot: Annotated[
        str | None, Option(metavar="FILE", help="Draw the plan, regions and ROC curve: .png, .svg or .pdf.")
    ] = None,
    json: Json = False,
) -> None:
    """Show a policy's rule, regions and risk."""
    loaded, given = Policy.load(policy), _pairs(values)
    overview = loaded.show(given, by=by or (), cut=cut)
    if plot is not None:
        check_output(plot, [policy])
        plot_overview(loaded, overview, plot, given, by or (), cut is not None)
    print_summary(overview, json, _layout(loaded, overview_text))


def _layout(policy: Policy, of_classes: Callable[[Any], str]) -> Callable[[Any], str]:
    """Return the function that lays out a policy's summary as text. Those for numbers are loaded only if needed."""
    if not policy.problem.has_numbers:
        return of_classes
    import_module("leastloss.report.text.quantities")
    return as_text


def _pairs(values: list[str] | None) -> list[tuple[str, str]]:
    """Return each NAME=VALUE argument as a pair, and refuse any other."""
    for text in values or ():
        if not text.partition("=")[0] or "=" not in text:
            raise InputError(
                "bad_value", "{text!r} is not an observation. Write NAME=VALUE, with no spaces around the =."
            ).format(text=text)
    return [(name, value) for name, _, value in (text.partition("=") for text in values or ())]
