"""Working out formulas over the rows of a table.

Every value is an array of floats, with NaN for no value: a truth is 0 or 1, a date its day, and a text
a code that stands for its key.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from types import MappingProxyType
from typing import Any

import numpy as np
from sqlglot import exp

from leastloss.formulas.formula import Formula
from leastloss.formulas.parser import column_name
from leastloss.formulas.visitor import FormulaVisitor, ValueType
from leastloss.tables import Kind, Row, Table, numeric_values
from leastloss.utils import Flags, Floats, Ints, Message, key


def _round(value: Floats, decimals: Floats | float = 0.0) -> Floats:
    """Return values rounded with halves away from zero, as in SQL and spreadsheets. NumPy rounds them to even."""
    scale = 10.0**decimals
    return np.copysign(np.floor(np.round(np.abs(value) * scale, 9) + 0.5), value) / scale


def _and(a: Floats, b: Floats) -> Floats:
    """Return SQL's three-valued AND: false if either side is, even when the other has no value."""
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def _or(a: Floats, b: Floats) -> Floats:
    return 1 - _and(1 - a, 1 - b)


_ARITHMETIC: dict[type, Callable[..., Any]] = {
    exp.Add: np.add,
    exp.Sub: np.subtract,
    exp.Mul: np.multiply,
    exp.Div: np.divide,
    exp.Mod: np.fmod,
    exp.Pow: lambda base, power: np.where(np.isnan(base + power), np.nan, base**power),
    exp.Neg: np.negative,
    exp.Abs: np.abs,
    exp.Sqrt: np.sqrt,
    exp.Exp: np.exp,
    exp.Ln: np.log,
    exp.Floor: np.floor,
    exp.Ceil: np.ceil,
    exp.Round: _round,
}
_COMPARISONS: dict[type, np.ufunc] = {
    exp.EQ: np.equal,
    exp.NEQ: np.not_equal,
    exp.LT: np.less,
    exp.LTE: np.less_equal,
    exp.GT: np.greater,
    exp.GTE: np.greater_equal,
}
# Unlike SQL's, LEAST and GREATEST have no value if an argument has none.
_JOINS: dict[type, Callable[[Floats, Floats], Floats]] = {
    exp.Least: np.minimum,
    exp.Greatest: np.maximum,
    exp.Coalesce: lambda value, fallback: np.where(np.isnan(value), fallback, value),
    exp.And: _and,
    exp.Nullif: lambda value, equal: np.where(equal == 1, np.nan, value),
}


def apply(operation: type[exp.Expr], values: Iterable[Floats]) -> Floats:
    """Return the result of an operator or a function on arrays that broadcast together."""
    if operation in _ARITHMETIC:
        result = _ARITHMETIC[operation](*values)
        return np.where(np.isinf(result), np.nan, result)
    if operation in _COMPARISONS:
        a, b = values
        return np.where(np.isnan(a + b), np.nan, _COMPARISONS[operation](a, b))
    if operation in _JOINS:
        return reduce(_JOINS[operation], values)
    if operation is exp.Or:
        return reduce(_or, values, np.array(0.0))
    (value,) = values
    return 1 - value if operation is exp.Not else np.isnan(value).astype(float)


class NumpyEvaluator(FormulaVisitor[Floats]):
    """The evaluator of one formula on one table.

    `kinds` has the kind of each column, and `hidden` the rows in which a column is to be taken for blank, (n_rows,).
    Both are by the key of its name.
    """

    def __init__(
        self,
        formula: Formula,
        table: Table | Row,
        kinds: Mapping[str, Kind],
        hidden: Mapping[str, Flags] = MappingProxyType({}),
    ) -> None:
        super().__init__(formula, kinds)
        self.measured: dict[str, Kind] = {}
        """The columns that were read as numbers or dates, each with the kind that it was read as."""
        self.unmatched: list[tuple[str, str]] = []
        """The pairs of a column and a text that were compared and are nowhere equal: perhaps misspellings."""
        self._table, self._hidden = table, hidden
        self._codes: dict[str, int] = {}
        self._falls_through = False

    def numbers(self) -> Floats:
        """Return a number or NaN for each row: (n_rows,). A CASE whose condition needs a blank has no value."""
        return self._evaluate("number")

    def texts(self) -> tuple[Ints, list[str]]:
        """Return a code or -1 for each row, (n_rows,), and the codes' keys. CASE falls through, as in SQL."""
        self._falls_through = True
        return np.nan_to_num(self._evaluate("text"), nan=-1).astype(np.intp), list(self._codes)

    def _evaluate(self, wanted: ValueType) -> Floats:
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._value(self._formula.tree, wanted), len(self._table))

    def _constant(self, number: float) -> Floats:
        return np.array(number)

    def _text(self, text: str) -> Floats:
        return np.array(self._code(text))

    def _texts(self, name: str) -> Floats:
        codes, labels = self._table.categories(name)
        return self._shown(name, np.array([*map(self._code, labels), np.nan])[codes])

    def _numbers(self, name: str, kind: Kind, is_flag: bool) -> Floats:
        if is_flag and {*map(key, self._table.categories(name).labels)} - {"0", "1"}:
            complaint = Message("{name!r} is not a condition. Compare it with a value, as in a = 'yes'.", name=name)
            raise self._error(complaint)
        self.measured[name] = kind
        return self._shown(name, numeric_values(self._table, name, kind).values)

    def _shown(self, name: str, values: Floats) -> Floats:
        return np.where(self._hidden[key(name)], np.nan, values) if key(name) in self._hidden else values

    def _truth(self, value: Floats) -> Floats:
        return np.abs(np.sign(value))

    def _apply(self, operation: type[exp.Expr], values: Iterable[Floats]) -> Floats:
        return apply(operation, values)

    def _first_match(self, branches: Iterable[tuple[Floats, Floats]], default: Floats) -> Floats:
        result = default
        for holds, value in branches:
            result = np.where(holds == 1, value, result)
            if not self._falls_through:
                result = np.where(np.isnan(holds), np.nan, result)
        return result

    def _compared_texts(self, nodes: tuple[exp.Expr, exp.Expr], values: tuple[Floats, Floats]) -> None:
        a, b = values
        column, value = nodes if a.ndim else nodes[::-1]
        if isinstance(column, exp.Column) and a.ndim != b.ndim and not (a == b).any():
            self.unmatched.append((column_name(column), value.name or value.sql()))

    def _code(self, text: str) -> float:
        """Return the code of a text's key, which is a new one if the key is new."""
        return float(self._codes.setdefault(key(text), len(self._codes)))
