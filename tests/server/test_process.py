"""`serve` and `warm` as commands, and the files in deploy/."""

import json
import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from typer.main import get_command

import leastloss as ll
from leastloss.cli import app
from leastloss.cli.serve import _http_host

ROOT = Path(__file__).parents[2]
SCAN = {"ill": {"positive": 0.9, "negative": 0.1}, "well": {"positive": 0.2, "negative": 0.8}}
LEASTLOSS = [sys.executable, "-m", "leastloss"]
# Root writes anywhere, unless it gives up the right to.
AS_USER = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"] * (os.geteuid() == 0)


@pytest.fixture
def policy(run):
    ll.Problem(prior={"ill": 0.1, "well": 0.9}, likelihood={"scan": SCAN}).policy().save("p.policy")


@contextmanager
def serving(*command, **environment):
    """Yields the process, what it said as it started, and its address."""
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            said = ""
            while not (found := re.search(r"http://(\S+):(\d+)", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            yield process, said, (found[1], int(found[2]))
        finally:
            process.terminate()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--host", "0.0.0.0"], "callers need a token"),
        (["--host", "0.0.0.0", "--token", "t", "--spamd", 0], "--spamd-allow"),
        (["--token", ""], "The token must"),
        (["--token-file", "none"], "does not exist"),
        (["--log", "p.policy"], "would overwrite"),
        (["--spamd-tell"], "Add --spamd PORT"),
        (["--spamd", 0], "a mail message lacks"),
    ],
)
def test_what_would_be_unsafe_is_refused_before_serving(run, policy, options, words):
    status, _, err = run("serve", "p.policy", "--port", 0, *options)
    assert (status, words in err) == (2, True)


def test_a_port_in_use_is_refused(run, policy):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in run("serve", "p.policy", "--port", taken.getsockname()[1]).err


def test_http_stays_on_loopback_when_only_spamd_may_leave_it():
    assert [_http_host("0.0.0.0", token, has_spamd=True) for token in (None, "t")] == ["127.0.0.1", "0.0.0.0"]


def test_the_units_command_has_only_options_that_exist():
    text = (ROOT / "deploy/leastloss.service").read_text()
    _, name, *arguments = shlex.split(re.search("^ExecStart=(.*)", text, re.M)[1])
    arguments += shlex.split(" ".join(re.findall("add: (.*)", text)))
    given = get_command(app).commands[name].make_context(name, arguments).params
    assert all(given[each] for each in ("policy", "workers", "log", "token_file"))


@pytest.mark.slow
@pytest.mark.parametrize("workers", ["1", "2"])
def test_a_stop_finishes_the_open_requests(policy, workers):
    body = b'{"scan": "positive"}'
    head = f"POST /decide HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: {len(body)}\r\n\r\n"
    command = [*LEASTLOSS, "serve", "p.policy", "--port", "0", "--workers", workers]
    with serving(*command) as (process, _, address), socket.create_connection(address, timeout=120) as connection:
        connection.sendall(head.encode())
        assert b"100 Continue" in connection.recv(99)
        process.terminate()
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(1.5)
        connection.sendall(body)
        answer = json.loads(connection.makefile("rb").read().partition(b"\r\n\r\n")[2])
        assert (answer["action"], process.wait(60), process.stderr.read()) == ("well", 0, "")


@pytest.mark.slow
def test_a_short_soak():
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks/soak.py", "--scale", "0.1"], capture_output=True, text=True
    )
    assert (done.returncode, "no 5xx" in done.stdout) == (0, True), done.stderr


@pytest.mark.slow
def test_after_warm_a_read_only_cache_leaves_nothing_to_compile(run, loan_policy, make_loans, tmp_path):
    """It has the container's settings and commands, but for its paths and its address."""
    text = (ROOT / "deploy/Containerfile").read_text().replace("/policy/served.policy", "p.policy")
    settings = dict(pair.split("=") for pair in re.search("^ENV (.*)", text, re.M)[1].split())
    settings |= {"NUMBA_CACHE_DIR": str(cache := tmp_path / "cache"), "LEASTLOSS_TOKEN": "t"}
    loan_policy.save("p.policy")
    make_loans(3000).to_csv("rows.csv", index=False)

    def said(*arguments):
        command = [*AS_USER, *LEASTLOSS, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True, env=os.environ | settings).stderr

    assert "Compiling" in said(*re.search("^RUN .* leastloss (warm .*)", text, re.M)[1].split())
    subprocess.run(["chmod", "-R", "a-w", cache], check=True)
    try:
        assert subprocess.run([*AS_USER, "touch", cache / "new"], capture_output=True).returncode
        assert "Compiling" not in said("ask", "p.policy", "debt=1", "purpose=boat", "income=")
        assert "Compiling" not in said("decide", "p.policy", "rows.csv", "--reasons", "2")
        _, *arguments = json.loads(re.search("^ENTRYPOINT (.*)", text, re.M)[1].replace("0.0.0.0", "127.0.0.1"))
        with serving(*AS_USER, *LEASTLOSS, *arguments, "--port", "0", **settings) as (process, start, (host, port)):
            url, rows = f"http://{host}:{port}/decide", Path("rows.csv").read_bytes()
            assert httpx.post(
                url, content=rows, headers={"content-type": "text/csv"}, auth=("", "t"), timeout=60
            ).is_success
            process.terminate()
            assert "Compiling" not in start + process.stderr.read()
    finally:
        subprocess.run(["chmod", "-R", "u+w", cache], check=True)
