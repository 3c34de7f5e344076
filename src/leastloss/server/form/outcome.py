"""What a filled form comes to: an answer; or only the chances, while a loss lacks a value; or errors."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from leastloss.api import Policy
from leastloss.explain.belief_updates import final_belief, final_uncertainty
from leastloss.policy.case import Case, CaseParser, Given, read_case
from leastloss.report.formatting import escape_controls
from leastloss.server.form.fields import Entry, entries_in, fields_of, pairs_of
from leastloss.server.pages.rendering import part
from leastloss.server.pages.replies import WHOLE_FORM, Reply, refusal
from leastloss.theory.uncertainty import posterior_intervals
from leastloss.utils import InputError, key

ANSWER = "server/form/templates/answer.html"


@dataclass(frozen=True)
class Chances:
    """The fields of an answer that need no losses."""

    posterior: Mapping[str, float] | None = None
    posterior_interval: Mapping[str, tuple[float, float]] | None = None
    estimates: Mapping[str, float | None] | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class FormOutcome:
    """All that the page says of one case."""

    policy: Policy
    entries: list[Entry]
    answer: Any = None
    """An `Answer` or a `NumberAnswer`. It is only `Chances` while some fields are `lacking`, and None on an error."""
    lacking: list[str] = field(default_factory=list)
    errors: dict[str, str] = field(default_factory=dict)
    """The message to show beside each control, by its name."""


def outcome_of(policy: Policy, filled: Mapping[str, str], ask: Callable[[Given], object] | None = None) -> FormOutcome:
    """Return the outcome of a filled form. `ask` is whatever gives the answer, if the policy's own method does not."""
    entries = entries_in(policy, filled)
    given = {each.name for each in entries}
    lacking = [each.column.name for each in fields_of(policy) if each.is_needed and each.column.name not in given]
    try:
        if lacking:
            chances = _chances(policy, read_case(policy, CaseParser(policy), pairs_of(entries)))
            return FormOutcome(policy, entries, chances, lacking)
        return FormOutcome(policy, entries, (ask or policy.ask)(pairs_of(entries)))
    except InputError as error:
        return FormOutcome(policy, entries, errors=_faults(policy, entries, error))


def answered(policy: Policy, filled: Mapping[str, str]) -> Reply:
    """Return the reply to a filled form. An error takes the last answer away, so that none is read that is stale."""
    try:
        outcome = outcome_of(policy, filled)
        return _reply(None if outcome.errors else outcome, outcome.errors)
    except Exception as error:  # an answer's working is done as it is read
        return unanswered(error)


def unanswered(error: Exception) -> Reply:
    """Return the reply that shows an error in place of the answer."""
    return _reply(None, refusal(error).errors)


def _reply(outcome: FormOutcome | None, errors: dict[str, str]) -> Reply:
    return Reply({name: part(ANSWER, name, outcome) for name in ("answer", "verdict")}, errors=errors)


def _chances(policy: Policy, case: Case) -> Chances:
    if policy.problem.number:
        from leastloss.explain.quantity.answer import estimates_of
        from leastloss.explain.quantity.working import Working

        return Chances(estimates=estimates_of(Working(policy, case)), notes=case.notes)
    belief = final_belief(policy, case)
    if (uncertainty := final_uncertainty(policy, case)) is None:
        return Chances(belief, notes=case.notes)
    lows, highs = (each[:, 0].tolist() for each in posterior_intervals(belief.probabilities[:, None], uncertainty))
    return Chances(belief, dict(zip(belief, zip(lows, highs, strict=True), strict=True)), notes=case.notes)


def _faults(policy: Policy, entries: list[Entry], error: InputError) -> dict[str, str]:
    """Return the error of each value that cannot be read even alone; or else this one, beside the field it names."""
    faults = {}
    for entry in entries:
        try:
            read_case(policy, CaseParser(policy), pairs_of([entry]))
        except InputError as own:
            faults[entry.control] = _text(policy, own)
    named = {key(error.message.arguments.get(argument, "")) for argument in ("name", "column")}
    reason = str(error.message.arguments.get("reason", ""))
    blamed = [each for each in entries if key(each.name) in named or reason.startswith(f"{each.name} ")]
    return faults or {blamed[-1].control if blamed else WHOLE_FORM: _text(policy, error)}


def _text(policy: Policy, error: InputError) -> str:
    """Return an error without the name of the problem file, which says nothing beside a field."""
    return escape_controls(error.message).removeprefix(f"{policy.problem.source}: ")
