"""`leastloss serve`: the HTTP application, and beside it the spamd port, in one process or in several."""

import gc
import logging
import socket
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from starlette.applications import Starlette

from leastloss.api import Policy
from leastloss.report.formatting import escape_controls
from leastloss.server import spamd
from leastloss.server.app import application
from leastloss.server.live import LivePolicy
from leastloss.server.routes import Service
from leastloss.server.settings import Settings
from leastloss.storage import archive
from leastloss.utils import InputError

_NEW_OBJECTS = 10_000
"""How many objects start a collection. At Python's default, the open requests alone start one after another."""


@dataclass(frozen=True)
class Deployment:
    """All that a worker needs to serve a policy. It can be pickled."""

    path: str
    settings: Settings
    mail: tuple[socket.socket, spamd.SpamdOptions] | None = None
    """The spamd port, if there is one."""

    def service(self) -> Service:
        """Return the service, loaded and warm, or refuse the policy or the log."""
        live = LivePolicy(self.path, self._check)
        if self.mail and self.mail[1].tell:
            with archive.locked(self.path):  # so that a folder which cannot be written is refused now, and not at TELL
                pass
        return Service(live, self.settings)

    def app(self, service: Service) -> Starlette:
        @asynccontextmanager
        async def lifespan(_: Starlette) -> AsyncIterator[None]:
            async with AsyncExitStack() as stack:
                if self.mail:
                    port, options = self.mail
                    record = service.counts.answered_spamd
                    await stack.enter_async_context(spamd.listening(port, service.live, options, service.log, record))
                yield

        gc.freeze()  # or every full collection would hold up requests while it searched the libraries' objects
        gc.set_threshold(_NEW_OBJECTS)
        return application(service, lifespan)

    def worker_app(self) -> Starlette:
        """Return the application of one worker among several.

        One that replaces a dead worker may find the file damaged. It then ends, to be started again, and the others
        go on with the policy that they have.
        """
        try:
            return self.app(self.service())
        except InputError as error:
            logging.getLogger("leastloss").error("A worker cannot start. %s", escape_controls(error.message))
            time.sleep(2)
            sys.exit(1)

    def _check(self, policy: Policy) -> None:
        if self.mail:
            spamd.check_policy(policy, self.mail[1])
