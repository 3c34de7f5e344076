"""Fitting a model to a dataset. `Problem.fit`, `compare` and `BayesClassifier.fit` all come through here."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from leastloss.datasets.clusters import ClusteredRows, clustered
from leastloss.datasets.columns import ChosenColumns
from leastloss.datasets.labelled import LabelledRows
from leastloss.datasets.sampling import Dataset
from leastloss.models.cross_validation import CrossValidation, Population
from leastloss.models.ensemble import CalibratedEnsemble
from leastloss.models.naive.from_statistics import naive_model
from leastloss.models.registry import ModelSpec
from leastloss.models.training_set import Clusters, TrainingSet
from leastloss.tables import Clock
from leastloss.training.subtractive_cv import SubtractiveCV, statistics_of
from leastloss.utils import Floats, LocalBlocks, Message, joined

_PLENTY_OF_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class BaseTrainer:
    """What a model of any kind of state learns from: the statistics of all rows, a sample, and passes over the rest."""

    spec: ModelSpec
    calibrate: bool
    dataset: Dataset
    chosen: ChosenColumns
    clock: Clock | None = None
    """The column that puts the rows in order of time, if any does."""
    is_group_stated: bool = False

    @cached_property
    def clustered(self) -> ClusteredRows:
        """The dataset's sample as a model reads it, with the rows of each case joined."""
        rows, clock = self.dataset.sample, self._tuning_clock
        training = replace(rows.training_set(self.chosen.columns), times=clock(rows.table) if clock else None)
        return clustered(self.dataset, training, self.is_group_stated)

    @property
    def sample(self) -> TrainingSet:
        """The dataset's sample, clustered for tuning."""
        return self.clustered.to_tune

    @property
    def alike(self) -> Clusters | None:
        """The sample's rows that agree beyond chance, unless they are not worth a search."""
        return self.clustered.alike

    def fit(self) -> Any:
        """Return the model of all the rows."""
        raise NotImplementedError

    def fit_on(self, weights: Floats) -> Any:
        """Return the model of the sample under these weights, (n_rows,), which are 0 for rows that are held out."""
        raise NotImplementedError

    @property
    def sampling_note(self) -> str | None:
        """A note on what rests on a sample, if the rows were too many to hold."""
        raise NotImplementedError

    @property
    def _tuning_clock(self) -> Clock | None:
        """The clock, if the user has asked for the latest rows to be the only ones held out."""
        return self.clock if self.clock and self.clock.is_stated else None


@dataclass(frozen=True, eq=False)
class Trainer(BaseTrainer):
    """The trainer of a model of classes."""

    @property
    def alike(self) -> Clusters | None:
        # The search would take longer than such a fit, and so many rows give shares well however they are joined.
        is_quick = statistics_suffice(self.spec, self.calibrate, self.dataset.counts)
        return None if is_quick and self.dataset.row_count > _PLENTY_OF_ROWS else super().alike

    def fit(self) -> CalibratedEnsemble:
        """Return the model of all the rows."""
        spec, dataset, statistics = self.spec, self.dataset, self.chosen.statistics
        is_tested = any(column.is_tested for column in self.chosen.columns)
        if statistics_suffice(spec, self.calibrate, dataset.counts) and not is_tested:
            uncalibrated = CalibratedEnsemble(spec.name, (), 0, (), ())
            return naive_model(statistics, (uncalibrated, ()) if self.calibrate else None)
        population = self._population() if dataset.is_sampled and spec.out_of_core else None
        if population or spec.incremental:
            subtractive = SubtractiveCV(self.sample, population, statistics, dataset, self._tuning_clock)
            return spec.fit(subtractive, self.calibrate)
        if not spec.reads_scores and (dataset.is_sampled or self.clustered.discounts.min() < 1):
            return self.fit_on(self.sample.weights)
        return spec.fit(CrossValidation(self.sample, None, statistics), self.calibrate)

    def fit_on(self, weights: Floats) -> CalibratedEnsemble:
        """Return the model of the sample under these weights, (n_rows,), which are 0 for rows that are held out."""
        # A model that rests on the totals of all the rows takes each at its full weight.
        passes_over_all = self.dataset.is_sampled and self.spec.out_of_core
        is_counted = self.spec.incremental or self.spec.reads_scores or passes_over_all
        rest = self.sample.weighted(weights if is_counted else weights * self.clustered.discounts)
        statistics = self.chosen.statistics
        if self.spec.incremental:
            cv = SubtractiveCV(rest, None, statistics_of(statistics.states, rest), self.dataset, self._tuning_clock)
            return self.spec.fit(cv, self.calibrate)
        is_skewed = self.spec.reads_scores and self.dataset.is_sampled  # scores reflect the shares in all rows
        of_all_rows = replace(statistics, counts=self.dataset.counts) if is_skewed else None
        return self.spec.fit(CrossValidation(rest, None, of_all_rows), self.calibrate)

    @property
    def sampling_note(self) -> str | None:
        """A note on what rests on a sample, if the rows were too many to hold."""
        if not self.dataset.is_sampled:
            return None
        sample, rows = len(self.dataset.sample.truth), self.dataset.row_count
        if not self.spec.out_of_core:
            return rests_on_a_sample(sample, rows)
        calibration = Message("Its calibration used a sample of {sample:,}.", sample=sample) if self.calibrate else None
        tuning = (
            calibration if self.spec.incremental else Message("Its tuning used a sample of {sample:,}.", sample=sample)
        )
        which = Message("that sample") if tuning else Message("a sample of {sample:,}", sample=sample)
        held_out = Message(
            "The held-out figures are of models fitted on {sample}, which it should match or beat. The sample favours "
            "the rare states, and all but the counts of rows are reweighted for that.",
            sample=which,
        )
        return joined([Message("The model is fitted on all {rows:,} rows.", rows=rows), tuning, held_out])

    def _population(self) -> Population:
        """Return all the rows as blocks of training sets, for a model that passes over them."""
        all_rows, columns = self.dataset.all_rows, self.chosen.columns
        if isinstance(all_rows, LabelledRows):
            return Population(LocalBlocks(partial(all_rows.in_blocks, columns)), self.dataset.counts)
        return Population(all_rows.map(partial(LabelledRows.training_set, columns=columns)), self.dataset.counts)


def rests_on_a_sample(sample: int, rows: int) -> Message:
    """Return the note on a model that saw only a sample of the rows."""
    return Message(
        "This model and its figures rest on a sample of {sample:,} of the {rows:,} rows.", sample=sample, rows=rows
    )


def statistics_suffice(spec: ModelSpec, calibrate: bool, counts: Floats) -> bool:
    """Return whether the model follows from the statistics alone, with no calibration that needs held-out rows."""
    return spec.incremental and not (calibrate and np.count_nonzero(counts) > 1)
