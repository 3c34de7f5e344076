"""The values given for one case, read as a table's cells would be.

Most values are plain numbers, dates or known categories, and need no note, so each column has a `QuickReader` for
those. For any other value it gives None, and a `Row` reads it.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, datetime
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.policy.losses import check_priced, loss_table
from leastloss.policy.plans.cases import Cases, named_tests
from leastloss.policy.quick import CATEGORY_TYPES, NUMBER_TYPES, QuickLosses, QuickReader
from leastloss.problem.sections import NO_RESULT
from leastloss.tables import (
    UNSEEN,
    Column,
    Features,
    FewTexts,
    Reading,
    Row,
    RowNotes,
    Scale,
    Texts,
    as_written,
    training_range,
    usual_range,
)
from leastloss.tables.convert import to_text
from leastloss.theory.loss_table import LossTable
from leastloss.utils import Flags, Floats, InputError, Message, find, joined, key, suggestion

Given = Mapping[str, object] | Iterable[tuple[str, object]]
"""Values by name, where a list is repeats; or pairs of a name and a value, in the order observed."""

_SCALAR_TYPES = NUMBER_TYPES | CATEGORY_TYPES | {date, datetime, type(None)}
"""The types that are never a list of repeats."""
_NO_OVERRIDES = Reading()


class Observation(NamedTuple):
    """One observed value: the index of its column, its cell as a model reads it, and its text."""

    column: int
    cell: float
    text: str


class CaseParser:
    """The look-ups and losses that all of a policy's cases share, worked out once."""

    def __init__(self, policy: PolicyBase) -> None:
        check_priced(policy)
        self.by_name = {column.name: (j, *QuickReader.of(policy, column)) for j, column in enumerate(policy.columns)}
        """Each column's index, followed by its `QuickReader`."""
        self.by_key = {key(name): field for name, field in self.by_name.items()}
        self.other_keys = {*(key(name) for name, _ in policy.problem.named_columns()), *map(key, policy.left_out)}
        """The keys of the other names that the policy knows, such as its id."""
        self.gap_keys = {key(name) for gap in policy.gaps for name in gap}
        """The keys of the dates that count by a gap between them."""
        self.loss_inputs = {name: key(name) for formula in policy.losses.formulas for name in formula.columns}
        """The name and key of each column that the losses depend on."""
        read = (name for formula in policy.problem.conditions for name in formula.columns)
        self.condition_inputs = {name: key(name) for name in read if not find(name, policy.problem.tested)}
        """The same for the rules and the requirements, but for tests' results, which may be yet to come."""
        self.formula_columns = {key(each.name): (each, QuickReader.of(policy, each)) for each in policy.formula_columns}
        self.blanks: dict[int, tuple[Observation | None, list[str]]] = {}
        """What a blank is in each column that has had one, and the notes on it."""
        self.quick_losses = QuickLosses(policy) if isinstance(policy, PolicyCore) else None
        self.losses = None if policy.formulas or policy.problem.has_numbers else _row_losses(policy, Row({}), True)
        """The losses of every case, or None if they differ by case."""


