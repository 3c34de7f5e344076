"""A decision on one mail message, in the terms of mail filters: a header, a spam flag and a score."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from leastloss.explain.answer import Answer, ask
from leastloss.io.mail.stamp import OURS, with_headers, without_headers
from leastloss.policy.case import Case
from leastloss.policy.core import PolicyCore
from leastloss.problem import entries
from leastloss.utils import Flags, Floats, InputError, Message, key

THRESHOLD = 5.0
"""The score at which the losses tip towards an action for spam. It is SpamAssassin's, which existing rules expect."""
MOST_POINTS = 99.9
_SPAM_NAMES, _HAM_NAMES = {"spam", "junk", "스팸"}, {"ham", "정상"}
_MOST_STARS = 50
_MOST_STATES = 4
"""The most chances that the header gives."""


@dataclass(frozen=True)
class SpamTerms:
    """Which of a policy's states are spam, and which of its actions flag a message."""

    states: Flags
    """(n_states,)."""
    actions: Flags | None
    """(n_actions,); or None for every action but those which are best for a message that is surely wanted."""

    @classmethod
    def of(cls, policy: PolicyCore, states: Sequence[str] = (), actions: Sequence[str] = ()) -> "SpamTerms":
        """Return the terms that the user has named. Of two states, the one for spam may be plain from their names."""
        spam = _chosen(states, policy.states, "--spam-state", Message("a state")) if states else _spam_by_name(policy)
        if spam is None or spam.all():
            raise InputError(
                "ambiguous",
                "{source} has the states {states:list}. Name each that is spam, but not all, with --spam-state.",
            ).format(source=policy.problem.source, states=policy.states)
        return cls(spam, _chosen(actions, policy.actions, "--spam-action", Message("an action")) if actions else None)


@dataclass(frozen=True)
class Verdict:
    """The answer for a message, with its score. That is at least `THRESHOLD` just when the action is one for spam."""

    answer: Answer
    header: str
    """The text of our own header."""
    score: float

    @classmethod
    def of(cls, policy: PolicyCore, case: Case, terms: SpamTerms) -> "Verdict":
        answer, losses = ask(policy, case), case.losses()
        flagging = terms.actions
        if flagging is None:
            if_wanted = losses.acting[:, ~terms.states, 0]
            flagging = np.ones(len(policy.actions), bool)
            flagging[: len(if_wanted)] = (if_wanted > if_wanted.min(axis=0)).all(axis=1)
        chances = answer.posterior.probabilities
        lines = losses.with_prices(chances[:, None].copy())[:, :, 0].copy()
        lines[losses.review_action :] += losses.prices[-1]
        allowed = True if losses.permissions is None else losses.permissions.actions[:, 0]
        points = THRESHOLD + _log2_advantage(lines[flagging & allowed], lines[~flagging & allowed], chances)
        # The action has the last word, as at a tie. Rounding down keeps the printed score on its side of the threshold.
        is_spam = flagging[policy.actions.index(answer.action)]
        low, high = (THRESHOLD, MOST_POINTS) if is_spam else (-MOST_POINTS, THRESHOLD - 0.1)
        score = math.floor(10 * min(max(points, low), high) + 1e-9) / 10
        return cls(answer, header_text(policy, answer, terms.states), score)

    @property
    def is_spam(self) -> bool:
        return self.score >= THRESHOLD

    @property
    def symbol(self) -> str:
        """The action as the name of a SpamAssassin rule. A letter outside ASCII is given by its code point."""
        letters = (c if c.isascii() else f"U{ord(c):04X}" for c in self.answer.action.upper()[:50])
        return "LEASTLOSS_" + "".join(each if each.isalnum() else "_" for each in letters)

    def stamped(self, message: bytes) -> bytes:
        """Return the message with our header and SpamAssassin's, and without any that it had of either kind."""
        figures = f"score={self.score:.1f} required={THRESHOLD:.1f} tests={self.symbol}"
        headers: Mapping[str, str] = {
            OURS: self.header,
            **({"X-Spam-Flag": "YES"} if self.is_spam else {}),
            "X-Spam-Level": "*" * min(int(self.score), _MOST_STARS),
            "X-Spam-Status": f"{'Yes' if self.is_spam else 'No'}, {figures}",
        }
        return with_headers(without_headers(message, OURS, "X-Spam"), headers)


def header_text(policy: PolicyCore, answer: Answer, is_spam: Flags | None = None) -> str:
    """Return the text of our header: the action, the chance of spam or else of the likeliest states, and any rule."""
    chances = answer.posterior.probabilities
    is_spam = _spam_by_name(policy) if is_spam is None else is_spam
    is_first = np.zeros(len(chances), bool) if is_spam is None else is_spam
    shown = np.lexsort((-chances, ~is_first))[: 1 if len(chances) == 2 and is_first.any() else _MOST_STATES]
    fields = [f"p_{policy.states[state]}={chances[state]:.6f}" for state in shown]
    return "; ".join([answer.action, *fields, *([f"rule={answer.rule}"] if answer.rule else [])])


def ham_state(policy: PolicyCore, terms: SpamTerms) -> str | None:
    """Return the state of a message that is said to be no spam, or None if that could be one of several."""
    wanted = [state for state, is_spam in zip(policy.states, terms.states, strict=True) if not is_spam]
    return wanted[0] if len(wanted) == 1 else next((state for state in wanted if key(state) in _HAM_NAMES), None)


def _log2_advantage(flagging: Floats, others: Floats, chances: Floats) -> float:
    """Return how many times the odds have doubled since flagging became best. The losses are (n_actions, n_states).

    One action beats another if what it is expected to save, where it saves, is more than what it is expected to cost,
    where it costs. Flagging is best if every other action is so beaten by one that flags.
    """
    savings = others[:, None] - flagging[None]
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.log2(np.maximum(savings, 0) @ chances) - np.log2(np.maximum(-savings, 0) @ chances)
    return float(np.where(np.isnan(ratios), 0, ratios).max(axis=1, initial=-np.inf).min(initial=np.inf))


def _spam_by_name(policy: PolicyCore) -> Flags | None:
    """Return which of two states is spam, (2,), if their names say so."""
    keys = list(map(key, policy.states))
    spam, ham = (np.array([each in names for each in keys]) for names in (_SPAM_NAMES, _HAM_NAMES))
    return None if len(keys) != 2 else spam if spam.sum() == 1 else ~ham if ham.sum() == 1 else None


def _chosen(given: Sequence[str], names: Sequence[str], option: str, what: Message) -> Flags:
    chosen = {entries.choice(name, names, option, what) for name in given}
    return np.array([name in chosen for name in names])
