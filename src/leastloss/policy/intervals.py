"""How unsure a policy is of its posteriors: by the error of its model's evidence, and that of its prior."""

import zlib
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from leastloss.jit import threads
from leastloss.models.base import History
from leastloss.models.stated import repeat_logs
from leastloss.policy.core import PolicyCore, column_index
from leastloss.tables import Features
from leastloss.theory.distributions import Categorical
from leastloss.theory.uncertainty import (
    RATE_DRAWS,
    EvidenceUncertainty,
    drawn_intervals,
    log_gamma_draws,
    posterior_intervals,
)
from leastloss.utils import Floats, InputError, Message, key, logsumexp

REFIT_FOR_INTERVALS = Message(
    "The policy does not know how sure its model is, so its chances have no intervals. Fit it again, with calibration."
)
_BLOCK_CELLS = 100_000
_MOST_KEPT = 1000  # lines of draws


def uncertainty_of(policy: PolicyCore, features: Features) -> EvidenceUncertainty | None:
    """Return the error of these rows' log posteriors, or None if the model cannot tell.

    A stated prior is taken to be exact. Any other is counted, and the log of a count has a variance of 1 / count.
    """
    found = policy.model.uncertainty(features, policy.counts)
    if found is None or policy.stated_prior is not None:
        return found
    return found._replace(variances=found.variances + 1 / policy.counts[:, None])


def counted_errors(policy: PolicyCore, history: History) -> Floats | None:
    """Return draws of the error in one case's evidence, (n_states, n_draws), or None if no likelihood has counts.

    The rates are drawn from the Dirichlet posteriors of the studies' counts. A case's repeats all share each draw.
    """
    if not (columns := _counted_columns(policy)):
        return None
    errors = [_rate_errors(policy, column, history[column]) for column in columns if column in history]
    return sum(errors, np.zeros((len(policy.states), RATE_DRAWS)))


def _counted_columns(policy: PolicyCore) -> list[int]:
    return [column_index(policy, name) for name, each in policy.problem.likelihoods.items() if each.is_counted]


def _rate_errors(policy: PolicyCore, index: int, results: Sequence[float]) -> Floats:
    """Return the log likelihood of one column's results at drawn rates, less the model's own: (n_states, n_draws)."""
    likelihoods, column = policy.model.likelihoods, policy.columns[index]
    assert likelihoods is not None
    table, copy_chance = likelihoods.marginal(index), policy.problem.copy_chance(column.name)
    assert isinstance(table, Categorical) and table.concentrations is not None
    own = sum(likelihoods.log_likelihood({index: results[:at]}, index, cell) for at, cell in enumerate(results))
    first, repeats = int(results[0]), Counter(map(int, results[1:]))
    seen, errors = sorted({first, *repeats}), np.zeros((len(policy.states), RATE_DRAWS))
    for state in np.flatnonzero(np.isfinite(table.concentrations + own)).tolist():
        shapes = table.chances[state] * table.concentrations[state]
        parts = {key(column.categories[k]): shapes[k] for k in seen} | {"": np.delete(shapes, seen).sum()}
        # Seeds go by name, so that the order of states, columns and outcomes changes nothing.
        seed = f"{key(column.name)}\n{key(policy.states[state])}\n".encode(errors="replace")
        seeds = {name: zlib.crc32(seed + name.encode(errors="replace")) for name in parts}
        gammas = np.array([log_gamma_draws(shape, seeds[name]) for name, shape in parts.items() if shape])
        logs = dict(zip(seen, gammas - logsumexp(gammas), strict=False))
        of_repeats = (n * repeat_logs(logs[k], copy_chance, k == first, True) for k, n in repeats.items())
        errors[state] = logs[first] + sum(of_repeats) - np.asarray(own)[state]
    return errors


def intervals_by_row(policy: PolicyCore, features: Features, posterior: Floats) -> Floats:
    """Return the low and high ends of each chance's 95% interval, (n_states, 2, n_rows), and refuse if there are none.

    `posterior` is (n_states, n_rows). A row that has none gets NaN.
    """
    ends, decided = np.full((len(posterior), 2, len(features)), np.nan), np.flatnonzero(~np.isnan(posterior[0]))
    if columns := _counted_columns(policy):
        errors_of = lru_cache(_MOST_KEPT // len(posterior) + 1)(partial(_rate_errors, policy))
        patterns, codes = np.unique(
            np.nan_to_num(features.cells[columns][:, decided], nan=-1), return_inverse=True, axis=1
        )
        groups = np.split(decided[np.argsort(codes.ravel())], np.cumsum(np.bincount(codes.ravel()))[:-1])
        for cells, rows in zip(patterns.T.tolist(), groups, strict=False):
            errors = (errors_of(column, (cell,)) for column, cell in zip(columns, cells, strict=True) if cell >= 0)
            ends[:, :, rows] = drawn_intervals(posterior[:, rows], sum(errors, np.zeros((len(posterior), RATE_DRAWS))))
        return ends

    def fill(block: slice) -> None:
        rows = decided[block]
        if (uncertainty := uncertainty_of(policy, features.take(rows))) is None:
            raise _no_intervals(policy)
        ends[:, 0, rows], ends[:, 1, rows] = posterior_intervals(posterior[:, rows], uncertainty)

    threads.run(fill, threads.slices(len(decided), _BLOCK_CELLS // (len(policy.columns) + len(posterior)) + 1))
    return ends


def _no_intervals(policy: PolicyCore) -> InputError:
    if not policy.problem.is_stated:
        return InputError("unsupported", "{reason}").format(reason=REFIT_FOR_INTERVALS)
    return InputError(
        "unsupported",
        "{source} states its likelihoods, which are taken to be exact, so its chances have no intervals. "
        "Decide without asking for them, or give a study's counts.",
    ).format(source=policy.problem.source)
