"""Bring the catalogues of translations up to date with the source, and list what is still to translate.

Each package has a catalogue of its own. A template that several packages use is in the catalogue of the first, in
the order of the alphabet. Give the names of catalogues to update only those.
"""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from babel.messages.catalog import Catalog
from babel.messages.extract import extract_from_file
from babel.messages.pofile import write_po
from typer.main import get_command

import leastloss
from leastloss.cli import app
from leastloss.utils.language import CATALOGUES, LANGUAGES, catalogue

ROOT = Path(leastloss.__file__).parent
TEMPLATE_ARGUMENT = {"InputError": 1, "Message": 0, "Template": 0, "tr": 0}
OWN_CATALOGUES = {
    "report/text": "summaries",
    "web/beliefs": "web_beliefs",
    "server/form": "web_beliefs",
    "server/pages": "web",
}
"""The folders that are large enough for a catalogue apart from their package's."""


def help_templates() -> Iterator[str]:
    """Yield the description of each command, and the help of each argument and option."""
    group = get_command(app)
    for command in (group, *group.commands.values()):
        yield from filter(None, (command.help, command.epilog, *(each.help for each in command.params)))


def templates_in(path: Path) -> Iterator[str]:
    """Yield each literal template in a module or in a page's template."""
    if path == ROOT / "cli" / "help.py":
        yield from help_templates()
    if path.suffix == ".html":
        yield from (each[1] for each in extract_from_file("jinja2", path, {"tr": None}, options={"silent": "false"}))
        return
    calls = (node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.Call))
    for call in sorted(calls, key=lambda node: (node.lineno, node.col_offset)):
        place = TEMPLATE_ARGUMENT.get(getattr(call.func, "id", ""))
        if place is not None and isinstance(call.args[place], ast.Constant):
            yield call.args[place].value


def templates() -> dict[str, dict[str, str]]:
    """Return the templates of each catalogue, each with the file that it first stands in."""
    found: dict[str, dict[str, str]] = {}
    seen = {""}
    for path in sorted([*ROOT.rglob("*.py"), *ROOT.rglob("*.html")]):
        place = path.relative_to(ROOT).as_posix()
        package = place.split("/")[0].removesuffix(".py")
        name = next((name for folder, name in OWN_CATALOGUES.items() if place.startswith(folder)), package)
        for template in templates_in(path):
            if (template := template[0] if isinstance(template, tuple) else template) not in seen:
                seen.add(template)
                found.setdefault(name, {})[template] = place
    return found


def update(language: str, name: str, wanted: dict[str, str], known: dict[str, str]) -> int:
    """Write one catalogue with the translations that are known, and return how many it lacks."""
    messages = Catalog(language, header_comment="# Model-translated.", fuzzy=False)
    for template, place in wanted.items():
        messages.add(template, known.get(template, ""), [(place, None)]).flags.clear()
    with (CATALOGUES / language / "LC_MESSAGES" / f"{name}.po").open("wb") as file:
        file.write(b'# Model-translated.\nmsgid ""\nmsgstr "Content-Type: text/plain; charset=utf-8\\n"\n\n')
        write_po(file, messages, width=0, omit_header=True)
    return sum(not known.get(template) for template in wanted)


if __name__ == "__main__":
    for language in LANGUAGES[1:]:
        for name, wanted in templates().items():
            if name in (sys.argv[1:] or [name]) and (lacking := update(language, name, wanted, catalogue(language))):
                print(f"{language}/LC_MESSAGES/{name}.po lacks {lacking} of {len(wanted)} translations.")
