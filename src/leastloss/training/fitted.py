"""`FittedPolicy`: a policy with all that is saved of it."""

from dataclasses import dataclass, field

from leastloss.datasets.seen_rows import SeenRows
from leastloss.evaluation.summary import Evaluation
from leastloss.monitoring.dependence import Dependence
from leastloss.policy.core import NumberCore, PolicyCore
from leastloss.theory.plans.tree import Plan
from leastloss.training.bands import BandTotals
from leastloss.training.memory import Memory


@dataclass(frozen=True, eq=False)
class FittedPolicy(PolicyCore):
    """A policy with what training found besides its model. Deciding needs none of that."""

    evaluation: Evaluation | None = field(default=None, repr=False)
    """The loss on rows held out from fitting."""
    memory: Memory | None = field(default=None, repr=False)
    """What a `naive` policy keeps in order to learn and forget."""
    seen_rows: SeenRows | None = field(default=None, repr=False)
    """The hashes by which `evaluate` knows the training rows again."""
    pathway: Plan | None = field(default=None, repr=False)
    """The small tree that was fitted to the plan of tests, with its held-out loss."""
    dependence: Dependence | None = field(default=None, repr=False)
    """How far weights and groups made the training rows tell less than their number, which `monitor` allows for."""
    bands: BandTotals | None = field(default=None, repr=False)
    """The training rows in each band of a scorecard's columns, for its card."""


@dataclass(frozen=True, eq=False)
class FittedNumberPolicy(NumberCore, FittedPolicy):  # type: ignore[misc]
    """The same for a state that is a number. It has no `states`, and so no `prior` over them."""
