"""Probabilities or raw scores from another system, as evidence."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from leastloss.models.base import Part, Terms
from leastloss.models.calibration import Calibration, CalibrationPrior, fit_calibration, log_shares
from leastloss.models.preprocessing import Standardiser
from leastloss.models.score_curves import LEAST_PROBABILITY, MOST_STATES, ScoreCurves, fit_curves, floors
from leastloss.models.training_set import TrainingSet
from leastloss.tables import PROBABILITIES, Column, Features
from leastloss.utils import Flags, Floats, InputError, log_softmax

FARTHEST_SCORE = 1e9
"""The bound on a raw score, once it is in log odds."""
_WRONG_WAY = -3  # standard errors
_CALIBRATION = CalibrationPrior([1.0], 2.0, 2.0, [True])


@dataclass(frozen=True, eq=False)
class Scores(Part):
    """A part that reads a column of scores per state.

    At most one state has no column. It has the probability left over, or a raw score of 0.
    """

    states: tuple[int, ...]
    """The state that each column scores."""
    are_probabilities: bool
    origins: Floats
    """The raw score that stands for log odds of 0, in each column: (n_columns,)."""
    unit: float
    """The scale of raw scores, which become log odds as (score - origin) / unit."""
    log_shares: Floats
    """The log shares of the states that the scores are taken to reflect: (n_states,)."""
    curves: ScoreCurves | None = None
    """The curves that calibrate the scores, if any."""

    def evidence(self, features: Features) -> Floats:
        log_odds = self.log_odds(features)
        return (self.curves(log_softmax(log_odds)) if self.curves else log_odds) - self.log_shares[:, None]

    def variances(self, features: Features, counts: Floats) -> Floats | None:
        return self.curves.variances(log_softmax(self.log_odds(features))) if self.curves else None

    def shared_out(self, evidence: Floats) -> Terms:
        """Give a lone score all the evidence, and each of several that of its own state against the states' mean."""
        if len(self.states) == 1:
            return {(0,): evidence}
        centred, states = evidence - evidence.mean(axis=0), np.arange(len(evidence))[:, None]
        return {(j,): centred * (states == state) for j, state in enumerate(self.states)}

    def log_odds(self, features: Features) -> Floats:
        """Return the scores as log odds, before any calibration: (n_states, n_rows)."""
        log_odds = np.zeros((len(self.log_shares), len(features)))
        if self.are_probabilities:
            log_odds[:] = 1 - features.cells.sum(axis=0)
            log_odds[list(self.states)] = features.cells
            log_odds = np.log(np.clip(log_odds, LEAST_PROBABILITY, 1))
        else:
            with np.errstate(over="ignore"):
                scaled = (features.cells - self.origins[:, None]) / self.unit
            log_odds[list(self.states)] = np.clip(scaled, -FARTHEST_SCORE, FARTHEST_SCORE)
        return log_odds

    def is_valid(self, columns: Sequence[Column], states: int) -> bool:
        return (
            self.origins.shape == (len(self.states),) == (len(columns),)
            and self.log_shares.shape == (states,)
            and all(0 <= state < states for state in self.states)
            and (self.curves is None or self.curves.is_valid(states))
        )


def fit(training: TrainingSet, counts: Floats, calibrate: bool) -> tuple[Scores, Calibration]:
    """Return the part that reads these columns of scores, and the map to follow it. `counts` is (n_states,).

    Nothing but the calibration is fitted to these rows, so all of them can serve for it. It is the part's own
    curves, or for many states one map that they share.
    """
    part, unchanged = _uncalibrated(training, counts, calibrate), _CALIBRATION.unchanged(training.state_count)
    rows = training.weighted(training.weights * ~np.isnan(training.cells).any(axis=0))
    if not calibrate or np.count_nonzero(rows.counts) < 2:
        return part, unchanged
    logs = log_softmax(part.log_odds(rows.features))
    if training.state_count <= MOST_STATES:
        offsets = log_shares(rows.counts) - part.log_shares
        return replace(part, curves=fit_curves(logs, offsets, rows.states, rows.weights)), unchanged
    part = replace(part, curves=floors(logs))
    return part, fit_calibration([part.evidence(rows.features)], rows.states, rows.weights, _CALIBRATION)


def _uncalibrated(training: TrainingSet, counts: Floats, calibrate: bool) -> Scores:
    """Return the part without curves. `counts` is the weight of each state: (n_states,).

    Without calibration, a raw score is taken to be log odds. With it, a score may have any scale.
    """
    states, shares = tuple(column.favoured_state or 0 for column in training.columns), log_shares(counts)
    for column, cells, state in zip(training.columns, training.cells, states, strict=True):
        _check_direction(column, cells, training.states == state)
    are_probabilities = all(column.limits == PROBABILITIES for column in training.columns)
    standardiser = Standardiser.of(training, list(range(len(states))))
    if are_probabilities or not calibrate or len(standardiser.columns) < len(states):
        return Scores(states, are_probabilities, np.zeros(len(states)), 1.0, shares)
    return Scores(states, False, standardiser.centres, float(standardiser.spreads.mean()), np.zeros(len(shares)))


def _check_direction(column: Column, cells: Floats, is_state: Flags) -> None:
    """Refuse a score that is lower in its own state than in the others, by the rank-sum test.

    A score under the wrong state would otherwise just be flattened to nothing.
    """
    from scipy.stats import ranksums

    inside, outside = cells[is_state & ~np.isnan(cells)], cells[~is_state & ~np.isnan(cells)]
    if len(inside) and len(outside) and ranksums(inside, outside).statistic < _WRONG_WAY:
        raise InputError(
            "bad_value",
            "The score {name!r} is lower in the state that it is given for than in the others. "
            "Under [scores], give it for the state that it rises with.",
        ).format(name=column.name)
