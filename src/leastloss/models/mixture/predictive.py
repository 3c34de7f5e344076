"""The expected value of a test to each row, by a mixture's joint distribution.

Given what is known, a result y has the likelihood Σ over a state's components of share × p(y | component),
where the known cells have moved both the shares and the normals. So a result that the known cells
foretell is worth little. Then

    value = Σ over y of (the loss of the present action - the least loss), both under belief × likelihood,

and no term is negative. Categories are enumerated. Numbers are integrated on nodes from every component.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from leastloss.jit import threads
from leastloss.models.mixture.model import Mixture
from leastloss.models.mixture.normal import NumberCells
from leastloss.tables import Features
from leastloss.theory.distributions import MultivariateNormal
from leastloss.utils import Flags, Floats, Ints, logsumexp, patterns

_NODES, _FEWEST_NODES_EACH = 512, 32
_MOST_COMBINATIONS = 256
_CELLS_AT_ONCE = 2_000_000


def sample_information_value(
    mixture: Mixture, features: Features, revealed: Sequence[int], belief: Floats, losses: Floats
) -> Floats:
    """Return the loss that each row is expected to save by learning the columns it lacks: (n_rows,).

    Only the `revealed` columns are learned. `belief` is (n_states, n_rows), and `losses` is
    (n_actions, n_states, n_rows or 1).
    """
    standard, codes = mixture.standard(features), mixture.coder.codes(features)
    joints = [each.log_joint(NumberCells.of(standard), codes) for each in mixture.states]
    masses = np.vstack([p * np.exp(joint - logsumexp(joint)) for p, joint in zip(belief, joints, strict=True)])
    owners = np.repeat(np.arange(len(joints)), [len(joint) for joint in joints])
    now = np.einsum("asn,sn->an", np.broadcast_to(losses, (*losses.shape[:2], len(features))), belief).argmin(axis=0)
    savings = np.take_along_axis(losses, now[None, None], axis=0) - losses
    values = np.zeros(len(features))
    for pattern, rows in patterns(np.vstack([np.isnan(features.cells), ~np.isnan(standard)])):
        blank, known = np.split(pattern, [len(features.cells)])
        sought = blank & np.isin(np.arange(len(blank)), revealed)
        if sought.any():
            by_component = masses[:, rows], savings[:, owners][:, :, rows]
            values[rows] = _value(mixture, standard[:, rows], known, sought, *by_component)
    return values


def _value(mixture: Mixture, standard: Floats, known: Flags, sought: Flags, masses: Floats, savings: Floats) -> Floats:
    """Return the value of the `sought` columns, (n_rows,), to rows that all have the same `known` numbers.

    `standard` is (n_numbers, n_rows). The components of all states lie end to end: `masses` is their posterior,
    (n_components, n_rows), and `savings` is (n_actions, n_components, n_rows).
    """
    chances = _combinations(mixture, np.flatnonzero(sought))
    states = mixture.states
    normals = MultivariateNormal(np.vstack([c.means for c in states]), np.vstack([c.covariances for c in states]))
    means, covariances = normals.conditional(known, sought[mixture.scaler.columns], standard[known])
    roots = np.asarray(np.linalg.cholesky(covariances), float)
    nodes = _nodes(roots.shape[1], len(roots))
    size = len(roots) * nodes.shape[1] * max(len(roots) * max(len(nodes), 1), chances.shape[1] * len(savings))

    def of_block(block: slice) -> Floats:
        weights = _node_weights(means[:, :, block], roots, nodes)
        by_action = (savings[:, :, block] * masses[:, block]).transpose(2, 0, 1)
        saved = (weights[:, None] * by_action[:, :, None]) @ chances  # rows, actions, nodes, combinations
        return np.asarray(saved.max(axis=1).sum(axis=(1, 2)))

    return np.concatenate(threads.run(of_block, threads.slices(masses.shape[1], max(_CELLS_AT_ONCE // size, 1))))


def _combinations(mixture: Mixture, columns: Ints) -> Floats:
    """Return the chance of each combination of these columns' categories or bins: (n_components, n_combinations).

    Of too many combinations, a weighted sample stands for all.
    """
    by_level, coder = np.vstack([each.chances for each in mixture.states]), mixture.coder
    chances, rng = np.ones((len(by_level), 1)), np.random.default_rng(0)
    for j in columns[coder.outcomes[columns] > 0]:
        column = by_level[:, coder.starts[j] : coder.starts[j] + coder.outcomes[j]]
        chances = (chances[:, :, None] * column[:, None]).reshape(len(by_level), -1)
        if chances.shape[1] > _MOST_COMBINATIONS:
            overall = chances.sum(axis=0) / chances.sum()
            steps = (np.arange(_MOST_COMBINATIONS) + rng.random()) / _MOST_COMBINATIONS
            drawn = np.searchsorted(np.cumsum(overall), steps)
            chances = chances[:, drawn] / overall[drawn] / _MOST_COMBINATIONS
    return chances


@cache
def _nodes(numbers: int, components: int) -> Floats:
    """Return evenly spread draws of a standard normal: (n_numbers, n_nodes)."""
    from scipy.special import ndtri
    from scipy.stats import qmc

    count = max(_NODES >> (components - 1).bit_length(), _FEWEST_NODES_EACH)
    if not numbers:
        return np.empty((0, 1))
    return np.asarray(ndtri(qmc.Sobol(numbers, scramble=False).random(count).T + 0.5 / count))


def _node_weights(means: Floats, roots: Floats, nodes: Floats) -> Floats:
    """Return each component's probability of the stretch that each node stands for.

    `means` is (n_components, n_numbers, n_rows). Every component places all the nodes, so the result is
    (n_rows, n_components × n_nodes, n_components).
    """
    components, numbers, rows = means.shape
    if not numbers:
        return np.ones((rows, 1, components))
    points = (means[:, :, :, None] + (roots @ nodes)[:, :, None]).transpose(1, 2, 0, 3).reshape(numbers, rows, -1)
    whitened = np.einsum("mij,mjnp->minp", np.linalg.inv(roots), points - means[:, :, :, None])
    logs = -(whitened**2).sum(axis=1) / 2 - np.log(np.diagonal(roots, axis1=1, axis2=2)).sum(axis=1)[:, None, None]
    return np.asarray(np.exp(logs - logsumexp(logs)).transpose(1, 2, 0) / nodes.shape[1])
