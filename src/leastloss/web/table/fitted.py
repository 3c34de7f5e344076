"""The latest fit of some work, and what comes of it under the problem file as it now stands."""

import threading
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from math import isclose
from pathlib import Path
from tempfile import TemporaryDirectory

from leastloss.api import Policy, Problem
from leastloss.evaluation.action_changes import ActionChanges
from leastloss.storage import archive
from leastloss.training.fit import fit
from leastloss.training.what_if import FoldModels, WhatIf, WhatIfResult
from leastloss.utils import InputError
from leastloss.web.table.source import TableFile
from leastloss.web.table.worker import FITTED, FOLD
from leastloss.web.work import Work

_opening = threading.Lock()


class SavedFit:
    """A fit's results on disk, with its table. Threads may share it."""

    def __init__(self, results: Path, file: TableFile) -> None:
        self._results, self._file, self._lock = results, file, threading.Lock()
        self.policy = Policy.load(results / FITTED)
        self._latest = self.policy

    @staticmethod
    def of(work: Work) -> "SavedFit":
        """Return the latest fit of some work, and refuse work that has had none."""
        if not SavedFit.exists(work):
            raise InputError("needs_refit", "{name} has not been fitted yet. Open it, and fit it.").format(
                name=work.file_name
            )
        with _opening:
            return _saved_fit(work.private(work.settings["fit"]), TableFile.of(work))

    @staticmethod
    def exists(work: Work) -> bool:
        """Return whether some work has been fitted."""
        return "fit" in work.settings and (work.private(work.settings["fit"]) / FITTED).is_file()

    def is_of(self, problem: Problem) -> bool:
        """Return whether this is the very problem that was fitted."""
        return _is_same(problem, self.policy)

    def under(self, problem: Problem) -> WhatIfResult:
        """Return the figures that a fit of this problem would give. Refuse one that needs another model."""
        if problem.is_stated:  # it learns nothing
            policy = self.in_full(problem)
            assert policy.evaluation is not None
            return WhatIfResult(policy, policy.evaluation, ActionChanges(0, (), ()))
        with self._lock:
            return self._what_if.under(problem)

    def in_full(self, problem: Problem) -> Policy:
        """Return the policy that a fit of this problem would save. Refuse one that needs another model."""
        with self._lock:
            if not problem.is_stated:
                what_if = self._what_if  # refuses a table that has changed
            if not _is_same(problem, self._latest):
                data = self._file.source, self._file.reading
                with TemporaryDirectory(dir=self._results) as scratch:
                    policy = fit(problem, *data, True) if problem.is_stated else what_if.in_full(problem)
                    archive.save(policy, path := Path(scratch, FITTED))
                    self._latest = Policy.load(path)
            return replace(self._latest, problem=problem)

    @cached_property
    def _what_if(self) -> WhatIf:
        if self.policy.problem.is_stated:
            raise InputError("needs_refit", "The likelihoods are no longer stated. Fit it again.")
        models = FoldModels()
        for path in self._results.glob(f"*{FOLD}"):
            with suppress(InputError):
                models[path.stem] = Policy.load(path).model
        what_if = WhatIf(self.policy, self._file.source, self._file.reading, models)
        if self.policy.evaluation and isclose(what_if.loss, self.policy.evaluation.loss, abs_tol=1e-12):
            return what_if
        # The saved models of the folds do not give the saved figure, so they are not to be trusted.
        return WhatIf(self.policy, self._file.source, self._file.reading, FoldModels())


def _is_same(problem: Problem, policy: Policy) -> bool:
    """Return whether a policy has this problem, with its actions in the same order, as that settles ties."""
    other = policy.problem
    return (
        problem.to_keys() == other.to_keys()
        and problem.actions_over(policy.states) == policy.actions
        and [*problem.rules] == [*other.rules]
    )


@lru_cache(maxsize=2)
def _saved_fit(results: Path, file: TableFile) -> SavedFit:
    return SavedFit(results, file)
