"""A formula over some rows as a function of the state and the action. All that reads neither is worked out once."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any, Literal, Self

import numpy as np
from sqlglot import exp

from leastloss.formulas.formula import Formula, Variable
from leastloss.formulas.numpy_backend import NumpyEvaluator, apply
from leastloss.formulas.visitor import ValueType
from leastloss.tables import Kind, Row, Table
from leastloss.utils import Flags, Floats, Ints, Message, key

Operation = type[exp.Expr] | Variable | Literal["constant", "by state"]
# These cannot hide an overflow, so they are spared the check that each other operation makes.
_PLAIN: dict[Operation, np.ufunc] = {exp.Add: np.add, exp.Sub: np.subtract, exp.Mul: np.multiply, exp.Abs: np.abs}


@dataclass(frozen=True, eq=False)
class Expression:
    """One node of such a function. Rows run along the last axis of every array.

    `exp.If` has a condition and two values as its operands, and "by state" has a value for each class.
    """

    operation: Operation
    operands: tuple["Expression", ...] = ()
    value: Floats | None = None
    """A constant's value: one number, or (n_rows,)."""

    @classmethod
    def of(cls, operation: Operation, *operands: "Expression | Floats | float") -> Self:
        """Return the node for an operation on expressions and constants."""
        return cls(operation, tuple(map(as_expression, operands)))

    @cached_property
    def variables(self) -> frozenset[Operation]:
        """Which of "state" and "action" it reads."""
        own: set[Operation] = {"state" if self.operation == "by state" else self.operation}
        return frozenset(own & {"state", "action"}).union(*(each.variables for each in self.operands))

    def take(self, rows: Ints | slice) -> Self:
        """Return the function of these rows, in this order."""
        if self.value is not None:
            return replace(self, value=self.value[rows]) if self.value.ndim else self
        return replace(self, operands=tuple(each.take(rows) for each in self.operands))

    def __call__(self, states: Floats, actions: Floats) -> Floats:
        """Return its value, or NaN, in a shape that broadcasts against both. Classes run along a new first axis."""
        if self.value is not None:
            return self.value
        if self.operation in ("state", "action"):
            return states if self.operation == "state" else actions
        values = [each(states, actions) for each in self.operands]
        if isinstance(self.operation, str):
            return np.stack(np.broadcast_arrays(*values, actions)[:-1])
        if self.operation in _PLAIN:
            return np.asarray(_PLAIN[self.operation](*values))
        if self.operation is exp.If:
            return np.where(np.isnan(values[0]), np.nan, np.where(values[0] == 1, values[1], values[2]))
        if self.operation is exp.Pow and not values[1].ndim and values[1] == 2:
            return np.asarray(np.square(values[0]))
        return apply(self.operation, values)

    def lacks_value(self) -> Flags:
        """Return the rows in which some state or action calls on a constant with no value: (n_rows,), or one flag."""
        if self.value is not None:
            return np.asarray(np.isnan(self.value) & bool(self.value.ndim))
        lacking = [each.lacks_value() for each in self.operands]
        if self.operation is exp.If and (holds := self.operands[0].value) is not None:
            return np.asarray(lacking[0] | np.where(holds == 1, lacking[1], lacking[2]))
        join = np.logical_and if self.operation is exp.Coalesce else np.logical_or
        return np.asarray(reduce(join, lacking) if lacking else False)


def as_expression(value: Expression | Floats | float) -> Expression:
    """Return an expression as it is, and a number or each row's number as a constant."""
    return value if isinstance(value, Expression) else Expression("constant", value=np.asarray(value, float))


class PartialEvaluator(NumpyEvaluator):
    """The evaluator of a formula that reads the state or the action. Any part that does so stays an `Expression`."""

    def __init__(self, formula: Formula, table: Table | Row, kinds: Mapping[str, Kind]) -> None:
        self._variables = {key(name): role for name, role in formula.variables}
        numbers: dict[str, Kind] = dict.fromkeys(self._variables, "number")
        super().__init__(formula, table, {**kinds, **numbers})

    def expression(self) -> Expression:
        """Return the formula as a function of the state and the action."""
        with np.errstate(all="ignore"):
            return as_expression(self._value(self._formula.tree, "number"))

    def _column(self, name: str, wanted: ValueType) -> Any:
        if key(name) not in self._variables:
            return super()._column(name, wanted)
        if wanted in ("text", "date"):
            raise self._error(
                Message(
                    "{name!r} is a number, and is set beside a text or a date. Compare it with a number.", name=name
                )
            )
        variable: Any = Expression(self._variables[key(name)])
        return self._cast(wanted, variable)

    def _truth(self, value: Any) -> Any:
        return Expression.of(exp.NEQ, value, 0.0) if isinstance(value, Expression) else super()._truth(value)

    def _apply(self, operation: type[exp.Expr], values: Iterable[Any]) -> Any:
        operands = list(values)
        if any(isinstance(each, Expression) for each in operands):
            return Expression.of(operation, *operands)
        return super()._apply(operation, operands)

    def _first_match(self, branches: Iterable[tuple[Any, Any]], default: Any) -> Any:
        for holds, value in branches:
            if any(isinstance(each, Expression) for each in (holds, value, default)):
                default = Expression.of(exp.If, holds, value, default)
            else:
                default = super()._first_match([(holds, value)], default)
        return default

    def _compared_texts(self, nodes: tuple[exp.Expr, exp.Expr], values: tuple[Any, Any]) -> None:
        if not any(isinstance(each, Expression) for each in values):
            super()._compared_texts(nodes, values)
