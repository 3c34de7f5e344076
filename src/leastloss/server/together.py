"""Deciding single cases without a table, and all those that arrive together in one pass.

To decide one row takes dozens of calls of NumPy, each of which would take no longer for sixty rows. Every case is
read by itself, so none bears on another's answer. The answer is the row that `decide` would give, or else None: the
case must then go through `decide` itself, which also words every refusal.
"""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from leastloss.explain.reasons import DecidedRows, reason_texts
from leastloss.policy.case import Case, CaseParser, read_case
from leastloss.policy.constraints import BELOW_ITS_PRICE
from leastloss.policy.core import PolicyBase, PolicyCore
from leastloss.policy.quick import CaseLosses, with_acting
from leastloss.policy.rules import rules_applied
from leastloss.server.inputs import inputs_of
from leastloss.tables import Features, FewTexts, Reading, unfamiliar_note
from leastloss.theory.bayes_rule import posteriors
from leastloss.theory.loss_table import LossTable
from leastloss.utils import Floats, InputError, key

Decision = dict[str, Any]
"""One row of the table of decisions."""
Item = TypeVar("Item")
Result = TypeVar("Result")


class ReadyCase(NamedTuple):
    """A case that has been read, and waits for its decision."""

    name: object
    """Its id, or its number."""
    case: Case
    losses: CaseLosses
    reasons: int


class QuickDecider:
    """The decider of single cases, for a policy with classes, named actions and no tests."""

    def __init__(self, policy: PolicyCore) -> None:
        self._policy, self._parser, inputs = policy, CaseParser(policy), inputs_of(policy)
        self._id = policy.problem.id and inputs[key(policy.problem.id)].column.name
        # In the order in which `decide` makes its notes.
        read = [*map(key, policy.formula_only_numbers), *(key(column.name) for column in policy.columns)]
        read += [*self._parser.gap_keys, *self._parser.loss_inputs.values(), *self._parser.condition_inputs.values()]
        self._names = [inputs[name].column.name for name in dict.fromkeys(read) if name in inputs]
        self._texts = [j for j, column in enumerate(policy.columns) if column.kind == "text"]
        self._shared = self._parser.losses and CaseLosses(self._parser.losses, None)
        self._expected = "expected_loss" if policy.losses.sign > 0 else "expected_gain"
        self._chances = [f"p_{state}" for state in policy.states]

    @classmethod
    def of(cls, policy: PolicyBase) -> "QuickDecider | None":
        problem = policy.problem
        is_weighed = problem.capacity is not None and problem.weight is not None
        suits = isinstance(policy, PolicyCore) and not (problem.has_numbers or problem.tests or is_weighed)
        return cls(policy) if suits else None  # type: ignore[arg-type]

    def ready(self, values: Mapping[str, object], reading: Reading | None, reasons: int) -> ReadyCase | None:
        """Return a case, which has a single value for each of the policy's inputs, as `decide` takes it."""
        if type(name := values[self._id] if self._id else 1) not in (str, int):
            return None
        try:
            case = read_case(self._policy, self._parser, {each: values[each] for each in self._names}, reading)
            losses = self._shared or (self._parser.quick_losses and self._parser.quick_losses(case.row))
        except InputError:
            return None
        is_in_order = len(case.notes) < 2 or not self._policy.gaps
        return ReadyCase(name, case, losses, reasons) if losses and is_in_order else None

    def decide(self, cases: Sequence[ReadyCase]) -> list[Decision | None]:
        """Return each case's decision."""
        policy, features = self._policy, self._features([each.case for each in cases])
        posterior = posteriors(policy.model.evidence(features), policy.log_prior, policy.model.least_log_odds)
        notes, groups = self._notes(cases, features), dict[LossTable, list[int]]()
        for row, each in enumerate(cases):
            groups.setdefault(each.losses.shared, []).append(row)
        decisions: list[Decision | None] = [None] * len(cases)
        for shared, rows in groups.items():
            own = [acting for row in rows if (acting := cases[row].losses.acting) is not None]
            losses = with_acting(shared, np.concatenate(own, axis=2)) if own else shared
            chosen = losses.choose(beliefs := posterior.take(rows, axis=1))
            rule = {"rule": rules_applied(policy, shared.permissions.rules[:, 0])} if shared.permissions else {}
            by_row = zip(rows, beliefs.T.tolist(), *(each.tolist() for each in chosen), strict=True)
            for row, chances, action, expected, margin, gain in by_row:
                if action < 0:
                    continue
                if gain > 0 and action != losses.review_action and policy.problem.capacity is not None:
                    notes[row].append(BELOW_ITS_PRICE)
                decisions[row] = {
                    self._id or "row": cases[row].name,
                    "action": policy.actions[action],
                    self._expected: expected if policy.losses.sign > 0 else 0.0 - expected,
                    "margin": None if math.isnan(margin) else margin,
                    **dict(zip(self._chances, chances, strict=True)),
                    **rule,
                    "note": "; ".join(dict.fromkeys(notes[row])) if notes[row] else None,
                    **(self._reasons(cases[row], posterior[:, [row]], action) if cases[row].reasons else {}),
                }
        return decisions

    def _features(self, cases: Sequence[Case]) -> Features:
        columns, plain = self._policy.columns, range(len(self._policy.columns) - len(self._texts))
        cells = np.array([[*map(case.first_cells.get, plain)] for case in cases], float)  # None becomes NaN
        texts = tuple(
            FewTexts.of([_text(case, columns[j].name) for case in cases], columns[j].blank_is_evidence)
            for j in self._texts
        )
        return Features(cells.T.copy(), texts, is_complete=not texts and all(case.is_ordinary for case in cases))

    def _notes(self, cases: Sequence[ReadyCase], features: Features) -> list[list[str]]:
        notes = [[note.removesuffix(".") for note in each.case.notes] for each in cases]
        texts = [(self._policy.columns[j], each) for j, each in zip(self._texts, features.texts, strict=True)]
        marked = [(each.blank & (not c.blank_is_evidence), f"{c.name} is blank: no evidence") for c, each in texts]
        marked += [
            (self._policy.model.unfamiliar(j, each), unfamiliar_note(c.name)) for j, (c, each) in enumerate(texts)
        ]
        for flags, note in marked:
            for row in np.flatnonzero(flags).tolist():
                notes[row].append(note)
        return notes

    def _reasons(self, ready: ReadyCase, posterior: Floats, action: int) -> Decision:
        _, case, losses, count = ready
        rows = DecidedRows(case.row, case.features(), posterior.copy(), losses.table(), np.array([action]))
        (texts,) = reason_texts(self._policy, rows, count)
        return {f"reason_{rank + 1}": texts[rank] if rank < len(texts) else None for rank in range(count)}


