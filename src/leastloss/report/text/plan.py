"""A plan of tests, as text."""

from collections.abc import Iterator

from leastloss.report.formatting import between, loss_or_gain, number, paragraph, percent, prose, table
from leastloss.theory.plans.tree import FirstStep, Plan, PlanNode
from leastloss.utils import joined, localised, tr


def plan_lines(plan: Plan, gains: bool) -> list[str]:
    """Return the plan as a tree, with the share of cases on each branch, and its expected loss."""
    return [*table([[tr("Plan"), tr("cases")], *_rows(plan.tree, "", "")]), *paragraph(plan_sentences(plan, gains))]


def plan_sentences(plan: Plan, gains: bool) -> str:
    """Return the sentences that give a plan's expected loss, and say if another plan might be better."""
    sign, noun = loss_or_gain(gains)
    words = tr(
        "Its expected {noun} is {amount}, with the tests' costs counted.", noun=noun, amount=number(sign * plan.loss)
    )
    if plan.is_pathway:
        if plan.held_out_loss is not None and plan.policy_held_out_loss is not None:
            words = tr(
                "With the tests' costs counted, its held-out {noun} is {own}, and the full policy's is {full}.",
                noun=noun,
                own=number(sign * plan.held_out_loss, 3),
                full=number(sign * plan.policy_held_out_loss, 3),
            )
        return prose(tr("This tree is a simpler form of the plan that ask and decide follow."), words, *plan.notes)
    doubts = plan.notes or [tr("It is the best plan found: there were too many to weigh them all.")] * (
        not plan.is_best
    )
    return prose(words, *doubts)


def step_text(node: PlanNode) -> str:
    """Return the words for what is done at a node."""
    if node.test is None:
        return node.action or tr("see what is known")
    step = tr("repeat {test}", test=node.test) if node.is_repeat else _test(node.test)
    return step if node.branches else tr("{step}, and so on", step=step)


def _rows(node: PlanNode, lead: str, indent: str) -> Iterator[list[str]]:
    is_question = node.when and node.test is None and node.action is None
    yield [
        lead + localised(joined([node.when, None if is_question else step_text(node)], ": ")),
        percent(round(node.share, 12)),
    ]
    for branch in node.branches:
        is_last = branch is node.branches[-1]
        yield from _rows(branch, indent + ("└ " if is_last else "├ "), indent + ("  " if is_last else "│ "))


def first_step_lines(plan: Plan, state: str | None) -> list[str]:
    """Return a table of the plan's first step by the chance of `state`, which shows where testing pays."""
    rows = [[_chances(step), step.action or _test(step.test)] for step in plan.first_steps]
    heading = [tr("Chance of {state} before any test", state=state), tr("first step")]
    return table([heading, *rows], left=(0, 1)) if rows else []


def _test(name: str | None) -> str:
    return tr("test {test}", test=name) if name else tr("a test")


def _chances(step: FirstStep) -> str:
    low, high = (f"{number(100 * end, 5)}%" for end in (step.low, step.high))
    if step.low == 0:
        return tr("any") if step.high == 1 else tr("below {high}", high=high)
    return tr("above {low}", low=low) if step.high == 1 else between(low, high)
