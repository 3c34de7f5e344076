"""What a learned model holds, in the columns' own names and units."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from leastloss.models.mixture.mixture import Mixture

if TYPE_CHECKING:
    from leastloss.policy.policy import Policy


@dataclass(frozen=True)
class Component:
    state: str
    share: float
    """Of the state's rows."""
    means: dict[str, float]
    sds: dict[str, float]
    correlations: list[list[float]]
    """In the order of `means`."""
    chances: dict[str, dict[str, float]]
    """Of each category, by column."""


def components(policy: "Policy") -> tuple[Component, ...]:
    """Of a Gaussian or a mixture model, the largest of each state first."""
    mixture, *others = getattr(policy.model, "parts", None) or [None]
    if others or not isinstance(mixture, Mixture):
        return ()
    units, found = mixture.units, []
    names = [policy.columns[j].name for j in units.columns]
    for state, own in zip(policy.states, mixture.states, strict=True):
        for m in np.argsort(-own.shares, kind="stable"):
            sds = np.sqrt(np.diag(own.covariances[m]))
            chances = {
                column.name: dict(zip(column.categories, own.chances[m, start:].tolist(), strict=False))
                for column, start in zip(policy.columns, mixture.levels.starts, strict=False)
                if column.categories
            }
            found.append(
                Component(
                    state=state,
                    share=float(own.shares[m]),
                    means=dict(zip(names, (units.centres + units.spreads * own.means[m]).tolist(), strict=True)),
                    sds=dict(zip(names, (units.spreads * sds).tolist(), strict=True)),
                    correlations=(own.covariances[m] / np.outer(sds, sds)).tolist(),
                    chances=chances,
                )
            )
    return tuple(found)
