"""Later rows that have an outcome only where the policy let the case through, as booked loans do."""

import numpy as np

from leastloss.datasets.sampling import Dataset
from leastloss.evaluation.row_losses import EvaluationSet
from leastloss.policy.decide import decide_table
from leastloss.utils import Flags, Floats, Ints, Message, joined

_Z = 3  # standard errors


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
