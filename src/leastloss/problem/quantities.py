"""What a problem may hold where its state or its action is a number."""

import math
from collections.abc import Mapping
from dataclasses import replace

from leastloss.formulas.formula import with_variables
from leastloss.problem import entries
from leastloss.problem.choice import NumberChoice, check_reads_none, known_amount
from leastloss.problem.losses import Amount
from leastloss.problem.requirements import Requirement, Rule
from leastloss.utils import InputError, Message, find


def forced_numbers(rules: Mapping[str, Rule], choice: NumberChoice) -> dict[str, Amount]:
    """Return the number or the formula that each rule forces, and refuse a rule that forbids."""
    forced = {}
    for name, rule in rules.items():
        check_reads_none(rule.when, choice.name)
        if rule.action is None:
            raise InputError(
                "unsupported",
                "{place} forbid: the action is a number. Force one with action, or give [choose] a min or a max "
                "that is a formula.",
            ).format(place=rule.place)
        forced[name] = known_amount(rule.action, f"{rule.place} action", choice.name)
    return forced


def total_of_choice(requirement: Requirement, choice: NumberChoice) -> Requirement:
    """Return a requirement on the chosen number, whose `of` may read it. Refuse any but a total."""
    place, of = requirement.place, requirement.of
    if not requirement.is_total:
        raise InputError(
            "unsupported", '{place}: a share needs named actions. To bound the sum, write total = "{name}".'
        ).format(place=place, name=choice.name)
    entries.choice(requirement.action, [choice.name], f"{place} total", Message("the number that is chosen"))
    side, bound = ("max", choice.high) if requirement.is_floor else ("min", choice.low)
    if bound in (-math.inf, math.inf):
        raise InputError(
            "missing", "{place} needs a {side} in [choose.{name}], or one row could make up for the rest. Add one."
        ).format(place=place, side=side, name=choice.name)
    if requirement.where:
        check_reads_none(requirement.where, choice.name)
    if of is not None and not (of := with_variables(of, {choice.name: "action"})).variables:
        raise InputError(
            "bad_formula",
            "{place} of does not read {name!r}, so no choice changes its sum. Write what a row uses, as in "
            '"{name} * volume".',
        ).format(place=place, name=choice.name)
    return replace(requirement, of=of)


def check_columns_suit(state: str, kinds: Mapping[str, str], scores: Mapping[str, str], source: str) -> None:
    """Refuse another kind for a state that is a number, and a score of anything else."""
    if (name := find(state, kinds)) and kinds[name] not in ("number", "count"):
        raise InputError(
            "conflict",
            "{source}, [columns] {name} is {kind!r}, but the losses take the state for a number. Take that line out, "
            "or give a loss for each class.",
        ).format(source=source, name=name, kind=kinds[name])
    if scores and not (len(scores) == 1 and find(state, scores)):
        raise InputError(
            "bad_value", '{source}, [scores] needs one column, the forecast of the state: {state} = "forecast".'
        ).format(source=source, state=state)


def check_none_given(given: Mapping[str, object], source: str, what: Message) -> None:
    """Refuse the first of these keys that has a value, as one that does not go with `what`."""
    for name, value in given.items():
        if value:
            raise InputError("unsupported", "{source}, {name} does not apply where {what}. Take it out.").format(
                source=source, name=name, what=what
            )
