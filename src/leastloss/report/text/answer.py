"""The working for one case, as text."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import reduce

from leastloss.explain.answer import Answer
from leastloss.explain.belief_updates import BeliefUpdate
from leastloss.explain.switch_points import SwitchPoint
from leastloss.policy.plans.next_test import TestValues
from leastloss.problem.sections import STOP
from leastloss.report.formatting import (
    between,
    loss_or_gain,
    number,
    paragraph,
    percent,
    prose,
    sections,
    span,
    table,
)
from leastloss.report.text.plan import plan_lines
from leastloss.theory.bayes_rule import TIE
from leastloss.utils import Message, as_text, either, localised, tr

_MOST_STEPS_IN_FULL = 12
_MOST_STATES_IN_WORDS = 6
_MOST_STATES_NAMED = 3
_MOST_REASONS = 6
_MOST_CASES = 10**7
_TIED = Message("as good")


@as_text.register
def answer_text(answer: Answer) -> str:
    """Return the text of `ask`: the updates of the belief, the action, its reasons and the value of tests."""
    is_learned = any(step.scale == "relative" for step in answer.steps)
    if is_learned or len(answer.steps) > _MOST_STEPS_IN_FULL:
        working = [_brief_steps(answer)]
    else:
        working = [step_lines(index, step) for index, step in enumerate(answer.steps, 1)] or [_belief(answer)]
    decision = [
        _estimates(answer.estimates),
        _actions(answer),
        cause_lines(answer.reasons.causes if answer.reasons else ()),
        _reasons(answer),
    ]
    plan = plan_lines(answer.plan, answer.gains) if answer.plan and answer.plan.tree.test else []
    return sections(
        *working,
        _frequencies(answer),
        _intervals(answer),
        *decision,
        test_value_lines(answer, is_repeat=bool(answer.plan and answer.plan.tree.is_repeat)),
        plan,
    )


def _belief(answer: Answer) -> list[str]:
    """Return a table of the prior, for a case in which nothing is observed."""
    return table([[tr("Nothing is observed"), tr("prior")], *([state, number(p)] for state, p in answer.prior.items())])


def step_lines(index: int, step: BeliefUpdate) -> list[str]:
    """Return the table of one update of the belief, in full."""
    rows = [step_heading(index, step.name, step.value)]
    for state in step.prior:
        rows.append([state, number(step.prior[state]), _likelihood(step, state), number(step.posterior[state])])
    assert step.probability is not None
    closing = prose(marginal_sentence(step.scale, step.probability), _repeat(step))
    return [*table(rows), *paragraph(closing)]


def step_heading(index: int, name: str, value: str) -> list[str]:
    """Return the heading of the table of one update of the belief."""
    return [f"{index}. {name} = {localised(value)}", tr("prior"), tr("likelihood"), tr("posterior")]


def marginal_sentence(scale: str, marginal: float) -> str:
    """Return the sentence that gives an observation's probability or density, over all states."""
    if scale == "density":
        return tr("The density of this observation is {density}.", density=number(marginal))
    return tr("The probability of this observation is {chance}.", chance=number(marginal))


def unknown_sentence(names: Sequence[str]) -> str:
    """Return the sentence on the columns that were not given, or "" if there are none."""
    return tr("Unknown, and averaged over: {names:list}.", names=names) if names else ""


def _likelihood(step: BeliefUpdate, state: str) -> str:
    """Return a state's likelihood as text. One too small for a float is shown by its logarithm."""
    logarithm = step.log_likelihood[state]
    return f"exp({number(logarithm)})" if -math.inf < logarithm < -700 else number(step.likelihood[state])


def _repeat(step: BeliefUpdate) -> str:
    """Return a sentence on how a repeated observation is treated, or "" if it is no repeat."""
    if step.copy_chance is None:
        return ""
    shared = tr("Its likelihood allows for sharing the study's uncertain rates with the earlier results.")
    if step.copy_chance:
        copied = tr(
            "This repeat is taken to copy the first result with chance {chance}.", chance=number(step.copy_chance)
        )
        return prose(copied, shared * step.shares_rates)
    return (
        shared
        if step.shares_rates
        else tr("This repeat is taken to be independent of the first result, given the state.")
    )


