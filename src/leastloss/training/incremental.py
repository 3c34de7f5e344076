"""Changing a `naive` policy without its old rows: learn, forget and merge.

People often teach only the mistakes, which are no fair sample, so the calibration stays as it was fitted.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastloss.batch.mismatch import check_stream
from leastloss.datasets.columns import constant_columns
from leastloss.datasets.labelled import ClassCounts, respelled
from leastloss.datasets.sampling import absent_role_notes
from leastloss.io.stream import Stream
from leastloss.models.ensemble import CalibratedEnsemble
from leastloss.models.naive.from_statistics import log_scales, naive_model, uncalibrated_texts
from leastloss.models.statistics.quantiles import quantiles_without
from leastloss.policy.core import RequirementFigures
from leastloss.policy.mail import knows_messages, policy_reading, skips_route
from leastloss.policy.reading import preparation
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Column, Notation, Reading, Table
from leastloss.training.fitted import FittedPolicy
from leastloss.training.memory import count_shared
from leastloss.training.revise import SET_THE_PRICES, canonical, check_no_refit, with_problem
from leastloss.training.row_ledger import RowLedger
from leastloss.utils import InputError, Message, Summary, find, joined, key

_REFIT_FROM = 0.25
"""The share of the fitted rows that may change before a refit is due."""
_MOST_STRETCH = 2.0
"""The factor by which a column may widen in one state, against another, before a refit is due."""

_INSTEAD_OF_A_CLUSTER = Message("Fit a policy on it and merge the two, or collect its rows first.")


@dataclass(frozen=True)
class Update(Summary):
    """What `learn`, `forget` or `merge` did to a policy. It prints as a report.

    Attributes
    ----------
    learned : int
        The number of new rows.
    corrected : int
        The number of rows that had been learned under another state.
    known : int
        The number of rows that had been learned as they are.
    forgotten : int
        The number of rows taken out.
    counts : dict[str, float]
        The weight of each state that the policy now holds.
    new_states : tuple[str, ...]
        The states that the policy did not have before.
    refit_due : bool
        Whether the calibration or the price of review has gone stale. The last note then says why.
    notes : tuple[str, ...]
        What else there is to say, in sentences.
    """

    learned: int
    corrected: int
    known: int
    forgotten: int
    counts: dict[str, float]
    new_states: tuple[str, ...]
    refit_due: bool
    notes: tuple[str, ...]


_Updated = tuple[FittedPolicy, Update]


def learn(
    old: FittedPolicy, problem: ProblemSpec | None, data: object, reading: Reading, accepted: Sequence[str]
) -> _Updated:
    """Return the policy with these labelled rows learned, and what changed.

    A `problem` may name new states. The `accepted` columns may be on another scale.
    """
    ledger = _ledger(old, Message("learn"))
    check_no_refit(old, problem or old.problem)
    stream = _stream(old, ledger, data, reading)
    named = [*old.states, *(state for _, state in (problem or old.problem).named_states())]
    class_counts = ClassCounts.of(stream, old.problem.state or "", old.problem.weight, named)
    blocks = stream.in_order(_INSTEAD_OF_A_CLUSTER)
    check_stream(old, stream, accepted)
    for block in blocks.each():
        ledger.learn(block.table, named)
    notes = [*class_counts.reading_notes, *absent_role_notes(old.problem, stream.head), *class_counts.notes]
    return _updated(old, problem or old.problem, ledger, notes)


def forget(old: FittedPolicy, data: object, reading: Reading) -> _Updated:
    """Return the policy without these rows, and what changed."""
    ledger = _ledger(old, Message("forget"))
    if old.problem.id is None:
        raise InputError(
            "missing",
            "{source} has no id, so it cannot tell which rows it has learned. "
            'Add id = "COLUMN" to the problem, and fit again without the rows.',
        ).format(source=old.problem.source)
    stream, fitted = _stream(old, ledger, data, reading), ledger.memory.fitted_weight
    for block in stream.in_order(_INSTEAD_OF_A_CLUSTER).each():
        ledger.forget(block.table)
        old = replace(
            old, formula_columns=tuple(_without_rows(each, block.table, fitted) for each in old.formula_columns)
        )
    return _updated(old, old.problem, ledger, stream.head.notes)


def _without_rows(column: Column, table: Table, fitted_rows: float) -> Column:
    """Return a column that only formulas read, and so has no statistics, without these rows' values as quantiles."""
    gone = column.read(table).values if table.find(column.name) else np.empty(0)
    return replace(column, quantiles=quantiles_without(column.quantiles, gone, len(table) / fitted_rows))


