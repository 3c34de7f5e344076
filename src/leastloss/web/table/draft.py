"""A problem file as it is being written: its forms, its faults, and the rule that it amounts to before any fit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from leastloss.api import Problem
from leastloss.datasets.ids import FEWEST_IDS
from leastloss.datasets.problem_columns import checked_formula_kinds
from leastloss.datasets.sampling import Dataset, check_present, read_dataset
from leastloss.explain.thresholds import DecisionRule, decision_rule
from leastloss.models.registry import DEFAULT
from leastloss.policy.core import PolicyCore
from leastloss.policy.losses import loss_table
from leastloss.problem import entries
from leastloss.problem.losses import read_amount
from leastloss.server.pages.replies import WHOLE_FORM
from leastloss.tables import RowNotes
from leastloss.training.draft import DataProfile
from leastloss.utils import InputError, Message, find, localised, tr
from leastloss.web.table.columns import ColumnsForm
from leastloss.web.table.costs import CostsForm
from leastloss.web.table.editing import get, section
from leastloss.web.table.source import ROWS_GLANCED, TableFile
from leastloss.web.wording import worded
from leastloss.web.work import Work

_ROWS_FOR_THE_RULE = 20_000
_ROWS_PER_NAME = 3
_THIS = Message("This amount")


@dataclass
class Draft:
    """All that can be made of the file. It has no forms unless it is TOML with a state, and no rule if at fault."""

    work: Work
    file: TableFile
    profile: DataProfile | None = None
    costs: CostsForm | None = None
    columns: ColumnsForm | None = None
    problem: Problem | None = None
    rule: DecisionRule | None = None
    notes: list[str] = field(default_factory=list)
    fault: InputError | None = None

    @classmethod
    def of(cls, work: Work) -> "Draft":
        draft = cls(work, TableFile.of(work))
        try:
            draft._read()
        except InputError as error:
            draft.fault = error
        return draft

    @property
    def some_formula(self) -> str:
        """An example of a formula, over a column of numbers if there is one."""
        assert self.profile is not None
        numbers = [name for name, kind in self.profile.kinds.items() if kind == "number"]
        distinct = {each.name: each.distinct for each in self.file.columns}
        most_varied = max(numbers, key=lambda name: distinct.get(name, 0), default="amount")
        return "0.6 * " + self.in_formula(most_varied if self.profile.rates else self.profile.state)

    @staticmethod
    def in_formula(name: str) -> str:
        """Return a column's name as a formula writes it."""
        return name if re.fullmatch(r"[^\W\d]\w*", name) else '"' + name.replace('"', '""') + '"'

    @property
    def quantile(self) -> float | None:
        """The quantile of the state that is chosen, if a fixed cost of each unit of error is all that there is."""
        problem = self.problem
        if not (problem and problem.choice) or problem.risk_tolerance or problem.requirements:
            return None
        low, high = problem.choice.unit_costs or (None, None)
        return low / (low + high) if isinstance(low, float) and isinstance(high, float) and low + high else None

    def errors(self) -> dict[str, str]:
        """Return the message for each field at fault, by its name. One that suits no control is the editor's."""
        if self.fault is None:
            return {}
        errors = dict(self._faulty_cells())
        name = self.field_at(self.fault)
        if not errors or (name and name not in errors and not name.startswith("cell.")):
            errors[name or (WHOLE_FORM if self._is_about_costs(self.fault) else "text")] = self.worded(self.fault)
        return errors

    def field_at(self, error: InputError) -> str | None:
        """Return the name of the field whose key an error is about, if there is one."""
        forms = [form for form in (self.costs, self.columns) if form]
        places = {place: name for form in forms for name, place in form.places() if name in form.fields}
        text, start = str(error.message), f"{self.work.file_name}, "
        named = [place for place in places if any(start + place + end in text for end in ": ,")]
        return places[max(named, key=len)] if named else None

    def worded(self, said: InputError | str) -> str:
        """Return an error's message or a note for the page, on which the problem file needs no naming."""
        text = worded(said.message if isinstance(said, InputError) else said, self.work.folder)
        return text.removeprefix(f"{self.work.file_name}, ")

    def _is_about_costs(self, error: InputError) -> bool:
        starts = tuple(f"{self.work.file_name}, [{name}" for name in ("loss", "gain", "choose", "prior"))
        return self.costs is not None and str(error.message).startswith(starts)

    def _read(self) -> None:
        keys, head, problem, fault = self.work.keys(), self.file.stream.head, None, None
        try:
            problem = self.work.problem()
        except InputError as error:
            fault = error
        # While the file is at fault, the state is of the kind that it last was.
        is_number = bool(problem.number if problem else self.work.settings.get("is_number"))
        if isinstance(state := get(keys, "state"), str):
            check_present(head, state, f"{self.work.file_name}, state")
            self.profile = self.file.profile(state, is_number)
            self.costs = CostsForm(keys, self.profile.rates, self.work.settings.get("last_typed", {}))
            self.columns = ColumnsForm(keys, [each.name for each in self.file.columns])
        if problem is None:
            raise cast(InputError, fault)
        if problem.state is None:
            raise InputError("missing", 'Name the column that holds the truth: state = "outcome".')
        if is_number != bool(self.work.settings.get("is_number")):
            self.work.remember(is_number=is_number)
        for name, place in problem.named_columns():
            check_present(head, name, place)
        self.rule = self._rule(problem, self._dataset(problem, problem.state))
        self.problem = problem
        self.notes += self._names_as_evidence(problem)

    def _names_as_evidence(self, problem: Problem) -> Iterator[Message]:
        """Yield a warning for each column that is evidence, though it seems only to say whom a row is about."""
        assert self.profile is not None
        settled = [*problem.ignore, *problem.roles.values(), *section(self.work.keys(), "columns")]
        fewest = max(FEWEST_IDS, min(self.profile.rows, ROWS_GLANCED) / _ROWS_PER_NAME)
        for name, _, distinct, *_ in self.file.columns:
            if self.profile.kinds.get(name) == "category" and distinct >= fewest and not find(name, settled):
                yield Message(
                    "{name!r} has {count:,} different values, as names do. As evidence, they are all listed in the "
                    "report and the policy. Under Columns, make it the Id or leave it out; to keep it, choose its "
                    "kind.",
                    name=name,
                    count=distinct,
                )

    def _dataset(self, problem: Problem, state: str) -> Dataset:
        dataset = self.file.dataset(state, bool(problem.number))
        if all(find(name, dataset.sample.states) for _, name in problem.named_states()):
            return dataset
        return read_dataset(problem, self.file.stream, self.file.reading, DEFAULT)  # which refuses it, or finds it

    def _rule(self, problem: Problem, dataset: Dataset) -> DecisionRule:
        kinds, self.notes = checked_formula_kinds(problem, dataset)
        states, table = () if problem.number else dataset.sample.states, dataset.sample.table
        # The thresholds follow from the losses alone, so this policy needs no model.
        policy = PolicyCore(problem, states, dataset.counts, (), cast(Any, None), kinds)
        if problem.has_numbers:
            return decision_rule(policy, None)
        some = table.take(np.arange(0, len(table), -(-len(table) // _ROWS_FOR_THE_RULE)))
        losses = loss_table(policy, some, notes := RowNotes(len(some)))
        if lacking := int(notes.rejected.sum()):
            share = lacking / len(some)
            self.notes.append(
                Message("In {share:.1%} of the rows a formula has no value, so they get no action.", share=share)
            )
        return decision_rule(policy, None if notes.rejected.all() else losses.take(np.flatnonzero(~notes.rejected)))

    def _faulty_cells(self) -> Iterator[tuple[str, str]]:
        """Yield a message for each amount that is at fault by itself. A problem would name only the first."""
        fields = self.costs.fields if self.costs else {}
        by_units = fields.get("basis") == "units"
        for name, text in fields.items():
            is_cell = name.startswith("cell.") and fields["shape"] == "named"
            is_unit_cost, is_formula = name.startswith("choose.too_"), name.removeprefix("choose.").isdigit()
            is_chosen = fields["shape"] == "number" and (is_unit_cost if by_units else is_formula)
            try:
                if (is_cell or is_chosen) and not text:
                    yield name, tr("Enter an amount or a formula.")
                elif is_cell or is_chosen:
                    self._check_amount(text, may_read=fields["choose.name"] if is_chosen else "")
                elif name.startswith("prior.") and text:
                    entries.amount(text, _THIS, 0, 1)
            except InputError as error:
                yield name, self._advice(name, text, error)

    def _advice(self, field: str, text: str, error: InputError) -> str:
        """Return what to say of a faulty field, to someone who may know no SQL."""
        if field.startswith("prior."):
            return tr("Type a rate from 0% to 100%, such as 5% or 0.05.")
        assert self.costs is not None
        for name in sorted((*self.file.stream.head.names, self.costs.fields["choose.name"]), key=len, reverse=True):
            if any(map(str.isalpha, name)) and name in text and self.in_formula(name) not in text:
                return tr("In a formula, put this name in double quotes: {name}", name=self.in_formula(name))
        if "Write one SQL expression" in error.message.template:
            return tr(
                "{text!r} cannot be read. Type an amount such as 30,000, or a formula such as {formula}.",
                text=text,
                formula=self.some_formula,
            )
        return re.sub("^the ", "The ", self.worded(error).removeprefix(localised(_THIS) + ": "))

    def _check_amount(self, text: str, may_read: str) -> None:
        for column in getattr(read_amount(text, _THIS), "columns", ()):
            if not find(column, [may_read]):
                check_present(self.file.stream.head, column, _THIS)
