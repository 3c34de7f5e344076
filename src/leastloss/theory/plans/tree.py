"""A plan as it is shown: its expected loss, and a tree of tests and actions."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PlanNode:
    """One step of a plan: a test, a final action, or with neither a look at what is known for free."""

    when: str | None
    """The condition under which the step before leads here, such as "scan = pos". None at the root."""
    share: float
    """The share of all cases that come here."""
    test: str | None = None
    action: str | None = None
    is_repeat: bool = False
    """Whether the test measures again what has been measured already."""
    branches: tuple["PlanNode", ...] = ()
    """The steps that may follow. A test has none where the plan goes on beyond what is shown."""


@dataclass(frozen=True)
class FirstStep:
    """The range of the probability of the rarer of two states in which a plan starts with one test or one action."""

    low: float
    high: float
    test: str | None
    action: str | None


@dataclass(frozen=True)
class Plan:
    """Which test to do next after each result, and when to stop."""

    loss: float
    """The expected loss of following it, with the tests' costs. A gain is a negative loss."""
    tree: PlanNode
    is_best: bool
    """Whether no other plan loses less. Otherwise the search was cut short, and this is the best that it found."""
    first_steps: tuple[FirstStep, ...] = ()
    """In `show`, for two states: the beliefs between which testing pays, and the actions beyond them."""
    is_pathway: bool = False
    """Whether it is a small tree that was fitted to a learned model's plan. The policy follows the plan itself."""
    held_out_loss: float | None = None
    """A pathway's loss with the tests' costs, on rows held out from fitting it and its model, if that was measured."""
    policy_held_out_loss: float | None = None
    """The same for the policy's own plan, on the same rows."""
    notes: tuple[str, ...] = ()
    """What else must be known in order to follow it, in sentences."""
