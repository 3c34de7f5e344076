"""Names that a terminal, a browser, Matplotlib or a spreadsheet would obey, through every command."""

import csv
import io
import json
import os
import re
import tomllib
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import leastloss as ll

NASTY = "\x1b[2J\x9b1m\a\nFORGED\u202e\u200f[red]<script>$\\x{$"
OBEYED = re.compile("[\0-\t\v-\x1f\x7f-\x9f\u200e\u200f\u2028-\u202e\u2066-\u2069]|^FORGED", re.MULTILINE)
STATE, ID, X, KIND, WORDS, CONSTANT, GOOD, BAD, GO, STOP, LOOK = (f"={letter}{NASTY}" for letter in "sixkwcgbpqt")
OLD, NEW, TOML, STATED, POLICY, OTHER = (
    f"{n}{NASTY}{e}" for n, e in zip("onpsab", [".csv"] * 2 + [".toml"] * 2 + [""] * 2, strict=True)
)
KEYS = {
    "state": STATE,
    "id": ID,
    "model": "naive",
    "columns": {WORDS: "text"},
    "loss": {GO: {GOOD: -1, BAD: 5}, STOP: {GOOD: 1, BAD: 0}},
    "review": {"cost": 0.3},
}
LIKELIHOODS = {
    "prior": {GOOD: 0.7, BAD: 0.3},
    "loss": KEYS["loss"],
    "likelihood": {
        X[1:]: {GOOD: {"family": "normal", "mean": 0, "sd": 1}, BAD: {"family": "normal", "mean": 2, "sd": 1}},
        KIND[1:]: {GOOD: {GO: 0.8, STOP: 0.2}, BAD: {GO: 0.3, STOP: 0.7}},
    },
    "tests": {LOOK: {"reveals": KIND[1:], "cost": 0.01}},
}


def toml(value):
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{" + ", ".join(f"{json.dumps(name)} = {toml(each)}" for name, each in value.items()) + "}"


