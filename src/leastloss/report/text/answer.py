"""The working for one case, as text."""

import math
from collections.abc import Mapping, Sequence

from leastloss.explain.answer import Answer
from leastloss.explain.belief_updates import BeliefUpdate
from leastloss.explain.switch_points import SwitchPoint
from leastloss.policy.plans.next_test import TestValues
from leastloss.problem.sections import STOP
from leastloss.report.formatting import loss_or_gain, number, paragraph, percent, sections, table
from leastloss.report.text.plan import plan_lines
from leastloss.theory.bayes_rule import TIE
from leastloss.utils import Message, as_text, listed

_MOST_STEPS_IN_FULL = 12
_MOST_STATES_IN_WORDS = 6
_MOST_STATES_NAMED = 3
_MOST_REASONS = 6
_MOST_CASES = 10**7
_TIED = "as good"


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
    return table([["Nothing is observed", "prior"], *([state, number(p)] for state, p in answer.prior.items())])


def step_lines(index: int, step: BeliefUpdate) -> list[str]:
    """Return the table of one update of the belief, in full."""
    rows = [[f"{index}. {step.name} = {step.value}", "prior", "likelihood", "posterior"]]
    for state in step.prior:
        rows.append([state, number(step.prior[state]), _likelihood(step, state), number(step.posterior[state])])
    assert step.probability is not None
    closing = f"The {step.scale} of this observation is {number(step.probability)}.{_repeat(step)}"
    return [*table(rows), *paragraph(closing)]


def _likelihood(step: BeliefUpdate, state: str) -> str:
    """Return a state's likelihood as text. One too small for a float is shown by its logarithm."""
    logarithm = step.log_likelihood[state]
    return f"exp({number(logarithm)})" if -math.inf < logarithm < -700 else number(step.likelihood[state])


def _repeat(step: BeliefUpdate) -> str:
    """Return a sentence, after a space, on how a repeated observation is treated, or "" if it is no repeat."""
    if step.copy_chance is None:
        return ""
    shared = (
        " Its likelihood allows for sharing the study's uncertain rates with the earlier results." * step.shares_rates
    )
    if step.copy_chance:
        return f" This repeat is taken to copy the first result with chance {number(step.copy_chance)}.{shared}"
    return shared or " This repeat is taken to be independent of the first result, given the state."


def _brief_steps(answer: Answer) -> list[str]:
    """Return a table with a line per observation: its likelihood ratio between the two leading states."""
    ranked = sorted(answer.posterior, key=lambda state: -answer.posterior[state])
    shown = [state for state in answer.prior if state in ranked[:4]]
    first, second = (state for state in shown if state in ranked[:2])
    rows = [["Belief", f"likelihood, {first} : {second}", *shown]]
    rows.append(["the prior", "", *(number(answer.prior[state], 4) for state in shown)])
    for step in answer.steps:
        gap = step.log_likelihood[first] - step.log_likelihood[second]
        times = number(math.exp(min(abs(gap), 700)), 3)
        ratio = f"{times} : 1" if gap > 0 else f"1 : {times}"
        rows.append([f"{step.name} = {step.value[:40]}", ratio, *(number(step.posterior[s], 4) for s in shown)])
    repeats = {step.name: _repeat(step) for step in answer.steps if step.copy_chance is not None}
    remarks = [f"{name}:{remark}" for name, remark in repeats.items()]
    if answer.unknown:
        remarks.append(f"Unknown, and averaged over: {listed(answer.unknown)}.")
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
    if not is_countable:
        return ["In numbers", *paragraph(f"Of {cases:,} cases like this one, {_split(cases, answer.posterior)}.")]
    lines, left, whom = ["In numbers"], float(cases), f"Of {cases:,} such cases"
    for step in steps:
        left *= step.probability or 0
        lines += paragraph(f"{whom}, {left:,.0f} have {step.name} = {step.value}: {_split(left, step.posterior)}.")
        whom = f"Of those {left:,.0f}"
    return lines


