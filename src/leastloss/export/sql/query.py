"""A query as a chain of steps, each of which names a few values and hands on those that later ones need."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from leastloss.export.sql.dialects.base import Dialect
from leastloss.export.sql.expressions import Sql, Value, tree
from leastloss.utils import InputError, key

MOST_VALUES = 1600
"""The most values in one step. PostgreSQL allows 1,664 and SQLite 2,000."""

_SOURCE = "given"
_PART = r'"(?:[^"]|"")+"|`(?:[^`]|``)+`|[^."`]+'


class _Step(NamedTuple):
    title: str
    values: dict[str, Sql]


class Query:
    """A SELECT under construction. Each of its steps becomes a common table expression."""

    def __init__(self, dialect: Dialect, table: str) -> None:
        self.dialect = dialect
        self._table = _table(dialect, table)
        self._steps = [_Step("cells", {})]
        self._step_of: dict[str, int] = {}
        self._cells: dict[str, tuple[str, Sql]] = {}
        self._named: dict[tuple[str, str], list[tuple[Sql, Sql]]] = {}
        self._taken = {key(self._table.name)}  # a step of that name would hide the table

    def cell(self, name: str) -> Sql:
        """Return a reference to a column of the input table.

        Only the first step sees the table, so its names cannot clash with ours.
        """
        if key(name) not in self._cells:
            self._cells[key(name)] = name, self._put(0, f"{name} cell", self.dialect.source_column(_SOURCE, name))
        return self._cells[key(name)][1]

    def let(self, title: str, name: str, value: Value) -> Sql:
        """Name a value, in the first step of this title that comes after all that it needs, and return its name.

        A value that was given this name before is not worked out twice.
        """
        if isinstance(value, exp.Column):
            return value
        namesakes = self._named.setdefault((title, name), [])
        if found := next((reference for earlier, reference in namesakes if earlier == tree(value)), None):
            return found
        after = max((self._step_of[each] for each in _columns_in(tree(value))), default=-1)
        index = next((i for i, step in enumerate(self._steps) if i > after and step.title == title), len(self._steps))
        if index == len(self._steps):
            self._steps.append(_Step(title, {}))
        namesakes.append((tree(value), self._put(index, name, tree(value))))
        return namesakes[-1][1]

    def let_each(self, title: str, name: str, values: Mapping[str, Value]) -> dict[str, Value]:
        """Name a value for each state or action, and return the references. A constant stays a constant."""
        return {
            label: self.let(title, f"{name} {label}", value) if isinstance(value, exp.Expr) else value
            for label, value in values.items()
        }

    def select(self, outputs: Mapping[str, Value]) -> str:
        """Return the text of the query that gives these columns, without the values that they do not need."""
        for names in (list(outputs), [name for name, _ in self._cells.values()]):
            _check_distinct(self.dialect, names)
        columns = [exp.Alias(this=tree(value), alias=self.dialect.identifier(name)) for name, value in outputs.items()]
        selects = [("", exp.Select(expressions=columns))]
        for index, step in reversed(list(enumerate(self._steps))):
            wanted = _columns_in(selects[-1][1])
            if index == 0 or wanted & step.values.keys():
                selects.append((step.title, self._select(step, wanted)))
        source: Sql = exp.alias_(self._table, _SOURCE, table=True)
        steps = []
        for title, select in selects[:0:-1]:
            name = _identifier(self._unique_name(title))
            fenced = self.dialect.fenced(select.from_(source, copy=False))
            steps.append(exp.CTE(this=fenced, alias=exp.TableAlias(this=name)))
            source = exp.Table(this=name)
        last = self.dialect.sealed(selects[0][1].from_(source, copy=False))
        last.set("with_", exp.With(expressions=steps))
        return self.dialect.render(last)

    def _select(self, step: _Step, wanted: set[str]) -> exp.Select:
        """Return a step's SELECT of the wanted values: those that it hands on, and then those that it defines."""
        if len(wanted) > MOST_VALUES:
            raise InputError(
                "over_limit",
                "As SQL this policy needs {count:,} values at once, and databases allow about {limit:,}. "
                "Fit it on fewer columns, or use decide.",
            ).format(count=len(wanted), limit=MOST_VALUES)
        handed_on = [_column(name) for name in self._step_of if name in wanted and name not in step.values]
        new = [exp.Alias(this=value, alias=_identifier(name)) for name, value in step.values.items() if name in wanted]
        return exp.Select(expressions=[*handed_on, *new] or [exp.alias_(tree(1), "one")])

    def _put(self, index: int, name: str, value: Sql) -> Sql:
        """Add a value to the step at this index, under a unique name, and return the reference."""
        name = self._unique_name(name if len(_words(name)) > 1 else f"the {name}")  # one word might be a keyword
        self._steps[index].values[name], self._step_of[name] = value, index
        return _column(name)

    def _unique_name(self, label: str) -> str:
        """Reserve and return a short name, made from the label, that nothing else has."""
        name = stem = "_".join(_words(label)).encode()[-56:].decode(errors="ignore")
        count = 1
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", key(name))


def _columns_in(value: Sql) -> set[str]:
    """Return the names of the earlier values that an expression refers to."""
    return {column.name for column in value.find_all(exp.Column) if not column.table}


def _identifier(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=not re.fullmatch("[a-z][a-z0-9_]*", name))


def _column(name: str) -> Sql:
    return exp.Column(this=_identifier(name))


def _table(dialect: Dialect, name: str) -> exp.Table:
    """Return the table of up to three names with dots between. One without quotes is read as the engine reads it."""
    if not re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART})){{0,2}}", name) or not name.strip():
        raise InputError(
            "bad_value",
            "{name!r} is not the name of a table. "
            'Give table or schema.table, with any name that has a dot or a quote in "double quotes".',
        ).format(name=name)
    parts = [
        part[1:-1].replace(part[0] * 2, part[0]) if part[0] in '"`' else dialect.unquoted(part)
        for part in re.findall(_PART, name)
    ]
    return exp.Table(**dict(zip(("this", "db", "catalog"), map(dialect.identifier, parts[::-1]), strict=False)))


def _check_distinct(dialect: Dialect, names: Sequence[str]) -> None:
    """Refuse names that the engine would truncate to the same one."""
    seen: dict[str, str] = {}
    for name in names:
        if (other := seen.setdefault(dialect.truncated(name), name)) != name:
            raise InputError(
                "over_limit",
                "{first!r} and {second!r} start alike, and PostgreSQL keeps only 63 bytes of a name. Shorten one.",
            ).format(first=other, second=name)
