"""One mail message as a case, read without a table."""

from dataclasses import replace

from leastloss.io.mail.mailbox import ID, WithoutRoute, lone_message
from leastloss.io.mail.message import MessageRow, read_message
from leastloss.io.mail.objects import AnyMessage
from leastloss.policy.case import Case, CaseParser, read_case
from leastloss.policy.core import PolicyBase
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Reading
from leastloss.utils import InputError, key


def skips_route(problem: ProblemSpec) -> bool:
    """Return whether mail is to be read without the headers that servers add on its way.

    A policy that corrects and forgets keeps no message, so it can only take away what the copy in hand holds. All
    copies must then give the same cells.
    """
    return knows_messages(problem) and problem.model_spec.incremental


def knows_messages(problem: ProblemSpec) -> bool:
    """Return whether the problem's id is the Message-ID."""
    return problem.id is not None and key(problem.id) == key(ID)


def mail_reading(problem: ProblemSpec, reading: Reading) -> Reading:
    """Return the reading by which to fit this problem. It differs from the one given only for mail."""
    return WithoutRoute(**vars(reading)) if skips_route(problem) else reading


def policy_reading(policy: PolicyBase, reading: Reading) -> Reading:
    """Return the reading that gives a policy its mail as it was fitted."""
    return reading if policy.keeps_route else mail_reading(policy.problem, reading)


def mail_columns(policy: PolicyBase) -> list[str]:
    """Return the columns of a message that the policy reads, and refuse a policy that needs any other."""
    gaps, held = {key(gap.name) for gap in policy.gaps}, {key(name): name for name in MessageRow._fields}
    names = [column.name for column in policy.columns if key(column.name) not in gaps]
    names += [*(name for gap in policy.gaps for name in gap), *(n for each in policy.formulas for n in each.columns)]
    if lacking := [
        name for name in dict.fromkeys(names) if key(name) not in held and name not in policy.problem.tested
    ]:
        raise InputError(
            "missing", "{source} needs {names:list}, which a mail message lacks. Use a policy that was fitted on mail."
        ).format(source=policy.problem.source, names=lacking)
    return [name for name_key, name in held.items() if name_key in set(map(key, names))]


def message_row(policy: PolicyBase, message: AnyMessage) -> tuple[MessageRow, str | None]:
    """Return the cells of exactly one message as the policy reads them, and a sentence on any damage."""
    return read_message(lone_message(message), not policy.keeps_route and skips_route(policy.problem))


def row_case(policy: PolicyBase, parser: CaseParser, row: MessageRow) -> Case:
    """Return the case that a message's cells make."""
    return read_case(policy, parser, {name: getattr(row, name) for name in mail_columns(policy)})


def message_case(policy: PolicyBase, parser: CaseParser, message: AnyMessage) -> Case:
    """Return the case that exactly one message makes, with a note on any damage."""
    row, note = message_row(policy, message)
    case = row_case(policy, parser, row)
    return replace(case, notes=(*case.notes, note)) if note else case
