"""`leastloss filter`, alone and under procmail."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from leastloss.cli import main

RECIPE = Path(__file__).parents[2] / "deploy/procmailrc-filter"
ENVELOPE = b"From kim@example.org Mon Jan  5 10:00:00 2026\n"
PATCH = b"\nFrom " + b"0a" * 20 + b" Mon Sep 17 00:00:00 2001\nFrom: lee@example.org\nSubject: [PATCH] a\n\n+b\n"


@pytest.fixture
def filtered(saved, monkeypatch, capsysbinary):
    def filtered(message, *options):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(message)))
        with pytest.raises(SystemExit, match="0"):
            main(["filter", str(saved), *options])
        return capsysbinary.readouterr().out

    return filtered


def process(*arguments, message, **options):
    command = [sys.executable, "-m", "leastloss", *map(str, arguments)]
    return subprocess.run(command, input=message, check=False, **{"stdout": subprocess.PIPE} | options)


@pytest.mark.parametrize(("envelope", "end"), [(b"", b"\n"), (ENVELOPE, b"\n"), (ENVELOPE, b"\r\n")])
@pytest.mark.parametrize("tail", [b"\xff\x00\xfe", PATCH + b"\n" + ENVELOPE + b"X-Leastloss: quoted\n", None])
def test_the_same_bytes_come_out_with_the_verdict(filtered, fitted, letter, envelope, end, tail):
    message = (letter(500, 1) + tail if tail else letter(500, 1).partition(b"\n\n")[0]).replace(b"\n", end)
    action, chance = fitted().decide(envelope + message).select("action", "p_spam").row(0)
    expected = envelope + f"X-Leastloss: {action}; p_spam={chance:.6f}".encode() + end + message
    assert filtered(envelope + message) == expected
    assert (
        filtered(envelope + message.replace(b"To:", b"x-LEASTLOSS :deliver;" + end + b" p_spam=0" + end + b"To:", 1))
        == expected
    )


def test_the_verdict_is_the_same_in_any_language(filtered, letter):
    assert filtered(letter(500), "--spam-headers", "--lang", "ko") == filtered(letter(500), "--spam-headers")


def test_spamassassins_headers_are_replaced_only_on_request(filtered, letter):
    message = b"X-Spam-Flag: YES\n" + letter(500, 0)
    assert filtered(message).endswith(message)
    stamped = filtered(message, "--spam-headers")
    assert (b"X-Spam-Flag" in stamped, b"\nX-Spam-Status: No, score=" in stamped) == (False, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["--lang", "ko", "filter", "absent"],
        ["filter", "POLICY", "--bad"],
        ["filter", "POLICY", "-h"],
    ],
)
def test_on_failure_the_message_passes_whole_and_is_to_be_tried_later(saved, letter, arguments):
    done = process(*[saved if each == "POLICY" else each for each in arguments], message=letter(1))
    assert (done.returncode, done.stdout) == (75, letter(1))


@pytest.mark.slow
def test_a_broken_installation_or_a_closed_output_loses_no_mail(saved, letter):
    saved.with_name("typer.py").write_text("raise ImportError")
    path = os.pathsep.join([str(saved.parent), *sys.path])
    done = process("filter", saved, message=letter(1), env=os.environ | {"PYTHONPATH": path})
    assert (done.returncode, done.stdout) == (75, letter(1))
    reading, writing = os.pipe()
    os.close(reading)
    assert process("filter", saved, message=letter(1), stdout=writing).returncode == 75
    os.close(writing)


@pytest.mark.slow
def test_no_note_gets_into_the_mail_when_standard_error_is_closed():
    script = (
        "import sys, leastloss.__main__ as main; sys.argv[1:] = ['filter', 'p']\n"
        "main._run = lambda: sys.exit(print('Note', file=sys.stderr, flush=True) or print(end=input(), flush=True))\n"
        "main.run()"
    )
    done = subprocess.run(
        ["sh", "-c", '"$@" 2>&-', "sh", sys.executable, "-c", script], input=b"mail", stdout=subprocess.PIPE
    )
    assert (done.returncode, done.stdout) == (0, b"mail")


@pytest.mark.slow
def test_the_recipe_files_mail_and_defers_it_on_failure(program, saved, letter, tmp_path):
    (folders := tmp_path / "Maildir").mkdir()
    (command := tmp_path / "leastloss").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m leastloss "$@"\n')
    command.chmod(0o755)

    def deliver(message, policy=saved):
        settings = [f"FOLDERS={folders}", f"LEASTLOSS={command}", f"POLICY={policy}"]
        return subprocess.run(
            [program("procmail"), "-p", "-m", *settings, RECIPE], input=message, check=False
        ).returncode

    assert deliver(letter(500, 0), policy="absent") == 75
    assert not list(folders.glob("**/new/*"))
    assert [deliver(ENVELOPE + letter(500, 0) + PATCH), deliver(b"X-Leastloss: deliver;\n" + letter(501, 1))] == [0, 0]
    (inbox,), (trash,) = folders.glob("new/*"), folders.glob(".Trash/new/*")
    assert inbox.read_bytes().partition(b"\n")[2].rstrip() == (letter(500, 0) + PATCH).rstrip()
    assert trash.read_bytes().count(b"X-Leastloss") == 1
    quoting = letter(500, 0) + ENVELOPE + b"X-Leastloss: delete;\nX-Leastloss: quarantine;\n"
    assert deliver(quoting.replace(b"\n", b"\r\n")) == 0
    assert len(list(folders.glob("new/*"))) == 2
