"""The command line as a process of its own."""

import gc
import io
import os
import sys
import traceback
from contextlib import redirect_stdout, suppress

TRY_LATER = 75
"""EX_TEMPFAIL: the exit status at which a mail server keeps the message, and delivers it again."""


def run() -> None:
    """Run the command in the process's arguments."""
    given = sys.argv[1:]
    pairs = zip(given, ["", *given], strict=False)
    arguments = [each for each, before in pairs if "--lang" not in (each.partition("=")[0], before)]
    is_filter = next((each for each in arguments if not each.startswith("-")), None) == "filter"
    if is_filter and arguments not in (["filter", "-h"], ["filter", "--help"]):
        os._exit(_filter_safely(prints_help=bool({"-h", "--help", "--version"} & set(arguments))))
    _run()


def _run() -> None:
    """Run the command line, with the garbage collector kept away from the libraries' objects.

    They make many objects and no garbage. Searching them, at the start and the end, only costs time.
    """
    gc.disable()
    try:
        from leastloss.cli import main
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    gc.freeze()
    gc.enable()
    try:
        main()
    finally:
        gc.freeze()


def _filter_safely(prints_help: bool) -> int:
    """Run `filter` and return the exit status. On any failure, write the message as it came, and say to try later.

    This comes before any library is imported or any option is read, as either can fail. Whoever ignores the status
    still has the whole message, and whoever heeds it loses none even if the output cannot be written.
    """
    sys.stderr = sys.stderr or io.StringIO()  # if it is closed, `print` would put any note into the mail
    try:
        message = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
        sys.stdin = sys.stdin if sys.stdin.isatty() else io.TextIOWrapper(io.BytesIO(message))
        stamped = None if prints_help else _output_of_success()
        with os.fdopen(sys.stdout.fileno(), "wb", closefd=False) as output:
            output.write(stamped or message)
    except BaseException:
        _report()
        return TRY_LATER
    return 0 if stamped else TRY_LATER


def _output_of_success() -> bytes | None:
    """Run the command line, and return what it wrote; or None if it failed in any way."""
    output = io.BytesIO()
    with redirect_stdout(io.TextIOWrapper(output)):
        try:
            _run()
        except SystemExit as exit_:
            return None if exit_.code else output.getvalue()
        except BaseException:
            _report()
    return None


def _report() -> None:
    with suppress(BaseException):
        traceback.print_exc()


if __name__ == "__main__":
    run()
