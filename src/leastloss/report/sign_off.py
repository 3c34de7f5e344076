"""What a validator needs in order to sign a report: the data, the versions, the problem and the figures' limits."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from leastloss.api import Policy
from leastloss.evaluation.summary import Evaluation
from leastloss.io.write import AnyPath
from leastloss.report.text.problem_file import whole_problem_text
from leastloss.utils import Message


class DataFile(NamedTuple):
    """A file that a report's figures rest on. A folder, a pipe or a frame has only a name."""

    name: str
    size: int | None = None
    sha256: str | None = None


@dataclass(frozen=True)
class SignOff:
    """The last pages of a report. They hold no date, so that the same policy and data give the same report."""

    release: str
    """The version of leastloss."""
    files: tuple[DataFile, ...]
    training_rows: dict[str, float]
    """The training rows of each state, by their weights. It is empty if the model is stated or the state a number."""
    problem: str
    """The whole problem, as a problem file."""
    limits: tuple[Message, ...]
    """Sentences on what the figures cannot show."""


def sign_off(policy: Policy, evaluation: Evaluation | None, data: Sequence[AnyPath]) -> SignOff:
    """Return the record for a policy whose evaluation was made on this data."""
    counts = {} if policy.problem.is_stated else dict(zip(policy.states, policy.counts.tolist(), strict=False))
    return SignOff(
        metadata.version("leastloss"),
        tuple(map(_data_file, data)),
        counts,
        whole_problem_text(policy.problem),
        tuple(_limits(policy, evaluation)),
    )


def _data_file(path: AnyPath) -> DataFile:
    """Return a file's name, size and checksum. Its folder is left out, as a report is passed on to others."""
    if isinstance(path, Message):
        return DataFile(path)
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return DataFile(Path(path).name if os.path.exists(path) else os.fspath(path))  # noqa: PTH110
    with Path(path).open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
        return DataFile(Path(path).name, file.tell(), checksum)


def _limits(policy: Policy, evaluation: Evaluation | None) -> Iterator[Message]:
    """Yield a sentence for each thing that this policy's figures take on trust."""
    problem = policy.problem
    if problem.realised is None:
        yield Message("Whether the amounts are right. They were stated, and were not checked against real costs.")
    if problem.is_stated:
        yield Message("Whether the likelihoods are right. They were stated, and were not learned from rows.")
    if problem.prior is not None:
        yield Message("Whether the stated prior is the real rate. Every figure is at that rate.")
    elif not (problem.is_stated or problem.number):
        yield Message("Whether the training rows hold each state at its real rate. The policy takes it that they do.")
    if problem.review is not None:
        yield Message("Whether review is as accurate as stated, on the doubtful cases that it will get.")
    if not problem.is_stated:
        yield Message("Whether every column is known when a case is decided, and whether the law allows its use.")
        yield Message("What would follow from changing a column's value. The model finds associations, and not causes.")
    if evaluation is None:
        return
    yield Message(
        "How the policy does on cases that never reached these rows, such as applicants whom an earlier rule declined."
    )
    if evaluation.forward_loss is None and evaluation.method != "given":
        yield Message("Whether the saving holds over time. No later rows were tested apart from earlier ones.")
    yield Message(
        "What happens once cases change. The intervals allow only for the luck of which cases were measured, so "
        "a live policy must be monitored."
    )
    yield Message("Whether groups of people are treated alike, beyond any segments that are shown above.")
