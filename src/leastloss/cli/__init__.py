"""The `leastloss` command. Each command is a call or two of the library."""

import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from leastloss.cli import decide, demo, explain, filter, fit, monitor, serve, update, web
from leastloss.cli.console import BAD_INPUT, announcing_compilation, echo_err, progress_bars
from leastloss.cli.options import with_reading_options
from leastloss.cli.signals import stopping_cleanly
from leastloss.utils import InputError, is_failed_write

app = typer.Typer(
    help="From evidence and costs to the action of least expected loss.",
    epilog="Exit status: 0 done; 2 bad input, and no file written; 3 done, but some rows have no action; "
    "4 monitor has an alarm.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = (  # in the order of --help
    *(demo.demo, web.web, fit.init, fit.fit, decide.decide, fit.evaluate, explain.ask, explain.show, fit.compare),
    *(monitor.monitor, update.revise, update.learn, update.forget, update.merge),
    *(decide.export, serve.serve, filter.filter, serve.warm),
)
for _command in _COMMANDS:
    app.command()(with_reading_options(_command))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"leastloss {version('leastloss')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in these arguments, or else in the process's own, and exit with its status."""
    try:
        with stopping_cleanly(), announcing_compilation(), progress_bars():
            try:
                app(arguments, prog_name="leastloss", windows_expand_args=False)  # a path is never a pattern
            finally:
                sys.stdout.flush()
    except InputError as error:
        echo_err(f"Error: {error}")
        sys.exit(BAD_INPUT)
    except MemoryError:
        echo_err("Error: the memory ran out. Close other programs, or give fewer rows, columns or states at a time.")
        sys.exit(1)
    except OSError as error:
        if not is_failed_write(error):
            raise
        # Files report their own faults, so this is standard output. Python would flush it again on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            echo_err(f"Error: the output cannot be written: {error.strerror}. Free some space, or send it elsewhere.")
        sys.exit(1)
