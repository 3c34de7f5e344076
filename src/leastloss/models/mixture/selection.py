"""Choosing each state's number of components, and their form, by the likelihood of held-out rows."""

import numpy as np

from leastloss import threads
from leastloss.arrays import Floats
from leastloss.models.mixture.em import Form, Space, by_state
from leastloss.models.mixture.gaussian import LEAST_GAIN, WORST_ROW, learn_gaussian
from leastloss.models.mixture.mixture import Mixture
from leastloss.models.training import Training
from leastloss.models.trials import Learned, Trials

_COUNTS = (1, 2, 3, 4, 5, 6, 8, 11, 16)
_ROWS_PER_COMPONENT = 10
_ENOUGH_HELD_OUT, _MOST_ROWS = 300, 3000
_MOST_NUMBERS_IN_FULL = 100
_PATIENCE = 2


def learn_mixture(trials: Trials) -> Learned:
    """One shrunk normal per state is a mixture too, and wins where it tells the states apart better."""
    space = Space.of(trials.rows)
    parted = [list(zip(by_state(seen), by_state(held), strict=True)) for seen, held in trials]
    forms = threads.run(
        lambda state: _best_form(space, [each[state] for each in parted]), range(trials.rows.state_count)
    )

    def fit(rows: Training) -> Mixture:
        return space.mixture(threads.run(lambda pair: space.fit(*pair), list(zip(by_state(rows), forms, strict=True))))

    single = learn_gaussian(trials, space)
    if all(form.components == 1 for form in forms):
        return single
    held_out = trials.evidence(fit)
    if trials.log_loss(single.held_out(), WORST_ROW) < trials.log_loss(held_out, WORST_ROW) - 2 * LEAST_GAIN:
        return single
    return Learned(fit(trials.rows), lambda: held_out)


def _best_form(space: Space, trials: list[tuple[Training, Training]]) -> Form:
    """A larger form must raise the mean log density by more than its standard error."""
    trials = [(seen.sample(_MOST_ROWS), held.sample(_MOST_ROWS)) for seen, held in trials if len(seen) and len(held)]
    trials = trials[: np.searchsorted(np.cumsum([len(held) for _, held in trials]), _ENOUGH_HELD_OUT) + 1]
    best = Form(1, diagonal=True)
    if not trials:
        return best
    weights, rows = np.concatenate([held.weights for _, held in trials]), min(seen.weights.sum() for seen, _ in trials)

    def densities(form: Form) -> Floats:
        return np.concatenate([space.fit(seen, form).log_density(*space.cases(held)[:2]) for seen, held in trials])

    def beats(new: Floats, old: Floats) -> bool:
        gains = np.clip(new - old, -WORST_ROW, WORST_ROW)
        return bool(gains @ weights > LEAST_GAIN + np.sqrt((gains - np.average(gains, weights=weights)) ** 2 @ weights))

    winners = []
    for diagonal in (True, False) if 1 < len(space.units.columns) <= _MOST_NUMBERS_IN_FULL else (True,):
        best, failures = Form(1, diagonal), 0
        found = densities(best)
        for count in _COUNTS[1:]:
            if failures == _PATIENCE or count * _ROWS_PER_COMPONENT > rows:
                break
            if beats(new := densities(Form(count, diagonal)), found):
                best, found, failures = Form(count, diagonal), new, 0
            else:
                failures += 1
        winners.append((best, found))
    (diagonal_form, diagonal_found), (full_form, full_found) = winners[0], winners[-1]
    if full_form.components < diagonal_form.components:  # many small spheres can imitate one slanted ellipse
        return diagonal_form if beats(diagonal_found, full_found) else full_form
    return full_form if beats(full_found, diagonal_found) else diagonal_form
