"""Parsing a formula: an SQL expression over one row, of which only a small part is allowed."""

import logging
import re
from collections.abc import Iterable, Set

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, SqlglotError

from leastloss.tables import Kind
from leastloss.utils import InputError, Message, key

MOST_LEVELS = 100

_BINARY = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Pow, exp.And, exp.Or, exp.Nullif, exp.Is)
_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_UNARY = (exp.Paren, exp.Neg, exp.Not, exp.Abs, exp.Sqrt, exp.Exp, exp.Ln, exp.Floor, exp.Ceil)
# Each allowed node, with the arguments that it may have: a dialect's extras would be silently ignored.
_ALLOWED: dict[type, Set[str]] = {
    **dict.fromkeys((*_BINARY, *_COMPARISONS), frozenset({"this", "expression"})),
    **dict.fromkeys((*_UNARY, exp.Null, exp.Boolean, exp.DataType), frozenset({"this"})),
    **dict.fromkeys((exp.Least, exp.Greatest), frozenset({"this", "expressions", "ignore_nulls"})),
    **dict.fromkeys((exp.Coalesce, exp.In), frozenset({"this", "expressions"})),
    exp.Round: {"this", "decimals"},
    exp.Between: {"this", "low", "high"},
    exp.Case: {"this", "ifs", "default"},
    exp.If: {"this", "true", "false"},
    exp.Cast: {"this", "to"},
    exp.Literal: {"this", "is_string"},
    exp.Column: {"this", "table", "db", "catalog"},
    exp.Identifier: {"this", "quoted"},
}
# Everyday notation that is valid SQL with another meaning.
_SLIPS = {
    r"(?<![\w.])[\d.]+\s*%": Message("is no percentage. Write 0.6 for 60%, or MOD(a, b) for a remainder"),
    r"(?<![\w.])\d{4}([-/])\d\d?\1\d\d?\b": Message("is arithmetic. Write a date in quotes, as '2024-01-31'"),
    r"(?<![\w.])[1-9]\d{0,2},\d{3}\b": Message("is two numbers. Leave the comma out, or put a space after it"),
}
_QUOTED_OR_LISTED = re.compile(r"""'[^']*'|"[^"]*"|\bIN\s*\((?![^)]*,0\d)[^)']*\)""", re.IGNORECASE)


def checked_tree(text: str, place: str) -> exp.Expr:
    """Return a formula's syntax tree, and refuse slips of notation and any SQL that is not allowed."""
    unquoted = _QUOTED_OR_LISTED.sub(" x ", text)
    for pattern, complaint in _SLIPS.items():
        if slip := re.search(pattern, unquoted):
            raise InputError("bad_formula", "{place}: in a formula, {slip!r} {complaint}.").format(
                place=place, slip=slip[0], complaint=complaint
            )
    tree = _parsed(text, place)
    for node in tree.walk():
        if node.depth > MOST_LEVELS:
            raise _too_deep(place)
        if node.comments:
            raise InputError(
                "bad_formula", "{place}: -- and /* start a comment. Remove it, or write a double minus as - -."
            ).format(place=place)
        if isinstance(node, exp.Predicate) and isinstance(node.parent, (*_COMPARISONS, exp.Between)):
            raise InputError(
                "bad_formula", "{place}: comparisons cannot be chained. Write 1 < x AND x < 2, or use BETWEEN."
            ).format(place=place)
        if not _is_allowed(node):
            raise InputError(
                "bad_formula",
                "{place}: {sql!r} is not allowed in a formula. Use arithmetic, comparisons, CASE, "
                "ABS, CEIL, COALESCE, EXP, FLOOR, GREATEST, IF, LEAST, LN, MOD, NULLIF, POWER, ROUND and SQRT. "
                "MIN and MAX of two numbers are LEAST and GREATEST.",
            ).format(place=place, sql=node.sql())
    return tree


def column_names(tree: exp.Expr) -> tuple[str, ...]:
    """Return the distinct columns that a tree reads, in order of first use."""
    return tuple(dict.fromkeys(column_name(node) for node in tree.find_all(exp.Column, bfs=False)))


def column_name(node: exp.Column) -> str:
    """Return a column's whole name. There is only one table, so a dot is part of it."""
    return ".".join(part.name for part in node.parts)


def _parsed(text: str, place: str) -> exp.Expr:
    """Return the syntax tree of a text, and refuse it unless it is one SQL expression."""
    fault = Message("the formula {text!r} cannot be read", text=text)
    log = logging.getLogger("sqlglot")
    log.addFilter(mute := lambda _: False)  # it would repeat on the terminal, unescaped, what it takes for a statement
    try:
        trees = Dialect().parse_into(exp.Condition, text)
        if len(trees) == 1 and trees[0] is not None:
            return trees[0]
    except RecursionError:
        raise _too_deep(place) from None
    except (SqlglotError, ValueError, IndexError, AttributeError, TypeError) as error:
        # sqlglot builds some functions before it counts their arguments.
        if isinstance(error, ParseError) and error.errors and error.errors[0]["highlight"]:
            token = error.errors[0]["highlight"]
            fault = Message("the formula {text!r} cannot be read near {token!r}", text=text, token=token)
    finally:
        log.removeFilter(mute)
    raise InputError(
        "bad_formula",
        "{place}: {fault}. Write one SQL expression, such as 0.6 * amount, with "
        "'text' in single quotes and an unusual \"column name\" in double quotes.",
    ).format(place=place, fault=fault)


def _too_deep(place: str) -> InputError:
    return InputError(
        "over_limit", "{place}: the formula is nested too deeply. Simplify it, or put its values in a column."
    ).format(place=place)


def _is_allowed(node: exp.Expr) -> bool:
    """Return whether a formula may hold this node, with the arguments that it has."""
    used = {name for name, value in node.args.items() if value}
    if type(node) not in _ALLOWED or not used <= _ALLOWED[type(node)]:
        return False
    if isinstance(node, exp.Cast):
        return bool(node.is_type("date") and node.this.is_string)
    if isinstance(node, exp.DataType):
        return isinstance(node.parent, exp.Cast)
    return not isinstance(node, exp.Is) or isinstance(node.expression, exp.Null)


def measured_names(trees: Iterable[exp.Expr]) -> set[str]:
    """Return the keys of the columns that the formulas use other than by testing what they equal."""
    tests = exp.EQ | exp.NEQ | exp.In | exp.Is | exp.Nullif | exp.Coalesce
    return {
        key(column_name(node))
        for tree in trees
        for node in tree.find_all(exp.Column)
        if not isinstance(node.parent, tests) and not (isinstance(node.parent, exp.Case) and node is node.parent.this)
    }


def written_kinds(trees: Iterable[exp.Expr]) -> dict[str, Kind]:
    """Return each column's kind as the formulas' wording implies it, by the key of its name.

    Without rows to look at, a column is a number unless it is set beside a date or a text.
    """
    kinds: dict[str, Kind] = {}
    for node in (node for tree in trees for node in tree.find_all(exp.Column)):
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
