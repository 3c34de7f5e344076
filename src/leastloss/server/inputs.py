"""The fields that a policy reads from a case: for its schema, its form, its log and its warming."""

from collections.abc import Iterator
from typing import NamedTuple

from leastloss.policy.core import PolicyBase
from leastloss.problem.sections import NO_RESULT
from leastloss.tables import Column
from leastloss.utils import key


class Input(NamedTuple):
    """One field of a case."""

    column: Column
    is_required: bool
    """Whether a case that is to be decided must have the field, though its value may be blank."""
    is_evidence: bool

    @property
    def example(self) -> float | str:
        """An ordinary value: the commonest category, or the median."""
        column = self.column
        if column.categories:
            return max(zip(column.shares, column.categories, strict=False), default=(0, column.categories[0]))[1]
        if column.kind in ("category", "text"):
            return "text"
        middle = column.quantiles[len(column.quantiles) // 2] if column.quantiles else 1.0
        if column.kind == "date":
            return column.format_value(middle)
        return round(middle) if column.kind == "count" or float(middle).is_integer() else float(f"{middle:.6g}")


def inputs_of(policy: PolicyBase) -> dict[str, Input]:
    """Return the fields that the policy reads, by the keys of their names, with the id first."""
    found: dict[str, Input] = {}
    for each in _inputs(policy):
        earlier = found.setdefault(key(each.column.name), each)
        if each.is_evidence:
            found[key(each.column.name)] = each
        elif each.is_required and not earlier.column.is_tested:
            found[key(each.column.name)] = earlier._replace(is_required=True)
    return found


def example_case(policy: PolicyBase) -> dict[str, object]:
    """Return a case of ordinary values, in which no test has been done yet."""
    return {each.column.name: each.example for each in inputs_of(policy).values() if each.is_required}


def _inputs(policy: PolicyBase) -> Iterator[Input]:
    problem, gaps = policy.problem, {gap.name for gap in policy.gaps}
    if problem.id:
        yield Input(Column(problem.id, "category"), True, False)
    yield from (Input(column, not column.is_tested, True) for column in policy.columns if column.name not in gaps)
    yield from (Input(Column(name, "date"), True, False) for gap in policy.gaps for name in gap)
    measured = {key(column.name): column for column in policy.formula_columns}
    for name in (name for formula in policy.formulas for name in formula.columns if name not in gaps):
        yield Input(measured.get(key(name)) or Column(name, policy.formula_kinds[key(name)]), True, False)
    if problem.weight and problem.capacity is not None:
        yield Input(Column(problem.weight, "number"), False, False)
    if problem.tests:
        yield Input(Column(NO_RESULT, "category", tuple(problem.tests)), False, False)
