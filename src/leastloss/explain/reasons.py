"""Which columns and words most favour the chosen action over the runner-up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from leastloss.policy.core import PolicyCore
from leastloss.tables import Features
from leastloss.theory.loss_table import LossTable
from leastloss.utils import Flags, Floats, Ints

_LONGEST_VALUE = 40  # characters
_NEGLIGIBLE = 0.005  # log odds


@dataclass(frozen=True)
class Reason:
    """The evidence of one cell, set of cells or word, as log odds in favour of the action."""

    columns: tuple[str, ...]
    """The name of its column, or of those that act together."""
    text: str
    """The reason in words, with the row's value or the word."""
    log_odds: float


@dataclass(frozen=True)
class Reasons:
    """The reasons for one row's action: prior + Σ reasons + rest = the log odds of `state` against `rival`."""

    state: str
    """The state that most makes the action better than the runner-up."""
    rival: str
    """The state that most makes the action worse than the runner-up."""
    runner_up: str
    reasons: tuple[Reason, ...]
    """The reasons, with the most favourable first."""
    prior: float
    rest: float
    """The log odds that no reason accounts for: calibration, or overlap between columns."""


def find_reasons(
    policy: PolicyCore,
    texts: Callable[[str], list[str]],
    features: Features,
    posterior: Floats,
    losses: LossTable,
    actions: Ints,
    most: int | None = None,
    names: Sequence[str] = (),
) -> list[Reasons | None]:
    """Return the reasons for each row's action, or None where no belief would change it.

    `texts` gives a column as the user wrote it. `posterior` is (n_states, n_rows) and `actions` is (n_rows,).
    `most` keeps only that many reasons, all favourable. `names` are those of the actions, if not the policy's own.
    """
    runners_up, states, rivals, is_contested = _contests(posterior, losses, actions)
    attributions, rows = policy.model.attributions(features), np.arange(len(features))
    headings = [column.name for column in policy.columns]
    terms = [tuple(headings[j] for j in columns) for columns in attributions.terms]
    evidence = [attributions.total, *attributions.terms.values()]
    log_odds = np.array([logs[states, rows] - logs[rivals, rows] for logs in evidence])
    totals, by_term, texts_of = log_odds[0], log_odds[1:], cache(texts)

    def of_row(i: int) -> Reasons:
        state, rival = states[i], rivals[i]
        words = [_word_reason(headings[j], word, logs[state] - logs[rival]) for j, word, logs in attributions.words(i)]
        ranked = np.argsort(-by_term[:, i], kind="stable")[:most].tolist()
        cells = [_cell_reason(terms[term], texts_of, i, by_term[term, i]) for term in ranked]
        reasons = sorted([*cells, *words], key=lambda reason: -reason.log_odds)[:most]
        return Reasons(
            state=policy.states[state],
            rival=policy.states[rival],
            runner_up=(names or policy.actions)[runners_up[i]],
            reasons=tuple(reason for reason in reasons if most is None or reason.log_odds > _NEGLIGIBLE),
            prior=float(policy.prior.logs[state] - policy.prior.logs[rival]),
            rest=float(totals[i] - by_term[:, i].sum() - sum(word.log_odds for word in words)),
        )

    return [of_row(i) if is_contested[i] else None for i in range(len(features))]


def _contests(posterior: Floats, losses: LossTable, actions: Ints) -> tuple[Ints, Ints, Ints, Flags]:
    """Return each row's runner-up, the states that most favour its action and the runner-up, and whether both exist.

    `posterior` is (n_states, n_rows). The other arrays are (n_rows,).
    """
    weighted, rows = losses.with_prices(posterior) * posterior, np.arange(len(actions))
    expected = losses.expected_with_prices(posterior)
    expected[actions, rows] = np.inf
    # A decision is explained against another decision, and never against review, which is only a delay.
    runners_up = expected[: len(losses.acting)].argmin(axis=0)
    advantage = weighted[runners_up, :, rows] - weighted[actions, :, rows]
    is_contested = (advantage.max(axis=1) > 0) & (advantage.min(axis=1) < 0) & (expected[runners_up, rows] < np.inf)
    return runners_up, advantage.argmax(axis=1), advantage.argmin(axis=1), is_contested


def _word_reason(name: str, word: str, log_odds: float) -> Reason:
    """Return the reason for one word of a text column. The empty word stands for a blank."""
    return Reason((name,), f'{name} has "{word[:_LONGEST_VALUE]}"' if word else f"{name} is blank", float(log_odds))


def _cell_reason(names: tuple[str, ...], texts_of: Callable[[str], list[str]], row: int, log_odds: float) -> Reason:
    """Return the reason for a row's cells in some columns. `texts_of` gives a column as the user wrote it."""
    return Reason(names, cell_text(names, texts_of, row), float(log_odds))


def cell_text(names: tuple[str, ...], texts_of: Callable[[str], list[str]], row: int) -> str:
    """Return a row's cells in some columns, in words."""
    values = {name: texts_of(name)[row].strip()[:_LONGEST_VALUE] for name in names}
    return " with ".join(f"{name} = {value}" if value else f"{name} is blank" for name, value in values.items())
