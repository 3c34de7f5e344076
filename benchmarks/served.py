"""What the benchmarks of the server share: the German credit loans, and a server as a process of its own."""

import re
import subprocess
import sys
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from tempfile import NamedTemporaryFile
from time import sleep

import harness
import polars as pl

import leastloss as ll

COSTS = {"approve": {"good": 0, "bad": 5}, "decline": {"good": 1, "bad": 0}}
FORMULAS = {"approve": {"good": "-0.01 * credit_amount * duration_months", "bad": "0.6 * credit_amount"}, "decline": 0}
RULES = {
    "young": {"when": "age < 21 AND housing = 'rent'", "action": "decline"},
    "large": {"when": "credit_amount > 12000", "forbid": ["approve"]},
}


def loans():
    return pl.read_csv((files("leastloss") / "data" / "german_credit.csv").read_bytes())


def fitted(rows, **keys):
    return ll.Problem("credit_risk", **{"loss": COSTS} | keys).fit(rows, evaluate=False)


@contextmanager
def running(*arguments):
    """Yields a Python process that serves, and the port that it has announced. It must then stop cleanly."""
    with NamedTemporaryFile() as errors:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stderr=errors)
        said = Path(errors.name).read_text
        try:
            while not (port := re.search(r"http://127\.0\.0\.1:(\d+)\n", said())):
                harness.check(process.poll() is None, f"the server did not start\n{said()}")
                sleep(0.1)
            yield process, int(port[1])
        finally:
            process.terminate()
            status = process.wait()
        harness.check(status == 0 and "Traceback" not in said(), f"the server ended with status {status}\n{said()}")


def serving(policy_path, *options):
    return running("-m", "leastloss", "serve", policy_path, "--port", 0, *options)
