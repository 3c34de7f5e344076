"""The commands for a policy in production: `serve` and `warm`."""

from contextlib import ExitStack
from functools import partial
from typing import Annotated

from typer import Argument, Option

from leastloss.api import Policy
from leastloss.cli.console import echo, echo_err, echo_notes
from leastloss.cli.filter import SpamAction, SpamState
from leastloss.cli.options import PolicyFile
from leastloss.io.read import read_text
from leastloss.io.write import check_output
from leastloss.jit.cache import can_cache
from leastloss.server.settings import MAX_BYTES, MAX_ROWS, REQUEST_SECONDS, Settings
from leastloss.utils import InputError, Message, progress

_LOOPBACK = "127.0.0.1"
_LONGEST_TOKEN = 4096


def serve(
    policy: PolicyFile,
    port: Annotated[int, Option(metavar="N", min=0, max=65535, help="The HTTP port; 0 for any that is free.")] = 8000,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen. Beyond loopback it needs a token.")
    ] = _LOOPBACK,
    workers: Annotated[int, Option(metavar="N", min=1, max=256, help="How many processes answer.")] = 1,
    log: Annotated[
        str | None, Option(metavar="FILE", help="Add each decided case to this file, as JSON Lines.")
    ] = None,
    token: Annotated[
        str | None, Option(metavar="TEXT", envvar="LEASTLOSS_TOKEN", help="What callers must send.")
    ] = None,
    token_file: Annotated[str | None, Option(metavar="FILE", help="A file that holds the token.")] = None,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="A name for this server behind a proxy. May be repeated.")
    ] = None,
    max_bytes: Annotated[int, Option(metavar="N", min=1, help="The longest body.")] = MAX_BYTES,
    max_rows: Annotated[int, Option(metavar="N", min=1, help="The most cases in one request.")] = MAX_ROWS,
    timeout: Annotated[
        float, Option(metavar="SECONDS", min=0.1, max=3600, help="How long a client has to send a request.")
    ] = REQUEST_SECONDS,
    spamd: Annotated[
        int | None, Option(metavar="PORT", min=0, max=65535, help="Answer spamc on this port too.")
    ] = None,
    spamd_allow: Annotated[
        list[str] | None, Option(metavar="NETWORK", help="A network that may use the spamd port. May be repeated.")
    ] = None,
    spamd_tell: Annotated[
        bool, Option("--spamd-tell", help="Let spamc teach the policy, and so change its file.")
    ] = False,
    spam_state: SpamState = None,
    spam_action: SpamAction = None,
) -> None:
    """Answer cases over HTTP, and follow the policy's file."""
    from leastloss.server import hosting
    from leastloss.server.serve import Deployment
    from leastloss.server.spamd import SpamdOptions

    token = _token(token, token_file)
    if log is not None:
        check_output(log, [policy])
    if spamd is None and (spamd_allow or spamd_tell or spam_state or spam_action):
        raise InputError("conflict", "The options for spam need a spamd port. Add --spamd PORT.")
    with ExitStack() as stack:
        mail = None
        if spamd is not None:
            options = SpamdOptions.of(host, spamd_allow or (), spamd_tell, spam_state or (), spam_action or ())
            mail = stack.enter_context(hosting.listening_socket(host, spamd)), options
        listener = stack.enter_context(hosting.listening_socket(_http_host(host, token, mail is not None), port))
        stack.enter_context(progress.listening(lambda *_: None))
        deployment = Deployment(policy, Settings(token, tuple(allow_host or ()), log, max_bytes, max_rows), mail)
        service = deployment.service()  # so that any refusal comes now, and kernels are compiled only once
        version, address = service.live.current.version, hosting.address_of(listener)
        ready = Message("Serving version {version} at http://{address}", version=version, address=address)
        if mail:
            echo_err(Message("Answering spamc at {address}", address=hosting.address_of(mail[0])))
        make_app = partial(deployment.app, service) if workers == 1 else deployment.worker_app
        del service
        hosting.run(make_app, listener, workers, timeout, partial(echo_err, ready))


def warm(
    policy: Annotated[
        str | None, Argument(metavar="[POLICY]", help="Compile only what this policy needs to decide.")
    ] = None,
) -> None:
    """Compile ahead of time, as when an image is built."""
    from leastloss.server import warm as warming

    loaded = None if policy is None else Policy.load(policy)
    if not can_cache():
        raise InputError(
            "unwritable", "The compiled code cannot be kept. Set NUMBA_CACHE_DIR to a folder that can be written."
        )
    if loaded is None:
        warming.warm_all()
    else:
        warming.warm(loaded)
    echo(Message("The compiled code is kept. Later runs use it, even where its folder cannot be written."))


def _token(token: str | None, path: str | None) -> str | None:
    """Return the token in the file, or else the one that was given, checked."""
    from leastloss.server.guard import checked_token

    token = token if path is None else read_text(path, _LONGEST_TOKEN) or ""
    return None if token is None else checked_token(token)


def _http_host(host: str, token: str | None, has_spamd: bool) -> str:
    """Return the address for HTTP, which without a token is never beyond loopback."""
    from leastloss.server.guard import is_loopback

    if token is not None or is_loopback(host):
        return host
    if not has_spamd:
        raise InputError(
            "missing",
            "{host!r} is not a loopback address, so callers need a token. Set LEASTLOSS_TOKEN, or add --token-file.",
        ).format(host=host)
    echo_notes([Message("There is no token, so HTTP stays on loopback.")])
    return _LOOPBACK
