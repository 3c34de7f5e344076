"""The policy that a server decides by, which follows its file."""

import gc
import logging
import os
import threading
import time
import weakref
from collections.abc import Callable
from pathlib import Path

from leastloss.api import Policy
from leastloss.io.write import AnyPath
from leastloss.policy.losses import check_no_totals, check_priced
from leastloss.report.formatting import escape_controls
from leastloss.server.settings import VERSION
from leastloss.server.warm import warm
from leastloss.utils import InputError, Message, key
from leastloss.utils.language import speaking

POLL_SECONDS = 0.25
_logger = logging.getLogger("leastloss")


class LivePolicy:
    """The policy in a file, loaded and warm. A request reads `current` once, and so sees one policy throughout.

    `check` may refuse a policy that this server cannot use, by raising `InputError`.
    """

    def __init__(self, path: AnyPath, check: Callable[[Policy], None] = lambda _: None) -> None:
        self.path, self._check, self._lock = os.fspath(path), check, threading.Lock()
        self._seen = self._stamp()
        self.current = self._load()
        self.fault: str | None = None
        """Why the file as it now stands is not the one in service, if it is not."""

    def refresh(self) -> bool:
        """Take up the file if it has changed, and return whether that was done. A bad one leaves `current` as it is.

        It blocks while it loads, so call it off the event loop.
        """
        with self._lock, speaking("en"):  # as logs are
            # The stamp is taken first, so a file that changes while it is being read is read again.
            if (stamp := self._stamp()) == self._seen:
                return False
            self._seen = stamp
            try:
                self.current, self.fault = self._load(), None
            except Exception as error:  # whatever went wrong, the old policy can still serve
                self.fault = escape_controls(str(error) or repr(error))
                is_ours = not isinstance(error, InputError)
                _logger.error("Version %s stays in service. %s", self.current.version, self.fault, exc_info=is_ours)
                return False
            _logger.info("Version %s is now in service.", self.current.version)
            gc.collect()  # a policy refers to itself, and a busy server makes too little other garbage to free it soon
            return True

    def follow(self) -> None:
        """Refresh from now on, in a thread that lasts as long as this object is in use."""
        threading.Thread(target=_follow, args=[weakref.ref(self)], daemon=True).start()

    def _load(self) -> Policy:
        policy = Policy.load(self.path)
        check_servable(policy)
        self._check(policy)
        warm(policy)
        _ = policy.version  # which takes a while, the first time
        return policy

    def _stamp(self) -> tuple[int, ...] | None:
        """Return what changes when the file is written or replaced, or a link to it is moved; None if it is gone."""
        try:
            status = Path(self.path).stat()
        except (OSError, ValueError):
            return None
        return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _follow(reference: "weakref.ref[LivePolicy]") -> None:
    while live := reference():
        live.refresh()
        del live
        time.sleep(POLL_SECONDS)


def check_servable(policy: Policy) -> None:
    """Refuse a policy that cannot decide cases as they come."""
    check_priced(policy)
    check_no_totals(policy, Message("a server sees no batch"))
    if policy.problem.id and key(policy.problem.id) == VERSION:
        raise InputError("duplicate", "{place}: a server's answers have a {name!r} of their own. Rename yours.").format(
            place=policy.problem.place("id"), name=VERSION
        )