def _brief_steps(answer: Answer) -> list[str]:
    """Return a table with a line per observation: its likelihood ratio between the two leading states."""
    ranked = sorted(answer.posterior, key=lambda state: -answer.posterior[state])
    shown = [state for state in answer.prior if state in ranked[:4]]
    first, second = (state for state in shown if state in ranked[:2])
    rows = [[tr("Belief"), tr("likelihood, {first} : {second}", first=first, second=second), *shown]]
    rows.append([tr("the prior"), "", *(number(answer.prior[state], 4) for state in shown)])
    for step in answer.steps:
        gap = step.log_likelihood[first] - step.log_likelihood[second]
        times = number(math.exp(min(abs(gap), 700)), 3)
        ratio = f"{times} : 1" if gap > 0 else f"1 : {times}"
        rows.append(
            [f"{step.name} = {localised(step.value)[:40]}", ratio, *(number(step.posterior[s], 4) for s in shown)]
        )
    repeats = {step.name: _repeat(step) for step in answer.steps if step.copy_chance is not None}
    remarks = [*(f"{name}: {remark}" for name, remark in repeats.items()), unknown_sentence(answer.unknown)]
    return [*table(rows), *(line for remark in remarks for line in paragraph(remark))]


def _frequencies(answer: Answer) -> list[str]:
    """Return the updates as natural frequencies, which people get right far more often than probabilities."""
    steps = answer.steps
    is_countable = 0 < len(steps) <= _MOST_STEPS_IN_FULL and all(step.scale == "probability" for step in steps)
    share = math.prod(step.probability or 0 for step in steps) if is_countable else 1
    if share * _MOST_CASES < 100:
        is_countable, share = False, 1
    rarest = share * min(p for p in answer.posterior.values() if p > 0)
    cases = 1000
    while cases < (_MOST_CASES if is_countable else 100_000) and cases * rarest < 10:
        cases *= 10
    lines, left = [tr("In numbers")], float(cases)
    if not is_countable:
        split = _split(cases, answer.posterior)
        return lines + paragraph(tr("Of {cases:,} cases like this one, {split}.", cases=cases, split=split))
    for step in steps:
        before, left = left, left * (step.probability or 0)
        words = {
            "cases": before,
            "left": left,
            "name": step.name,
            "value": step.value,
            "split": _split(left, step.posterior),
        }
        if step is steps[0]:
            lines += paragraph(tr("Of {cases:,.0f} such cases, {left:,.0f} have {name} = {value}: {split}.", **words))
        else:
            lines += paragraph(tr("Of those {cases:,.0f}, {left:,.0f} have {name} = {value}: {split}.", **words))
    return lines


def _split(count: float, belief: Mapping[str, float]) -> str:
    """Return in words how this many cases divide among the states."""
    ranked = sorted(belief, key=lambda state: -belief[state])[:_MOST_STATES_IN_WORDS]
    parts = [_count(count * p, state) for state, p in belief.items() if state in ranked]
    parts += [tr("the rest are in other states")] if len(ranked) < len(belief) else []
    return (
        tr("{counts} and {last_count}", counts=", ".join(parts[:-1]), last_count=parts[-1]) if parts[1:] else parts[0]
    )


def _count(count: float, state: str) -> str:
    if 0 < count < 0.5:
        return tr("fewer than 1 is {state}", state=state)
    if round(count) == 1:
        return tr("1 is {state}", state=state)
    return tr("{count:,.0f} are {state}", count=count, state=state)


def _intervals(answer: Answer) -> list[str]:
    """Return a table of the likeliest states' chances, each with its interval."""
    if (intervals := answer.posterior_interval) is None:
        return []
    ranked = sorted(intervals, key=lambda state: -answer.posterior[state])[:_MOST_STATES_IN_WORDS]
    rows = [[s, percent(answer.posterior[s]), span(intervals[s], percent)] for s in intervals if s in ranked]
    return table([[tr("How sure the model is"), tr("chance"), tr("95% interval")], *rows])