@dataclass
class Case:
    """One case's values and cells. What only an explanation needs, such as their text, is worked out on demand."""

    policy: PolicyBase
    parser: CaseParser
    reading: Reading | None
    pairs: list[tuple[str, object]]
    """Each name and value as given, with a pair for each repeat."""
    first_cells: dict[int, float]
    """The first cell of each column that was observed, by the column's index."""
    slowly_read: dict[int, Observation | None]
    """What a `Row` made of each value that it had to read, by place among the pairs. None is an unknown value."""
    repeats: list[Observation]
    """The observations that follow the first of their column."""
    notes: tuple[str, ...]

    @cached_property
    def observations(self) -> tuple[Observation, ...]:
        """All the observations, in the order given."""
        by_key, slowly_read = self.parser.by_key, self.slowly_read
        places = {at: by_key[key(name)][0] for at, (name, _) in enumerate(self.pairs) if key(name) in by_key}
        observations = (
            slowly_read[at]
            if at in slowly_read
            else Observation(j, self.first_cells[j], to_text(self.pairs[at][1]).strip())
            for at, j in places.items()
        )
        return tuple(filter(None, observations))

    @cached_property
    def row(self) -> Row:
        """The first value given for each name."""
        return _row(self.policy, self.pairs, self.reading)

    def features(self) -> Features:
        """Return the first observation of each column, as one row for a model."""
        count = len(self.policy.columns)
        if not count or self.policy.columns[-1].kind == "text":
            # Only a text column needs its value as text, and a `Row` reads every such value.
            texts = {each.column: each.text for each in reversed(self.slowly_read.values()) if each}
            return as_features(self.policy, [Observation(j, x, texts.get(j, "")) for j, x in self.first_cells.items()])
        cells = np.fromiter(map(self.first_cells.get, range(count), repeat(math.nan)), float, count)[:, None]
        if len(self.first_cells) < count:
            return Features(cells, known=np.fromiter(map(self.first_cells.__contains__, range(count)), bool, count))
        return Features(cells, is_complete=self.is_ordinary)

    @property
    def is_ordinary(self) -> bool:
        """Whether no value that was given is blank, unseen or a text."""
        columns = self.policy.columns
        return not self.slowly_read or all(
            each and not math.isnan(each.cell) and (each.cell != UNSEEN or columns[each.column].kind != "category")
            for each in self.slowly_read.values()
        )

    def missing_loss_inputs(self) -> list[str]:
        """Return the names of the columns that a loss formula needs, and that were not given."""
        return [name for name, name_key in self.parser.loss_inputs.items() if name_key not in self.row.values]

    def losses(self, needs_conditions: bool = True) -> LossTable:
        """Return the case's losses, and refuse a case that lacks a value which they depend on.

        Unless it `needs_conditions`, a rule's or a requirement's condition that lacks a value does not hold.
        """
        if self.parser.losses is not None:
            return self.parser.losses
        row = self.checked_row(needs_conditions)
        if self.parser.quick_losses and (quick := self.parser.quick_losses(row)):
            return quick.table()
        return _row_losses(self.policy, row, needs_conditions)

    def checked_row(self, needs_conditions: bool = True) -> Row:
        """Return the row for formulas to read, and refuse a case that lacks a value which `losses` needs."""
        if missing := self.missing_loss_inputs():
            raise InputError("missing", "The losses depend on {names:list}. Give it too, as {first}=VALUE.").format(
                names=missing, first=missing[0]
            )
        missing = [name for name, name_key in self.parser.condition_inputs.items() if name_key not in self.row.values]
        if missing and needs_conditions:
            raise InputError(
                "missing", "A rule, a requirement or a bound depends on {names:list}. Give it too, as {first}=VALUE."
            ).format(names=missing, first=missing[0])
        return self._formula_row

    def unobserved(self) -> "Case":
        """Return the case with no evidence. Formulas can still read its values."""
        return replace(self, first_cells={}, slowly_read=dict.fromkeys(range(len(self.pairs))), repeats=[])

    def awaiting_tests(self, posterior: Floats, losses: LossTable) -> Cases:
        """Return the case as a plan takes it, given its posterior, (n_states,), and its losses."""
        assert isinstance(self.policy, PolicyCore)
        failed = _failed_tests(self.policy, self.pairs)[:, None]
        return Cases.of(self.policy, self._formula_row, self.features(), posterior[:, None].copy(), losses, failed)

    def history(self) -> dict[int, list[float]]:
        """Return all the cells that were observed, by column and in order."""
        history = {j: [cell] for j, cell in self.first_cells.items()}
        for each in self.repeats:
            history[each.column].append(each.cell)
        return history

    @property
    def _formula_row(self) -> Row:
        """The case's row, with a blank for each column that a formula reads and that was not given."""
        if self.policy.formula_kinds.keys() <= self.row.values.keys():
            return self.row
        return replace(self.row, values=dict.fromkeys(self.policy.formula_kinds) | dict(self.row.values))


