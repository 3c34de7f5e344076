"""`monitor`: each period's figures and alarms, for applications or for the server's log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastloss.datasets.seen_rows import RowKey, SeenRows
from leastloss.io.stream import Stream
from leastloss.monitoring.alarms import Alarm
from leastloss.monitoring.cases import ABOVE_MEDIAN, OUTSIDE_BAND
from leastloss.monitoring.customers import CustomerIds, with_customers
from leastloss.monitoring.dependence import Dependence, cluster_effect
from leastloss.monitoring.diagnosis import Checked, Diagnosis
from leastloss.monitoring.maturity import judged_cases, without_defaults
from leastloss.monitoring.notes import lacking_realised, outcome_notes, row_notes
from leastloss.monitoring.outcomes import LateOutcomes, state_column
from leastloss.monitoring.periods import in_order, last_telling, looks, old_enough, period_notes, period_segmenter
from leastloss.monitoring.signals import FALSE_ALARMS
from leastloss.monitoring.stability import TrainingShares
from leastloss.monitoring.totals import Gatherer, PeriodTotals
from leastloss.policy.core import PolicyBase
from leastloss.policy.losses import check_priced
from leastloss.policy.reading import stream_rows
from leastloss.problem import entries
from leastloss.tables import Reading
from leastloss.utils import Flags, InputError, Message, Summary

_Z_95, _MOSTLY_DISTINCT = 1.959964, 0.95


@dataclass(frozen=True)
class Stability:
    """How like training's one column is in a period."""

    psi: float
    """The population stability index."""
    beyond_chance: bool
    """Whether one of its shares differs from training's by more than chance allows, however little that matters."""


@dataclass(frozen=True)
class JudgedFigures:
    """What came of a period's cases that are old enough to judge and have an outcome. Losses are per such case."""

    cases: float
    loss: float
    interval: tuple[float, float]
    """The 95% interval of `loss`, given those cases' rows."""
    expected_loss: float
    """What the policy expected of the same cases."""
    rates: dict[str, float]
    """The share in each class. It is empty if the state is a number, as is `expected_rates`."""
    expected_rates: dict[str, float]
    coverage: float | None
    """If the state is a number, the share that lay in the range from `q10` to `q90`."""
    above_median: float | None


@dataclass(frozen=True)
class PeriodFigures:
    """The figures and the alarms of one period."""

    period: str
    rows: int
    alarms: tuple[Alarm, ...]
    cases: float
    """The rows' total weight."""
    undecided: int
    """The rows that have no action."""
    overridden: int
    """The rows whose recorded action is not the one that the policy gives them."""
    action_shares: dict[str, float]
    """The share of the cases that got each action. It is empty if the action is a number."""
    mean_action: float | None
    """The mean of the number that was chosen, if one was."""
    expected_loss: float | None
    """The mean loss that the policy expects of the actions taken, over all cases that have one."""
    stability: dict[str, Stability]
    judged: JudgedFigures | None
    versions: dict[str, int]
    """The rows that each version of the policy decided, if the data is a log."""


@dataclass(frozen=True)
class Monitoring(Summary):
    """How a policy has fared, period by period. It prints as a report. Get one from `Policy.monitor`.

    Attributes
    ----------
    periods : tuple of PeriodFigures
        In order of time. Each has its name as `period`, its `rows`, its `alarms`, its `action_shares`, its
        `expected_loss`, each column's `stability`, and the figures of the cases that were `judged`, if any were.
    alarms : tuple of Alarm
        Those of the latest period. Each has a `kind`, the `columns` at fault, a `finding`, a `remedy` ("mend", "revise"
        or "refit"), that remedy in words as `advice`, the period that it was `seen_in`, and any new `prior`.
    by : str
        The column that parts the rows into periods.
    state : str or None
        The column of true states.
    rare_state : str or None
        The class of the least prior, whose rate the report shows.
    choice : str or None
        The name of the number that is chosen, if one is.
    gains : bool
        Whether the problem was written in gains, so that losses are shown negated.
    version : str
        The version of the policy whose beliefs are judged.
    source : str
        The data's name.
    notes : tuple of str
        What else there is to say, in sentences.

    Examples
    --------
    >>> loans = pd.read_csv("loans.csv").assign(month=[1, 2] * 500)
    >>> monitoring = ll.Policy.load("credit.policy").monitor(loans, "month")
    >>> [(each.period, each.rows, each.alarms) for each in monitoring.periods]
    [('1', 500, ()), ('2', 500, ())]
    """

    periods: tuple[PeriodFigures, ...]
    alarms: tuple[Alarm, ...]
    by: str
    state: str | None
    rare_state: str | None
    choice: str | None
    gains: bool
    version: str
    source: str
    notes: tuple[str, ...]


class Watched(NamedTuple):
    """A policy, with what a monitor needs to know of its training."""

    policy: PolicyBase
    version: str
    dependence: Dependence | None
    seen: SeenRows | None


class MonitorOptions(NamedTuple):
    """What the user asks of `monitor`."""

    by: str | None
    period: str | None
    wait: float | None
    accepted: Sequence[str]