def _estimates(estimates: Mapping[str, float] | None) -> list[str]:
    if estimates is None:
        return []
    rows = [
        [tr("Best guess at the number"), ""],
        [tr("under squared loss, the mean"), number(estimates["mean"])],
        [tr("under absolute loss, the median"), number(estimates["median"])],
        [tr("under all-or-nothing loss, the mode"), number(estimates["mode"])],
        [tr("95% credible interval"), between(number(estimates["low"]), number(estimates["high"]))],
    ]
    return table(rows)


def _actions(answer: Answer) -> list[str]:
    """Return the table of expected losses, and sentences on the action and on what would change it."""
    sign, noun = loss_or_gain(answer.gains)
    rows = [[tr("Expected {noun}", noun=noun), "", ""]]
    marks = {action: _mark(answer, action) for action in answer.expected_loss}
    rows += [[action, number(sign * loss), marks[action]] for action, loss in answer.expected_loss.items()]
    tied = [action for action, mark in marks.items() if mark is _TIED]
    return [*table(rows, left=(0, 2)), "", *paragraph(prose(*_verdict(answer, tied)), "")]


def _verdict(answer: Answer, tied: Sequence[str]) -> Iterator[str]:
    """Yield the sentences on the action. `tied` are the others that are as good."""
    if answer.next_test in (None, STOP):
        yield tr("Action: {action}.", action=answer.action)
    else:
        yield tr("Action: {action} if nothing more is learned, but a test should come first.", action=answer.action)
    yield from _error(answer)
    if answer.rule:
        yield tr("Rules that apply: {rules}.", rules=answer.rule)
    if len(tied) == 1:
        yield tr("It ties with {other}, and is listed first.", other=tied[0])
    elif tied:
        yield tr("It ties with {count:,} others, and is listed first.", count=len(tied))
    if changes := [_change(turn, answer.posterior[turn.state]) for turn in answer.turns[:3]]:
        each = reduce(lambda one, other: tr("{change}, or {other_change}", change=one, other_change=other), changes)
        yield tr("It would change {changes}.", changes=each)
    if (best := answer.chance_action_is_best) is not None:
        yield tr("The chance that it is the best action for cases like this is {chance}.", chance=_rough_percent(best))


def _error(answer: Answer) -> Iterator[str]:
    """Yield sentences on what error the action risks, and on why it is taken though that is likely."""
    chance, states, action = percent(answer.chance_of_error), answer.errs_in, answer.action
    if not states:
        if answer.chance_of_error > 0:
            yield tr("The action that follows it proves wrong with chance {chance}.", chance=chance)
        return
    which = either(states) if len(states) <= _MOST_STATES_NAMED else tr("any of {count:,} states", count=len(states))
    yield tr(
        "In hindsight another action is better if the truth is {states}, which has chance {chance}.",
        states=which,
        chance=chance,
    )
    if answer.chance_of_error <= min(answer.chance_likeliest_is_wrong * (1 + 1e-9), 0.5):
        return
    if answer.forbidden or answer.expected_loss[action] > min(answer.expected_loss.values()) + 1e-9:
        yield tr("That is counted: {action} is still best within the problem's rules and limits.", action=action)
    else:
        yield tr(
            "That is counted: {action} is still best, as the other actions' errors would cost more.", action=action
        )


def _rough_percent(share: float) -> str:
    """Return a simulated chance as a whole percentage, which never claims to be certain."""
    return tr("over 99%") if share > 0.99 else tr("under 1%") if share < 0.01 else f"{share:.0%}"


