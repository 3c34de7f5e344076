"""Where a formula jumps and bends as a function of the state or of the action, and its degree in between.

Each side of a comparison is written out as the ratios of polynomials that it may equal, one for each way that its own
conditions may fall. The comparison can change only at a root of the difference of two of those.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, product, zip_longest
from typing import Self

import numpy as np
from sqlglot import exp

from leastloss.formulas.expression import Expression, as_expression
from leastloss.formulas.formula import Variable
from leastloss.theory.quantity.loss_function import Form
from leastloss.utils import Floats, Ints

Polynomial = list[Floats]
"""Coefficients, with the constant first."""
Ratio = tuple[Polynomial, Polynomial]

_ONE: Polynomial = [np.array(1.0)]
_ZERO = as_expression(0.0)
_MOST_RATIOS, _HIGHEST_POWER = 64, 4
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_CONDITIONS = (*_COMPARISONS, exp.And, exp.Or, exp.Not, exp.Is)
_SELECTIONS = (exp.Least, exp.Greatest, exp.Coalesce, "by state")


@dataclass(frozen=True, eq=False)
class FormulaLoss:
    """An expression as the `LossFunction` of some rows."""

    expression: Expression

    def __call__(self, states: Floats, actions: Floats) -> Floats:
        return self.expression(states, actions)

    def take(self, rows: Ints | slice) -> Self:
        return type(self)(self.expression.take(rows))

    def form_in_state(self, actions: Floats) -> Form:
        return _Analysis("state", actions).form(self.expression)

    def form_in_action(self, states: Floats) -> Form:
        return _Analysis("action", states).form(self.expression)


@dataclass
class _Analysis:
    """The study of an expression in one variable, where the other has the `given` values."""

    variable: Variable
    given: Floats
    is_complete: bool = True
    """Whether every jump and kink has been found."""

    def form(self, root: Expression) -> Form:
        form = Form(self._degree(root), [], [], [], [])
        for node in self._nodes(root):
            operation, operands = node.operation, node.operands
            if operation in _COMPARISONS:
                _extend(form.jumps, self._crossings(*operands))
            elif operation in (exp.Least, exp.Greatest):
                for pair in combinations(operands, 2):
                    _extend(form.kinks, self._crossings(*pair))
            elif operation is exp.Abs:
                _extend(form.kinks, self._crossings(operands[0], _ZERO))
            elif operation in (exp.Floor, exp.Ceil, exp.Round, exp.Mod):
                form.periods.extend(self._periods(node))
            elif operation in (exp.Pow, exp.Sqrt, exp.Ln, exp.Exp, exp.Div) and self.variable == "action":
                for top, _ in self._ratios(operands[operation is exp.Div]) or ():
                    _extend(form.landmarks, _roots(top) or [])
        return form if self.is_complete else form._replace(degree=np.inf)

    def _nodes(self, node: Expression) -> Iterator[Expression]:
        """Yield every node that reads the variable."""
        if self.variable in node.variables:
            yield node
            for each in node.operands:
                yield from self._nodes(each)

    def _degree(self, node: Expression) -> float:
        if self.variable not in node.variables or node.operation in _CONDITIONS:
            return 0
        if not node.operands:
            return 1
        operation, degrees = node.operation, [self._degree(each) for each in node.operands]
        if operation == "by state" and self.variable == "state":
            return np.inf
        if operation in (exp.Add, exp.Sub, exp.Neg, exp.Abs, exp.If, exp.Nullif, *_SELECTIONS):
            return max(degrees)
        if operation is exp.Mul or (operation is exp.Div and not degrees[1]):
            return sum(degrees)
        if power := _power(node):
            return power * degrees[0]
        return np.inf if any(degrees) else 0

    def _crossings(self, left: Expression, right: Expression) -> list[Floats]:
        """Return every point at which one expression may pass another."""
        ratios = self._ratios(Expression.of(exp.Sub, left, right))
        if ratios is None and (pairs := self._inverted(left, right) or self._inverted(right, left)):
            return [point for pair in pairs for point in self._crossings(*pair)]
        roots = [_roots(each) for ratio in ratios or () for each in ratio]
        self.is_complete &= ratios is not None and all(each is not None for each in roots)
        return [root for each in roots for root in each or ()]

    def _inverted(self, node: Expression, level: Expression) -> list[tuple[Expression, Expression]]:
        """Return pairs that cross wherever a node passes a level, if its operation can be undone."""
        reading = [each for each in node.operands if self.variable in each.variables]
        if len(reading) != 1 or self.variable in level.variables:
            return []
        (inner,), of = reading, Expression.of
        other, is_first = node.operands[-1 if inner is node.operands[0] else 0], inner is node.operands[0]
        levels: dict[object, list[Expression]] = {
            exp.Add: [of(exp.Sub, level, other)],
            exp.Sub: [of(exp.Add, level, other) if is_first else of(exp.Sub, other, level)],
            exp.Mul: [of(exp.Div, level, other)],
            exp.Div: [of(exp.Mul, level, other)] if is_first else [of(exp.Div, other, level), _ZERO],
            exp.Neg: [of(exp.Neg, level)],
            exp.Abs: [of(exp.Neg, level), level],
            exp.Exp: [of(exp.Ln, level)],
            exp.Ln: [of(exp.Exp, level), _ZERO],
            exp.Sqrt: [of(exp.Mul, level, level), _ZERO],
        }
        return [(inner, each) for each in levels.get(node.operation, [])]

    def _periods(self, node: Expression) -> Iterator[tuple[Floats, Floats]]:
        """Yield one jump of FLOOR, CEIL, ROUND or MOD and their spacing, for each linear piece of its argument."""
        argument, *others = node.operands
        if any(self.variable in each.variables for each in others):
            return
        second = others[0](self.given, self.given) if others else np.array(0.0)
        unit = second if node.operation is exp.Mod else 10.0**-second
        for top, bottom in self._ratios(argument) or ():
            if (len(top), len(bottom)) == (2, 1):
                first = unit / 2 if node.operation is exp.Round else 0
                yield np.asarray((first * bottom[0] - top[0]) / top[1]), np.asarray(unit * bottom[0] / top[1])

    def _ratios(self, node: Expression) -> list[Ratio] | None:
        """Return ratios of polynomials, of which the node equals one at every point. None if there are none such."""
        operation = node.operation
        if self.variable not in node.variables:
            return [([node(self.given, self.given)], _ONE)]
        if not node.operands:
            return [([np.array(0.0), *_ONE], _ONE)]
        if operation in _CONDITIONS:
            return [([np.array(0.0)], _ONE), (_ONE, _ONE)]
        operands = node.operands[1:] if operation is exp.If else node.operands
        operands = operands[:1] if operation is exp.Nullif else operands
        parts = [ratios for each in operands if (ratios := self._ratios(each)) is not None]
        if len(parts) < len(operands) or sum(map(len, parts)) > _MOST_RATIOS:
            return None
        if operation in (exp.If, exp.Nullif, *_SELECTIONS):
            return [ratio for ratios in parts for ratio in ratios]
        if operation in (exp.Neg, exp.Abs):
            return [(_negated(top), bottom) for top, bottom in parts[0]] + parts[0] * (operation is exp.Abs)
        if power := _power(node):
            return [(reduce(_times, [top] * power), reduce(_times, [bottom] * power)) for top, bottom in parts[0]]
        if operation in (exp.Add, exp.Sub, exp.Mul, exp.Div):
            return [_combined(operation, *pair) for pair in product(*parts)]
        return None


def _power(node: Expression) -> int:
    """Return the exponent of a node that is a small whole power, and else 0."""
    exponent = node.operands[1].value if node.operation is exp.Pow else None
    return int(exponent) if exponent is not None and not exponent.ndim and exponent in range(_HIGHEST_POWER + 1) else 0


def _combined(operation: object, first: Ratio, second: Ratio) -> Ratio:
    (a, b), (c, d) = first, second
    if operation is exp.Mul:
        return _times(a, c), _times(b, d)
    if operation is exp.Div:
        return _times(a, d), _times(b, c)
    terms = zip_longest(_times(a, d), _times(c if operation is exp.Add else _negated(c), b), fillvalue=np.array(0.0))
    return [np.asarray(left + right) for left, right in terms], _times(b, d)


def _negated(polynomial: Polynomial) -> Polynomial:
    return [np.asarray(-each) for each in polynomial]


def _times(first: Polynomial, second: Polynomial) -> Polynomial:
    if first is _ONE or second is _ONE:
        return first if second is _ONE else second
    result = [np.array(0.0)] * (len(first) + len(second) - 1)
    for (i, left), (j, right) in product(enumerate(first), enumerate(second)):
        result[i + j] = np.asarray(result[i + j] + left * right)
    return result


def _roots(polynomial: Polynomial) -> list[Floats] | None:
    """Return the real roots, with NaN where there is none; or None if the degree is above 2."""
    if len(polynomial) > 3:
        return None
    if len(polynomial) == 3:
        c, b, a = polynomial
        half = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2  # this form loses no digits
        roots = [half / a, c / half]
    else:
        roots = [-polynomial[0] / slope for slope in polynomial[1:]]
    return [np.where(np.isfinite(root), root + 0.0, np.nan) for root in roots]


def _extend(points: list[Floats], more: list[Floats]) -> None:
    """Add to a list those of some arrays that it does not hold yet."""
    for each in more:
        if not any(np.array_equal(each, other, equal_nan=True) for other in points):
            points.append(each)
