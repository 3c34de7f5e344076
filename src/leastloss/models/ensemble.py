"""A learned model: one or more parts, and the calibration that makes one evidence of theirs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from leastloss.models.base import Attributions, Model, Part, Terms
from leastloss.models.calibration import LEAST_LEARNED_LOG_ODDS, Calibration
from leastloss.models.mixture.model import Mixture
from leastloss.models.mixture.normal import NumberCells
from leastloss.models.mixture.predictive import sample_information_value
from leastloss.models.mixture.simulate import simulate
from leastloss.models.text.multinomial import TokenCounts
from leastloss.models.verification import centring_shift
from leastloss.tables import Column, Features, Texts
from leastloss.theory.uncertainty import EvidenceUncertainty
from leastloss.utils import Flags, Floats, Ints, log_softmax, patterns

Member = TypeVar("Member")
Need = Literal["some cell", "some text", "every cell"]
"""A condition on a row for a stage to apply: which of its cells or texts must be informative.

A row with a code does not have "every cell".
"""


def stage_plans(cells: Sequence[Member], texts: Sequence[Member]) -> list[tuple[tuple[Need, ...], list[Member]]]:
    """Return what each stage needs and the parts that it uses, given parts that read cells and that read texts."""
    plans: list[tuple[tuple[Need, ...], list[Member]]] = [
        (("some cell", "some text"), [*cells, *texts] if cells and texts else []),
        (("some cell",), [*cells]),
        (("some text",), [*texts]),
    ]
    return [plan for plan in plans if plan[1]]


@dataclass(frozen=True, eq=False)
class Stage:
    """A calibration, for the rows that have what its parts need."""

    needs: tuple[Need, ...]
    calibration: Calibration


class _Group(NamedTuple):
    """Some rows that one calibration serves."""

    rows: Ints
    features: Features
    calibration: Calibration
    undamped: Floats
    """The share of each row's evidence that is not to be damped: (n_rows or 1,)."""


