"""Does the server stay right while its policy is replaced under load?

64 clients post to two workers for a minute. The file is replaced twenty times, by two policies in turn that differ in
model and in losses, and is damaged between some of those. One request in ten is bad, and one in twenty is a batch.
Every answer must be wholly that of the version which it names, and the log and the metrics must have every case.
"""

import json
import re
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import served

CLIENTS, CASES, SECONDS, REPLACEMENTS = 64, 50, 60, 20
MOST_GROWTH = 0.1


def exchange(connection, method, path, body=None):
    connection.request(method, path, body)
    response = connection.getresponse()
    return response.status, response.read()


def is_right(row, index, expected):
    right = expected[row["version"]][index]
    return row["action"] == right["action"] and all(abs(row[n] - right[n]) < 1e-9 for n in ("p_bad", "expected_loss"))


def client(number, port, cases, expected, stop):
    """Returns the count of this client's requests by status, and of its decided cases by version."""
    connection, counts = HTTPConnection("127.0.0.1", port, timeout=120), Counter()
    bad = ["{", "[1]", "{}", json.dumps(cases[0] | {"age": "old"}), json.dumps(cases[0] | {"age": [1]})]
    for turn in count(number):
        if stop.is_set():
            return counts
        is_bad, indices = turn % 10 == 0, [(turn + k) % CASES for k in range(3 if turn % 20 == 1 else 1)]
        given = [cases[index] for index in indices] if len(indices) > 1 else cases[indices[0]]
        status, body = exchange(
            connection, "POST", "/decide", bad[turn // 10 % len(bad)] if is_bad else json.dumps(given)
        )
        counts[status] += 1
        harness.check(status in ((400, 422) if is_bad else (200,)), f"status {status}: {body}")
        if not is_bad:
            rows = json.loads(body) if len(indices) > 1 else [json.loads(body)]
            is_whole = len({row["version"] for row in rows}) == 1
            harness.check(is_whole and all(is_right(*each, expected) for each in zip(rows, indices, strict=True)), body)
            counts[rows[0]["version"]] += len(rows)
    return None


def megabytes(process):
    """Returns the resident memory of a process's children, on Linux."""
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    return sum(int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) for pid in children) / 1000


def replace_in_turn(path, policies, process, port, options):
    """Replaces the file again and again, and returns the memory after each time."""
    replacements, memory = max(round(REPLACEMENTS * options.scale), 2), []
    pause, connection = SECONDS * options.scale / replacements, HTTPConnection("127.0.0.1", port, timeout=120)
    for turn in range(1, replacements + 1):
        deadline, policy = time.monotonic() + pause, policies[turn % 2]
        if turn % 4 == 1:
            path.write_bytes(path.read_bytes()[:999])
            wait_for(connection, "stale", True)
        policy.save(path)
        wait_for(connection, "version", policy.version)
        time.sleep(max(deadline - time.monotonic(), 0.3))
        memory.append(megabytes(process))
    return memory


def wait_for(connection, field, value):
    deadline = time.monotonic() + 120
    while json.loads(exchange(connection, "GET", "/health")[1])[field] != value:
        harness.check(time.monotonic() < deadline, f"{field} never became {value}")
        time.sleep(0.05)


def check_records(counts, versions, log, metrics):
    logged = Counter(json.loads(line)["policy_version"] for line in log.open(encoding="utf-8"))
    harness.check(
        logged == {each: counts[each] for each in versions}, f"the log has {logged}, and the clients {counts}"
    )
    statuses = re.findall(r'requests_total\{route="decide",status="(\d+)"\} (\S+)', metrics)
    decided = sum(map(float, re.findall(r"decisions_total\{.*\} (\S+)", metrics)))
    is_same = {int(status): float(n) for status, n in statuses} == {
        k: n for k, n in counts.items() if k not in versions
    }
    harness.check(is_same and decided == logged.total(), f"the metrics have {statuses}, and the clients {counts}")


def main(options):
    rows, stop = served.loans(), threading.Event()
    cases = rows.drop("credit_risk").head(CASES).to_dicts()
    policies = [served.fitted(rows), served.fitted(rows, model="naive", loss=served.FORMULAS, rules=served.RULES)]
    expected = {policy.version: policy.decide(cases).to_dicts() for policy in policies}
    with TemporaryDirectory() as scratch:
        path, log = Path(scratch, "live.policy"), Path(scratch, "log.jsonl")
        policies[0].save(path)
        with served.serving(path, "--workers", 2, "--log", log) as (process, port), ThreadPoolExecutor(CLIENTS) as pool:
            clients = [pool.submit(client, number, port, cases, expected, stop) for number in range(CLIENTS)]
            try:
                memory = replace_in_turn(path, policies, process, port, options)
            finally:
                stop.set()
            counts = sum((each.result() for each in clients), Counter())
            metrics = exchange(HTTPConnection("127.0.0.1", port), "GET", "/metrics")[1].decode()
        check_records(counts, expected, log, metrics)
    print(f"  {len(memory)} replacements, {counts[200]:,} good requests and {counts[400] + counts[422]:,} bad ones:")
    print("  no 5xx, none dropped, no mixture of two policies, and every case in the log and in the metrics")
    early, last = memory[len(memory) // 4], memory[-1]
    verdict = harness.verdict(f"at most {MOST_GROWTH:.0%} more", last <= (1 + MOST_GROWTH) * early)
    print(f"  the workers' memory: {early:.0f} MB after a quarter of the time, and {last:.0f} MB at the end  {verdict}")


if __name__ == "__main__":
    main(harness.start(harness.parser(__doc__)))
