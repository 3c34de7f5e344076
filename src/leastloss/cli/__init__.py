"""The `leastloss` command. Each command is a call or two of the library."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Annotated, Any

import typer

from leastloss.cli import decide, demo, explain, filter, fit, monitor, serve, update, web
from leastloss.cli.console import BAD_INPUT, announcing_compilation, echo_err, progress_bars
from leastloss.cli.help import Command, Group, usage_error_text
from leastloss.cli.language import speaking_throughout, split_language
from leastloss.cli.options import with_reading_options
from leastloss.cli.signals import stopping_cleanly
from leastloss.utils import InputError, complaint, is_failed_write, tr

_UsageError: Any = typer.BadParameter.__base__  # Typer does not export it

app = typer.Typer(
    cls=Group,
    subcommand_metavar="COMMAND [ARGS]...",
    help="From evidence and costs to the action of least expected loss.",
    epilog="Exit status: 0 done; 2 bad input, and no file written; 3 done, but some rows have no action; "
    "4 monitor has an alarm.",
    add_completion=False,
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
    app.command(cls=Command)(with_reading_options(_command))


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"leastloss {version('leastloss')}")
        raise typer.Exit


@app.callback(invoke_without_command=True)
def _options(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    if context.invoked_subcommand is None:
        print(context.get_help(), file=sys.stderr)
        raise typer.Exit(BAD_INPUT)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in these arguments, or else in the process's own, and exit with its status."""
    with ExitStack() as stack:
        try:
            language, others = split_language(sys.argv[1:] if arguments is None else arguments)
            stack.enter_context(speaking_throughout(language))
            sys.exit(_run(others))
        except _UsageError as error:
            print(usage_error_text(error), file=sys.stderr)
            sys.exit(BAD_INPUT)
        except InputError as error:
            echo_err(tr("Error: {message}", message=error.message))
            sys.exit(BAD_INPUT)
        except MemoryError:
            echo_err(
                tr("Error: the memory ran out. Close other programs, or give fewer rows, columns or states at a time.")
            )
            sys.exit(1)
        except OSError as error:
            if not is_failed_write(error):
                raise
            _give_up_output(error)
            sys.exit(1)


def _run(arguments: list[str]) -> int:
    """Run a command and return its status."""
    with stopping_cleanly(), announcing_compilation(), progress_bars():
        try:
            return app(arguments, prog_name="leastloss", standalone_mode=False) or 0
        finally:
            sys.stdout.flush()


def _give_up_output(error: OSError) -> None:
    """Say that standard output failed, as files report their own faults, and keep Python from flushing it on exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if not isinstance(error, BrokenPipeError):
        echo_err(
            tr(
                "Error: the output cannot be written: {reason}. Free some space, or send it elsewhere.",
                reason=complaint(error),
            )
        )
