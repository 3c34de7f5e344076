"""Later rows that have an outcome only where the policy let the case through, as booked loans do."""

import numpy as np

from leastloss.datasets.sampling import Dataset
from leastloss.evaluation.row_losses import EvaluationSet
from leastloss.policy.core import PolicyBase
from leastloss.policy.decide import decide_table
from leastloss.utils import Flags, Floats, Ints, Message, joined

_Z = 3  # standard errors
_MANY_CASES = 20  # expected of a state, after which its absence is no chance


def selection_doubt(dataset: Dataset, sample: EvaluationSet) -> str | None:
    """Return a sentence on what later rows cannot show, if those of some action lack their outcomes; else None."""
    policy, unseen = sample.policy, _absent_actions(sample)
    if blanks := dataset.unlabelled:
        weights = dataset.sample.weights * dataset.expansion[dataset.sample.truth]
        of_labelled, of_blanks = (
            decide_table(policy, each)[0].actions for each in (dataset.sample.table, blanks.table)
        )
        has_state = np.arange(len(weights) + len(of_blanks)) < len(weights)
        actions = np.append(of_labelled, of_blanks)
        unseen = unlabelled_actions(actions, has_state, np.append(weights, blanks.weights)) or unseen
    if not unseen:
        return None
    selected = Message(
        "Few or none of the cases that get {actions:list} have an outcome here, so the figures are of the cases that "
        "the policy let through.",
        actions=[policy.actions[action] for action in unseen],
    )
    unweighted = Message("They are not reweighted to the stated prior, which is of all cases.")
    unproven = Message(
        "They show whether those did as promised, but not what the others would have cost, and so no saving over "
        "another rule."
    )
    return joined([selected, unweighted if policy.problem.prior else None, unproven])


def unlabelled_actions(actions: Ints, has_state: Flags, weights: Floats) -> list[int]:
    """Return the actions whose rows have a state less than half as often as another's. The arrays are (n_rows,)."""
    cases, labelled, squares = (
        np.bincount(actions + 1, each)[1:] for each in (weights, weights * has_state, weights**2)
    )
    expected = cases * (labelled / (cases + weights.mean())).max(initial=0)
    errors = np.sqrt(squares * expected / np.maximum(cases, 1e-300))
    return list(np.flatnonzero((labelled < expected / 2) & (expected - labelled > _Z * errors)))


def default_states(policy: PolicyBase, happened: Floats, promised: Floats) -> dict[int, Message]:
    """Return a sentence for each action whose cases seem to have a default state, as a declined loan's "good" is.

    They are all in one state, which they should be in less often than the other cases, and yet those are not all in it.
    The arrays are the cases seen and expected: (n_states, n_actions).
    """
    found = {}
    for action in np.flatnonzero(np.count_nonzero(happened, axis=0) == 1).tolist():
        state, own = int(happened[:, action].argmax()), promised[:, action]
        seen, due = (np.delete(each, action, axis=1).sum(axis=1) for each in (happened, promised))
        is_riskier = own[state] * due.sum() < due[state] * own.sum()
        if is_riskier and own.sum() - own[state] >= _MANY_CASES and np.count_nonzero(seen) > 1:
            found[action] = Message(
                "Every case that gets {action!r} is recorded as {state!r}, though many should not be. That looks like "
                "a default, and not an outcome. Leave the state blank where it was never seen.",
                action=policy.actions[action],
                state=policy.states[state],
            )
    return found


def default_doubts(sample: EvaluationSet) -> list[Message]:
    """Return the sentences of `default_states` for later rows."""
    (fold,), rows = sample.folds, np.flatnonzero(~sample.notes.rejected)
    assert fold.posterior is not None
    posterior, losses = fold.posterior.take(rows, axis=1), sample.losses.take(rows)
    actions, is_in = (
        losses.choose(posterior).actions,
        sample.training.states[rows] == np.arange(len(posterior))[:, None],
    )
    happened, promised = (
        np.array([np.bincount(actions, line, len(sample.policy.actions)) for line in each], float)
        for each in (is_in, posterior)
    )
    return list(default_states(sample.policy, happened, promised).values())


def _absent_actions(sample: EvaluationSet) -> list[int]:
    """Return the actions that next to no row gets, though cases at the prior's rates would call for them.

    Over fair cases the mean posterior is the prior. If it falls short for a state, the rows that look most like that
    state are missing; and selection is to blame if the action that suits that state is missing too.
    """
    (fold,), prior, rows = sample.folds, sample.policy.prior.probabilities, np.flatnonzero(~sample.notes.rejected)
    assert fold.posterior is not None
    states, weights, posterior = sample.training.states[rows], fold.weights[rows], fold.posterior.take(rows, axis=1)
    totals = np.bincount(states, weights, len(prior))
    if not (present := prior @ (totals > 0)):
        return []
    shares = weights * (prior / present / np.maximum(totals, 1e-300))[states]
    means = posterior @ shares
    errors = np.sqrt((posterior - means[:, None]) ** 2 @ shares**2)
    losses = sample.losses.take(rows)
    by_action = np.bincount(losses.choose(posterior).actions, shares, losses.shape[0])
    suited: Ints = (losses.acting / len(rows)).sum(axis=2).argmin(axis=0)
    shortfall = prior - means
    is_short = (shortfall > np.maximum(_Z * errors, prior / 5)) & (len(states) >= 30)
    return sorted(set(suited[is_short & (by_action[suited] < shortfall / 4)].tolist()))
