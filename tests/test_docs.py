"""The commands and the Python in the manual are run, and must print what it says they print.

To rewrite the printed output after a deliberate change: REWRITE_DOCS=1 pytest tests/test_docs.py
"""

import doctest
import importlib
import inspect
import os
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

import leastloss as ll
from leastloss.cli import app

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src/leastloss"
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?<=^```console\n).*?(?=^```$)", re.M | re.S)
VERSION = re.compile(r"(?<!\.)\b[0-9a-f]{16}\b")
NUMBER = re.compile(r"-?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?")


def output(run, command):
    """A command may end in `| head -N` or `| tail -N`."""
    command, _, tail = command.partition(" | tail -")
    command, _, head = command.partition(" | head -")
    program, *arguments = shlex.split(command)
    if program == "cat":
        out = Path(*arguments).read_text("utf-8")
    else:
        status, out, err = run(*arguments)
        assert (program, status in (0, 3, 4)) == ("leastloss", True), err
    return "".join(out.splitlines(keepends=True)[-int(tail or 0) : int(head) if head else None])


def assert_alike(found, written):
    """Processors differ in the last bits of a fit, so long decimals need only be close, and versions differ."""
    found, written = VERSION.sub("", found), VERSION.sub("", written)
    assert NUMBER.sub("#", found) == NUMBER.sub("#", written)
    values = [[float(number.replace(",", "")) for number in NUMBER.findall(text)] for text in (found, written)]
    assert values[0] == pytest.approx(values[1], rel=1e-6)


@pytest.fixture(autouse=True)
def workplace(run):
    if (ROOT / "examples").exists():
        shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(SOURCE / "data/credit.toml", "credit.toml")
    shutil.copy(SOURCE / "data/german_credit.csv", "loans.csv")
    lines = Path("loans.csv").read_text().splitlines()[:7]
    Path("applicants.csv").write_text("".join(line.rpartition(",")[0] + "\n" for line in lines))


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name)
def test_commands_print_what_the_page_says(page, run, monkeypatch):
    monkeypatch.setenv("LEASTLOSS_LANG", "ko" if ".ko" in page.suffixes else "en")

    def replay(block):
        return "".join(f"$ {command}\n{output(run, command)}" for command in re.findall(r"^\$ (.*)", block[0], re.M))

    written = page.read_text("utf-8")
    found = BLOCK.sub(replay, written)
    if os.environ.get("REWRITE_DOCS"):
        page.write_text(found, "utf-8")
    else:
        assert_alike(found, written)


@pytest.mark.parametrize("page", [p for p in PAGES if ">>>" in p.read_text("utf-8")], ids=lambda p: p.name)
def test_python_gives_what_the_page_says(page):
    text = page.read_text("utf-8").replace("\n```", "\n\n```")
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples).failed == 0


def test_every_command_and_option_is_documented(run):
    reference = (ROOT / "docs/commands.md").read_text("utf-8")
    for command in app.registered_commands:
        name = command.callback.__name__
        assert f"`{name}" in reference
        for option in set(re.findall(r"--[a-z][a-z-]+", run(name, "--help").out)) - {"--help", "--output"}:
            assert option in reference


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor


def public():
    """The classes and functions of the package, and the methods that those classes define themselves."""
    for each in (getattr(ll, name) for name in ll.__all__):
        yield each
        for name in vars(each) if inspect.isclass(each) else ():
            method = getattr(each, name)
            # scikit-learn adds the methods that start with set_.
            if not name.startswith(("_", "set_")) and (inspect.isfunction(method) or inspect.ismethod(method)):
                yield method


@pytest.mark.parametrize("each", list(public()), ids=lambda each: each.__qualname__)
def test_help_gives_every_parameter_and_an_example(each):
    text = inspect.cleandoc(each.__doc__ or "")
    assert ">>>" in text
    named = " ".join(re.findall(r"^([*\w, ]+?)(?: :.*)?$", text, re.M)).replace("*", "").replace(",", "")
    if each is not ll.Policy:  # only its own methods make one
        assert set(inspect.signature(each).parameters) - {"self"} <= set(named.split())


@pytest.mark.parametrize(
    "path", [path for path in sorted(SOURCE.rglob("*.py")) if ">>>" in path.read_text("utf-8")], ids=lambda p: p.stem
)
def test_examples_in_docstrings_give_what_they_say(path, credit_policy):
    credit_policy.save("credit.policy")
    module = importlib.import_module(".".join(path.relative_to(SOURCE.parent).with_suffix("").parts))
    assert doctest.testmod(module, extraglobs={"ll": ll, "pd": pd}, optionflags=doctest.ELLIPSIS).failed == 0


@pytest.fixture(scope="module")
def credit_policy(german):
    return ll.Problem.load(SOURCE / "data/credit.toml").fit(german)
