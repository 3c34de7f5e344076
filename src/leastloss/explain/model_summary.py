"""What a learned model holds, in the columns' own names and units."""

from dataclasses import dataclass, field

import numpy as np

from leastloss.policy.core import PolicyCore
from leastloss.tables import UNSEEN, Features


@dataclass(frozen=True)
class EvidenceTable:
    """One column's evidence at some of its values, as log odds against the first state."""

    column: str
    kind: str
    values: tuple[float | str, ...]
    """The categories; or increasing numbers or days, between which a scorecard is linear."""
    evidence: dict[str, tuple[float, ...]]
    """The log odds at each of the values, by state."""
    blank: dict[str, float] | None
    """The log odds of a blank by state, or None if a blank is no evidence."""
    strength: float
    """The standard deviation of the evidence over the training rows."""
    unseen: dict[str, float] | None = None
    """The log odds of an unseen category by state, or None if that is no evidence."""
    codes: dict[str, dict[str, float]] = field(default_factory=dict)
    """The log odds by state of each number that is a category of its own."""


@dataclass(frozen=True)
class Conjunction:
    """What a row gains, beyond its columns' own tables, if it meets all of some conditions."""

    conditions: tuple[str, ...]
    share: float
    """The share of the training rows that meet them."""
    evidence: dict[str, float]
    """The log odds against the first state, by state."""


def conjunctions(policy: PolicyCore) -> tuple[Conjunction, ...]:
    """Return the model's conjunctions, first those that add most to the variance of the evidence."""
    entries = sorted(policy.model.main_part.conjunctions(policy.columns), key=lambda each: -each[1] * each[2].var())
    return tuple(
        Conjunction(conditions, share, dict(zip(policy.states, (logs - logs[0]).tolist(), strict=True)))
        for conditions, share, logs in entries
    )


def evidence_tables(policy: PolicyCore) -> tuple[EvidenceTable, ...]:
    """Return a table for each column but text, strongest first. There are none unless a learned model marginalises.

    A scorecard's are its own tables. Another model's hold what each column says alone.
    """
    if not policy.problem.model_spec.marginalises or policy.problem.is_stated:
        return ()
    tables = [
        _evidence_table(policy, j) for j, column in enumerate(policy.columns) if column.categories or column.quantiles
    ]
    return tuple(sorted(tables, key=lambda table: -table.strength))


def _evidence_table(policy: PolicyCore, j: int) -> EvidenceTable:
    """Return the table of column `j`. Its strength is measured at the column's categories or quantiles."""
    column, part = policy.columns[j], policy.model.main_part
    usual = np.arange(len(column.categories), dtype=float) if column.categories else np.array(column.quantiles)
    points = np.unique(usual) if (knots := part.knots(j)) is None else knots
    cells = np.concatenate([points, usual, column.codes, [np.nan, UNSEEN if column.categories else np.nan]])
    features = Features.of(policy.columns, {j: cells}, len(cells))
    logs = policy.model.evidence(features) if (table := part.table(j, features)) is None else table
    at_points, at_usual, at_codes, (blank, unseen) = np.split(
        (logs - logs[0]).T, [len(points), len(points) + len(usual), -2]
    )
    centred = at_usual - at_usual.mean(axis=1, keepdims=True)
    variance = np.cov(centred.T, aweights=column.shares or None, ddof=0).trace() * 2 / (len(logs) - 1)
    return EvidenceTable(
        column=column.name,
        kind=column.kind,
        values=column.categories or tuple(points.tolist()),
        evidence={state: tuple(line.tolist()) for state, line in zip(policy.states, at_points.T, strict=True)},
        blank=dict(zip(policy.states, blank.tolist(), strict=True)) if column.blank_is_evidence else None,
        strength=float(np.sqrt(variance)),
        unseen=dict(zip(policy.states, unseen.tolist(), strict=True)) if part.unseen_is_evidence(j) else None,
        codes={
            column.format_value(code): dict(zip(policy.states, line, strict=True))
            for code, line in zip(column.codes, at_codes.tolist(), strict=True)
        },
    )
