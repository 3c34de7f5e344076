"""One policy's answers to requests: which of their keys it reads, what it decides, and which field a fault is in."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastloss.api import Policy
from leastloss.batch import decisions
from leastloss.batch.mismatch import check_stream
from leastloss.io.mail.mailbox import ID
from leastloss.io.stream import Stream
from leastloss.policy.mail import mail_columns, message_row
from leastloss.policy.reading import read_rows
from leastloss.server.bodies import RequestOptions
from leastloss.server.faults import RequestError
from leastloss.server.inputs import inputs_of
from leastloss.server.together import Coalescer, Decision, QuickDecider, ReadyCase
from leastloss.tables import Row, Table, numeric_values
from leastloss.utils import InputError, Message, key

Values = dict[str, Any]
_JSON_SCALARS = frozenset({str, int, float, bool, type(None)})
_FAULTS = (
    *("(?:^|: )NAME is blank(?!: no evidence)", " is 'NAME = ", "(?:^|: )NAME is .*?, not "),
    *("column 'NAME'", "(?:^|: )NAME is "),
)
"""The ways in which a note names a column. The second is that of a gap between dates."""
MOST_REPEATS = 100
_MOST_UNREAD = 200  # keys that are searched for a misspelt name


class Decided(NamedTuple):
    """The decisions for a request's rows, and those rows as they were read."""

    frame: pl.DataFrame
    table: Table