def _mark(answer: Answer, action: str) -> str:
    """Return the word beside an action's expected loss. One may lose less and yet not be taken."""
    own, least = answer.expected_loss[action], answer.expected_loss[answer.action]
    if action == answer.action:
        return tr("best")
    if action in answer.forbidden:
        return tr("forbidden")
    # Rounding leaves a trace where an expected loss is the difference of large terms.
    if math.isclose(own, least, rel_tol=TIE) or (answer.margin == 0 and math.isclose(own, least, abs_tol=1e-9)):
        return _TIED
    return (tr("no place") if action == "review" else tr("ruled out by a requirement")) * (own < least)


def _change(turn: SwitchPoint, now: float) -> str:
    """Return the words for a switch point. `now` is the chance that its state has."""
    goal, words = percent(turn.chance), {"action": turn.action, "state": turn.state}
    if math.isclose(turn.chance, now, rel_tol=1e-9):
        return tr("to {action} if the chance of {state} rose at all", **words)
    if goal == percent(now):
        points = number(100 * (turn.chance - now), 2)
        return tr("to {action} if the chance of {state} rose by {points} points", points=points, **words)
    return tr("to {action} if the chance of {state} rose to {goal}", goal=goal, **words)


def cause_lines(causes: Sequence[str]) -> list[str]:
    """Return a line for each thing that decided the action where the evidence did not."""
    return [line for cause in causes for line in paragraph((tr("Reason: {cause}.", cause=cause)), "")]


def _reasons(answer: Answer) -> list[str]:
    """Return a table of the strongest reasons for and against the action, in a sum that comes to the log odds."""
    why = answer.reasons
    if why is None or not why.reasons:
        return []
    strongest = sorted(why.reasons, key=lambda reason: -abs(reason.log_odds))[:_MOST_REASONS]
    lines = [(reason.text, reason.log_odds) for reason in why.reasons if reason in strongest]
    if others := [reason.log_odds for reason in why.reasons if reason not in strongest]:
        lines.append((tr("{count:,} more", count=len(others)), sum(others)))
    lines += [(tr("calibration and overlap"), why.rest)] * (abs(why.rest) >= 0.005) + [(tr("the prior"), why.prior)]
    lines.append((tr("in all"), sum(value for _, value in lines)))
    heading = [
        tr("Reasons for {action} over {other}", action=answer.action, other=why.runner_up),
        tr("log odds of {state} to {rival}", state=why.state, rival=why.rival),
    ]
    return table([heading, *([text, f"{round(value, 2) + 0.0:+.2f}"] for text, value in lines)])


def test_value_lines(values: TestValues, is_before: bool = False, is_repeat: bool = False) -> list[str]:
    """Return the lines on what each test and perfect information are worth, and on which test to do first.

    `is_before` says that the values are those before anything is observed. `is_repeat` is of the first test.
    """
    worth = number(values.perfect_information)
    if is_before:
        title = tr("Test before anything is observed")
        perfect = tr("Perfect information is worth {amount} before anything is observed.", amount=worth)
    else:
        title, perfect = tr("Test"), tr("Perfect information is worth {amount}.", amount=worth)
    if not values.tests:
        return paragraph(perfect, "")
    rows = [[title, tr("worth"), tr("cost"), ""]]
    for name, test in values.tests.items():
        error = f" ± {number(test.standard_error, 2)}" if test.standard_error else ""
        pays = test.value > test.cost and values.next_test != STOP
        mark = tr("pays") * pays if test.is_available else tr("not available")
        rows.append([name, number(test.value) + error, number(test.cost), mark])
    return [*table(rows, left=(0, 3)), *paragraph(prose(_test_advice(values, is_repeat), perfect))]


def _test_advice(values: TestValues, is_repeat: bool) -> str:
    name = values.next_test or STOP
    if (first := values.tests.get(name)) is None:
        if any(test.is_available for test in values.tests.values()):
            return tr("Stop: no test is worth its cost, alone or with others.")
        return tr("Stop: no test is left.")
    advice = tr("Test first: {test}, as a repeat.", test=name) if is_repeat else tr("Test first: {test}.", test=name)
    return prose(advice, tr("It pays only together with the tests that may follow it.") * (first.value <= first.cost))