def read_case(policy: PolicyBase, parser: CaseParser, given: Given, reading: Reading | None = None) -> Case:
    """Return the case that these values make. Refuse an unknown name, or a value that its column cannot hold."""
    by_name, by_key, pairs, repeats = parser.by_name, parser.by_key, _pairs(given), []
    notes: list[str] = []
    if policy.gaps:
        pairs, notes = _with_gaps(policy, pairs, reading)
    decimal = reading.decimal if reading else None
    first_cells: dict[int, float] = {}
    slowly_read: dict[int, Observation | None] = {}
    for place, (name, value) in enumerate(pairs):
        if field := by_name.get(name) or by_key.get(key(name)):
            index, low, high, read, codes = field
            if type(value) is float and low <= value <= high and index not in first_cells:
                first_cells[index] = value
                continue
            cell = codes[value] if type(value) is str and value in codes else read(value, decimal)
            if cell is not None and index not in first_cells:
                first_cells[index] = cell
                continue
            if value is None or (type(value) is str and not value):
                observation, noted = parser.blanks.get(index) or _blank(policy, parser, index)
            else:
                observation, noted = _observed(policy, index, _row(policy, [(name, value), *pairs], reading))
            slowly_read[place] = observation
            if observation and index in first_cells:
                repeats.append(observation)
            elif observation:
                first_cells[index] = observation.cell
            notes += noted
        elif measured := parser.formula_columns.get(key(name)):
            if measured[1].read(value, decimal) is None:
                notes += _formula_notes(policy, measured[0], _row(policy, pairs, reading))
        elif key(name) == NO_RESULT and policy.problem.tests:
            _failed_tests(policy, pairs)
        elif key(name) not in policy.formula_kinds and key(name) not in parser.gap_keys:
            _check_is_known(policy, parser, name)
            notes.append(Message("{name} gives no evidence in this policy.", name=name))
    return Case(policy, parser, reading, pairs, first_cells, slowly_read, repeats, tuple(notes))


def as_features(policy: PolicyBase, observations: Sequence[Observation]) -> Features:
    """Return the features of one row, of which only these observations are known."""
    known: dict[int, Floats | Texts] = {}
    for index, cell, text in observations:
        column = policy.columns[index]
        known[index] = FewTexts.of([text], column.blank_is_evidence) if column.kind == "text" else np.array([cell])
    return Features.of(policy.columns, known, 1)


def _pairs(given: Given) -> list[tuple[str, object]]:
    """Return the names and values in order, with a pair for each value in a list of repeats."""
    if type(given) is dict and _SCALAR_TYPES.issuperset(map(type, given.values())):
        return list(given.items())
    items: Any = given.items() if hasattr(given, "items") else given
    try:
        return [(str(name), each) for name, value in items for each in _repeats(value)]
    except (TypeError, ValueError):
        raise InputError("bad_value", "The case is {given!r}. Give values by name, as in {{'age': 31}}.").format(
            given=given
        ) from None


def _with_gaps(
    policy: PolicyBase, pairs: list[tuple[str, object]], reading: Reading | None
) -> tuple[list[tuple[str, object]], list[str]]:
    """Return the pairs with each gap whose dates are both given, and a note for each that lacks only its end."""
    given = {key(name) for name, _ in pairs}
    wanted = [gap for gap in policy.gaps if key(gap.start) in given and key(gap.name) not in given]
    gaps = [gap for gap in wanted if key(gap.end) in given]
    row = _row(policy, pairs, reading)
    notes: list[str] = [
        Message("{start} counts only by its gap from {end}. Give that too.", start=gap.start, end=gap.end)
        for gap in wanted
        if gap not in gaps
    ]
    return [*pairs, *((gap.name, gap.value(row)) for gap in gaps)], notes


def _repeats(value: Any) -> Any:
    """Return a list of repeats as it is, and a single value as a list of one."""
    return value if type(value) not in _SCALAR_TYPES and np.ndim(value) else [value]


def _row(policy: PolicyBase, pairs: list[tuple[str, object]], reading: Reading | None) -> Row:
    """Return the row of the first value given for each name."""
    values = {key(name): value for name, value in reversed(pairs)}
    return Row(values, reading or _NO_OVERRIDES, policy.input_notations, not policy.decimal_comma)