@dataclass(frozen=True, eq=False)
class CalibratedEnsemble(Model):
    """A learned model: its parts, and the calibration that pools their evidence."""

    least_log_odds = LEAST_LEARNED_LOG_ODDS

    name: str
    columns: tuple[Column, ...]
    state_count: int
    parts: tuple[Part, ...]
    stages: tuple[Stage, ...]
    """The calibrations, of which a row takes the first whose needs it meets. With none, it gets the prior."""
    relaxes_damping: bool = False
    """Whether rows with fewer informative columns are damped less, as the damping is for columns that overlap."""
    corrects_verification: bool = False
    """Whether it takes out what its parts learned from who was tested."""

    def evidence(self, features: Features) -> Floats:
        """Return calibrated evidence: (n_states, n_rows)."""
        evidence = self._calibrated(features)
        if self.corrects_verification:
            for is_filled, rows in patterns(~np.isnan(features.cells[self._tested])):
                evidence[:, rows] += self._verification_shift(tuple(compress(self._tested, is_filled)))[:, None]
        return evidence

    def _verification_shift(self, filled: tuple[int, ...]) -> Floats:
        """Return what to add to the evidence of a row that has results in just these columns: (n_states,)."""
        cases, untested, shifts = self._verification
        if filled not in shifts:
            known = cases.is_known.copy()
            known[self._tested] = np.isin(self._tested, filled)
            shifts[filled] = centring_shift(untested, self._calibrated(cases.only(known)))
        return shifts[filled]

    @cached_property
    def _verification(self) -> tuple[Features, Floats, dict[tuple[int, ...], Floats]]:
        """Simulated cases, their evidence without any result, and the shifts that have been worked out from them."""
        cases = self.simulate()
        untested = self._calibrated(cases.only(cases.is_known & [not column.is_tested for column in self.columns]))
        return cases, untested, {(): np.zeros(self.state_count)}

    def _calibrated(self, features: Features) -> Floats:
        if self._takes_first_stage(features) and (features.is_complete or not self._tested):
            return self.stages[0].calibration(self._uncalibrated(features, self.stages[0].calibration))
        total = np.zeros((self.state_count, len(features)))
        for rows, subset, calibration, undamped in self._groups(features):
            total[:, rows] = calibrated = calibration(self._uncalibrated(subset, calibration))
            if undamped.any():
                # The asinh term stays: a lone column's tails are no more normal than those of many.
                alone = (calibrated - calibration.shift[:, None]) / calibration.damping
                total[:, rows] += undamped * (alone - calibrated)
        return total

    def uncertainty(self, features: Features, counts: Floats) -> EvidenceUncertainty | None:
        """Return the error of the evidence: that of the parts, passed through the calibration, and the calibration's.

        A row that gives no evidence has no error.
        """
        if any(stage.calibration.is_fitted and not stage.calibration.uncertainty for stage in self.stages):
            return None
        most = max((len(each.shifts) for s in self.stages if (each := s.calibration.uncertainty)), default=0)
        variances, loadings = np.zeros(shape := (self.state_count, len(features))), np.zeros((most, *shape))
        for group in self._groups(features):
            rows, subset, calibration, undamped = group
            even = [None if each is None else log_softmax(each) for each in self._uncalibrated(subset, calibration)]
            if (of_parts := self._parts_variances(group, even, counts)) is None:
                return None
            variances[:, rows] = of_parts
            if of_map := calibration.uncertainty:
                variances[:, rows] += of_map.shift_variances[:, None] * (1 - undamped) ** 2
                loadings[: len(of_map.shifts), :, rows] = of_map.loadings(even) * (1 - undamped)
        speaks = self.informative(features).any(axis=0)
        return EvidenceUncertainty(variances * speaks, loadings * speaks)

    def _parts_variances(self, group: _Group, even: Sequence[Floats | None], counts: Floats) -> Floats | None:
        """Return the variance that the parts give a group's calibrated evidence, or None if too little is known.

        `even` has each part's log posterior under an even prior, or None if it is not used. A part that cannot tell
        its variance, as trees cannot, is taken to be as unsure as the first that can, or by half the gap between
        the two if that is more. Where none can, the evidence is a given score, and only its calibration is unsure.
        """
        used, calibration = {p: each for p, each in enumerate(even) if each is not None}, group.calibration
        known = {p: own for p in used if (own := self.parts[p].variances(group.features, counts)) is not None}
        if len(known) < len(used) and not calibration.uncertainty:
            return None
        if not known:
            return np.zeros((self.state_count, len(group.rows)))
        first = min(known)
        easing = 1 + group.undamped * (1 / calibration.damping - 1) if group.undamped.any() else 1
        by_source: dict[bool, list[tuple[Floats, Floats]]] = {}
        for p, each in used.items():
            own = known[p] if p in known else np.maximum(known[first], ((each - used[first]) / 2) ** 2)
            by_source.setdefault(self.parts[p].reads_cells, []).append((calibration.gain(p, each) * easing, own))
        return sum(map(_pooled_variances, by_source.values()), np.zeros(known[first].shape))

    def _groups(self, features: Features) -> Iterator[_Group]:
        """Yield the rows in groups that have the same columns known and the same stage. Those with none are left out.

        A blank in a column that a test reveals is unknown, so rows differ by the results that they lack.
        """
        if features.is_complete or not self._tested or not (lacking := np.isnan(features.cells[self._tested])).any():
            yield from self._by_stage(features)
            return
        for pattern, rows in patterns(lacking):
            known = features.is_known.copy()
            known[self._tested] &= ~pattern
            for group in self._by_stage(replace(features.take(rows), known=known)):
                yield group._replace(rows=rows[group.rows])

    def _by_stage(self, features: Features) -> Iterator[_Group]:
        """Yield the groups of rows in which the same columns are known."""
        if self._takes_first_stage(features):
            yield _Group(np.arange(len(features)), features, self.stages[0].calibration, np.zeros(1))
            return
        informative = self.informative(features)
        if len(features.texts) > 1:  # with one, the row's stage reads no text at all
            pairs = zip(features.texts, informative[len(features.cells) :], strict=True)
            features = replace(features, texts=tuple(texts.without_tokens(~kept) for texts, kept in pairs))
        chosen = self.stages_of(features, informative)
        for index in np.unique(chosen[chosen >= 0]):
            rows = np.flatnonzero(chosen == index)
            subset = features if len(rows) == len(features) else features.take(rows)
            undamped = self._undamped_share(informative[:, rows].sum(axis=0)) if self.relaxes_damping else np.zeros(1)
            yield _Group(rows, subset, self.stages[index].calibration, undamped)

    def _takes_first_stage(self, features: Features) -> bool:
        """Return whether every row meets the needs of the first stage, as far as is known without reading them."""
        return bool(self.stages) and ((features.is_complete and not self._coded) or not self.stages[0].needs)

    @property
    def main_part(self) -> Part:
        return self.parts[0] if self.parts else Part()

    @property
    def joint(self) -> Mixture | None:
        """The part that has the columns' joint distribution, by which tests are valued, or None."""
        return next((part for part in self.parts if isinstance(part, Mixture)), None)

    def information_value(
        self, features: Features, columns: list[int], posterior: Floats, losses: Floats
    ) -> Floats | None:
        density = self.main_part
        return (
            sample_information_value(density, features, columns, posterior, losses)
            if isinstance(density, Mixture)
            else None
        )

    def simulate(self) -> Features:
        assert self.joint is not None
        cells = simulate(self.joint, [column for column in self.columns if column.kind != "text"])
        return Features.of(self.columns, dict(enumerate(cells)), cells.shape[1])

    def responsibilities(self, features: Features) -> tuple[Floats, Floats]:
        assert self.joint is not None
        numbers, codes = NumberCells.of(self.joint.standard(features)), self.joint.coder.codes(features)
        logs = np.vstack([log_softmax(each.log_joint(numbers, codes)) for each in self.joint.states])
        return np.concatenate([each.shares for each in self.joint.states]), np.exp(logs)

    def attributions(self, features: Features) -> Attributions:
        """Return the evidence by column and by word. The main part gives the columns' terms, if it has any."""
        slopes = np.array([*(stage.calibration.slopes for stage in self.stages), np.zeros(len(self.parts))])
        is_naive = all(part.is_naive for part in compress(self.parts, np.abs(slopes).sum(axis=0)))
        by_row = slopes[self.stages_of(features, self.informative(features))]
        words = partial(self._words, features, np.ones_like(by_row) if is_naive else by_row)
        total = self.evidence(features)
        terms = self.main_part.shared_out(total) or self._terms(features, is_naive)
        return Attributions(total, super().attributions(features).terms if terms is None else terms, words)

    def _terms(self, features: Features, is_naive: bool) -> Terms | None:
        """Return the main part's terms, or None if it has none. Among parts that read cells, it speaks for all."""
        terms, reads_cells = Terms(), np.array([part.reads_cells for part in self.parts])
        for rows, subset, calibration, _ in self._groups(features) if len(features.cells) else ():
            if (own := self.main_part.terms(subset)) is None:
                return None
            is_whole = is_naive or np.count_nonzero(calibration.slopes[reads_cells]) > 1
            for columns, term in own.items():
                whole = terms.setdefault(columns, np.zeros((self.state_count, len(features))))
                whole[:, rows] = term if is_whole else calibration.slopes[0] * term
        return terms

    def _words(self, features: Features, slopes: Floats, row: int) -> Iterator[tuple[int, str, Floats]]:
        """Yield each distinct word of a row with the evidence of its tokens. `slopes` is (n_rows, n_parts)."""
        for text in np.flatnonzero(features.is_known[len(features.cells) :]).tolist():
            single = features.texts[text].part(slice(row, row + 1))
            if self.unfamiliar(text, single).item():
                continue
            words, owners = features.texts[text].stretches(row)
            sums = np.zeros((len(words), self.state_count))
            for part, slope in zip(self.parts, slopes[row], strict=True):
                if (by_token := part.token_evidence(text, single)) is not None:
                    np.add.at(sums, owners, slope * by_token.T)
            merged: dict[str, Floats] = {}
            for word, logs in zip(words, sums, strict=True):
                merged[word] = merged.get(word, 0) + logs
            yield from ((len(features.cells) + text, word, logs) for word, logs in merged.items())

    def informative(self, features: Features) -> Flags:
        """Return where a cell is neither unknown nor neutral, as an unfamiliar text is: (n_columns, n_rows)."""
        informative = features.informative(*self._traits)
        for text, texts in enumerate(features.texts):
            informative[len(features.cells) + text] &= ~self.unfamiliar(text, texts)
        return informative

    def unseen_is_evidence(self, column: int) -> bool:
        return self.main_part.unseen_is_evidence(column)

    def unfamiliar(self, text: int, texts: Texts) -> Flags:
        counts = (part.counts for part in self.parts if isinstance(part, TokenCounts) and part.text == text)
        return table.unfamiliar(texts) if (table := next(counts, None)) else super().unfamiliar(text, texts)

    def stages_of(self, features: Features, informative: Flags) -> Ints:
        """Return the index of each row's stage, or -1 if it meets the needs of none: (n_rows,)."""
        cells, texts = np.split(informative, [len(features.cells)])
        met = {"some cell": cells.any(axis=0), "some text": texts.any(axis=0), "every cell": cells.all(axis=0)}
        for j in self._coded:
            met["every cell"] &= ~self.columns[j].is_code(features.cells[j])
        chosen = np.full(len(features), -1)
        for index, stage in reversed(list(enumerate(self.stages))):
            chosen[np.all([np.ones(len(features), bool), *(met[need] for need in stage.needs)], axis=0)] = index
        return chosen

    def is_valid(self) -> bool:
        """Return whether the parts and calibrations read from a file suit the columns, the states and each other."""
        parts_suit = all(part.is_valid(self.columns, self.state_count) for part in self.parts)
        return parts_suit and all(each.calibration.is_valid(len(self.parts), self.state_count) for each in self.stages)

    def _uncalibrated(self, features: Features, calibration: Calibration) -> list[Floats | None]:
        """Return each part's own evidence, or None for a part that this calibration does not use."""
        slopes = calibration.slopes.tolist()
        return [part.evidence(features) if slopes[index] else None for index, part in enumerate(self.parts)]

    def _undamped_share(self, count: Ints) -> Floats:
        """Return the share of undamped evidence for rows with k of d columns: (d - k) / (k (d - 1)).

        It is 1 for a single column, which overlaps with nothing, and exact if the columns are copies.
        """
        columns = len(self.columns)
        return (columns - count) / (count * max(columns - 1, 1))

    @cached_property
    def _tested(self) -> list[int]:
        """The indices of the columns that some test reveals."""
        return [j for j, column in enumerate(self.columns) if column.is_tested]

    @cached_property
    def _coded(self) -> list[int]:
        """The indices of the columns that have codes."""
        return [j for j, column in enumerate(self.columns) if column.codes]

    @cached_property
    def _traits(self) -> tuple[list[bool], Flags]:
        """For each column, whether a blank is evidence, and whether an unseen category is neutral."""
        is_neutral = [c.kind == "category" and not self.unseen_is_evidence(j) for j, c in enumerate(self.columns)]
        return [c.blank_is_evidence for c in self.columns], np.array(is_neutral, bool)


def _pooled_variances(parts: Sequence[tuple[Floats, Floats]]) -> Floats:
    """Return the variance of a sum of parts that read the same columns, given each one's gain and its own variance.

    They were fitted to the same rows and err together, so their standard deviations add. But a total gain g under 1
    scales the variance by g, and not by g². That is a normal posterior's variance when an estimate is shrunk for its
    noise. It is exact too when 1 / g copies of a column were taken to be independent.
    """
    gain, sd = sum(gain for gain, _ in parts), sum(gain * np.sqrt(variances) for gain, variances in parts)
    return np.asarray(sd**2 / np.clip(gain, 1e-300, 1))
