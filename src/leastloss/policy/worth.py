"""What each test is worth now, against its cost."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from leastloss.arrays import Floats
from leastloss.models.stated import History, Stated
from leastloss.theory.belief import Belief
from leastloss.theory.information import information, perfect_information

if TYPE_CHECKING:
    from leastloss.policy.policy import Policy


@dataclass(frozen=True)
class Priced:
    value: float
    """The expected loss that the test's result would save, before its cost."""
    cost: float
    standard_error: float | None
    """Of the value, if it was simulated."""


@dataclass(frozen=True)
class Worths:
    tests: dict[str, Priced]
    next_test: str | None
    """The test whose value most exceeds its cost, if any does."""
    perfect_information: float


def worths(policy: "Policy", belief: Belief, table: Floats, history: History) -> Worths:
    tests = {}
    for name, test in policy.problem.tests.items():
        assert isinstance(policy.model, Stated)
        prospects = policy.model.prospects(history, [policy.column_index(column) for column in test.reveals])
        value, error = information(belief, table, prospects)
        tests[name] = Priced(value, test.cost, error)
    paying = [name for name, test in tests.items() if test.value > test.cost]
    best = max(paying, key=lambda name: tests[name].value - tests[name].cost, default=None)
    return Worths(tests, best, perfect_information(belief, table))