def merge(policies: Sequence[FittedPolicy]) -> _Updated:
    """Return the policy of all the policies' rows, and what changed.

    The calibration and the price of review are those that were fitted on most rows.
    """
    ledgers = [(policy, _ledger(policy, Message("merge"))) for policy in policies]
    (base, total), *others = sorted(ledgers, key=lambda pair: -pair[1].memory.fitted_weight)
    _check_units(policies)
    if skips_route(base.problem) and len({policy.keeps_route for policy in policies}) > 1:
        raise InputError(
            "needs_refit", "{source} was fitted by an earlier leastloss, which read other headers. Fit it again."
        ).format(source=next(policy.problem.source for policy in policies if policy.keeps_route))
    fits = total.memory.fit_digests
    for _, other in others:
        _check_alike(total, other)
        if shared := count_shared(total.statistics, other.statistics, knows_messages(base.problem)):
            raise InputError(
                "duplicate",
                "{source} shares {shared:# row} with another of the policies, and they would count twice. "
                "Forget them in one, or learn that one's own rows instead.",
            ).format(source=other.problem.source, shared=shared)
        if total.statistics.digests is None and not set(fits).isdisjoint(other.memory.fit_digests):
            raise InputError(
                "duplicate",
                "{source} and another of the policies were fitted on the same rows, which would count twice. "
                "Learn that one's later rows instead.",
            ).format(source=other.problem.source)
        total.statistics += other.statistics
        total.weight += float(other.statistics.counts.sum())
        fits += other.memory.fit_digests
        total.seen = total.seen and total.seen.merged(other.seen)
    total.learned, total.memory = round(total.weight), replace(total.memory, fit_digests=fits)
    base = replace(base, decimal_comma=any(policy.decimal_comma for policy in policies), memory=total.memory)
    return _updated(base, base.problem, total, [])


def _ledger(policy: FittedPolicy, verb: Message) -> RowLedger:
    """Return a ledger of the policy's statistics with no changes yet. Refuse a policy that keeps none."""
    if policy.memory is None:
        has_tests = policy.problem.model_spec.incremental
        obstacle = Message("[tests]") if has_tests else Message("the model {name!r}", name=policy.model.name)
        raise InputError(
            "unsupported",
            '{source} has {obstacle}, and only a "naive" policy without [tests] can {verb}. '
            "Refit it on all the rows that it should know.",
        ).format(source=policy.problem.source, obstacle=obstacle, verb=verb)
    return RowLedger(policy.problem, policy.memory, policy.memory.statistics, policy.seen_rows)


def _stream(policy: FittedPolicy, ledger: RowLedger, data: object, reading: Reading) -> Stream:
    """Return the data as blocks that are readied as the policy's own rows are."""
    names = [*policy.input_names, *(column.name for column in ledger.statistics.by_column)]
    return Stream.of(data, names, policy_reading(policy, reading), policy.problem.state).map(preparation(policy))


def _check_alike(first: RowLedger, other: RowLedger) -> None:
    """Refuse to merge two policies that differ in their problems, the scale of their weights or their columns."""
    sources = first.problem.source, other.problem.source
    if differing := _differing_keys(first.problem, other.problem):
        raise InputError(
            "conflict", "{sources:list} differ in {keys:list}. Fit or revise both from one problem file."
        ).format(sources=sources, keys=differing)
    if first.memory.scale != other.memory.scale:
        raise InputError(
            "conflict",
            "{sources:list} have weights that are not counts. Fit one policy on all their rows; "
            'or, if they are counts, give their column as "count" under [columns].',
        ).format(sources=sources)
    columns = [{key(column.name) for column in each.memory.statistics.by_column} for each in (first, other)]
    if unshared := sorted(columns[0] ^ columns[1]):
        raise InputError(
            "conflict",
            "Only one of {sources:list} reads {columns:list}. Name that under ignore or [columns], and fit again.",
        ).format(sources=sources, columns=unshared)


def _check_units(policies: Sequence[FittedPolicy]) -> None:
    """Refuse to merge policies whose statistics of a column are in different units."""
    seen: dict[str, Notation] = {}
    for name, notation in (each for policy in policies for each in policy.notations.items()):
        first = seen.setdefault(name, notation)
        if first.unit != notation.unit and (first.is_scaled or notation.is_scaled or (first.unit and notation.unit)):
            bare = Message("bare numbers")
            raise InputError(
                "conflict", "The policies have {name!r} in {first} and in {second}. Fit each on rows in one unit."
            ).format(name=name, first=first.unit or bare, second=notation.unit or bare)


def _differing_keys(first: ProblemSpec, second: ProblemSpec) -> list[str]:
    before, after = first.to_keys(), second.to_keys()
    return [name for name in before | after if canonical(before.get(name)) != canonical(after.get(name))]


