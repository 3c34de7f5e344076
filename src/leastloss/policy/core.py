"""A problem with its model: all that deciding needs. It has no verbs and opens no file."""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol, Self

from leastloss.formulas.formula import Formula
from leastloss.models.base import Model, ReadsColumns
from leastloss.problem import entries
from leastloss.problem.losses import LossSpec
from leastloss.problem.sections import NO_RESULT
from leastloss.problem.spec import ProblemSpec
from leastloss.tables import Clock, Column, Features, Gap, Kind, Notation, Row, Table, case_weights
from leastloss.theory.belief import Belief, by_state, log
from leastloss.theory.review import Review
from leastloss.utils import Floats, Message, key

if TYPE_CHECKING:
    from leastloss.theory.quantity.beliefs import NumberBeliefs


@dataclass(frozen=True)
class RequirementFigures:
    """What it takes to meet one requirement, and how well it is met."""

    requirement: dict[str, Any]
    """The requirement as it was written."""
    price: float | None
    """What is added to the loss for each case, or each unit of a total, that counts against it. It is never paid.

    Each batch has its own for a total. This is then their mean, or None if no batch has been seen.
    """
    achieved: float | None
    """The share, or the total in a batch. None if no case falls under the requirement."""
    interval: tuple[float, float] | None = None
    """The 95% interval of that share on new cases. None for a total, and where the share is exact."""
    cost: float | None = None
    """How much more each case loses than it would without this requirement, if that was worked out."""


@dataclass(frozen=True, eq=False)
class PolicyBase:
    """What a policy holds whether its state is a class or a number, and what follows from that."""

    problem: ProblemSpec
    states: tuple[str, ...]
    """The classes. There are none if the state is a number."""
    counts: Floats = field(repr=False)
    """The number of training rows in each state, or for minimax the least favourable prior: (n_states,).

    If the state is a number, it is the number of all rows: (1,).
    """
    columns: tuple[Column, ...] = field(repr=False)
    """The columns that give evidence."""
    model: ReadsColumns = field(repr=False)
    formula_kinds: dict[str, Kind] = field(repr=False)
    """The kind of each column that a formula reads, by the key of its name."""
    digest: str = field(default="", repr=False)
    """A hash of the training rows, by which to know them again."""
    notes: tuple[str, ...] = field(default=(), repr=False)
    """The notes that fitting made on the data."""
    left_out: tuple[str, ...] = field(default=(), repr=False)
    """The columns that fitting found no use for."""
    decimal_comma: bool = field(default=False, repr=False)
    """Whether training had decimal commas. If so, a later 4.500 is not taken for 4.5 unasked."""
    gaps: tuple[Gap, ...] = field(default=(), repr=False)
    """The gaps between dates that are among the columns."""
    clock: Clock | None = field(default=None, repr=False)
    """The column that dated the training rows."""
    keeps_route: bool = field(default=False, repr=False)
    """Whether mail is read with its route even by a policy that corrects and forgets, as it was in format 1."""
    weights_are_counts: bool = field(default=True, repr=False)
    """Whether a row's weight is a number of independent cases."""

    notations: dict[str, Notation] = field(default_factory=dict, repr=False)
    """How training wrote each column of numbers, by the key of its name."""
    formula_columns: tuple[Column, ...] = field(default=(), repr=False)
    """The columns of numbers that only formulas read, with their quantiles in training."""
    requirements: dict[str, RequirementFigures] = field(default_factory=dict, repr=False)
    """The price of each requirement, and what it achieved on the cases that set that price."""

    @cached_property
    def formulas(self) -> tuple[Formula, ...]:
        """The formulas that deciding reads: those of the losses, the rules and the requirements."""
        return (*self.losses.formulas, *self.problem.conditions)

    @property
    def rows_at_once(self) -> int:
        """How many rows can be in hand without their posteriors or their losses filling the memory."""
        return self.losses.rows_at_once(len(self.counts), bool(self.formulas))

    @cached_property
    def input_notations(self) -> dict[str, Notation]:
        """How to read each column, by the key of its name. One whose notation is not on record has bare numbers."""
        return (
            dict.fromkeys([*(key(column.name) for column in self.columns), *self.formula_kinds], Notation())
            | self.notations
        )

    @property
    def formula_only_numbers(self) -> list[str]:
        """The keys of the columns of numbers that formulas read, and that give no evidence."""
        read = dict.fromkeys(key(name) for formula in self.formulas for name in formula.columns)
        evidence = {key(column.name) for column in self.columns}
        return [name for name in read if self.formula_kinds[name] == "number" and name not in evidence]

    def is_respelled(self, rows: Table | Row, name: str) -> bool:
        """Return whether a column is scaled, as 85% is, where training is known not to have been, or the reverse."""
        return key(name) in self.notations and rows.written_in(name).is_scaled != self.notation(name).is_scaled

    def notation(self, name: str) -> Notation:
        """Return how training wrote a column's numbers; as bare ones, if that is not on record."""
        return self.notations.get(key(name), Notation())

    @classmethod
    def _of(cls, policy: "PolicyBase", **others: Any) -> Self:
        """Return a policy of this class, with those of another policy's fields that this class has."""
        return cls(**{f.name: getattr(policy, f.name) for f in fields(cls) if hasattr(policy, f.name)} | others)

    @property
    def core(self) -> "PolicyBase":
        """The policy with only what deciding needs, to be sent to other processes."""
        raise NotImplementedError

    @cached_property
    def losses(self) -> LossSpec:
        """The losses as the user wrote them. Review is not among them."""
        return self.problem.losses_over(self.states)

    @property
    def lacks_prices(self) -> list[str]:
        """The names of the required shares that have had no cases on which to find a price."""
        return [
            name for name, each in self.problem.requirements.items() if not (each.is_total or name in self.requirements)
        ]

    @cached_property
    def actions(self) -> tuple[str, ...]:
        """The names of the actions, with review last if there is any."""
        return self.problem.actions_over(self.states)

    @property
    def input_names(self) -> list[str]:
        """The names of all the columns that the policy reads."""
        dates = (name for gap in self.gaps for name in gap)
        others = [*self.problem.roles.values(), *self.formula_kinds, *[NO_RESULT] * bool(self.problem.tests)]
        return [*(column.name for column in self.columns), *dates, *others]


