"""The command `web`, which opens the workbench."""

import os
import socket
import sys
import threading
from contextlib import suppress
from typing import Annotated

from typer import Argument, Option

from leastloss.cli.console import echo
from leastloss.report.formatting import escape_controls
from leastloss.utils import InputError, progress, tr

_LOOPBACK, _USUAL_PORT = "127.0.0.1", 8765
_SECONDS_TO_UPLOAD = 600


def web(
    folder: Annotated[
        str, Argument(metavar="[FOLDER]", show_default=False, help="Where to keep the work. By default, here.")
    ] = ".",
    port: Annotated[
        int | None, Option(metavar="N", min=0, max=65535, help="The port. By default 8765, or any if that is taken.")
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Print the address, and do not open it.")] = False,
) -> None:
    """Open the workbench in a browser."""
    import secrets
    import webbrowser

    from leastloss.server import hosting
    from leastloss.web.app import workbench
    from leastloss.web.folder import Folder

    with _listener(port) as listener, progress.listening(lambda *_: None):
        store, token, single_use = Folder(folder), secrets.token_hex(24), secrets.token_hex(24)
        os.chdir(store.root)  # so that notes and policies name its files as the commands would, with no path
        app, address = workbench(store, token, [single_use]), f"http://{hosting.address_of(listener)}/?token="
        echo(escape_controls(tr("The workbench keeps its work in {folder}. Open this address:", folder=store.root)))
        echo(f"\n    {address}{token}\n\n" + tr("Press Ctrl-C to stop."))
        if not no_browser and _has_desktop():
            threading.Thread(target=webbrowser.open, args=[address + single_use], daemon=True).start()
        hosting.run(lambda: app, listener, seconds=_SECONDS_TO_UPLOAD)


def _listener(port: int | None) -> socket.socket:
    from leastloss.server.hosting import listening_socket

    if port is None:
        with suppress(InputError):
            return listening_socket(_LOOPBACK, _USUAL_PORT)
    return listening_socket(_LOOPBACK, port or 0)


def _has_desktop() -> bool:
    """Return whether a browser would open in a window. Without one, a text browser might take over the terminal."""
    has_display = sys.platform in ("darwin", "win32") or bool({"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ))
    return has_display and sys.stdout.isatty()
