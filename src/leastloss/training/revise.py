"""New losses, prior or review for a fitted policy. The model gives evidence, so none of them needs a refit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from leastloss.batch import decisions
from leastloss.batch.mismatch import check_stream
from leastloss.datasets.amounts import described_numbers, notations
from leastloss.formulas.formula import formula_kinds
from leastloss.io.stream import Block, Stream
from leastloss.policy.core import RequirementFigures
from leastloss.policy.decide import decide_rows
from leastloss.policy.reading import preparation, read_rows
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Reading, RowNotes, Table, case_weights
from leastloss.theory.belief import log
from leastloss.theory.loss_table import LossTable
from leastloss.theory.prior_shift import estimate_prior
from leastloss.training.fitted import FittedPolicy
from leastloss.training.pricing import check_decidable, priced_on_table
from leastloss.training.stated import stated_policy
from leastloss.utils import InputError, Message, Summary, find, key, suggestion

_OF_THE_MODEL = ("model", "calibrate", "monotone", "interactions", "codes", "unknown_if_blank", "scores")
_NEED_A_REFIT = ("state", "ignore", "weight", "group", "time", "columns", *_OF_THE_MODEL)
SET_THE_PRICES = ("loss", "gain", "prior", "review", "likelihood", "rules", "require", "risk_tolerance", "tests")
"""The keys of a problem on which the prices of its requirements and of review depend."""


@dataclass(frozen=True)
class ActionChange:
    """A row whose action changes under the revised policy. None stands for no action."""

    row: Any
    """The row's id, or its number."""
    before: str | float | None
    after: str | float | None


@dataclass(frozen=True)
class Revision(Summary):
    """What `revise` did to a policy. It prints as a report.

    Attributes
    ----------
    changed_keys : tuple[str, ...]
        The keys of the problem whose values changed.
    prior : dict[str, float]
        The probability of each state under the new policy. It is empty if the state is a number.
    prior_intervals : dict[str, tuple[float, float]] or None
        The 95% interval of each state's rate, if the prior was estimated.
    review_price : float or None
        The new shadow price of review, if there is review.
    rows : int or None
        The number of rows on which the two policies were compared, if any were given.
    changes : tuple[ActionChange, ...] or None
        The rows whose action changes, if any were given. Each has `row` (its id, or its number), `before` and `after`.
    requirements : dict[str, RequirementFigures]
        The new `price` of each requirement, with what it `achieved` on the rows that set it.
    notes : tuple[str, ...]
        What else there is to say, in sentences.
    """

    changed_keys: tuple[str, ...]
    prior: dict[str, float]
    prior_intervals: dict[str, tuple[float, float]] | None
    review_price: float | None
    rows: int | None
    changes: tuple[ActionChange, ...] | None
    notes: tuple[str, ...]
    requirements: dict[str, RequirementFigures]


def revise(
    old: FittedPolicy,
    problem: ProblemSpec | None,
    on: object,
    prior_from: object,
    reading: Reading,
    accepted: Sequence[str],
) -> tuple[FittedPolicy, Revision]:
    """Return the policy under a changed problem, and what changed. Without a `problem`, it keeps its own.

    `prior_from` is unlabelled rows from which to estimate the prior, and `on` is rows on which to compare the two
    policies. Prices are set anew on `on`, or else on `prior_from`. The `accepted` columns may be on another scale.
    """
    problem, intervals, notes = problem or old.problem, None, []
    check_no_refit(old, problem)
    if prior_from is not None and problem.number:
        problem.check_has_no_numbers("--prior-from")
    if prior_from is not None and problem.is_minimax:
        raise InputError(
            "conflict",
            '{place} is "minimax", which takes no account of rates. To estimate them, state a [prior] first.',
        ).format(place=problem.place("prior"))
    if prior_from is not None:
        reader = stated_policy(problem) if problem.is_stated else old
        population = read_rows(reader, prior_from, reading)
        check_stream(reader, Stream.whole(population), accepted)
        prior, intervals = _estimated_prior(reader, population)
        notes += [Message("The estimated prior replaces the stated one.")] * (problem.prior is not None)
        problem = problem.from_keys(problem.to_keys() | {"prior": prior}, problem.source)
    before, after = old.problem.to_keys(), problem.to_keys()
    changed = tuple(name for name in after | before if before.get(name) != after.get(name))
    table = None if on is None else read_rows(old, on, reading)
    if table is not None:
        check_stream(old, Stream.whole(table), accepted)
    new = with_problem(old, problem, table, is_changed=bool(changed))
    if not problem.has_prices:
        new = new.priced_as(None, {})
    elif table is not None or prior_from is not None:
        new = priced_on_table(new, population if table is None else preparation(new)(table))
    elif not set(changed) & set(SET_THE_PRICES):
        new = new.priced_as(old.review, old.requirements)
    elif not problem.is_stated or new.lacks_prices:
        raise InputError("missing", "{place} needs rows to set the new price. Add --on DATA.").format(
            place=problem.place("[require]" if problem.requirements else "[review] capacity")
        )
    if changed or (problem.has_prices and table is not None):  # the pathway was fitted to the old losses and prices
        new = replace(new, pathway=None)
    return new, Revision(
        changed_keys=changed,
        prior=dict(new.prior) if new.states else {},
        prior_intervals=intervals,
        review_price=new.review_price if new.review else None,
        rows=None if table is None else len(table),
        changes=None if table is None or old.lacks_prices else _action_changes(old, new, table),
        notes=(*notes, *(_unseen_column_notes(old, new) if table is None else table.notes)),
        requirements=new.requirements,
    )


