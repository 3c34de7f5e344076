"""The spamd protocol, with Debian's spamc and procmail, and with requests written out."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import pytest

import leastloss as ll
from leastloss.server.live import LivePolicy
from leastloss.server.log import DecisionLog
from leastloss.server.spamd import SpamdOptions, check_policy, listening, protocol, service

RECIPE = Path(__file__).parents[2] / "deploy/procmailrc"
ENVELOPE = b"From MAILER-DAEMON Mon Jan 05 10:00:00 2026\n"


@contextmanager
def in_thread(path, options, log):
    sock, loop, stop = socket.create_server(("127.0.0.1", 0)), asyncio.new_event_loop(), asyncio.Event()
    live = LivePolicy(path, lambda policy: check_policy(policy, options))

    async def serve():
        async with listening(sock, live, options, log, lambda *_: None):
            await stop.wait()

    thread = threading.Thread(target=loop.run_until_complete, args=[serve()])
    thread.start()
    try:
        yield sock.getsockname()[1]
    finally:
        loop.call_soon_threadsafe(stop.set)
        thread.join()
        loop.close()


@pytest.fixture
def start(saved):
    """Starts a server of the saved policy in this process, and gives its port."""
    with ExitStack() as stack:
        yield lambda allow=(), tell=False, log=None: stack.enter_context(
            in_thread(saved, SpamdOptions.of("127.0.0.1", allow, tell), log)
        )


@pytest.fixture
def spamc(program):
    def spamc(port, message, *options):
        command = [program("spamc"), "-x", "-s", "60000000", "--connect-retries=1", "-d", "127.0.0.1", "-p", str(port)]
        done = subprocess.run([*command, *options], input=message, capture_output=True, check=False)
        return done.returncode, done.stdout

    return spamc


def send(port, data, ends=True):
    with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
        client.sendall(data)
        if ends:
            client.shutdown(socket.SHUT_WR)
        return client.makefile("rb").read()


def request(command, message, headers="", version="1.5"):
    return f"{command} SPAMC/{version}\r\n{headers}Content-length: {len(message)}\r\n\r\n".encode() + message


@pytest.mark.slow
@pytest.mark.parametrize("model", ["naive", "scorecard", "best"])
def test_spamc_gets_the_answers_of_decide(fitted, saved, start, spamc, letter, tmp_path, model):
    fitted(model).save(saved)
    messages = [letter(500 + n, n / 20) for n in range(21)] + [
        b"Subject: none\n\n",
        ENVELOPE + letter(1) + b">From a\n",
    ]
    port, actions = start(), set()
    for message in messages:
        (tmp_path / "message").write_bytes(message)
        action, chance = fitted(model).decide(tmp_path / "message").select("action", "p_spam").row(0)
        assert f"X-Leastloss: {action}; p_spam={chance:.6f}\n".encode() in spamc(port, message)[1]
        status, printed = spamc(port, message, "-c")
        score, threshold = map(float, printed.split(b"/"))
        assert status == (score >= threshold) == (action != "deliver")
        actions.add(action)
    assert len(actions) > 1


@pytest.mark.slow
@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_each_mode_of_spamc(start, spamc, letter, end):
    port, (ham, spam) = start(), (letter(500, share).replace(b"\n", end) for share in (0, 1))
    assert spamc(port, b"", "-K") == (0, b"SPAMD/1.5 0\n")
    assert spamc(port, spam, "-y") == (0, b"LEASTLOSS_DELETE")
    assert re.match(rb"[\d.]+/5\.0\ndelete; p_spam=[\d.]+\n\+[\d.]+ body", spamc(port, spam, "-r")[1])
    assert (spamc(port, ham, "-r")[1], b"\ndeliver; " in spamc(port, ham, "-R")[1]) == (b"", True)
    spam += b"\xff\0 free" * 200_000
    status, stamped = spamc(port, b"x-spam-status: No," + end + b" score=0" + end + spam, "-E")
    added = rb"X-Leastloss: .*\nX-Spam-Flag: YES\nX-Spam-Level: \*{5,}\nX-Spam-Status: Yes, .*\n".replace(rb"\n", end)
    assert (status, stamped[re.match(added, stamped).end() :]) == (1, spam)
    for message in (ham, end + b"no headers" + 2 * end + b"more" + end, b"X-Spam-Flag: YES" + 2 * end + b"a" + end):
        assert spamc(port, message, "--headers") == spamc(port, message)


def test_exim_and_other_clients_are_understood(start, letter, tmp_path):
    port, message = start(log=DecisionLog(tmp_path / "log")), letter(500, 1)
    as_exim = request("REPORT", ENVELOPE + b"X-Envelope-From: <a@example.org>\n" + message, "User: nobody\r\n", "1.2")
    score = re.match(rb"SPAMD/1.1 0 EX_OK\r\nSpam: True ; ([\d.]+) / 5.0\r\n\r\ndelete; ", send(port, as_exim))[1]
    checked = b"SPAMD/1.1 0 EX_OK\r\nSpam: True ; " + score + b" / 5.0\r\n\r\n"
    assert send(port, request("CHECK", message), ends=False) == checked
    assert send(port, request("CHECK", zlib.compress(message), "Compress: zlib\r\n")) == checked
    assert send(port, b"CHECK SPAMC/1.5\nNew-Header: 1\n\n" + message) == checked
    assert send(port, b"PING SPAMC/1.2\r\n", ends=False) == b"SPAMD/1.5 0 PONG\r\n"
    assert send(port, b"SKIP SPAMC/1.5\r\n\r\n") == b""
    lines = list(map(json.loads, (tmp_path / "log").read_text("utf-8").splitlines()))
    assert [(each["message_id"], each["decided_action"]) for each in lines] == 4 * [("<500,a@example.org>", "delete")]


def test_no_reply_or_log_changes_with_the_language(start, letter, tmp_path, monkeypatch):
    port, messages = start(log=DecisionLog(tmp_path / "log")), (letter(500, 1), b"no headers")

    def replies(language):
        monkeypatch.setenv("LEASTLOSS_LANG", language)
        return [send(port, request(name, each)) for name in ("REPORT", "PROCESS", "TELL") for each in messages]

    assert replies("ko") == replies("en")
    lines = [json.loads(line) | {"decided_at": ""} for line in (tmp_path / "log").read_text("utf-8").splitlines()]
    assert lines[:4] == lines[4:]


def test_tell_is_refused_at_the_start_where_it_could_not_save(run, saved):
    saved.with_name(".mail.policy.lock").mkdir()
    status, _, err = run("serve", saved, "--port", 0, "--spamd", 0, "--spamd-tell")
    assert (status, "cannot be locked" in err) == (2, True)


def test_bad_requests_are_refused_and_the_next_is_served(start, letter, monkeypatch):
    monkeypatch.setattr(protocol, "MOST_MESSAGE_BYTES", 50_000)
    port = start()
    for data, status in [
        (b"POST / HTTP/1.1\r\n\r\n", 76),
        (b"x" * 100_000, 76),
        (b"CHECK SPAMC/1.5\r\n" + b"A: b\r\n" * 5000, 76),
        (b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", 76),
        (request("CHECK", letter(1))[:-1], 76),
        (request("CHECK", zlib.compress(letter(1))[:-5], "Compress: zlib\r\n"), 76),
        (request("CHECK", b"a" * 50_001), 65),
        (b"CHECK SPAMC/1.5\r\n\r\n" + b"a" * 50_001, 65),
        (request("CHECK", zlib.compress(b"a" * 50_001), "Compress: zlib\r\n"), 65),
        (request("TELL", letter(1), "Message-class: spam\r\nSet: local\r\n"), 77),
        (request("CHECK", letter(1)), 0),
    ]:
        assert int(send(port, data).split()[1]) == status, data[:60]


def test_a_slow_client_and_a_crowd_are_told_to_try_later(start, monkeypatch):
    port = start()
    monkeypatch.setattr(service, "MOST_HELD_BYTES", 40_000)
    assert b" 75 EX_TEMPFAIL too many large" in send(port, request("CHECK", b"a" * 50_000))
    monkeypatch.setattr(service, "CLIENT_SECONDS", 0.05)
    assert b" 75 EX_TEMPFAIL request not received" in send(port, b"CHECK SPAMC/1.5\r\n", ends=False)
    monkeypatch.setattr(service, "MOST_CONNECTIONS", 0)
    assert b" 75 EX_TEMPFAIL too many connections" in send(port, b"PING SPAMC/1.5\r\n\r\n")


def test_only_allowed_networks_are_served(start):
    with pytest.raises(ll.InputError, match="--spamd-allow"):
        SpamdOptions.of("0.0.0.0", [], False)
    with pytest.raises(ll.InputError, match="Give an address"):
        SpamdOptions.of("0.0.0.0", ["192.0.2.1/24"], False)
    options = SpamdOptions.of("::", ["192.0.2.0/24"], False)
    assert list(map(options.allows, ["192.0.2.7", "::ffff:192.0.2.7", "192.0.3.7", ""])) == [True, True, False, False]
    assert b" 77 EX_NOPERM" in send(start(["192.0.2.0/24"]), b"PING SPAMC/1.5\r\n\r\n")


@pytest.mark.slow
def test_a_policy_that_cannot_serve_is_refused(fitted, loan_policy):
    with pytest.raises(ll.InputError, match="a mail message lacks"):
        check_policy(loan_policy, SpamdOptions())
    with pytest.raises(ll.InputError, match="cannot be taught"):
        check_policy(fitted("scorecard"), SpamdOptions(tell=True))


@pytest.mark.slow
def test_tell_teaches_corrects_and_forgets_for_every_worker(start, spamc, saved, letter):
    first, second, message = start(tell=True), start(tell=True), letter(500) + "전혀 새로운 낱말\n".encode()
    before = spamc(second, message, "-R")
    for kind, copy, is_news, counts in [
        ("spam", message, True, [80, 61]),
        ("spam", spamc(first, message)[1], False, [80, 61]),
        ("ham", b"Received: from a.example.net\n" + message, True, [81, 60]),
        ("forget", message, True, [80, 60]),
        ("forget", message, False, [80, 60]),
    ]:
        status, printed = spamc(first, copy, "-L", kind)
        assert (status, b"successfully" in printed, ll.Policy.load(saved).counts.tolist()) == (0, is_news, counts)
        assert (spamc(second, message, "-R") == before) == (kind == "forget")


@pytest.mark.slow
def test_a_failed_save_is_not_confirmed(start, spamc, letter, saved, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    port, before = start(tell=True), saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    assert b" 75 EX_TEMPFAIL" in send(port, request("TELL", letter(500), "Message-class: spam\r\nSet: local\r\n"))
    assert saved.read_bytes() == before


@pytest.mark.slow
def test_a_kill_during_tell_loses_no_confirmed_correction(saved, spamc, letter):
    with socket.create_server(("127.0.0.1", 0)) as http, socket.create_server(("127.0.0.1", 0)) as spamd:
        ports = [str(each.getsockname()[1]) for each in (http, spamd)]
    options = ["--port", ports[0], "--spamd", ports[1], "--spamd-tell", "--workers", "2"]
    server = subprocess.Popen([sys.executable, "-m", "leastloss", "serve", saved, *options], start_new_session=True)
    confirmed = []

    def tell(number):
        if len(confirmed) >= 30:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)
        elif b"successfully" in spamc(ports[1], letter(number), "-L", "spam")[1]:
            confirmed.append(letter(number))

    try:
        while spamc(ports[1], b"", "-K")[0]:
            assert server.poll() is None
            time.sleep(0.2)
        with ThreadPoolExecutor(6) as pool:
            list(pool.map(tell, range(500, 560)))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()
    assert ll.Policy.load(saved).learn({"spam": confirmed}).last_change.known == len(confirmed) >= 30


@pytest.mark.slow
def test_the_recipe_files_mail_and_defers_it_when_the_server_is_down(program, start, letter, fitted, tmp_path):
    (folders := tmp_path / "Maildir").mkdir()
    program("spamc")

    def deliver(message, port):
        command = [program("procmail"), "-m", f"FOLDERS={folders}", f"SPAMD_PORT={port}", RECIPE]
        return subprocess.run(command, input=ENVELOPE + message, check=False).returncode

    with socket.socket() as silent:  # it holds a port on which nothing listens
        silent.bind(("127.0.0.1", 0))
        assert (deliver(letter(500), silent.getsockname()[1]), list(folders.glob("**/new/*"))) == (75, [])
    port, by_action = start(), {fitted().ask(letter(n)).action: letter(n) for n in range(500, 540)}
    for action, folder in (("deliver", "."), ("quarantine", ".Junk"), ("delete", ".Trash")):
        assert deliver(b"X-Spam-Flag: YES\n" + by_action[action], port) == 0
        (filed,) = (folders / folder / "new").iterdir()
        assert by_action[action] in filed.read_bytes()
    quoting = letter(500, 0) + ENVELOPE + b"X-Leastloss: delete;\nX-Spam-Flag: YES\n"
    for folder, message in ((".", quoting), (".Junk", by_action["quarantine"]), (".Trash", by_action["delete"])):
        assert deliver(message.replace(b"\n", b"\r\n"), port) == 0
        assert len(list((folders / folder / "new").iterdir())) == 2


@pytest.mark.slow
def test_tell_logs_only_once_that_a_refit_is_due(start, fitted, saved, letter, caplog):
    with pytest.warns(UserWarning, match="A refit is due"):
        fitted().learn({"ham": [letter(n, 0.1) for n in range(200, 250)]}).save(saved)
    port = start(tell=True)
    for number in (500, 501):
        assert b"DidSet" in send(port, request("TELL", letter(number), "Message-class: spam\r\nSet: local\r\n"))
    assert caplog.text.count("A refit is due") == 1
