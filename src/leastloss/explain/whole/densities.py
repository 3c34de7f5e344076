"""The distributions of the models "naive", "gaussian" and "mixture". docs/whole-model.md says how they are read."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from leastloss.models.mixture.model import Mixture
from leastloss.models.naive.model import NaiveBayes
from leastloss.models.preprocessing import CategoryCoder, log_chances
from leastloss.tables import Column
from leastloss.utils import Floats, Message


@dataclass(frozen=True)
class ColumnLevels:
    """The levels of one column. Each has a log chance in each density, and a cell with no level gives no evidence."""

    column: str
    labels: tuple[str, ...]
    """The categories, the bins, or one level for all numbers."""
    cuts: list[float] | None
    """For numbers, the least value of each level but the first."""
    main: int | None
    """The level within which a number is also read by its own distribution, if any."""
    log_chances: list[list[float]]
    """By level, and then by density."""
    blank: list[float] | None
    unseen: list[float] | None
    codes: list[tuple[float, list[float]]]
    """Each number that is a level of its own, with its log chances."""


@dataclass(frozen=True)
class Density:
    """One state's distribution of the numbers, or one component of that."""

    state: str
    share: float = 1.0
    student_t: dict[str, dict[str, float]] = field(default_factory=dict)
    """The `centre`, `scale` and `dof` of each independent number."""
    negative_binomial: dict[str, dict[str, float]] = field(default_factory=dict)
    """The `shape` and `rate` of the gamma distribution of each independent count's mean."""
    means: dict[str, float] = field(default_factory=dict)
    sds: dict[str, float] = field(default_factory=dict)
    correlations: list[list[float]] = field(default_factory=list)
    """The correlation matrix of a normal, in the order of `means`."""


Densities = tuple[tuple[Density, ...], tuple[ColumnLevels, ...]]


def naive_densities(part: NaiveBayes, columns: Sequence[Column], states: Sequence[str]) -> Densities:
    """Return each state's distributions of single numbers, and the levels."""
    scaler, (centres, scales, dofs) = part.scaler, part.t_params
    own_units = np.stack([scaler.centres + scaler.spreads * centres, scaler.spreads * scales, dofs], axis=-1)

    def named(indices: Sequence[int], names: Sequence[str], values: Floats) -> dict[str, dict[str, float]]:
        lines = zip(indices, values.tolist(), strict=True)
        return {columns[j].name: dict(zip(names, line, strict=True)) for j, line in lines}

    densities = tuple(
        Density(
            state,
            student_t=named(scaler.columns.tolist(), ("centre", "scale", "dof"), own_units[s]),
            negative_binomial=named(part.count_columns.tolist(), ("shape", "rate"), part.gammas[:, s].T),
        )
        for s, state in enumerate(states)
    )
    return densities, _levels(part.coder, columns, part.level_logs)


def normal_densities(part: Mixture, columns: Sequence[Column], states: Sequence[str]) -> Densities:
    """Return the normal components, in the order of `Mixture.components`, and the levels."""
    densities = tuple(
        Density(each.state, each.share, means=each.means, sds=each.sds, correlations=each.correlations)
        for each in part.components(columns, states)
    )
    chances = np.vstack([each.chances[np.argsort(-each.shares, kind="stable")] for each in part.states])
    return densities, _levels(part.coder, columns, log_chances(chances))


def _levels(coder: CategoryCoder, columns: Sequence[Column], logs: Floats) -> tuple[ColumnLevels, ...]:
    """Return the levels of the columns that have any. `logs` is (n_densities, n_levels)."""
    found = []
    for j in np.flatnonzero(coder.sizes).tolist():
        column, own = columns[j], logs.T[coder.starts[j] : coder.starts[j + 1]].tolist()
        blank = own.pop() if coder.blank_is_evidence[j] else None
        unseen = own.pop() if j in coder.open_columns else None
        codes = [(code, own.pop()) for code in reversed(column.codes)][::-1]
        levels = ColumnLevels(column.name, column.categories, None, None, own, blank, unseen, codes)
        if bins := coder.bins.get(j):
            levels = replace(levels, labels=bins.labels(column), cuts=bins.cuts.tolist(), main=bins.main)
        elif not column.categories:
            levels = replace(levels, labels=(Message("(any number)"),), cuts=[], main=0)
        found.append(levels)
    return tuple(found)
