"""Help and mistakes of usage, in the user's language.

Typer words both in English, mostly without gettext, and wraps by characters and not by display width. So the help is
laid out here. Its templates are the commands' docstrings and the options' `help`, which are written as plain text.
"""

import re
import shutil
from collections.abc import Sequence
from typing import Any

from rich.cells import cell_len
from typer.core import TyperCommand, TyperGroup

from leastloss.report.formatting import escape_controls, sections
from leastloss.utils import localised, tr
from leastloss.utils.messages import Template, recognised

_WIDEST_TERM = 24
_MISTAKES = (
    Template("Missing argument {name}."),
    Template("Missing option {name}."),
    Template("No such command {name}. Did you mean {near}?"),
    Template("No such command {name}."),
    Template("No such option: {name} (Possible options: {near})"),
    Template("No such option: {name}"),
    Template("Option {name} requires an argument."),
    Template("Option {name} does not take a value."),
    Template("Got unexpected extra argument(s) ({names})"),
    Template("Invalid value for {name}: Input should be a valid integer, unable to parse string as an integer"),
    Template("Invalid value for {name}: Input should be a valid number, unable to parse string as a number"),
    Template("Invalid value for {name}: Input should be greater than or equal to {least}"),
    Template("Invalid value for {name}: Input should be less than or equal to {most}"),
    Template("Invalid value for {name}: {reason}"),
)
"""The words of Typer for mistakes of usage. The first that fits is taken."""


class _Translated:
    """What a command and the group of commands share: their help."""

    def get_help(self: Any, ctx: Any) -> str:
        """Return the page that --help prints."""
        shown = [each for each in self.params if not each.hidden]
        arguments = [(each.metavar, _described(each)) for each in shown if each.param_type_name == "argument"]
        options = [(each.get_help_record(ctx)[0], _described(each)) for each in shown if each.opts[0][0] == "-"]
        options += [
            ("--lang en|ko", tr("The language. By default that of LEASTLOSS_LANG, or else the locale's.")),
            ("-h, --help", tr("Show this message and exit.")),
        ]
        commands = [
            (name, _in_language(each.help).split("\n")[0]) for name, each in getattr(self, "commands", {}).items()
        ]
        return sections(
            [_usage(ctx)],
            *(_wrapped(each, "  ") for each in _in_language(self.help).split("\n\n")),
            _definitions(tr("Arguments:"), arguments),
            _definitions(tr("Options:"), options),
            _definitions(tr("Commands:"), commands),
            _wrapped(_in_language(self.epilog), "  ") if self.epilog else [],
        )


class Command(_Translated, TyperCommand):
    """A command whose help is translated."""


class Group(_Translated, TyperGroup):
    """The group of all commands, whose help is translated."""


def usage_error_text(error: Any) -> str:
    """Return what to print for one of Typer's errors of usage. One that is not known here stays in English."""
    text = escape_controls(tr("Error: {message}", message=recognised(error.format_message(), _MISTAKES)))
    if error.ctx is None:
        return text
    hint = tr("Try '{command} -h' for help.", command=error.ctx.command_path)
    return sections([_usage(error.ctx), hint], [text])


def _in_language(text: str) -> str:
    """Return a command's docstring or an option's help in the current language."""
    return localised(Template(text).filled())


def _usage(ctx: Any) -> str:
    pieces = " ".join(ctx.command.collect_usage_pieces(ctx)).replace("[[", "[").replace("]]", "]")
    return tr("Usage: {command} {arguments}", command=ctx.command_path, arguments=re.sub("[{}]", "", pieces))


def _described(parameter: Any) -> str:
    """Return the help of an argument or an option, with its variable, its default and whether it is required."""
    has_default = parameter.show_default and parameter.default is not None and parameter.default is not False
    facts = [
        *([tr("env var: {name}", name=parameter.envvar)] if parameter.envvar else []),
        *([tr("default: {value}", value=parameter.default)] if has_default else []),
        *([tr("required")] if parameter.required else []),
    ]
    return _in_language(parameter.help) + (f" [{'; '.join(facts)}]" if facts else "")


def _definitions(heading: str, rows: Sequence[tuple[str, str]]) -> list[str]:
    """Return a heading and its terms, each with its text beside it, or under it if the term is long."""
    indent = " " * (4 + max((len(term) for term, _ in rows if len(term) <= _WIDEST_TERM), default=0))
    lines = []
    for term, text in rows:
        first, *rest = _wrapped(text, indent)
        is_long = len(term) > _WIDEST_TERM
        lines += [f"  {term}", first, *rest] if is_long else [f"  {term}{first[len(term) + 2 :]}", *rest]
    return [heading, *lines] if lines else []


def _wrapped(text: str, indent: str) -> list[str]:
    """Return a text as indented lines that fit the terminal, by display width."""
    width = min(max(shutil.get_terminal_size().columns, 52), 100) - 2
    lines: list[str] = []
    for word in text.split():
        if lines and cell_len(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(indent + word)
    return lines