def _split(count: float, belief: Mapping[str, float]) -> str:
    """Return in words how this many cases divide among the states."""
    ranked = sorted(belief, key=lambda state: -belief[state])[:_MOST_STATES_IN_WORDS]
    parts = [_count(count * p, state) for state, p in belief.items() if state in ranked]
    parts += ["the rest are in other states"] if len(ranked) < len(belief) else []
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def _count(count: float, state: str) -> str:
    if 0 < count < 0.5:
        return f"fewer than 1 is {state}"
    return f"{count:,.0f} {'is' if round(count) == 1 else 'are'} {state}"


def _intervals(answer: Answer) -> list[str]:
    """Return a table of the likeliest states' chances, each with its interval."""
    if (intervals := answer.posterior_interval) is None:
        return []
    ranked = sorted(intervals, key=lambda state: -answer.posterior[state])[:_MOST_STATES_IN_WORDS]
    rows = [
        [s, percent(answer.posterior[s]), " to ".join(map(percent, intervals[s]))] for s in intervals if s in ranked
    ]
    return table([["How sure the model is", "chance", "95% interval"], *rows])


def _estimates(estimates: Mapping[str, float] | None) -> list[str]:
    if estimates is None:
        return []
    rows = [
        ["Best guess at the number", ""],
        ["under squared loss, the mean", number(estimates["mean"])],
        ["under absolute loss, the median", number(estimates["median"])],
        ["under all-or-nothing loss, the mode", number(estimates["mode"])],
        ["95% credible interval", f"{number(estimates['low'])} to {number(estimates['high'])}"],
    ]
    return table(rows)


def _actions(answer: Answer) -> list[str]:
    """Return the table of expected losses, and sentences on the action and on what would change it."""
    sign, noun = loss_or_gain(answer.gains)
    rows = [[f"Expected {noun}", "", ""]]
    marks = {action: _mark(answer, action) for action in answer.expected_loss}
    rows += [[action, number(sign * loss), marks[action]] for action, loss in answer.expected_loss.items()]
    untested = " if nothing more is learned, but a test should come first" * (answer.next_test not in (None, STOP))
    verdict = f"Action: {answer.action}{untested}.{_error(answer)}"
    if answer.rule:
        verdict += f" Rules that apply: {answer.rule}."
    if tied := [action for action, mark in marks.items() if mark == _TIED]:
        verdict += f" It ties with {tied[0] if len(tied) == 1 else f'{len(tied):,} others'}, and is listed first."
    changes = [_change(turn, answer.posterior[turn.state]) for turn in answer.turns[:3]]
    verdict += f" It would change {', or '.join(changes)}." if changes else ""
    if (best := answer.chance_action_is_best) is not None:
        verdict += f" The chance that it is the best action for cases like this is {_rough_percent(best)}."
    return [*table(rows, left=(0, 2)), "", *paragraph(verdict, "")]


def _error(answer: Answer) -> str:
    """Return sentences, after a space, on what error the action risks, and on why it is taken though that is likely."""
    chance, states = percent(answer.chance_of_error), answer.errs_in
    if not states:
        return f" The action that follows it proves wrong with chance {chance}." * (answer.chance_of_error > 0)
    which = " or ".join(states) if len(states) <= _MOST_STATES_NAMED else f"any of {len(states):,} states"
    words = f" In hindsight another action is better if the truth is {which}, which has chance {chance}."
    if answer.chance_of_error <= min(answer.chance_likeliest_is_wrong * (1 + 1e-9), 0.5):
        return words
    if answer.forbidden or answer.expected_loss[answer.action] > min(answer.expected_loss.values()) + 1e-9:
        return f"{words} That is counted: {answer.action} is still best within the problem's rules and limits."
    return f"{words} That is counted: {answer.action} is still best, as the other actions' errors would cost more."


