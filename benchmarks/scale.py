"""Do memory and time stay in bounds as a folder of Parquet files grows tenfold?

`leastloss decide` takes 5,000,000 and 50,000,000 rows of 20 columns, and `leastloss fit` 2,000,000 and 20,000,000,
once each, as whole processes. The files are links to five different ones of 1,000,000 rows. Decisions must be
those made in memory, and a fitted policy must decide fresh rows as well as one fitted on a small sample.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import harness
import polars as pl
from simulated import loan_problem, loans

PART_ROWS, DIFFERENT_PARTS = 1_000_000, 5
MOST_GIGABYTES, MOST_RATIO = 1.5, 12
WORKS = ("decide", "naive", "scorecard")


def aside(work, *arguments):
    """In another process, because a child's peak memory is never reported as less than its parent's."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def write_parts(folder, rows):
    for seed in range(DIFFERENT_PARTS):
        loans(rows, seed).write_parquet(folder / f"{seed}.parquet")
    loans(min(10_000, rows), DIFFERENT_PARTS).write_parquet(folder / "small.parquet")
    loans(50_000, DIFFERENT_PARTS + 1).write_parquet(folder / "fresh.parquet")


def linked(folder, count):
    if not (parts := folder / f"{count} parts").exists():
        parts.mkdir()
        for index in range(count):
            (parts / f"part-{index:03}.parquet").hardlink_to(folder / f"{index % DIFFERENT_PARTS}.parquet")
    return parts


def measure(name, rows, *arguments):
    """Print the time and peak memory of a command, and give its seconds."""
    with TemporaryFile() as out, TemporaryFile() as errors:
        command = [sys.executable, "-m", "leastloss", *map(str, arguments), "--json"]
        child = subprocess.Popen(command, stdout=out, stderr=errors)
        seconds, (_, status, usage) = harness.timed(lambda: os.wait4(child.pid, 0))
        child.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        errors.seek(0)
        harness.check(child.returncode == 0, f"{name} ended with status {child.returncode}\n{errors.read().decode()}")
        summary = json.load(out)
    peak = usage.ru_maxrss / 1e9 * (1 if sys.platform == "darwin" else 1024)
    met = harness.verdict(f"under {MOST_GIGABYTES}", peak < MOST_GIGABYTES)
    print(
        f"  {name:15}{rows:11,} rows {seconds:7.1f} s {rows / seconds:11,.0f} rows/s  {peak:.2f} GB  {met}", flush=True
    )
    if name == "decide":
        harness.check(summary["rows"] == rows, f"{name} speaks of {summary['rows']:,} rows")
    elif sampling := summary["sampling"]:
        harness.check(f"all {rows:,} rows" in sampling, f"{name} says: {sampling}")
    return seconds


def ends_as_in_memory(policy, output, last_part, rows):
    import leastloss as ll

    expected = ll.Policy.load(policy).decide(pl.read_parquet(last_part))["action"].cast(pl.String)
    actions = pl.read_parquet(output, columns=["action"])["action"]
    return len(actions) == rows and actions.tail(len(expected)).cast(pl.String).equals(expected)


def decide(folder, count, rows):
    policy, parts, output = folder / "small scorecard.policy", linked(folder, count), folder / "out.parquet"
    seconds = measure("decide", rows, "decide", policy, parts, "-o", output)
    harness.check(aside(ends_as_in_memory, policy, output, max(parts.iterdir()), rows), "the actions differ")
    return seconds


def fit(folder, count, rows, model):
    policy = folder / "large.policy"
    seconds = measure(f"fit, {model}", rows, "fit", loan_problem(folder, model), linked(folder, count), "-o", policy)
    large, small = (
        json.loads(harness.leastloss("evaluate", each, folder / "fresh.parquet", "--json").stdout)["loss"]
        for each in (policy, folder / f"small {model}.policy")
    )
    harness.check(large < 1.02 * small, f"a loss of {large:.4f}, where a small sample gives {small:.4f}")
    return seconds


def main(options, folder):
    size = int(PART_ROWS * options.scale)
    aside(write_parts, folder, size)
    for work in options.work:
        model = "scorecard" if work == "decide" else work
        if not (small := folder / f"small {model}.policy").exists():  # this is the warm-up too
            harness.leastloss("fit", loan_problem(folder, model), folder / "small.parquet", "-o", small)
        if work == "decide":
            harness.leastloss("decide", small, folder / "small.parquet", "-o", folder / "out.parquet")
            few, many = (decide(folder, count, count * size) for count in (5, 50))
        else:
            few, many = (fit(folder, count, count * size, model) for count in (2, 20))
        met = harness.verdict(f"{MOST_RATIO} or less", many <= MOST_RATIO * few)
        print(f"  Ten times the rows take {many / few:.1f} times as long  {met}", flush=True)


if __name__ == "__main__":
    parser = harness.parser(__doc__)
    parser.add_argument("--work", nargs="+", choices=WORKS, default=WORKS, help="deciding, or the models to fit")
    with TemporaryDirectory() as name:
        main(harness.start(parser), Path(name))
