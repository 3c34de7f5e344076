"""Whether two policies can be compared on some rows, and which of those rows are new to the champion."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.sampling import Dataset
from leastloss.datasets.seen_rows import SeenRows, without_seen_rows
from leastloss.policy.core import PolicyCore
from leastloss.policy.losses import check_priced
from leastloss.policy.reading import preparation
from leastloss.tables import Table
from leastloss.utils import InputError, Ints, Message, find, key

FLATTERS_CHAMPION = Message(
    "The champion was fitted on some or all of these rows, and they cannot be left out, so the comparison flatters it. "
    "Give only rows that are later than both policies."
)
_UNRECORDED = (
    Message("The challenger keeps no record of the rows that it was fitted on. Any that are among these flatter it."),
    Message("The champion keeps no record of the rows that it was fitted on. Any that are among these flatter it."),
)


class Contender(NamedTuple):
    """A policy, with the record of its training rows if it keeps one."""

    policy: PolicyCore
    seen: SeenRows | None


def check_comparable(challenger: PolicyCore, champion: PolicyCore) -> None:
    """Refuse a champion whose states differ from the challenger's, or whose actions the challenger cannot price."""
    check_priced(champion)
    if bool(champion.states) != bool(challenger.states):
        raise InputError(
            "conflict", "against: the state is a number in only one of the policies. Compare like with like."
        )
    if {*map(key, champion.states)} != {*map(key, challenger.states)}:
        raise InputError(
            "conflict",
            "against: the champion has the states {old:list}, and the challenger {new:list}. Give both the same.",
        ).format(old=champion.states, new=challenger.states)
    if (champion.problem.choice is None) != (challenger.problem.choice is None):
        raise InputError(
            "conflict", "against: the action is a number in only one of the policies. Compare like with like."
        )
    actions = () if champion.problem.choice else champion.losses.actions
    if unpriced := [action for action in actions if not find(action, challenger.losses.actions)]:
        raise InputError(
            "unknown_name",
            "against: the champion may choose {names:list}, for which the challenger has no loss. "
            "Revise one so that the names agree, or evaluate the champion against the challenger.",
        ).format(names=unpriced)
    if champion.problem.has_numbers and (totals := champion.problem.totals):
        raise InputError(
            "unsupported",
            "against: the champion has the total {name!r}, and its state or action is a number. "
            "Evaluate each policy on its own.",
        ).format(name=totals[0])


def check_columns(champion: PolicyCore, table: Table) -> None:
    """Refuse a table that lacks a column by which the champion decides."""
    spared = {key(name) for name in (*champion.problem.tested, *(gap.name for gap in champion.gaps))}
    read = [*(column.name for column in champion.columns), *(name for gap in champion.gaps for name in gap)]
    read += [name for formula in champion.formulas for name in formula.columns]
    if lacking := [name for name in dict.fromkeys(read) if key(name) not in spared and not table.find(name)]:
        raise InputError(
            "missing",
            "{source} lacks {names:list}, which the champion reads. Give rows with the columns of both policies.",
        ).format(source=table.source, names=lacking)


def new_to_champion(dataset: Dataset, challenger: PolicyCore, champion: Contender) -> tuple[Dataset, tuple[str, ...]]:
    """Return the challenger's dataset without the champion's training rows, and a doubt if they cannot be left out."""
    if champion.seen is None:
        return dataset, ()
    new = without_seen_rows(as_read_by(champion.policy, replace(dataset, doubts=())), champion.seen)
    kept = replace(as_read_by(challenger, new), doubts=dataset.doubts) if new.row_count < dataset.row_count else dataset
    return kept, (FLATTERS_CHAMPION,) * bool(new.doubts)


def unrecorded_notes(challenger: Contender, champion: Contender) -> tuple[str, ...]:
    """Return a note for each policy that was learned from rows which cannot be known again."""
    both = zip((challenger, champion), _UNRECORDED, strict=True)
    return tuple(note for each, note in both if each.seen is None and not each.policy.problem.is_stated)


def as_read_by(policy: PolicyCore, dataset: Dataset) -> Dataset:
    """Return a dataset as this policy reads it, with the states in its order."""
    read = dataset.map(partial(_read, preparation(policy), policy.states))
    blanks = read.unlabelled and read.unlabelled._replace(table=preparation(policy)(read.unlabelled.table))
    counts = read.counts[places(policy.states, dataset.sample.states)] if policy.states else read.counts
    return replace(read, counts=counts, unlabelled=blanks)


def rows_as_read_by(policy: PolicyCore, rows: LabelledRows) -> LabelledRows:
    """Return one block of rows as this policy reads it, with the states in its order."""
    return _read(preparation(policy), policy.states, rows)


def _read(prepare: Callable[[Table], Table], states: tuple[str, ...], rows: LabelledRows) -> LabelledRows:
    rows = replace(rows, table=prepare(rows.table))
    return replace(rows, states=states, truth=places(rows.states, states)[rows.truth]) if states else rows


def places(names: Sequence[str], among: Sequence[str]) -> Ints:
    """Return the index of each name among others, however each is spelled: (n_names,)."""
    indices = {key(name): index for index, name in enumerate(among)}
    return np.array([indices[key(name)] for name in names], np.intp)
