"""How many requests a second does `/decide` serve, beside an empty endpoint and a pandas and LightGBM pipeline?

Each is one process of Starlette on uvicorn. wrk posts German credit loans as JSON, one to a request, over 64
connections. The times are those per request. The peers have no metrics and no guards.
"""

import json
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.request import urlopen

import harness
import served
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from leastloss.server.hosting import address_of, listening_socket

SCRIPT = """
local requests, sent = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    table.insert(requests, wrk.format("POST", "/decide", {["Content-Type"] = "application/json"}, body))
  end
end
function request()
  sent = sent + 1
  return requests[sent % #requests + 1]
end
"""


async def empty(_):
    return Response(b"{}", media_type="application/json")


def pipeline():
    import lightgbm
    import pandas as pd

    rows = served.loans().to_pandas()
    is_bad = rows.pop("credit_risk") == "bad"
    types = {name: pd.CategoricalDtype(sorted(set(rows[name]))) for name in rows.select_dtypes(exclude="number")}
    booster = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(rows.astype(types), is_bad).booster_

    async def decide(request):
        (chance,) = booster.predict(pd.DataFrame([await request.json()]).astype(types), num_threads=1).tolist()
        return JSONResponse({"action": "decline" if chance > 1 / 6 else "approve", "p_bad": chance})

    return decide


def serve_peer(name):
    app = Starlette(routes=[Route("/decide", empty if name == "empty" else pipeline(), methods=["POST"])])
    config = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False, server_header=False)
    listener = listening_socket("127.0.0.1", 0)
    signal.signal(signal.SIGTERM, lambda *_: None)  # uvicorn raises it again once it has stopped
    print(f"http://{address_of(listener)}", file=sys.stderr, flush=True)
    uvicorn.Server(config).run([listener])


def seconds_per_request(port, folder, seconds):
    command = ["wrk", "-t1", "-c64", f"-d{seconds}s", "--timeout=30s", "-s", folder / "post.lua"]
    said = subprocess.check_output([*command, f"http://127.0.0.1:{port}", "--", folder / "cases"], text=True)
    harness.check("Non-2xx" not in said and "Socket errors" not in said, said)
    # A last request waits for those that wrk left behind, which would else take time from the next server.
    urlopen(f"http://127.0.0.1:{port}/decide", (folder / "cases").read_bytes().partition(b"\n")[0]).close()
    rate = float(re.search(r"Requests/sec:\s*([\d.]+)", said)[1])
    return 1 / rate if rate else seconds_per_request(port, folder, 2 * seconds)


def check_answers(port, policy, cases):
    for case, row in zip(cases, policy.decide(cases).to_dicts(), strict=True):
        with urlopen(f"http://127.0.0.1:{port}/decide", json.dumps(case).encode()) as response:
            answer = json.load(response)
        is_same = answer["action"] == row["action"] and abs(answer["p_bad"] - row["p_bad"]) < 1e-12
        harness.check(is_same, f"the server gives {answer}, and decide {row}")


def main(options):
    if not shutil.which("wrk"):
        print("  Left out, as wrk is not installed.")
        return
    rows, ports = served.loans(), {}
    cases = rows.drop("credit_risk").to_dicts()
    policies = {
        "/decide": served.fitted(rows),
        "/decide, formulas and rules": served.fitted(rows, loss=served.FORMULAS, rules=served.RULES),
    }
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        (folder / "post.lua").write_text(SCRIPT)
        (folder / "cases").write_text("\n".join(map(json.dumps, cases)))
        for index, (name, policy) in enumerate(policies.items()):
            policy.save(path := folder / f"{index}.policy")
            ports[name] = stack.enter_context(served.serving(path))[1]
            check_answers(ports[name], policy, cases[:100])
        for name, peer in {"empty endpoint": "empty", "pandas and LightGBM": "pipeline"}.items():
            ports[name] = stack.enter_context(served.running(__file__, "peer", peer))[1]
        seconds = max(round(3 * options.scale), 1)
        turns = [
            [seconds_per_request(port, folder, seconds) for port in ports.values()] for _ in range(options.repeats)
        ]
    *ours, bare, usual = (harness.Timed(name, median(each), None) for name, *each in zip(ports, *turns, strict=True))
    for each in ours:
        harness.within(each, bare, 2)
        harness.faster(each, usual, 3)


if __name__ == "__main__":
    serve_peer(sys.argv[2]) if sys.argv[1:2] == ["peer"] else main(harness.start(harness.parser(__doc__)))
