"""Which columns and words most move a belief, where there is no runner-up against which to explain the action."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from leastloss.explain.reasons import cell_text, find_reasons
from leastloss.policy.core import NumberCore, PolicyBase, PolicyCore
from leastloss.tables import Features
from leastloss.theory.bayes_rule import posteriors
from leastloss.theory.loss_table import LossTable

_NEGLIGIBLE = 1e-9  # of the row's largest effect


@dataclass(frozen=True)
class Influence:
    """What one cell, set of cells or word does to the belief."""

    columns: tuple[str, ...]
    text: str
    """The cell or the word, as the user wrote it."""
    effect: float
    """What it adds to the mean of a number, or to the log odds of `state`."""
    state: str | None = None
    """With classes, whichever of the two likeliest it speaks for."""

    @property
    def signed(self) -> str:
        """The effect as text."""
        if self.state is not None:
            return f"{self.effect:+.2f} for {self.state}"
        return f"{self.effect:+,.0f}" if abs(self.effect) >= 100 else f"{self.effect:+.3g}"


def find_influences(
    policy: PolicyBase, texts: Callable[[str], list[str]], features: Features, most: int | None = None
) -> list[list[Influence]]:
    """Return each row's influences, with the largest first. `texts` gives a column as the user wrote it."""
    if not isinstance(policy, NumberCore):
        assert isinstance(policy, PolicyCore)
        return [sorted(each, key=lambda one: -one.effect)[:most] for each in _on_classes(policy, texts, features)]
    terms = {columns: term for columns, term in policy.model.terms(features).items() if columns}
    names, texts_of = [tuple(policy.columns[j].name for j in columns) for columns in terms], cache(texts)
    effects = np.nan_to_num(np.array(list(terms.values())).reshape(len(terms), len(features)))
    ranks, sizes = np.argsort(-np.abs(effects), axis=0, kind="stable")[:most], np.abs(effects).max(axis=0, initial=0)
    return [
        [
            Influence(names[k], cell_text(names[k], texts_of, i), float(effects[k, i]))
            for k in ranked.tolist()
            if abs(effects[k, i]) > _NEGLIGIBLE * sizes[i]
        ]
        for i, ranked in enumerate(ranks.T)
    ]


def _on_classes(policy: PolicyCore, texts: Callable[[str], list[str]], features: Features) -> list[list[Influence]]:
    """Return the evidence between each row's two likeliest classes: the reasons for naming the first under 0-1 loss."""
    posterior = posteriors(policy.model.evidence(features), policy.log_prior, policy.model.least_log_odds)
    guesses = LossTable(1 - np.eye(len(posterior))[:, :, None])
    by_row = find_reasons(policy, texts, features, posterior, guesses, posterior.argmax(axis=0), names=policy.states)
    return [
        [
            Influence(each.columns, each.text, abs(each.log_odds), why.state if each.log_odds > 0 else why.rival)
            for each in why.reasons
            if abs(each.log_odds) >= 0.005
        ]
        if why
        else []
        for why in by_row
    ]