def monitor(watched: Watched, data: object, reading: Reading, outcomes: object, options: MonitorOptions) -> Monitoring:
    """Return the figures and alarms of each period of the data. It takes one pass, in bounded memory."""
    check_priced(policy := watched.policy)
    stream = stream_rows(policy, data, reading)
    problem, head = policy.problem, stream.head
    names = [column.name for column in (*policy.columns, *policy.formula_columns)]
    accepted = [
        entries.choice(each, names, "--accept-shift", Message("a column of the policy")) for each in options.accepted
    ]
    segmenter = period_segmenter(policy, head, options.by, options.period)
    wait = None if options.wait is None else entries.amount(options.wait, "--wait", 0)
    ids = CustomerIds.of(policy, watched.dependence, head)
    late = None if outcomes is None else LateOutcomes.of(policy, outcomes, reading, head)
    core = policy.core
    if lacking_realised(policy, head):
        core = replace(core, problem=problem.from_keys(problem.to_keys() | {"realised": None}, problem.source))
    trained = _training_key(watched.seen, stream)
    found = stream.blocks.map_reduce(Gatherer(core, watched.version, segmenter, ids.names, late, trained))
    if not found.periods:
        raise InputError(
            "too_little_data", "{source} has no row with a value in column {name!r}. Add such rows."
        ).format(source=head.source, name=segmenter.column)
    segments = in_order(found.periods, segmenter)
    totals = with_customers(policy, ids, [found.periods[each] for each in segments])
    is_old = old_enough(segments, found, wait)
    outcome_totals, defaults = without_defaults(policy, [each.outcomes for each in totals])
    judged, doubts = judged_cases(outcome_totals, is_old, policy.states)
    dating = [segmenter.column, *([policy.clock.name] if policy.clock else [])]
    training = TrainingShares.of(policy, watched.dependence, dating)
    diagnosis = Diagnosis(policy, training, FALSE_ALARMS / looks(segmenter), accepted, wait is None, bool(judged.any()))
    periods, telling = list[PeriodFigures](), last_telling(segments, found)
    for segment, each, is_judged in zip(segments, totals, judged, strict=True):
        checked = diagnosis.check(segment.label, each, is_judged)
        if segment == segments[-1]:
            kinds = {alarm.kind for alarm in checked.alarms}
            standing = [alarm for old in periods[telling:][:1] for alarm in old.alarms if alarm.kind not in kinds]
            checked = checked._replace(alarms=_with_late_news([*checked.alarms, *standing], diagnosis.of_outcomes))
        periods.append(_figures(policy, training, segment.label, each, checked, is_judged))
    of_outcomes = outcome_notes(policy, head, totals, judged) if judged.any() or not doubts else ()
    of_rows = (*period_notes(segments, found), *row_notes(policy, watched.version, head, found, late))
    notes = (*found.notes, *defaults, *doubts, *of_rows, *of_outcomes)
    return Monitoring(
        periods=tuple(periods),
        alarms=periods[-1].alarms,
        by=segmenter.column,
        state=state_column(policy),
        rare_state=None if training.prior is None else policy.states[::-1][int(training.prior[::-1].argmin())],
        choice=problem.choice.name if problem.choice else None,
        gains=policy.losses.sign < 0,
        version=watched.version,
        source=head.source,
        notes=notes,
    )


def _training_key(seen: SeenRows | None, stream: Stream) -> RowKey | None:
    """Return the key by which to know training rows again, unless new rows would often match it by chance."""
    for key in seen.keys if seen else ():
        if key.is_in(stream.head) and np.count_nonzero(np.diff(key.hashes)) >= _MOSTLY_DISTINCT * len(key.hashes):
            return key
    return None


def _with_late_news(own: list[Alarm], of_outcomes: list[Alarm]) -> list[Alarm]:
    """Return the latest period's alarms with those of the latest outcomes, which replace any of the same cause."""
    news = [each for each in of_outcomes if each not in own]
    kept = (a for a in own if not any(a.kind == b.kind or (a.kind, a.columns) == ("shift", b.columns) for b in news))
    return [*kept, *news]


def _figures(
    policy: PolicyBase, training: TrainingShares, name: str, totals: PeriodTotals, checked: Checked, judged: Flags
) -> PeriodFigures:
    (acted, chosen, priced, expected), is_number = totals.amounts.tolist(), policy.problem.choice is not None
    actions = () if is_number else dict.fromkeys([*policy.actions, *sorted(totals.actions)])
    columns = zip(
        training.bins, checked.indices.tolist(), checked.beyond_chance.tolist(), training.moves_on, strict=True
    )
    return PeriodFigures(
        period=name,
        rows=totals.rows,
        alarms=tuple(checked.alarms),
        cases=totals.cases,
        undecided=totals.undecided,
        overridden=totals.overridden,
        action_shares={action: totals.actions[action] / (totals.cases or 1) for action in actions},
        mean_action=chosen / acted if is_number and acted else None,
        expected_loss=expected / priced if priced else None,
        stability={bins.column.name: Stability(psi, beyond) for bins, psi, beyond, moves in columns if not moves},
        judged=_judged_figures(policy, totals, judged) if judged.any() else None,
        versions=dict(sorted(totals.versions.items())),
    )


def _judged_figures(policy: PolicyBase, totals: PeriodTotals, judged: Flags) -> JudgedFigures:
    outcomes, rows = totals.outcomes, totals.sample.finished()
    known, rows = float(outcomes.known @ judged), rows.take((rows.strata > 0) & judged[rows.groups])
    variance, loss = (outcomes.variances @ judged).max(), float(outcomes.real @ judged / known)
    if len(rows):
        squares = rows.squares(policy.weights_are_counts)
        variance *= cluster_effect(rows.surprises[None], rows.cases, squares, rows.cluster_codes)[0]
    margin = _Z_95 * float(np.sqrt(variance)) / known
    happened, promised = ((each @ judged / known).tolist() for each in (outcomes.happened, outcomes.promised))
    return JudgedFigures(
        cases=known,
        loss=loss,
        interval=(loss - margin, loss + margin),
        expected_loss=float(outcomes.expected @ judged / known),
        rates=dict(zip(policy.states, happened, strict=False)),
        expected_rates=dict(zip(policy.states, promised, strict=False)),
        coverage=None if policy.states else 1 - happened[OUTSIDE_BAND],
        above_median=None if policy.states else happened[ABOVE_MEDIAN],
    )
