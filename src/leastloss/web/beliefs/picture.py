"""What the board shows of a problem: the picture, which follows the hand, and the figures that may take longer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leastloss.api import Policy
from leastloss.explain.overview import Overview
from leastloss.explain.quantity.plot import CasePlot, case_plot
from leastloss.policy.case import Case, CaseParser, Given, read_case
from leastloss.report.formatting import number
from leastloss.server.form.fields import fields_of, pairs_of
from leastloss.server.form.outcome import FormOutcome, outcome_of
from leastloss.utils import Message, key
from leastloss.web.beliefs.class_drawings import MOST_DRAWN, evidence_drawings, loss_drawing
from leastloss.web.beliefs.drawing import Drawing, DrawnAxis, Views
from leastloss.web.beliefs.frequencies import Frequencies, frequencies_of
from leastloss.web.beliefs.number_drawings import number_drawings
from leastloss.web.beliefs.scene import Scene


@dataclass
class Picture:
    """All that is drawn at each move."""

    outcome: FormOutcome
    """The answer for what has been observed, if anything has."""
    drawings: list[Drawing] = field(default_factory=list)
    scene: Scene | None = None
    frequencies: Frequencies | None = None
    notes: list[Message] = field(default_factory=list)


def picture_of(policy: Policy, observed: Mapping[str, str], views: Views) -> Picture:
    """Return the picture of a stated policy, given its case's form. An observation that is at fault is left out."""
    plots = list[CasePlot]()

    def plotted(pairs: Given) -> object:
        plots.append(case_plot(policy, read_case(policy, CaseParser(policy), pairs)))
        return plots[0].answer

    picture = Picture(outcome := outcome_of(policy, observed, plotted if policy.problem.has_numbers else None))
    case, is_decided = _case(outcome), not (outcome.errors or outcome.lacking)
    if policy.problem.has_numbers:
        picture.drawings += (drawing for plot in plots for drawing in number_drawings(plot, views))
    elif max(len(policy.states), len(policy.actions)) > MOST_DRAWN:
        picture.notes.append(
            Message("There are more than {most} states or actions, too many to draw.", most=MOST_DRAWN)
        )
    else:
        picture.scene = scene = Scene(policy, case)
        picture.drawings += evidence_drawings(scene, views)
        picture.frequencies = frequencies_of(scene)
        posterior = outcome.answer.posterior if case.observations else None
        picture.drawings += filter(None, [loss_drawing(scene, posterior, views)])
        if scene.losses is None and not case.missing_loss_inputs():
            picture.notes.append(Message("A loss or a rule reads what is observed, so no regions are drawn."))
    if is_decided and isinstance(outcome.answer.expected_loss, dict) and len(policy.states) != 2:
        picture.drawings += [_actions(outcome, views)] if len(policy.actions) <= MOST_DRAWN else []
    return picture


def plan_figures(policy: Policy, observed: Mapping[str, str]) -> tuple[Any, ...] | None:
    """Return the plan from what is observed, the tests' values and whether anything is observed; or else None."""
    if not policy.problem.tests or (outcome := outcome_of(policy, observed)).errors or outcome.lacking:
        return None
    if outcome.entries or all(column.is_tested for column in policy.columns):
        return outcome.answer.plan, outcome.answer, bool(outcome.entries)
    overview = policy.show()  # its plan starts with a look at what is free
    return overview.plan, overview.worths, False


def comparison_figures(policy: Policy, observed: Mapping[str, str]) -> tuple[Any, ...] | None:
    """Return the overview that `show` gives, and its ROC curve; None if the state or the action is a number."""
    if policy.problem.has_numbers or (outcome := outcome_of(policy, observed)).errors or outcome.lacking:
        return None
    overview = policy.show([pair for pair in pairs_of(outcome.entries) if key(pair[0]) in policy.formula_kinds])
    return overview, _roc(overview)


def still_valid(policy: Policy, observed: object) -> dict[str, str]:
    """Return a case's form as it was kept, without the results that the problem no longer has."""
    kept = {name: str(value) for name, value in observed.items()} if isinstance(observed, dict) else {}
    choices = {each.column.name: each.column.categories for each in fields_of(policy) if each.has_choices}
    return {
        name: value * (not name[:1].isdigit() or value in choices.get(name.partition(":")[2], [value]))
        for name, value in kept.items()
    }


def _case(outcome: FormOutcome) -> Case:
    return read_case(outcome.policy, CaseParser(outcome.policy), () if outcome.errors else pairs_of(outcome.entries))


def _actions(outcome: FormOutcome, views: Views) -> Drawing:
    """Return a bar for each action's expected loss under the present belief."""
    answer, actions = outcome.answer, list(outcome.answer.expected_loss)
    sign, name = (-1, Message("expected gain")) if answer.gains else (1, Message("expected loss"))
    heights = sign * np.array(list(answer.expected_loss.values()))
    heights, places, best = (
        np.nan_to_num(heights, posinf=0, neginf=0),
        np.arange(len(actions)),
        actions.index(answer.action),
    )
    low, high = min(heights.min(), 0), max(heights.max(), 0)
    drawing = Drawing(
        Message("The actions, given what is observed")
        if outcome.entries
        else Message("The actions, before anything is observed"),
        DrawnAxis(Message("Action"), -0.5, len(actions) - 0.5, list(enumerate(actions))),
        DrawnAxis.steady("loss", name, low, high + 0.2 * (high - low), views),
        figures=[
            (at, max(heights[at], 0), number(sign * each, 4)) for at, each in enumerate(answer.expected_loss.values())
        ],
    )
    drawing.band(best - 0.5, best + 0.5, Message("chosen"), "s2")
    for style, are_so in (("neutral", places != best), ("errs s2", places == best)):
        drawing.bars(places[are_so], heights[are_so], 0.5, style)
    return drawing


def _roc(overview: Overview) -> Drawing | None:
    if (roc := overview.roc) is None:
        return None
    ticks = [(each / 4, f"{each / 4:.0%}") for each in range(5)]
    drawing = Drawing(
        Message("ROC curve"),
        DrawnAxis(Message("false alarms"), 0, 1, ticks),
        DrawnAxis(Message("{state} caught", state=roc.state), 0, 1, ticks),
        dots=[point for name, point in roc.rules.items() if name == "least_loss"],
    )
    drawing.line([0, 1], [0, 1], "neutral")
    alarms, caught = np.array(roc.curve).T
    drawing.area(alarms, caught, "s0")
    drawing.line(alarms, caught, "s0")
    return drawing