def _failed_tests(policy: PolicyBase, pairs: list[tuple[str, object]]) -> Flags:
    """Return which tests are said to have given no result, (n_tests,), and refuse any other name."""
    cells = (Row({NO_RESULT: value}).cell(NO_RESULT) for name, value in pairs if key(name) == NO_RESULT)
    return named_tests(policy, cells if policy.problem.tests else (), NO_RESULT)


def _row_losses(policy: PolicyBase, row: Row, needs_conditions: bool) -> LossTable:
    """Return the losses of a row, and refuse it if any of them has no value."""
    assert isinstance(policy, PolicyCore)
    losses = loss_table(policy, row, notes := RowNotes(1), needs_conditions)
    check_decidable(notes)
    return losses


def check_decidable(notes: RowNotes) -> None:
    """Refuse a case whose only row has been rejected."""
    if notes.rejected.any():
        _, reason = notes.first_rejection
        raise InputError("bad_cell", "The case cannot be decided: {reason}. Correct that value.").format(reason=reason)


def _observed(policy: PolicyBase, index: int, row: Row) -> tuple[Observation | None, list[str]]:
    """Return the observation of one column in a row, and any notes on it.

    A blank is an observation to a learned model. In a stated or tested column it is unknown, and gives None.
    """
    column, notes = policy.columns[index], RowNotes(1)
    text = row.cell(column.name)
    if column.kind == "text":
        return Observation(index, np.nan, text if text.strip() else ""), []
    cells = column.read(row).values
    (low, high), cell = usual_range(column), cells.item()
    if not low <= cell <= high or ((column.limits or column.kind == "count") and len(column.out_of_limits(cells))):
        notes.note_unusual(row, column, cells, policy.model.unseen_is_evidence(index))
    if notes.rejected.any():
        remedy = suggestion(text, column.categories) if column.categories else Message("Correct it.")
        raise InputError("bad_cell", "{source}: {reason}. {remedy}").format(
            source=policy.problem.source, reason=notes.first_rejection[1], remedy=remedy
        )
    _check_scale(policy, column, row, cells)
    is_unknown = (column.is_stated or column.is_tested) and math.isnan(cell)
    return None if is_unknown else Observation(index, cell, text.strip()), _sentences(notes)


def _blank(policy: PolicyBase, parser: CaseParser, index: int) -> tuple[Observation | None, list[str]]:
    """Return what `_observed` makes of a blank in one column, and remember it."""
    row = _row(policy, [(policy.columns[index].name, None)], None)
    return parser.blanks.setdefault(index, _observed(policy, index, row))


def _formula_notes(policy: PolicyBase, column: Column, row: Row) -> list[str]:
    """Return any note on a number that only formulas read."""
    cells, notes = column.read(row).values, RowNotes(1)
    _check_scale(policy, column, row, cells)
    notes.note_far(column, cells)
    return _sentences(notes)


def _sentences(notes: RowNotes) -> list[str]:
    return [joined([note, "."], "") for note in notes.of_lone_row()]


def _check_scale(policy: PolicyBase, column: Column, row: Row, cells: Floats) -> None:
    """Refuse a number that is written otherwise than in training, and is implausible as it stands."""
    if not column.quantiles or not policy.is_respelled(row, column.name):
        return
    if (scale := Scale.of(column)) and np.any(scale.implausible(cells)):
        raise InputError(
            "shifted", "{name} is {cell!r}, which is read as {value}, but {expected}. Write it as training did."
        ).format(
            name=column.name,
            cell=row.cell(column.name),
            value=as_written(cells[0], column, policy.notation(column.name)),
            expected=training_range(column, policy.notation(column.name)),
        )


def _check_is_known(policy: PolicyBase, parser: CaseParser, name: str) -> None:
    """Refuse a name that the policy has never met. A misspelt one would otherwise pass for an unknown column."""
    if key(name) not in parser.other_keys:
        valid = dict.fromkeys([*parser.by_name, *(date for gap in policy.gaps for date in gap), *policy.formula_kinds])
        remedy = suggestion(name, valid) if valid else Message("It has none: ask without any.")
        raise InputError("unknown_name", "{source} has no observation {name!r}. {remedy}").format(
            source=policy.problem.source, name=name, remedy=remedy
        )
