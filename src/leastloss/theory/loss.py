"""What each action costs in each state, and the action of least expected loss."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from leastloss.theory.bayes_rule import choose
from leastloss.theory.belief import Belief, by_state, is_named, named, number
from leastloss.utils import Floats, InputError, Message, quoted

Entries = Mapping[Any, float | Mapping[Any, float]]
"""Amounts by action: for each, one per state or one for all states."""


@dataclass(frozen=True)
class Decision:
    """The action that `Loss.decide` chose, and the working behind it.

    Attributes
    ----------
    action
        The action of least expected loss.
    posterior : Belief
        The belief under which it was chosen.
    expected_loss : dict
        The expected loss of every action.
    margin : float
        How much more the runner-up is expected to lose.

    Examples
    --------
    >>> decision = ll.Loss({"insure": 1, "risk it": {"fire": 6, "none": 0}}).decide({"fire": 0.5, "none": 0.5})
    >>> decision.action, decision.expected_loss, decision.margin
    ('insure', {'insure': 1.0, 'risk it': 3.0}, 2.0)
    """

    action: Any
    posterior: Belief
    expected_loss: dict[Any, float]
    margin: float


class Loss:
    """A loss for each action in each state.

    Parameters
    ----------
    entries : mapping
        `{action: {state: loss}}`, or `{action: loss}` for an action that loses the same in every state.

    Attributes
    ----------
    entries : dict
        The same losses, checked and as floats.
    actions : tuple
        The actions, in the order given.

    Examples
    --------
    >>> loss = ll.Loss({"act": {"ill": 0, "well": 1}, "wait": {"ill": 4, "well": 0}})
    >>> loss.decide({"ill": 0.3, "well": 0.7}).action
    'act'
    """

    def __init__(self, entries: Entries) -> None:
        if not isinstance(entries, Mapping) or not entries:
            raise InputError("bad_value", "Give the losses by name, as {action: {state: loss}} or {action: loss}.")
        entries = named(entries, Message("The actions"))
        self.entries = {action: _checked(action, entry) for action, entry in entries.items()}
        self.actions = tuple(entries)
        if first := next((entry for entry in self.entries.values() if isinstance(entry, dict)), None):
            self.table(list(first))

    @classmethod
    def from_gains(cls, entries: Entries) -> Self:
        """Return the losses that are the negatives of these gains.

        Parameters
        ----------
        entries : mapping
            `{action: {state: gain}}` or `{action: gain}`.

        Examples
        --------
        >>> ll.Loss.from_gains({"bet": {"win": 10, "lose": -1}, "save": 2})
        Loss({'bet': {'win': -10.0, 'lose': 1.0}, 'save': -2.0})
        """
        losses = {
            action: {state: -gain for state, gain in entry.items()} if isinstance(entry, dict) else -entry
            for action, entry in cls(entries).entries.items()
        }
        return cls(losses)

    @classmethod
    def zero_one(cls, states: Sequence[Any]) -> Self:
        """Return the 0-1 loss: the actions are the states, and each error costs 1.

        Parameters
        ----------
        states : sequence
            Names or numbers.

        Examples
        --------
        >>> ll.Loss.zero_one(["spam", "ham"])
        Loss({'spam': {'spam': 0.0, 'ham': 1.0}, 'ham': {'spam': 1.0, 'ham': 0.0}})
        """
        return cls(zero_one_entries(states))

    def table(self, states: Sequence[Any]) -> Floats:
        """Return the losses as an array of shape (n_actions, n_states).

        Parameters
        ----------
        states : sequence
            Every state, in the order wanted.

        Examples
        --------
        >>> ll.Loss({"act": 1, "wait": {"ill": 4, "well": 0}}).table(["well", "ill"]).tolist()
        [[1.0, 1.0], [0.0, 4.0]]
        """
        return np.array(loss_grid(self.entries, states, lambda action: f"The action {quoted(action)}"))

    def decide(self, belief: Mapping[Any, float]) -> Decision:
        """Return the `Decision` for the action of least expected loss, Σ p(state) loss(action, state).

        Ties go to the first action.

        Parameters
        ----------
        belief : Belief or mapping
            The probability of each state.

        Examples
        --------
        >>> ll.Loss({"act": 1, "wait": {"ill": 4, "well": 0}}).decide({"ill": 0.1, "well": 0.9}).action
        'wait'
        """
        belief = belief if isinstance(belief, Belief) else Belief(belief)
        table = self.table(belief.states)
        chosen, _, margins = choose(belief.probabilities[:, None].copy(), table[:, :, None].copy())
        expected = dict(zip(self.actions, (table @ belief.probabilities + 0.0).tolist(), strict=True))
        return Decision(self.actions[chosen[0]], belief, expected, float(margins[0]))

    def __repr__(self) -> str:
        return f"Loss({self.entries!r})"


def zero_one_entries(states: Sequence[Any]) -> dict[Any, Any]:
    """Return the losses, by action and state, of naming a state where each error costs 1."""
    errors = dict.fromkeys(states, 1.0)
    return {action: errors | {action: 0.0} for action in states}


def loss_grid(entries: Mapping[Any, Any], states: Sequence[Any], place: Callable[[Any], str]) -> list[list[Any]]:
    """Return named losses as lists, (n_actions, n_states). `place` says where an action's entry was written."""
    return [
        by_state(entry, states, place(action)) if isinstance(entry, dict) else [entry] * len(states)
        for action, entry in entries.items()
    ]


def _checked(action: Any, entry: Any) -> float | dict[Any, float]:
    """Return one action's losses as floats, and refuse any that is not a finite number."""
    place = f"The loss of {quoted(action)}"
    if is_named(entry):
        return {state: number(value, f"{place} in {quoted(state)}") for state, value in entry.items()}
    return number(entry, place)
