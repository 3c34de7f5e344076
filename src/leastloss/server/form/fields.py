"""A policy's fields as a form has them, and the case that a filled form makes.

A control is named "N:COLUMN" for the Nth result of a column, "blank:COLUMN" if the record has a blank there, and
"failed:TEST" if a test gave no result. A control that is left empty is unknown.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from typing import NamedTuple

from leastloss.api import Policy
from leastloss.problem.sections import NO_RESULT
from leastloss.server.inputs import inputs_of
from leastloss.tables import Column, as_written
from leastloss.utils import Message, key

_MOST_CHOICES, _MOST_SUGGESTIONS = 40, 2000


@dataclass(frozen=True)
class Field:
    """One column of a case."""

    column: Column
    is_needed: bool
    """Whether a loss or a rule reads it, so that there is no action without it."""
    may_be_blank: bool
    """Whether a blank on the record differs from not knowing."""
    may_repeat: bool
    tests: tuple[str, ...]
    """The tests that reveal it."""
    hint: Message | None

    @property
    def has_choices(self) -> bool:
        """Whether it is chosen from a list. Otherwise it is typed, with any categories as suggestions."""
        return bool(self.column.categories) and (self.column.is_stated or len(self.column.categories) <= _MOST_CHOICES)

    @property
    def suggestions(self) -> tuple[str, ...]:
        return () if self.has_choices else self.column.categories[:_MOST_SUGGESTIONS]

    def results(self, filled: Mapping[str, str]) -> list[str]:
        """Return what each of its controls holds in a filled form."""
        names = takewhile(filled.__contains__, (f"{number}:{self.column.name}" for number in count(1)))
        return [filled[name] for name in names][: None if self.may_repeat else 1] or [""]


class Entry(NamedTuple):
    """One value of a case, with the name of the control that it came from."""

    control: str
    name: str
    value: str | None


def fields_of(policy: Policy) -> list[Field]:
    """Return the fields that bear on a case's answer, in the policy's order."""
    problem, tests = policy.problem, policy.problem.tests.values()
    in_losses = {key(name) for formula in policy.losses.formulas for name in formula.columns}
    in_conditions = {key(name) for formula in problem.conditions for name in formula.columns}
    repeated = {key(name) for test in tests if not test.once for name in test.reveals}
    repeated |= set(map(key, problem.repeats))
    idle = {NO_RESULT, *map(key, problem.roles.values())} - in_losses - in_conditions
    return [
        Field(
            column,
            is_needed=name in in_losses or (name in in_conditions and not column.is_tested),
            may_be_blank=not column.is_tested and (column.blank_is_evidence or name in in_conditions - in_losses),
            may_repeat=column.is_stated or name in repeated,
            tests=tuple(label for label, test in problem.tests.items() if name in map(key, test.reveals)),
            hint=_range(policy, column),
        )
        for name, (column, _, is_evidence) in inputs_of(policy).items()
        if is_evidence or name not in idle
    ]


def _range(policy: Policy, column: Column) -> Message | None:
    """Return the range of a column's numbers or dates in training."""
    if not column.quantiles:
        return None
    least, most = (as_written(column.quantiles[end], column, policy.notation(column.name)) for end in (0, -1))
    return Message("Seen: {least} to {most}", least=least, most=most)


def entries_in(policy: Policy, filled: Mapping[str, str]) -> list[Entry]:
    """Return the values in a filled form, in the form's order."""
    entries = []
    for field in fields_of(policy):
        name = field.column.name
        if field.may_be_blank and f"blank:{name}" in filled:
            entries.append(Entry(f"1:{name}", name, None))
        else:
            results = enumerate(field.results(filled), 1)
            entries += [Entry(f"{number}:{name}", name, text) for number, text in results if text.strip()]
    failed = (test for test in policy.problem.tests if f"failed:{test}" in filled)
    return [*entries, *(Entry(f"failed:{test}", NO_RESULT, test) for test in failed)]


def pairs_of(entries: list[Entry]) -> list[tuple[str, str | None]]:
    """Return a form's values as `ask` takes them."""
    return [(each.name, each.value) for each in entries]