def _rough_percent(share: float) -> str:
    """Return a simulated chance as a whole percentage, which never claims to be certain."""
    return "over 99%" if share > 0.99 else "under 1%" if share < 0.01 else f"{share:.0%}"


def _mark(answer: Answer, action: str) -> str:
    """Return the word beside an action's expected loss. One may lose less and yet not be taken."""
    own, least = answer.expected_loss[action], answer.expected_loss[answer.action]
    if action == answer.action:
        return "best"
    if action in answer.forbidden:
        return "forbidden"
    # Rounding leaves a trace where an expected loss is the difference of large terms.
    if math.isclose(own, least, rel_tol=TIE) or (answer.margin == 0 and math.isclose(own, least, abs_tol=1e-9)):
        return _TIED
    return ("no place" if action == "review" else "ruled out by a requirement") * (own < least)


def _change(turn: SwitchPoint, now: float) -> str:
    """Return the words for a switch point. `now` is the chance that its state has."""
    goal = percent(turn.chance)
    if math.isclose(turn.chance, now, rel_tol=1e-9):
        return f"to {turn.action} if the chance of {turn.state} rose at all"
    if goal == percent(now):
        return f"to {turn.action} if the chance of {turn.state} rose by {number(100 * (turn.chance - now), 2)} points"
    return f"to {turn.action} if the chance of {turn.state} rose to {goal}"


def cause_lines(causes: Sequence[str]) -> list[str]:
    """Return a line for each thing that decided the action where the evidence did not."""
    return [line for cause in causes for line in paragraph(str(Message("Reason: {cause}.", cause=cause)), "")]


def _reasons(answer: Answer) -> list[str]:
    """Return a table of the strongest reasons for and against the action, in a sum that comes to the log odds."""
    why = answer.reasons
    if why is None or not why.reasons:
        return []
    strongest = sorted(why.reasons, key=lambda reason: -abs(reason.log_odds))[:_MOST_REASONS]
    lines = [(reason.text, reason.log_odds) for reason in why.reasons if reason in strongest]
    if others := [reason.log_odds for reason in why.reasons if reason not in strongest]:
        lines.append((f"{len(others):,} more", sum(others)))
    lines += [("calibration and overlap", why.rest)] * (abs(why.rest) >= 0.005) + [("the prior", why.prior)]
    lines.append(("in all", sum(value for _, value in lines)))
    heading = [f"Reasons for {answer.action} over {why.runner_up}", f"log odds of {why.state} to {why.rival}"]
    return table([heading, *([text, f"{round(value, 2) + 0.0:+.2f}"] for text, value in lines)])


def test_value_lines(values: TestValues, when: str = "", is_repeat: bool = False) -> list[str]:
    """Return the lines on what each test and perfect information are worth, and on which test to do first.

    `when` is any words, after a space, on what is known at that point. `is_repeat` is of the first test.
    """
    perfect = f"Perfect information is worth {number(values.perfect_information)}{when}."
    if not values.tests:
        return paragraph(perfect, "")
    rows = [[f"Test{when}", "worth", "cost", ""]]
    for name, test in values.tests.items():
        error = f" ± {number(test.standard_error, 2)}" if test.standard_error else ""
        mark = "pays" * (test.value > test.cost and values.next_test != STOP) if test.is_available else "not available"
        rows.append([name, number(test.value) + error, number(test.cost), mark])
    if (first := values.tests.get(values.next_test or STOP)) is None:
        is_any_left = any(test.is_available for test in values.tests.values())
        advice = "Stop: no test is worth its cost, alone or with others." if is_any_left else "Stop: no test is left."
    else:
        advice = f"Test first: {values.next_test}" + ", as a repeat" * is_repeat + "."
        advice += " It pays only together with the tests that may follow it." * (first.value <= first.cost)
    return [*table(rows, left=(0, 3)), *paragraph(f"{advice} {perfect}")]
