"""A fit as a process of its own, so that cancelling can end it at any moment.

It reads a `Task` on standard input, and writes each `Stage` and then how it ended on standard output. It stops at once
if its input closes, as when the workbench is killed.
"""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from leastloss.api import Problem
from leastloss.storage import archive
from leastloss.tables import Reading
from leastloss.training.fit import fit
from leastloss.training.fit_model import BaseTrainer
from leastloss.training.what_if import FoldModels
from leastloss.utils import Floats, InputError, Message, progress

FITTED = "fitted.policy"
FOLD = ".fold"
"""The suffix of a policy file that holds a fold's model."""

Stage = tuple[Message, float | None]
"""What is being done, and the share of the fit that is behind, if that is known."""


@dataclass(frozen=True)
class Task:
    """What to fit, and the empty folder for the results."""

    keys: dict[str, Any]
    source: str
    table: Path
    reading: Reading
    results: Path


def run(task: Task, report: Callable[[Stage], None]) -> None:
    """Fit as the command would in the table's folder, and save the policy with its folds' models."""
    os.chdir(task.table.parent)
    models, has_model = FoldModels(), False

    def fitter(trainer: BaseTrainer, weights: Floats | None) -> Any:
        nonlocal has_model
        if weights is None:
            report((Message("Learning from the rows"), None))
        model, has_model = models(trainer, weights), True
        return model

    def listener(_: str, done: int, total: int | None) -> None:
        if total is None and not has_model:
            report((Message("Reading the table: {rows:# row}", rows=done), None))
        elif has_model and total and done < total:
            words = Message("Measuring on held-out rows: step {step} of {total}", step=done + 1, total=total)
            report((words, (done + 1) / (total + 2)))
        elif has_model and total:
            report((Message("Working out the figures"), (total + 1) / (total + 2) if total > 1 else None))

    report((Message("Reading the table"), None))
    with progress.listening(listener):
        policy = fit(Problem.from_keys(task.keys, task.source), task.table.name, task.reading, True, None, fitter)
    archive.save(policy, task.results / FITTED)
    for name, model in models.reading(len(policy.columns)).items():
        with suppress(InputError):  # a what-if fits any that is missing
            archive.save(replace(policy, model=model, evaluation=None, seen_rows=None), task.results / f"{name}{FOLD}")


def main() -> None:
    """Do the task on standard input."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    output, task = os.fdopen(os.dup(1), "wb", buffering=0), pickle.load(sys.stdin.buffer)
    os.dup2(2, 1)  # whatever a library prints must not get among the reports

    def follow_parent() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    try:
        run(task, lambda stage: pickle.dump(stage, output))
    except InputError as error:
        pickle.dump(error, output)
    except MemoryError:
        os._exit(1)
    else:
        pickle.dump(None, output)
