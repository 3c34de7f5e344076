"""How fast is `Policy.ask` on one case, beside GaussianNB on one row?

Each turn takes 100 cases of 32 numbers, one at a time, and there are 20 times the usual turns. The action, the
posterior and the expected losses are read, and the posteriors must be those that `decide` gives.

Then 100 of the German credit loans, as requests bring them, are timed against the same loans as typed values under
constant losses. Their actions must be those that `decide` gives.

Last, typed values are timed against an earlier commit. Each version runs in a process of its own, and they take turns.
"""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from datetime import date, timedelta
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import numpy as np
import polars as pl
import served
from simulated import DENSE_NAMES, DENSE_STATES, dense, dense_posterior
from sklearn.naive_bayes import GaussianNB

import leastloss as ll

ROOT = Path(__file__).parents[1]
MODELS = ("scorecard", "naive")
RELEASE = "6e761b8"


def asking(policy, cases):
    return lambda: [(each.action, each.posterior, each.expected_loss) for each in map(policy.ask, cases)]


def requests(model):
    """Returns a policy and its cases for each kind of request, with typed values first."""
    rows = served.loans()
    days = np.random.default_rng(0).integers(0, 2000, len(rows)) + 300 * (rows["credit_risk"] == "bad").to_numpy()
    dated = rows.with_columns(opened=pl.Series([date(2015, 1, 1) + timedelta(each) for each in days.tolist()]))
    typed, plain = rows.drop("credit_risk").head(100).to_dicts(), served.fitted(rows, model=model)
    strings = dated.drop("credit_risk").head(100).cast(pl.String)
    return {
        "typed": (plain, typed),
        "all strings": (plain, strings.drop("opened").to_dicts()),
        "a null": (plain, [case | {"age": None} for case in typed]),
        "an unseen category": (plain, [case | {"purpose": "boat"} for case in typed]),
        "loss formulas": (served.fitted(rows, model=model, loss=served.FORMULAS), typed),
        "rules": (served.fitted(rows, model=model, rules=served.RULES), typed),
        "strings and a date": (served.fitted(dated, model=model, columns={"opened": "date"}), strings.to_dicts()),
    }


def time_requests(model, repeats):
    kinds = requests(model)
    turns = harness.in_turn({f"{model}, {name}": asking(*each) for name, each in kinds.items()}, {}, repeats)
    typed, *others = (each._replace(seconds=each.seconds / len(each.answer)) for each in turns)
    for each in others:
        harness.within(each, typed, 5)
    for each, (policy, cases) in zip(turns, kinds.values(), strict=True):
        decided = [policy.decide([case])["action"][0] for case in cases[:20]]
        harness.check([action for action, *_ in each.answer[:20]] == decided, f"ask and decide differ on {each.name}")


def dense_policies(rows):
    """Returns each model's policy for 32 numbers, and 100 cases."""
    cells, states = dense(rows)
    labelled = dict(zip(DENSE_NAMES, cells.T, strict=True)) | {"state": states}
    cases = [dict(zip(DENSE_NAMES, row, strict=True)) for row in dense(100, seed=1)[0].tolist()]
    return [ll.Problem("state", model=model).fit(labelled, evaluate=False) for model in MODELS], cases


def ask_on_demand():
    """For each line of input, which names a model and its cases, asks about them, and then answers with a line."""
    rows, (policies, numbers) = served.loans(), dense_policies(3000)
    cases = rows.drop("credit_risk").head(100).to_dicts()
    work = {f"{model}, loans": asking(served.fitted(rows, model=model), cases) for model in MODELS}
    work |= {f"{policy.model.name}, numbers": asking(policy, numbers) for policy in policies}
    for name in sys.stdin:
        print(len(work[name.strip()]()), flush=True)


def demand(process, name):
    print(name, file=process.stdin, flush=True)
    return int(process.stdout.readline())


def time_against(commit, repeats):
    archive = shutil.which("git") and subprocess.run(
        ["git", "-C", ROOT, "archive", commit, "src"], capture_output=True, check=False
    )
    if not archive or archive.returncode:
        print(f"  The commit {commit} was left out, as git does not have it.")
        return
    with TemporaryDirectory() as earlier, ExitStack() as stack:
        subprocess.run(["tar", "-x", "-C", earlier], input=archive.stdout, check=True)
        start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        now, then = (
            stack.enter_context(
                start([sys.executable, __file__, "child"], env=os.environ | {"PYTHONPATH": f"{root}/src"})
            )
            for root in (ROOT, earlier)
        )
        for name in (f"{model}, {cases}" for model in MODELS for cases in ("loans", "numbers")):
            sides = {name: partial(demand, now, name), f"the same at {commit}": partial(demand, then, name)}
            turns = harness.in_turn(sides, {}, repeats)
            harness.within(*(each._replace(seconds=each.seconds / each.answer) for each in turns), 1)


def main(options):
    (policies, cases), (rows, _) = dense_policies(20_000 * options.scale), dense(100, seed=1)
    peer = GaussianNB().fit(*dense(20_000 * options.scale))
    turns = harness.in_turn(
        {f"ask, {policy.model.name}": asking(policy, cases) for policy in policies},
        {"GaussianNB": lambda: [peer.predict_proba(row) for row in rows[:, None]]},
        20 * options.repeats,
    )
    *ours, theirs = (each._replace(seconds=each.seconds / len(cases)) for each in turns)
    for each, policy in zip(ours, policies, strict=True):
        harness.faster(each, theirs, 3)
        asked = [[posterior[str(state)] for state in range(DENSE_STATES)] for _, posterior, _ in each.answer]
        gap = np.abs(asked - dense_posterior(policy.decide(rows))).max()
        harness.check(gap < 1e-9, f"ask and decide differ by {gap:.2g}")
    for model in MODELS:
        time_requests(model, 4 * options.repeats)
    time_against(options.against, 40 * options.repeats)


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("--against", default=RELEASE, metavar="COMMIT", help="the earlier version")
    ask_on_demand() if sys.argv[1:] == ["child"] else main(harness.start(parser))
