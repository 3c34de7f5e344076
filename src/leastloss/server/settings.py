"""What may be set for a server, and the defaults. The command line reads them without loading the server."""

from dataclasses import dataclass, field

from leastloss.io.write import AnyPath

MAX_BYTES, MAX_ROWS = 10_000_000, 10_000
REQUEST_SECONDS = 30.0
VERSION = "version"
"""The key under which each answer has the policy's version."""


@dataclass(frozen=True)
class Settings:
    """The settings of the HTTP application, as `asgi_app` describes them."""

    token: str | None = field(default=None, repr=False)
    hosts: tuple[str, ...] = ()
    log: AnyPath | None = None
    max_bytes: int = MAX_BYTES
    max_rows: int = MAX_ROWS