def _text(case: Case, name: str) -> str:
    return text if (text := case.row.cell(name)).strip() else ""


class Coalescer(Generic[Item, Result]):
    """Does the work for all the items that are handed in during one turn of the event loop in one call.

    It never waits for more, so a lone item is not delayed.
    """

    def __init__(self, work: Callable[[list[Item]], Sequence[Result]]) -> None:
        self._work = work
        self._waiting: dict[asyncio.AbstractEventLoop, list[tuple[Item, asyncio.Future[Result]]]] = {}

    def __call__(self, item: Item) -> "asyncio.Future[Result]":
        if (loop := asyncio.get_running_loop()) not in self._waiting:
            self._waiting[loop] = []
            loop.call_soon(lambda: self._settle(self._waiting.pop(loop)))
        self._waiting[loop].append((item, future := loop.create_future()))
        return future

    def _settle(self, waiting: list[tuple[Item, "asyncio.Future[Result]"]]) -> None:
        if not (waiting := [each for each in waiting if not each[1].cancelled()]):
            return
        try:
            results = self._work([item for item, _ in waiting])
        except Exception as error:
            if len(waiting) == 1:
                waiting[0][1].set_exception(error)
            for each in waiting if len(waiting) > 1 else ():  # so that only the item at fault fails
                self._settle([each])
        else:
            for (_, future), result in zip(waiting, results, strict=True):
                future.set_result(result)
