"""A monitor's notes on what it left out or assumed."""

from collections.abc import Iterator, Sequence

import numpy as np

from leastloss.monitoring.cases import DECIDED_ACTION
from leastloss.monitoring.outcomes import LateOutcomes, state_column
from leastloss.monitoring.totals import Gathered, PeriodTotals
from leastloss.policy.core import PolicyBase
from leastloss.tables import Table
from leastloss.utils import Flags, Message, find

_NEARLY_ALL = 0.9


def lacking_realised(policy: PolicyBase, head: Table) -> list[str]:
    """Return the columns that `[realised]` reads and the rows lack, as applications and a log do."""
    formulas = policy.problem.realised.formulas if policy.problem.realised else ()
    names = dict.fromkeys(name for formula in formulas for name in formula.columns)
    given = [*policy.actions, state_column(policy) or ""]
    return [name for name in names if not head.find(name) and not find(name, given)]


def row_notes(
    policy: PolicyBase, version: str, head: Table, found: Gathered, late: LateOutcomes | None
) -> Iterator[Message]:
    """Yield the notes on the rows and their actions."""
    counts, totals = found.counts, found.periods.values()
    if counts["undated"]:
        name = found.segmenter.column
        yield Message("Left out {rows:# row} with a blank in column {name!r}.", rows=counts["undated"], name=name)
    if undecided := sum(each.undecided for each in totals):
        yield Message("No action was taken in {rows:# row}, so no loss is counted there.", rows=undecided)
    if foreign := sorted({name for each in totals for name in each.actions} - {*policy.actions}):
        yield Message("The policy has no loss for {names:list}, so none is counted for those cases.", names=foreign)
    if others := sum(rows for each in totals for name, rows in each.versions.items() if name != version):
        yield Message(
            "Another version of the policy decided {rows:# row}. Their actions are the log's, and the beliefs are this "
            "version's.",
            rows=others,
        )
    if overrides := sum(each.overridden for each in totals):
        period, most = max(found.periods.items(), key=lambda each: (each[1].overridden, each[0]))
        yield Message(
            "In {rows:# row}, {name!r} is not the action that the policy gives. The most are in {period}: "
            "{share:.0%} of its rows. Check that this policy is the one in use, and who overrides it.",
            rows=overrides,
            name=DECIDED_ACTION,
            period=period.label,
            share=most.overridden / most.rows,
        )
    if (policy.problem.totals or policy.problem.capacity is not None) and not head.find(DECIDED_ACTION):
        yield Message(
            "Each row is decided on its own here, with no limit on a batch. To judge what was really done, give it in "
            "a column {name!r}.",
            name=DECIDED_ACTION,
        )
    if counts["trained on"]:
        yield Message("Did not judge {rows:# row} that the training data had too.", rows=counts["trained on"])
    if late and not counts["joined"]:
        yield Message("No id in column {name!r} of {source} is that of a case.", name=late.column, source=late.source)


def outcome_notes(policy: PolicyBase, head: Table, totals: Sequence[PeriodTotals], judged: Flags) -> Iterator[Message]:
    """Yield the notes on the cases that are `judged`, by period and action: (n_periods, n_groups)."""
    if not judged.any():
        yield Message("No case can be judged yet, so a column whose meaning has changed may go unseen.")
        return
    if lacking := lacking_realised(policy, head):
        yield Message(
            "The cases lack {names:list}, so they are judged by the stated losses, and not [realised].", names=lacking
        )
    known, cases = np.array([(each.outcomes.known, each.outcomes.cases) for each in totals]).swapaxes(0, 1)
    unjudged = ~judged.any(axis=0) & cases.any(axis=0)
    if unjudged.any() and not policy.problem.choice:
        yield Message(
            "The cases that got {names:list} have few outcomes or none, and are not judged. The real figures are of "
            "the other cases, beside what was expected of those same cases.",
            names=np.array(policy.actions)[unjudged],
        )
    if (share := (known * judged).sum() / (cases * judged).sum()) < _NEARLY_ALL:
        yield Message(
            "Only {share:.0%} of the cases that are old enough have an outcome. They are taken for a fair sample.",
            share=share,
        )
