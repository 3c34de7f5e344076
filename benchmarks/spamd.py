"""How long does a message take through spamc, beside bogofilter?

Both learn from four fifths of DATA/ham.mbox.gz and DATA/spam.mbox.gz. Then each turn pipes 300 of the other messages,
each to a new process, which gives it back with a verdict. The verdicts must be those of `decide`.
"""

import gzip
import mailbox
import random
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import harness

import leastloss as ll

EXAMPLES = Path(__file__).parent.parent / "examples"
PROBLEMS = {"default": "mail.toml", "naive": "mail_taught.toml"}


def messages(path, folder):
    (plain := folder / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
    with closing(mailbox.mbox(plain)) as box:
        return [box.get_bytes(key) for key in box.iterkeys()]


def taught_bogofilter(mail, folder):
    for state, flag in (("ham", "-n"), ("spam", "-s")):
        with closing(mailbox.mbox(folder / f"{state}.taught")) as box:
            for message in mail[state]:
                box.add(message)
        subprocess.run(["bogofilter", "-C", "-d", folder, flag, "-M", "-I", folder / f"{state}.taught"], check=True)
    return ["bogofilter", "-C", "-d", folder, "-p", "-e"]


@contextmanager
def serving(path):
    """Run a server, and give the command of spamc that asks it."""
    with socket.create_server(("127.0.0.1", 0)) as http, socket.create_server(("127.0.0.1", 0)) as spamd:
        ports = [str(each.getsockname()[1]) for each in (http, spamd)]
    serve = [sys.executable, "-m", "leastloss", "serve", path, "--port", ports[0], "--spamd", ports[1]]
    spamc = ["spamc", "-x", "-s", "60000000", "-d", "127.0.0.1", "-p", ports[1]]
    with subprocess.Popen(serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while subprocess.run([*spamc, "-K"], capture_output=True, check=False).returncode:
                harness.check(server.poll() is None, "the server did not start")
                time.sleep(0.2)
            yield spamc
        finally:
            server.terminate()


def piping(command, cases):
    return lambda: [subprocess.run(command, input=each, stdout=subprocess.PIPE, check=True).stdout for each in cases]


def main(options, folder):
    if not (shutil.which("spamc") and shutil.which("bogofilter")):
        print("  Left out, as it needs both spamc and bogofilter.")
        return
    mail = {state: messages(options.data / f"{state}.mbox.gz", folder) for state in ("ham", "spam")}
    cases = [message for each in mail.values() for message in each[::5]]
    cases = random.Random(0).sample(cases, min(len(cases), max(10, round(300 * options.scale))))
    taught = {state: [message for n, message in enumerate(each) if n % 5] for state, each in mail.items()}
    bogofilter = taught_bogofilter(taught, folder)
    for name, problem in PROBLEMS.items():
        policy = ll.Problem.load(EXAMPLES / problem).fit(taught, evaluate=False)
        policy.save(folder / "mail.policy")
        with serving(folder / "mail.policy") as spamc:
            sides = {f"spamc, {name}": piping(spamc, cases)}, {"bogofilter": piping(bogofilter, cases)}
            ours, peer = (t._replace(seconds=t.seconds / len(cases)) for t in harness.in_turn(*sides, options.repeats))
        harness.within(ours, peer, 3)
        actions = [re.search(rb"^X-Leastloss: (\w+)", each, re.M)[1].decode() for each in ours.answer]
        harness.check(actions == policy.decide(cases)["action"].to_list(), "spamc and decide differ")
        harness.check(all(b"X-Bogosity: " in each for each in peer.answer), "bogofilter gave no verdict")


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("data", type=Path, metavar="DATA", help="the folder of ham.mbox.gz and spam.mbox.gz")
    with tempfile.TemporaryDirectory() as scratch:
        main(harness.start(parser), Path(scratch))
