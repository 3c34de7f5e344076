"""Working out formulas over the rows of a table.

Every value is an array of floats, with NaN for no value: a truth is 0 or 1, a date its day, and a text
a code that stands for its key. A column is read as whichever of these its place in the formula calls for.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date, datetime, timedelta
from functools import reduce
from typing import Any, Literal

import numpy as np
from sqlglot import exp

from leastloss.arrays import Floats, Ints
from leastloss.errors import InputError, quoted
from leastloss.names import key
from leastloss.policy.formula import Formula, column_name
from leastloss.tables.schema import measures
from leastloss.tables.table import Kind, Table

Sort = Literal["number", "date", "text", "truth"]


def _round(value: Floats, decimals: Floats | float = 0.0) -> Floats:
    """Halves go away from zero, as in SQL and spreadsheets; NumPy sends them to the even side."""
    scale = 10.0**decimals
    return np.copysign(np.floor(np.round(np.abs(value) * scale, 9) + 0.5), value) / scale


def _and(a: Floats, b: Floats) -> Floats:
    return np.where((a == 0) | (b == 0), 0.0, a * b)


def _or(a: Floats, b: Floats) -> Floats:
    return 1 - _and(1 - a, 1 - b)


def _or_else(a: Floats, b: Floats) -> Floats:
    return np.where(np.isnan(a), b, a)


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
_CHOICES: dict[type, Callable[[Floats, Floats], Floats]] = {
    exp.Least: np.minimum,
    exp.Greatest: np.maximum,
    exp.Coalesce: _or_else,
}


def written_kinds(formulas: Iterable[Formula]) -> dict[str, Kind]:
    """Without rows to look at, a column is a number unless it is set beside a date or a text."""
    kinds: dict[str, Kind] = {}
    for node in (node for formula in formulas for node in formula.tree.find_all(exp.Column)):
        name, parent = key(column_name(node)), node.parent
        beside = list(parent.iter_expressions()) if isinstance(parent, exp.Predicate | exp.Sub | exp.Nullif) else []
        if isinstance(parent, exp.Case) and node is parent.this:
            beside = [branch.this for branch in parent.args["ifs"]]
        if any(isinstance(each, exp.Cast) or re.match(r"\d{4}-\d\d-\d\d", each.name) for each in beside):
            kinds[name] = "date"
        elif any(each.is_string or isinstance(each, exp.Boolean) for each in beside):
            kinds[name] = "category"
        kinds.setdefault(name, "number")
    return kinds


class Calculator:
    """Evaluates one formula on one table. `kinds` has the kind of each column, by the key of its name."""

    def __init__(self, formula: Formula, table: Table, kinds: Mapping[str, Kind]) -> None:
        self.measured: dict[str, Kind] = {}
        """The columns that were read as numbers or dates."""
        self.unmatched: list[tuple[str, str]] = []
        """Each column and text that were compared and are nowhere equal: perhaps a misspelling."""
        self._formula, self._table, self._kinds = formula, table, kinds
        self._codes: dict[str, int] = {}
        self._falls_through = False

    def numbers(self) -> Floats:
        """A number per row, or NaN. A CASE whose condition needs a missing cell has no value."""
        return self._rows("number")

    def texts(self) -> tuple[Ints, list[str]]:
        """A code per row, or -1, and the keys that they stand for. CASE falls through, as in SQL."""
        self._falls_through = True
        return np.nan_to_num(self._rows("text"), nan=-1).astype(np.intp), list(self._codes)

    def _rows(self, sort: Sort) -> Floats:
        with np.errstate(all="ignore"):
            return np.broadcast_to(self._value(self._formula.tree, sort), len(self._table))

    def _value(self, node: exp.Expr | None, sort: Sort) -> Floats:
        match node:
            case None | exp.Null():
                return np.array(np.nan)
            case exp.Paren():
                return self._value(node.this, sort)
            case exp.Column():
                return self._column(column_name(node), sort)
            case exp.Literal() | exp.Boolean() | exp.Cast():
                return np.array(self._literal(node, sort))
            case exp.Case():
                return self._case(node.this, node.args["ifs"], node.args.get("default"), sort)
            case exp.If():
                return self._case(None, [node], node.args.get("false"), sort)
            case exp.Nullif():
                equal = self._compare(np.equal, node.this, node.expression)
                return np.where(equal == 1, np.nan, self._value(node.this, sort))
            case _ if type(node) in _CHOICES:
                return reduce(_CHOICES[type(node)], (self._value(n, sort) for n in node.iter_expressions()))
            case _ if sort == "text":
                raise self._error(f"{quoted(node.sql())} gives a number where a name is needed. Use CASE.")
            case _ if type(node) in _ARITHMETIC:
                arguments = (node.args.get(name) for name in ("this", "expression", "decimals"))
                result = _ARITHMETIC[type(node)](*(self._value(n, "number") for n in arguments if n))
                return _truth(np.where(np.isinf(result), np.nan, result), sort)
        return self._condition(node)

    def _condition(self, node: exp.Expr) -> Floats:
        match node:
            case exp.And() | exp.Or():
                join = _and if isinstance(node, exp.And) else _or
                return join(self._value(node.this, "truth"), self._value(node.expression, "truth"))
            case exp.Not():
                return 1 - self._value(node.this, "truth")
            case exp.Is():
                return np.isnan(self._value(node.this, self._sort(node.this))).astype(float)
            case exp.In():
                equal = (self._compare(np.equal, node.this, item) for item in node.expressions)
                return reduce(_or, equal, np.array(0.0))
            case exp.Between():
                above = self._compare(np.greater_equal, node.this, node.args["low"])
                return _and(above, self._compare(np.less_equal, node.this, node.args["high"]))
        return self._compare(_COMPARISONS[type(node)], node.this, node.expression)

    def _compare(self, test: np.ufunc, left: exp.Expr, right: exp.Expr) -> Floats:
        sorts = {self._sort(left), self._sort(right)}
        by_name = "text" in sorts and test in (np.equal, np.not_equal)
        sort: Sort = "date" if "date" in sorts else "text" if by_name else "number"
        a, b = self._value(left, sort), self._value(right, sort)
        column, value = (left, right) if a.ndim else (right, left)
        if sort == "text" and isinstance(column, exp.Column) and a.ndim != b.ndim and not (a == b).any():
            self.unmatched.append((column_name(column), value.name or value.sql()))
        return np.where(np.isnan(a + b), np.nan, test(a, b))

    def _case(
        self, subject: exp.Expr | None, branches: Sequence[exp.If], default: exp.Expr | None, sort: Sort
    ) -> Floats:
        result = self._value(default, sort)
        for branch in reversed(branches):
            holds = (
                self._value(branch.this, "truth") if subject is None else self._compare(np.equal, subject, branch.this)
            )
            result = np.where(holds == 1, self._value(branch.args["true"], sort), result)
            if not self._falls_through:
                result = np.where(np.isnan(holds), np.nan, result)
        return result

    def _sort(self, node: exp.Expr) -> Sort:
        """What the expression is, before its context is considered."""
        match node:
            case exp.Column():
                kind = self._kinds[key(column_name(node))]
                return "date" if kind == "date" else "number" if kind == "number" else "text"
            case exp.Literal() if node.is_string:
                return "text"
            case exp.Cast():
                return "date"
            case exp.Case():
                return self._sort(node.args["ifs"][0])
            case exp.If():
                return self._sort(node.args["true"])
            case exp.Paren() | exp.Nullif() | exp.Coalesce() | exp.Least() | exp.Greatest():
                return self._sort(node.this)
        return "number"

    def _column(self, name: str, sort: Sort) -> Floats:
        if sort == "text":
            codes, labels = self._table.categories(name)
            return np.array([*map(self._code, labels), np.nan])[codes]
        kind = self._kinds[key(name)]
        if sort == "truth" and kind != "number" and {*map(key, self._table.categories(name).labels)} - {"0", "1"}:
            raise self._error(f"{quoted(name)} is not a condition. Compare it with a value, as in a = 'yes'.")
        self.measured[name] = kind = "date" if "date" in (sort, kind) else "number"
        return _truth(measures(self._table, name, kind).values, sort)

    def _literal(self, node: exp.Expr, sort: Sort) -> float:
        if isinstance(node, exp.Boolean):
            return self._code(node.sql()) if sort == "text" else float(node.this)
        if sort == "text":
            return self._code(node.name)
        is_date = sort == "date" or isinstance(node, exp.Cast)
        try:
            if is_date:
                epoch = datetime.combine(date(1970, 1, 1), datetime.min.time())
                return (datetime.fromisoformat(node.name) - epoch) / timedelta(days=1)
            return float(_truth(np.array(float(node.name)), sort))
        except (ValueError, TypeError):
            wanted = "a date. Write it as '2024-01-31'" if is_date else "a number. Compare text with = or IN"
            raise self._error(f"{quoted(node.name)} is not {wanted}.") from None

    def _code(self, text: str) -> float:
        return float(self._codes.setdefault(key(text), len(self._codes)))

    def _error(self, complaint: str) -> InputError:
        return InputError(f"{self._formula.place}: {complaint}")


def _truth(value: Floats, sort: Sort) -> Floats:
    """Where a condition is called for, any number but 0 is true."""
    return np.abs(np.sign(value)) if sort == "truth" else value
