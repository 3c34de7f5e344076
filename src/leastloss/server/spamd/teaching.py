"""TELL: teaching the policy in a file, so that what is confirmed is on the disk."""

import asyncio
import logging
from dataclasses import dataclass

from leastloss.api import Policy
from leastloss.server.live import LivePolicy
from leastloss.server.spamd.options import SpamdOptions, check_policy
from leastloss.storage import archive
from leastloss.tables import Reading
from leastloss.training import incremental
from leastloss.training.fitted import FittedPolicy
from leastloss.utils import InputError

_logger = logging.getLogger("leastloss")


@dataclass
class _Lesson:
    """A message to learn or forget, and what came of that once it has been saved."""

    message: bytes
    is_spam: bool | None
    """None if the message is to be forgotten."""
    outcome: bool | Exception | None = None
    """Whether the policy changed, or why it could not."""


class Teacher:
    """The teaching of one worker. The lessons that come during one save share the next."""

    def __init__(self, live: LivePolicy, options: SpamdOptions) -> None:
        self._live, self._options = live, options
        self._waiting, self._turn = list[_Lesson](), asyncio.Lock()
        self._last_notes: tuple[str, ...] = ()

    async def teach(self, message: bytes, is_spam: bool | None) -> bool:
        """Learn a message, or forget it if `is_spam` is None. Once it is saved, return whether that was a change."""
        self._waiting.append(lesson := _Lesson(message, is_spam))
        async with self._turn:
            if lesson.outcome is None:
                lessons, self._waiting = self._waiting, []
                try:
                    outcomes = await asyncio.to_thread(self._save, lessons)
                except Exception as error:  # nothing is confirmed, and each client is told
                    outcomes = [error] * len(lessons)
                for each, outcome in zip(lessons, outcomes, strict=True):
                    each.outcome = outcome
        if isinstance(lesson.outcome, Exception):
            raise lesson.outcome
        return bool(lesson.outcome)

    def _save(self, lessons: list[_Lesson]) -> list[bool | Exception]:
        """Teach the file under its lock. It is read anew, as another worker or a command may just have changed it."""
        outcomes: list[bool | Exception] = []
        with archive.locked(self._live.path):
            policy: FittedPolicy = Policy.load(self._live.path)
            check_policy(policy, self._options)
            for lesson in lessons:
                try:
                    policy, has_changed = self._taught(policy, lesson)
                    outcomes.append(has_changed)
                except InputError as error:
                    outcomes.append(error)
            if True in outcomes:
                archive.save(policy, self._live.path)
        self._live.refresh()
        return outcomes

    def _taught(self, policy: FittedPolicy, lesson: _Lesson) -> tuple[FittedPolicy, bool]:
        if lesson.is_spam is not None:
            labelled = {self._options.state(policy, lesson.is_spam): lesson.message}
            new, update = incremental.learn(policy, None, labelled, Reading(), ())
        else:
            try:
                new, update = incremental.forget(policy, lesson.message, Reading())
            except InputError as error:
                if error.code != "bad_cell":
                    raise
                return policy, False  # it was not learned, or has been forgotten already
        for note in update.notes:
            if note not in self._last_notes:  # one that goes on being true is logged once
                _logger.warning("%s", note)
        self._last_notes = update.notes
        return new, bool(update.learned or update.corrected or update.forgotten)