class Decider:
    """What a server needs of one policy. A request holds on to one, so it never sees a mixture of two policies."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self.version, self.inputs = policy, policy.version, inputs_of(policy)
        self.quick = QuickDecider.of(policy)
        self.together = Coalescer[ReadyCase, Decision | None](self.quick.decide if self.quick else lambda _: [])
        self._required = [each.column.name for each in self.inputs.values() if each.is_required]
        self._names = {name: each.column.name for name, each in self.inputs.items()}
        self._known = {*(key(name) for name, _ in policy.problem.named_columns()), *map(key, policy.left_out)}

    def values(self, given: object, row: int | None = None) -> Values:
        """Return a case's value for each input, under the policy's spelling, and refuse a case that lacks any."""
        if not isinstance(given, dict):
            message = Message("A case is {given!r}. Give each as an object of names and values.", given=given)
            raise RequestError(422, "bad_value", message, row=row)
        if len(self._required) == len(self._names) and all(map(given.__contains__, self._required)):
            values = {name: given[name] for name in self._required}
        else:
            values = self._read(given, row)
            self._check_has([name for name in self._required if name not in values], row)
        if not _JSON_SCALARS.issuperset(map(type, values.values())):
            name = next(name for name, value in values.items() if type(value) not in _JSON_SCALARS)
            message = Message("{name} holds a list or an object. Give it a number, a text or null.", name=name)
            raise RequestError(422, "bad_cell", message, name, row)
        return values

    def ready(self, values: Values, options: RequestOptions) -> ReadyCase | None:
        """Return a case for `together` to decide, or None if it must go through `alone`."""
        if self.quick is None or options.intervals or options.accept_shift:
            return None
        return self.quick.ready(
            values, options.reading() if options.decimal or options.dates else None, options.reasons
        )

    def alone(self, given: Values, options: RequestOptions) -> Decision:
        """Return the decision for one case, and refuse one that gets no action."""
        return self._only(self.of_cases([given], options, is_lone=True))

    def of_cases(self, cases: Sequence[object], options: RequestOptions, is_lone: bool = False) -> Decided:
        """Return the decisions for one or more cases, as a batch."""
        rows = [self.values(case, None if is_lone else row) for row, case in enumerate(cases, 1)]
        # `decide` refuses a name that is nearly that of a test's result, and a table needs some column.
        unread = self._unread(cases) if self.policy.problem.tests else []
        rows[0] = rows[0] | dict.fromkeys(unread or ["(no column)"] * (not any(rows)))
        return self.of_data(rows, options)

    def of_data(
        self, data: object, options: RequestOptions, most_rows: float = np.inf, encoding: str | None = None
    ) -> Decided:
        """Return the decisions for a table, as `Policy.decide` makes them."""
        with self.naming_fields():
            table = read_rows(self.policy, data, options.reading(encoding))
            check_rows(len(table), most_rows)
            self._check_has([name for name in self._required if not table.find(name)])
            whole = Stream.whole(table)
            frame = decisions.frame(self.policy, whole, decisions.Extras((), options.reasons, options.intervals))
            check_stream(self.policy, whole, options.accept_shift)
            return Decided(frame, table)

    def of_message(self, message: bytes, options: RequestOptions) -> tuple[Decision, Values]:
        """Return the decision for one mail message, and its cells."""
        with self.naming_fields():
            mail_columns(self.policy)
            cells, damage = message_row(self.policy, message)
        values = self.values(cells._asdict())
        ready = None if damage else self.ready(values, options)
        if self.quick and ready and (decision := self.quick.decide([ready])[0]):
            return ({ID: cells.message_id} if decision.pop("row", None) else {}) | decision, values
        return self._only(self.of_data(message, options)), values

    def ask(self, given: object, options: RequestOptions) -> dict[str, Any]:
        """Return the JSON of `ask` for a message, or for a case whose other keys are passed over with a note."""
        if not isinstance(given, dict | bytes):
            message = Message("The case is {given!r}. Give one object of names and values.", given=given)
            raise RequestError(422, "bad_value", message)
        unread = self._unread([given]) if isinstance(given, dict) else []
        if isinstance(given, dict):
            given = {name: value for name, value in given.items() if key(name) in self._names}
            self._check_repeats(given)
        with self.naming_fields():
            answer = self.policy.ask(given, reading=options.reading()).to_dict()
        passed_over = Message("The policy does not read {names:list}. Check the spelling.", names=unread)
        return answer | {"notes": answer["notes"] + [str(passed_over)] * bool(unread), "version": self.version}

    def as_logged(self, values: Values, options: RequestOptions) -> Values:
        """Return a case with its numbers and dates as they were read, so that a log holds one convention for each."""
        reading, policy = options.reading(), self.policy
        row = Row(
            {key(name): each for name, each in values.items()},
            reading,
            policy.input_notations,
            not policy.decimal_comma,
        )
        texts = [name for name, value in values.items() if type(value) is str]
        return values | {name: cells[0] for name in texts if (cells := self._measured(row, name))}

    def rows_as_logged(self, table: Table) -> list[Values]:
        """Return each row of a table with its numbers and dates as they were read, for the log."""
        names = [name for name in self._names.values() if table.find(name)]
        columns = [self._measured(table, name) or table.series(name).to_list() for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)] or [{}] * len(table)

    @contextmanager
    def naming_fields(self) -> Iterator[None]:
        """Turn an `InputError` into the fault of a request, with the input that it names, if any."""
        try:
            yield
        except InputError as error:
            if error.message.arguments.get("place") == "--accept-shift":
                raise RequestError.of(error, "accept_shift") from None
            field = next((self._names[key(name)] for name in _named(error.message) if key(name) in self._names), None)
            reason = str(error.message.arguments.get("reason", error.message))
            raise RequestError.of(error, field or self._field_in(reason)) from None

    def _measured(self, rows: Table | Row, name: str) -> list[Any] | None:
        """Return a column's numbers, or its dates in ISO 8601; None if it has neither, or they cannot be read."""
        if (kind := self.inputs[key(name)].column.kind) in ("category", "text"):
            return None
        try:
            values = numeric_values(rows, name, kind).values.tolist()
            return list(map(_iso, values)) if kind == "date" else values
        except (InputError, OverflowError):
            return None

    def _only(self, decided: Decided) -> Decision:
        if (decision := decided.frame.row(0, named=True))["action"] is None:
            message = Message("The case cannot be decided: {reason}.", reason=decision["note"])
            raise RequestError(422, "bad_cell", message, self._field_in(decision["note"]))
        return decision

    def _field_in(self, notes: str) -> str | None:
        """Return the input that some notes find fault with. Notes that allow an action count last."""
        names = "|".join(map(re.escape, sorted(self._names.values(), key=len, reverse=True)))
        faults = (each.replace("NAME", f"({names})") for each in _FAULTS)
        found = (re.search(fault, note) for fault in faults for note in notes.split("; "))
        return next((match[1] for match in found if match), None) or None

    def _read(self, given: Mapping[str, object], row: int | None) -> Values:
        values: Values = {}
        for spelling, value in given.items():
            if (name := self._names.get(key(spelling))) in values:
                message = Message("{name!r} is given twice, in two spellings. Give it once.", name=name)
                raise RequestError(422, "duplicate", message, name, row)
            if name is not None:
                values[name] = value
        return values

    def _unread(self, cases: Sequence[Any]) -> list[str]:
        """Return the first keys of some cases that the policy has never met."""
        names = (
            name for case in cases for name in case if key(name) not in self._names and key(name) not in self._known
        )
        return list(islice({key(name): name for name in names if key(name)}.values(), _MOST_UNREAD))

    def _check_has(self, missing: list[str], row: int | None = None) -> None:
        if missing:
            message = Message("The case lacks {names:list}. Give each a value, or null if it is blank.", names=missing)
            raise RequestError(422, "missing", message, missing[0], row)

    def _check_repeats(self, given: Values) -> None:
        """Refuse a value that is neither single nor a short list of repeats."""
        for name, value in given.items():
            repeats = value if type(value) is list else [value]
            if len(repeats) > MOST_REPEATS or not _JSON_SCALARS.issuperset(map(type, repeats)):
                message = Message(
                    "{name} must be a number, a text, null, or a list of up to {limit} of those.",
                    name=name,
                    limit=MOST_REPEATS,
                )
                raise RequestError(422, "bad_cell", message, self._names[key(name)])


def check_rows(count: int, most: float) -> None:
    """Refuse a batch of too many rows."""
    if count > most:
        message = Message(
            "The batch has {count:,} rows, and the limit is {most:,}. Send it in parts.", count=count, most=most
        )
        raise RequestError(413, "over_limit", message)


def _named(message: Message) -> Iterator[str]:
    """Yield the names that a message is about, and then those of the messages within it."""
    arguments = message.arguments
    yield from (*arguments.get("names", ()), *(arguments.get(each, "") for each in ("name", "column")))
    for each in arguments.values():
        yield from _named(each) if isinstance(each, Message) else ()


def _iso(day: float) -> str | None:
    if np.isnan(day):
        return None
    return (datetime(1970, 1, 1) + timedelta(seconds=round(day * 86_400, 3))).isoformat().removesuffix("T00:00:00")