def _unseen_column_notes(old: FittedPolicy, new: FittedPolicy) -> list[str]:
    """Return a note for each column that only the new formulas read. Without rows, it could be a misspelling."""
    known = [*(column.name for column in old.columns), *old.formula_kinds]
    return [
        Message(
            "A formula reads {name!r}, which the policy has not seen. {suggestion} --on DATA checks it.",
            name=name,
            suggestion=suggestion(name, known),
        )
        for name in new.formula_kinds
        if known and not find(name, known)
    ]


def check_no_refit(old: FittedPolicy, problem: ProblemSpec) -> None:
    """Refuse a problem that differs from the policy's own in anything that the model was fitted with."""
    if old.problem.is_stated and problem.is_stated:
        return
    if bool(old.problem.number) != bool(problem.number):
        raise InputError(
            "needs_refit",
            "{source} takes the state for {new}, and the policy was fitted with it as {old}. Write the losses for "
            "that, or run fit.",
        ).format(source=problem.source, new=_kind_of_state(problem), old=_kind_of_state(old.problem))
    before, after = old.problem.to_keys(), problem.to_keys()
    differing = [name for name in _NEED_A_REFIT if canonical(before.get(name)) != canonical(after.get(name))]
    differing += ["tests"] * (canonical(old.problem.tested) != canonical(problem.tested))
    read = [*(column.name for column in old.columns), *(date for gap in old.gaps for date in gap)]
    differing += ["realised"] * any(find(name, read) for name in problem.known_afterwards)
    differing += ["id"] * bool(problem.id and find(problem.id, (column.name for column in old.columns)))
    differing += ["id"] * (old.memory is not None and key(problem.id) != key(old.problem.id))  # rows are known by it
    if differing:
        raise InputError(
            "needs_refit",
            "{place} needs a refit: the policy was fitted with {value!r}. Put that back to revise it, or run fit.",
        ).format(place=problem.place(differing[0]), value=before.get(differing[0]) or Message("none"))


def _kind_of_state(problem: ProblemSpec) -> Message:
    return Message("a number") if problem.number else Message("a class")


def canonical(value: Any) -> Any:
    """Return the value of a problem's key without its spelling and order, so that two can be compared."""
    if isinstance(value, dict):
        return {key(name): canonical(each) for name, each in value.items()}
    return {*map(key, value)} if isinstance(value, tuple | list | set) else key(value)


def with_problem(old: FittedPolicy, problem: ProblemSpec, table: Table | None, is_changed: bool) -> FittedPolicy:
    """Return the policy with another problem. If anything `is_changed`, the evaluation is stale and is dropped.

    The `table`, if there is one, gives the kinds, units and scales of the columns that only new formulas read.
    """
    if problem.is_stated:
        return stated_policy(problem)
    formulas = problem.formulas_over(old.states)
    problem.check_observations([column.name for column in old.columns])
    problem.check_named_among([*old.input_names, *old.left_out, *dict(old.problem.named_columns())], old.states)
    known = {column.name: column.kind for column in old.columns if not old.notation(column.name).unit}
    kinds = formula_kinds(formulas, known | old.formula_kinds, table)
    new = replace(old, problem=problem, formula_kinds=kinds, evaluation=None if is_changed else old.evaluation)
    kept = tuple(column for column in old.formula_columns if key(column.name) in new.formula_only_numbers)
    if table is None:
        return replace(new, formula_columns=kept)
    fresh = [name for name in new.formula_only_numbers if table.find(name) and name not in old.formula_kinds]
    described = described_numbers(table, fresh)
    return replace(new, formula_columns=(*kept, *described), notations=notations(table, fresh) | old.notations)


def _estimated_prior(policy: FittedPolicy, table: Table) -> tuple[dict[str, float], dict[str, tuple[float, float]]]:
    """Return the rates of the states among the table's rows, and their 95% intervals.

    The rows are decided under an even prior, as the log posterior is then the evidence.
    """
    n_states, notes = len(policy.states), RowNotes(len(table))
    prior, no_losses = np.full(n_states, 1 / n_states), LossTable(np.zeros((1, n_states, 1)))
    decided = decide_rows(table, policy.columns, policy.model, prior, no_losses, notes)
    weights = case_weights(policy.problem.weight, table) * ~notes.rejected
    check_decidable(table, weights > 0, Message("it gives no rates"))
    training_rows = np.inf if policy.problem.is_stated else policy.counts.sum()
    rates, lows, highs = estimate_prior(log(decided.posterior[:, weights > 0]), weights[weights > 0], training_rows)
    intervals = zip(lows.tolist(), highs.tolist(), strict=True)
    return dict(zip(policy.states, rates.tolist(), strict=True)), dict(zip(policy.states, intervals, strict=True))


def _action_changes(old: FittedPolicy, new: FittedPolicy, table: Table) -> tuple[ActionChange, ...]:
    before, after = (_in_usual_batches(each, table) for each in (old, new))
    rows = zip(after.to_series(0).to_list(), before["action"].to_list(), after["action"].to_list(), strict=True)
    return tuple(ActionChange(*row) for row in rows if key(row[1]) != key(row[2]))


def _in_usual_batches(policy: FittedPolicy, table: Table) -> pl.DataFrame:
    """Return the decisions for a table's rows, in batches of the usual size. The last borrows earlier rows."""
    prepared, size = preparation(policy)(table), policy.problem.batch or len(table)
    if size >= len(table):
        return decisions.frame(policy, Stream.whole(prepared), decisions.Extras())
    frames = []
    for start in range(0, len(table), size):
        first = min(start, len(table) - size)
        block = Block(first, prepared.take(np.arange(first, first + size)))
        frames.append(decisions.decide_block(policy, block, decisions.Extras(), None)[0][start - first :])
    return pl.concat(frames)