@dataclass(frozen=True, eq=False)
class PolicyCore(PolicyBase):
    """A policy whose states are classes. `api.Policy` adds the public methods."""

    model: Model = field(repr=False)
    review_price: float = field(default=0.0, repr=False)
    """The shadow price: what a review must gain beyond its cost, for the capacity to suffice."""
    tie_share: float = field(default=1.0, repr=False)
    """The share that is reviewed, among cases that tie just above the price."""

    @property
    def core(self) -> "PolicyCore":
        return PolicyCore._of(self)

    @cached_property
    def review(self) -> Review | None:
        """The terms of review, with its shadow price."""
        return self.problem.review and replace(self.problem.review, price=self.review_price, tie_share=self.tie_share)

    def priced_as(self, review: Review | None, requirements: dict[str, RequirementFigures]) -> Self:
        """Return the policy with the shadow price of these terms of review, and the prices of its requirements."""
        price, tie_share = (review.price, review.tie_share) if review else (0.0, 1.0)
        return replace(self, review_price=price, tie_share=tie_share, requirements=requirements)

    @cached_property
    def prior(self) -> Belief:
        """The stated prior, or else the training rows' own rates."""
        stated, rates = self.problem.prior, (self.counts / self.counts.sum()).tolist()
        rates = rates if stated is None else by_state(stated, self.states, self.problem.place("[prior]"))
        return Belief(dict(zip(self.states, rates, strict=True)))

    @property
    def rare_state(self) -> int:
        """The index of the rarer of the first two states. People speak of its chance: of default, disease or spam."""
        return int(self.prior.probabilities[1] <= self.prior.probabilities[0])

    @property
    def stated_prior(self) -> Floats | None:
        """The prior's probabilities if the problem states them: (n_states,)."""
        return None if self.problem.prior is None else self.prior.probabilities

    @cached_property
    def log_prior(self) -> Floats:
        """The log of the prior as kernels take it: (n_states,)."""
        return log(self.prior.probabilities)


class NumberModel(ReadsColumns, Protocol):
    """A model of a state that is a number, learned or stated."""

    def belief(self, features: Features) -> "NumberBeliefs":
        """Return each row's belief. Unknown columns are averaged over."""

    def terms(self, features: Features) -> dict[tuple[int, ...], Floats]:
        """Return what each column adds to each row's mean: (n_rows,). The key () is the rest."""

    def reads_weekday(self, column: int) -> bool:
        """Return whether the model reads the day of the week of a column of dates."""


@dataclass(frozen=True, eq=False)
class NumberCore(PolicyBase):
    """A policy whose state is a number. `api.NumberPolicy` adds the public methods."""

    model: NumberModel = field(repr=False)

    @property
    def core(self) -> "NumberCore":
        return NumberCore._of(self)


def column_index(policy: PolicyBase, name: str) -> int:
    """Return the index of a column among those that give evidence, and refuse any other name."""
    names = [column.name for column in policy.columns]
    return names.index(entries.choice(name, names, policy.problem.source, Message("a column that gives evidence")))


def batch_weights(policy: PolicyBase, table: Table) -> Floats:
    """Return how many cases each row to be decided stands for: (n_rows,). One with no weight is one case."""
    return case_weights(policy.problem.weight, table, blank=1)