def _updated(old: FittedPolicy, problem: ProblemSpec, ledger: RowLedger, notes: Sequence[str]) -> _Updated:
    """Return the policy that follows from the ledger's statistics and this problem, and what changed."""
    assert isinstance(old.model, CalibratedEnsemble)
    statistics = replace(ledger.statistics, states=respelled(ledger.statistics.states, problem))
    new_states = tuple(state for state in statistics.states if not find(state, old.states))
    _check_states(problem, statistics.states)
    waiting = uncalibrated_texts(statistics, old.model)
    model = naive_model(statistics, (old.model, old.states) if problem.calibrate else None, waiting)
    has_price, revised = problem.has_prices, _differing_keys(old.problem, problem)
    if has_price and problem.requirements and (stale := [name for name in revised if name in SET_THE_PRICES]):
        raise InputError(
            "conflict", "{place} would leave the requirements unmet at their old prices. Run revise --on DATA first."
        ).format(place=problem.place(stale[0]))
    is_stale = bool(new_states) or len(model.parts) > len(old.model.parts) or (has_price and bool(revised))
    changed = ledger.memory.changed_weight + max(ledger.weight, ledger.memory.fitted_weight * is_stale)
    never_read = [name for name in old.left_out if not find(name, (each.name for each in statistics.by_column))]
    new = replace(
        old if has_price else old.priced_as(None, {}),
        states=statistics.states,
        counts=statistics.counts,
        columns=model.columns,
        model=model,
        left_out=(*never_read, *constant_columns(statistics), *waiting),
        seen_rows=ledger.seen,
        memory=replace(ledger.memory, statistics=statistics, changed_weight=changed),
    )
    is_changed = ledger.weight > 0 or problem.to_keys() != old.problem.to_keys()
    new = with_problem(new, problem, None, is_changed=True) if is_changed else old
    stretched = _stretched_columns(old.model, model) if old.states == new.states else []
    has_drifted = bool(stretched) or changed > _REFIT_FROM * ledger.memory.fitted_weight
    # The least change to the beliefs moves a required share, which is then no longer known.
    is_unsure = is_changed and bool(old.requirements) and has_price
    if is_unsure:
        unmeasured = {
            name: RequirementFigures(each.requirement, each.price, None) for name, each in old.requirements.items()
        }
        new = new.priced_as(new.review, unmeasured)
    is_due = is_unsure or (has_drifted and (problem.calibrate or has_price))
    if waiting:
        unused = Message("The text in {names:list} is no evidence until a refit, as fit left it out.", names=waiting)
        notes = [*notes, unused]
    return new, Update(
        learned=ledger.learned,
        corrected=ledger.corrected,
        known=ledger.known,
        forgotten=ledger.forgotten,
        counts=dict(zip(new.states, new.counts.tolist(), strict=True)),
        new_states=new_states,
        refit_due=is_due,
        notes=(*notes, *[_refit_note(problem, stretched)] * is_due),
    )


def _check_states(problem: ProblemSpec, states: Sequence[str]) -> None:
    """Refuse to leave a policy with fewer than two states, or with others than the problem names."""
    named = {state: place for place, state in problem.named_states()}
    if len(states) < 2 or any(not find(state, states) for state in named):
        raise InputError(
            "too_little_data", "{source} would be left with rows of {states} only. Keep or add some rows of each state."
        ).format(source=problem.source, states=Message("{names:list}", names=states) if states else Message("no state"))
    if named and (unnamed := [state for state in states if not find(state, named)]):
        raise InputError(
            "unknown_name",
            "{place} says nothing of the state {states:list}. "
            "Correct the rows; or add the state to a problem file, and name that with --problem.",
        ).format(place=next(iter(named.values())), states=unnamed)


def _stretched_columns(old: CalibratedEnsemble, new: CalibratedEnsemble) -> list[str]:
    """Return the columns whose spread has changed so unevenly that all posteriors shift, as many far values can do."""
    before, after = log_scales(old), log_scales(new)
    return [name for name in before | after if np.ptp(after.get(name, 0) - before.get(name, 0)) > np.log(_MOST_STRETCH)]


def _refit_note(problem: ProblemSpec, stretched: Sequence[str]) -> str:
    prices = Message("prices") if problem.requirements else Message("price of review")
    stale = [Message("calibration")] * problem.calibrate + [prices] * problem.has_prices
    if len(stale) > 1:
        due = Message(
            "A refit is due: much has changed since the policy's calibration and {prices} were fitted.", prices=prices
        )
    else:
        due = Message("A refit is due: much has changed since the policy's {part} was fitted.", part=joined(stale))
    spread = Message(
        "The spread of {names:list} has changed so much that all posteriors shift: look for a slip.", names=stretched
    )
    return joined([due, spread if stretched else None, Message("Run fit on a fair sample of cases.")])
