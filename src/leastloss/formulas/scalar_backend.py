"""Working out a formula on one case, in plain floats. For a single row, NumPy's overhead would be all of the time.

The tree is walked once, into a function of a row. Values are as in `numpy_backend`, but a text is its own key.
"""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import filterfalse
from typing import Any

import numpy as np
from sqlglot import exp

from leastloss.formulas.formula import Formula
from leastloss.formulas.numpy_backend import apply
from leastloss.formulas.visitor import FormulaVisitor
from leastloss.tables import LARGEST_NUMBER, Kind, Row
from leastloss.utils import key

Scalar = Callable[[Row], Any]


def compiled(formula: Formula, kinds: Mapping[str, Kind]) -> Callable[[Row], float]:
    """Return a function that gives a formula's number in a row. It is NaN if there is none, or a cell is unreadable."""
    return partial(_guarded, _Compiler(formula, kinds).function())


class _UnreadableError(Exception):
    """A cell is neither blank nor of the kind that the formula needs. Unlike a blank, COALESCE must not hide it."""


class _Compiler(FormulaVisitor[Scalar]):
    """The builder of a formula's function, from a function for each of its nodes."""

    def function(self) -> Scalar:
        return self._value(self._formula.tree, "number")

    def _constant(self, number: float) -> Scalar:
        return partial(_literal, number)

    def _text(self, text: str) -> Scalar:
        return partial(_literal, key(text))

    def _texts(self, name: str) -> Scalar:
        return partial(_text_in, name)

    def _numbers(self, name: str, kind: Kind, is_flag: bool) -> Scalar:
        return partial(_number_in, name, Row.day if kind == "date" else Row.number, is_flag)

    def _truth(self, value: Scalar) -> Scalar:
        return partial(_compared, operator.ne, value, self._constant(0.0))

    def _apply(self, operation: type[exp.Expr], values: Iterable[Scalar]) -> Scalar:
        if operation in _ARITHMETIC:
            left, right = values
            return partial(_calculated, _ARITHMETIC[operation], left, right)
        if operation in _COMPARISONS:
            left, right = values
            return partial(_compared, _COMPARISONS[operation], left, right)
        return partial(_called, _FUNCTIONS.get(operation) or partial(_by_numpy, operation), list(values))

    def _first_match(self, branches: Iterable[tuple[Scalar, Scalar]], default: Scalar) -> Scalar:
        return partial(_first_match, list(branches), default)


def _guarded(function: Scalar, row: Row) -> float:
    try:
        return float(function(row))
    except _UnreadableError:
        return math.nan


def _literal(value: float | str, _: Row) -> float | str:
    return value


def _text_in(name: str, row: Row) -> float | str:
    return key(row.label(name)) or math.nan


def _number_in(name: str, read: Callable[[Row, str], float | None], is_flag: bool, row: Row) -> float:
    value = read(row, name)
    if value is None or abs(value) > LARGEST_NUMBER or (is_flag and key(row.label(name)) not in ("0", "1", "")):
        raise _UnreadableError
    return value


def _calculated(operation: Callable[[float, float], float], left: Scalar, right: Scalar, row: Row) -> float:
    result = operation(left(row), right(row))
    return math.nan if math.isinf(result) else result


def _compared(test: Callable[[Any, Any], bool], left: Scalar, right: Scalar, row: Row) -> float:
    a, b = left(row), right(row)
    return math.nan if _is_blank(a) or _is_blank(b) else float(test(a, b))


def _called(function: Callable[[list[Any]], Any], arguments: Sequence[Scalar], row: Row) -> Any:
    return function([each(row) for each in arguments])


def _first_match(branches: Sequence[tuple[Scalar, Scalar]], default: Scalar, row: Row) -> Any:
    """Return the value of CASE, whose branches come last first. All are read, as an unreadable cell in any counts."""
    result = default(row)
    for condition, branch in branches:
        holds, value = condition(row), branch(row)
        result = value if holds == 1 else math.nan if math.isnan(holds) else result
    return result


def _is_blank(value: float | str) -> bool:
    return value != value


def _by_numpy(operation: type[exp.Expr], values: list[float]) -> float:
    with np.errstate(all="ignore"):
        return float(apply(operation, map(np.array, values)))


_ARITHMETIC: dict[type, Callable[[float, float], float]] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Div: lambda a, b: a / b if b else math.nan,
}
_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}
_FUNCTIONS: dict[type, Callable[[list[Any]], Any]] = {
    exp.Neg: lambda values: -values[0] if math.isfinite(values[0]) else math.nan,
    exp.Least: lambda values: math.nan if any(map(_is_blank, values)) else min(values),
    exp.Greatest: lambda values: math.nan if any(map(_is_blank, values)) else max(values),
    exp.Coalesce: lambda values: next(filterfalse(_is_blank, values), math.nan),
    exp.Nullif: lambda values: math.nan if values[1] == 1 else values[0],
    exp.And: lambda values: 0.0 if 0 in values else math.prod(values),
    exp.Or: lambda values: 1.0 if 1 in values else sum(values, 0.0),
    exp.Not: lambda values: 1 - values[0],
    exp.Is: lambda values: float(_is_blank(values[0])),
}
"""The common functions, and all that may be given texts. NumPy works out the others."""