def rows(count, seed):
    rng, is_bad = np.random.default_rng(seed), np.arange(count) % 2 == 0
    return pd.DataFrame(
        {
            ID: [f"={seed}-{i}{NASTY}" for i in range(count)],
            X[1:]: rng.normal(2 * is_bad + 5 * seed),
            KIND[1:]: np.where(rng.random(count) < 0.2 + 0.5 * is_bad, STOP, LOOK if seed else GO),
            WORDS: np.where(is_bad, "pay now " + NASTY, "hello"),
            CONSTANT: -5,
            STATE: np.where(is_bad, BAD, GOOD),
        }
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names")
    for name, keys in ((TOML, KEYS), (STATED, LIKELIHOODS)):
        (folder / name).write_text("\n".join(f"{key} = {toml(value)}" for key, value in keys.items()))
    for table, policy, frame in ((OLD, POLICY, rows(60, 0)), (NEW, OTHER, rows(40, 1))):
        frame.to_csv(folder / table, index=False)
        ll.Problem.load(folder / TOML).fit(folder / table, evaluate=False).save(folder / policy)
    return folder


@pytest.fixture
def run(run, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return run


COMMANDS = {
    "fit": ["fit", TOML, OLD],
    "evaluate": ["evaluate", POLICY, NEW],
    "decide": ["decide", POLICY, NEW, "-o", "out.csv"],
    "ask": ["ask", POLICY, f"{X[1:]}=1", f"{KIND[1:]}={LOOK}"],
    "ask stated": ["ask", STATED, f"{X[1:]}=1", f"{KIND[1:]}={GO}", f"{KIND[1:]}={GO}"],
    "show": ["show", POLICY],
    "show stated": ["show", STATED, "--by", KIND[1:]],
    "revise": ["revise", POLICY, "--prior-from", NEW, "--on", OLD],
    "learn": ["learn", POLICY, NEW, "-o", "out"],
    "forget": ["forget", POLICY, "first.csv", "-o", "out"],
    "merge": ["merge", POLICY, OTHER, "-o", "out"],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_summaries_as_text_and_as_json(run, name):
    rows(60, 0)[:3].to_csv("first.csv", index=False)
    status, out, err = run(*COMMANDS[name])
    assert (status, OBEYED.findall(out + err)) == (0, [])
    assert "\\u200f[red]<script>$" in out
    status, out, err = run(*COMMANDS[name], "--json")
    assert (status, OBEYED.findall(out + err)) == (0, [])
    assert json.dumps(NASTY)[1:-1] in json.dumps(json.loads(out))


def test_init_writes_names_that_read_back(run):
    status, out, err = run("init", OLD, "--state", STATE)
    assert (status, OBEYED.findall(out + err)) == (0, [])
    assert (tomllib.loads(out)["state"], set(tomllib.loads(out)["loss"])) == (STATE, {GOOD, BAD})


@pytest.mark.parametrize(
    "command",
    [
        ["fit", OLD, TOML],
        ["compare", STATED, NASTY],
        ["decide", OLD, NEW],
        ["decide", POLICY, NEW, "--keep", NASTY],
        ["decide", POLICY, NEW, "-o", NEW],
        ["ask", STATED, f"{KIND[1:]}={NASTY}"],
        ["forget", POLICY, NEW, "-o", "out"],
        ["merge", POLICY, POLICY, "-o", "out"],
        ["export", POLICY, "--sql", NASTY, "--table", "t"],
        ["decide", POLICY, NEW, "--reasons", NASTY],
        [NASTY],
    ],
    ids=lambda command: command[0][:8],
)
def test_errors(run, command):
    status, out, err = run(*command)
    assert (status, out, OBEYED.findall(err)) == (2, "", [])


def test_the_demo_names_its_folder_harmlessly(run, monkeypatch):
    monkeypatch.setattr("leastloss.cli.demo.write_report", lambda *_, **__: None)
    Path(NASTY).mkdir()
    Path(NASTY, "credit.toml").write_text('state = "credit_risk"\nmodel = "naive" # \u202e\x9b', "utf-8")
    status, out, err = run("demo", "-o", NASTY)
    assert (status, OBEYED.findall(out + err)) == (0, [])


def test_decisions_hold_no_formula_and_the_summary_beside_them_is_json(run):
    status, out, err = run("decide", POLICY, NEW, "--reasons", 3, "--keep", CONSTANT, "--keep", KIND[1:], "--json")
    header, *lines = csv.reader(io.StringIO(out))
    assert (status, len(lines), OBEYED.findall(err)) == (0, 40, [])
    assert (header[0], lines[0][1]) == ("'" + ID, "-5")
    risky = {cell for line in (header, *lines) for cell in line if cell.startswith(tuple("=+-@\t\r"))}
    assert all(float(cell) < 0 for cell in risky)
    assert GO in json.JSONDecoder().raw_decode(err)[0]["actions"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.texts += [value or "" for _, value in attributes]

    def handle_data(self, data):
        self.texts.append(data)


@pytest.mark.parametrize(
    "command",
    [["evaluate", POLICY, OLD, "--report", "out.html"], ["show", STATED, "--by", X[1:], "--plot", "out.svg"]],
    ids=["report", "plot"],
)
def test_pages_and_plots(run, command):
    assert run(*command).status == 0
    page = Page(command[-1])
    assert ("script" in page.tags, OBEYED.findall("".join(page.texts))) == (False, [])
    assert "path" in page.tags


@pytest.mark.skipif(os.name != "posix" or os.uname().sysname != "Linux", reason="needs file names of any bytes")
def test_a_file_whose_name_is_in_another_encoding(run):
    table, problem = (os.fsdecode("대출".encode("cp949") + suffix) for suffix in (b".csv", b".toml"))
    Path(table).write_text("x,s\n1,a\n2,b\n3,\n" + "1,a\n3,b\n" * 5)
    Path(problem).write_text('state = "s"\nmodel = "naive"')
    for command in (["init", table, "--state", "s"], ["fit", problem, table, "-o", "out", "--json"], ["ask", "out"]):
        assert run(*command).status == 0
    Path(table).write_text("x,s\noops,a\n1,b\n")
    assert run("decide", "out", table, "--json").status == 3
