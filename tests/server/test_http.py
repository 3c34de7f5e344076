"""The application, on a real server on loopback, through a real client."""

import asyncio
import gzip
import io
import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import httpx
import numpy as np
import pandas as pd
import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

import leastloss as ll
from leastloss.models.registry import MODELS
from leastloss.server import hosting
from leastloss.server.app import asgi_app
from leastloss.server.bodies import NO_OPTIONS
from leastloss.server.decider import Decider
from leastloss.server.faults import RequestError
from leastloss.server.live import LivePolicy
from leastloss.server.together import Coalescer

CASE = {"loan": "007", "debt": 0.25, "purpose": "car", "income": 3000, "amount": 1200, "opened": "2024-06-01"}
ODD = [
    *({"debt": None}, {"income": None}, {"purpose": "배"}, {"purpose": " CAR"}, {"purpose": ""}, {"loan": 7}),
    *({"debt": "0.25", "amount": "1200"}, {"amount": "1,200.50"}, {"opened": "2024-06-01T09:30:00+09:00"}),
    *({"debt": 99, "amount": 1e7, "purpose": "boat"}, {"loan": None}, {"amount": 4900, "debt": -2}),
]
FORMULAS = {"approve": {"good": "0.1 * amount", "bad": "-0.6 * amount"}, "decline": 0}
RULES = {
    "trip": {"when": "purpose = 'trip'", "action": "decline"},
    "big": {"when": "amount > 4000", "forbid": ["approve"]},
}
SCAN = {"ill": {"positive": 0.9, "negative": 0.1}, "well": {"positive": 0.2, "negative": 0.8}}
STATED = {"prior": {"ill": 0.1, "well": 0.9}, "likelihood": {"scan": SCAN}}
CSV = {"content-type": "text/csv"}


def started(stack, app, seconds=30):
    listener = stack.enter_context(hosting.listening_socket("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(app, http=partial(hosting.Impatient, seconds), ws="none", log_config=None))
    client = httpx.Client(base_url=f"http://{hosting.address_of(listener)}", verify=False, trust_env=False, timeout=60)
    (thread := threading.Thread(target=server.run, args=[[listener]])).start()
    stack.callback(thread.join)
    stack.callback(setattr, server, "should_exit", True)
    return stack.enter_context(client)


@pytest.fixture
def serve(tmp_path):
    """Saves a policy as p.policy, and gives a client of its server."""
    with ExitStack() as stack:

        def serve(policy, seconds=30, **settings):
            policy.save(tmp_path / "p.policy")
            return started(stack, asgi_app(tmp_path / "p.policy", **settings), seconds)

        yield serve


@pytest.fixture(scope="module")
def client(loan_policy, tmp_path_factory):
    loan_policy.save(path := tmp_path_factory.mktemp("served") / "p.policy")
    with ExitStack() as stack:
        yield started(stack, asgi_app(path, max_bytes=100_000, max_rows=50))


@pytest.fixture(scope="module")
def stated():
    return ll.Problem(**STATED).policy()


def assert_rows(found, policy, data, **options):
    expected = [row | {"version": policy.version} for row in policy.decide(data, **options).to_dicts()]
    assert [list(row) for row in found] == [list(row) for row in expected]
    for row, other in zip(found, expected, strict=True):
        assert row == {name: pytest.approx(x, 1e-9, 1e-12) if type(x) is float else x for name, x in other.items()}


def assert_serves_as_it_decides(client, policy, cases):
    assert_rows(client.post("/decide", json=cases).json(), policy, cases)
    with ThreadPoolExecutor(8) as pool:
        answers = list(pool.map(lambda case: client.post("/decide", json=case), cases))
    for case, answer in zip(cases, answers, strict=True):
        if answer.status_code == 422:
            assert (row := policy.decide([case]).row(0, named=True))["action"] is None
            assert row["note"] in answer.json()["message"]
        else:
            assert_rows([answer.json()], policy, [case])
    assert_rows([client.post("/decide?reasons=3", json=cases[0]).json()], policy, cases[:1], reasons=3)
    schema = client.get("/openapi.json").json()["components"]["schemas"]
    assert set(answers[0].json()) - {"row"} == set(schema["Decision"]["required"])
    assert client.post("/decide", json=schema["Case"]["examples"][0]).status_code == 200
    assert set(client.post("/ask", json=cases[0]).json()) == set(schema["Answer"]["required"])
    filled = client.post("/", json={f"1:{name}": str(x) for name, x in cases[0].items() if x is not None}).json()
    assert (filled["errors"], bool(filled["parts"])) == ({}, True)


def loan_cases(make_loans):
    rows = make_loans(12, seed=3).astype({"opened": str}).drop(columns="risk")
    return [*json.loads(rows.to_json(orient="records")), *(CASE | odd for odd in ODD)]


def test_answers_equal_those_of_decide(client, loan_policy, make_loans):
    assert_serves_as_it_decides(client, loan_policy, loan_cases(make_loans))


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        *({"model": name} for name, spec in MODELS.items() if not spec.reads_scores),
        {"model": "scores", "scores": {"bad": "truth"}, "ignore": [], "columns": {}},
        {"loss": None, "gain": FORMULAS, "rules": RULES, "risk_tolerance": 5000},
        {"review": {"cost": 0.1, "capacity": 0.2}, "rules": RULES},
        {"require": {"few": {"share": "decline", "where": "amount > 1000", "at_most": 0.3}}},
        {"tests": {"check": {"reveals": ["debt"], "cost": 0.01}}, "model": "naive"},
        {
            "loss": None,
            "choose": {"limit": {"gain": {"good": "SQRT(limit)", "bad": "-limit"}, "min": 0, "max": "amount"}},
        },
        {"state": "truth", "ignore": ["risk"], "loss": None, "choose": {"reserve": {"too_low": 3, "too_high": 1}}},
    ],
    ids=lambda keys: "-".join(each if isinstance(each, str) else name for name, each in keys.items()),
)
def test_every_kind_of_policy_answers_as_it_decides(serve, keys, make_loans, loan_keys):
    policy = ll.Problem(**loan_keys | keys).fit(make_loans(300), evaluate=False)
    assert_serves_as_it_decides(serve(policy), policy, [{"truth": 0.2} | case for case in loan_cases(make_loans)])


def test_cases_that_arrive_together_are_each_decided_as_alone(loan_policy, loan_keys, make_loans):
    policy = loan_policy.revise(
        ll.Problem(**loan_keys | {"loss": None, "gain": FORMULAS, "rules": RULES, "review": {"cost": 9}})
    )
    decider = Decider(policy)
    ready = [
        (case, each) for case in loan_cases(make_loans) if (each := decider.ready(decider.values(case), NO_OPTIONS))
    ]
    assert len(ready) > 20
    for (case, _), row in zip(ready, decider.quick.decide([each for _, each in ready]), strict=True):
        assert_rows([row | {"version": policy.version}], policy, [case])


def test_one_cases_failure_does_not_reach_those_that_came_with_it():
    async def gathered():
        inverse = Coalescer(lambda numbers: calls.append(numbers) or [1 / each for each in numbers])
        return await asyncio.gather(*map(inverse, (1, 0, 4)), return_exceptions=True)

    calls = []
    first, failure, last = asyncio.run(gathered())
    assert (first, type(failure), last, calls[0]) == (1, ZeroDivisionError, 0.25, [1, 0, 4])


def test_csv_is_answered_in_csv_or_json(client, loan_policy):
    text = pd.DataFrame([CASE | {"loan": "=대출"}, CASE | {"debt": "many"}]).to_csv(index=False)
    rows = client.post("/decide", content=text, headers=CSV | {"accept": "application/json"}).json()
    assert_rows(rows, loan_policy, io.BytesIO(text.encode()))
    answer = client.post("/decide", content=text.encode("cp949"), headers={"content-type": "text/csv; charset=cp949"})
    table = pd.read_csv(io.StringIO(answer.text))
    assert (list(table), table.loan[0], table.p_bad[0]) == (list(rows[0]), "'=대출", pytest.approx(rows[0]["p_bad"]))


@pytest.mark.slow
@pytest.mark.parametrize("keys", [{"model": "naive", "id": "message_id"}, {"model": "scorecard"}])
def test_a_message_is_decided_as_it_is_by_decide(serve, keys, tmp_path):
    def message(number, words):
        body = " ".join(np.random.default_rng(number).choice(words.split(), 12))
        return f"From: a{number % 7}@example.org\nMessage-ID: <{number}@x>\nSubject: {body[:12]}\n\n{body}\n".encode()

    for first, (state, words) in enumerate({"spam": "win cash now free 당첨", "ham": "lunch now report 회의"}.items()):
        (tmp_path / state).write_bytes(
            b"".join(b"From a Mon Jan  1 00:00:00 2024\n" + message(n, words) + b"\n" for n in range(first, 120, 2))
        )
    policy = ll.Problem("state", **keys).fit({name: tmp_path / name for name in ("spam", "ham")}, evaluate=False)
    client, mail = serve(policy), {"content-type": "message/rfc822"}
    for data in (message(500, "win cash"), message(501, "zzzz qqqq"), b"Subject: lunch\n\n", b"\xff no headers"):
        assert_rows([client.post("/decide?reasons=2", content=data, headers=mail).json()], policy, data, reasons=2)
        assert client.post("/ask", content=data, headers=mail).json()["action"] == policy.ask(data).action


def test_ask_takes_what_is_known_and_says_what_it_passed_over(client, loan_policy):
    answer, expected = (
        client.post("/ask", json={"DEBT": "1.5", "purpos": "car"}).json(),
        loan_policy.ask({"DEBT": "1.5"}),
    )
    note = "The policy does not read 'purpos'. Check the spelling."
    assert answer == expected.to_dict() | {"version": loan_policy.version, "notes": [*expected.notes, note]}


def test_keys_that_are_not_read_are_passed_over(client):
    extra = {name.upper(): value for name, value in CASE.items()} | {"trace": {"a": [1]}, "risk": "bad"}
    assert client.post("/decide", json=extra).json() == client.post("/decide", json=CASE).json()
    assert client.post("/decide", json=[]).json() == []


LACKING = {name: value for name, value in CASE.items() if name != "income"}


@pytest.mark.parametrize(
    ("path", "request_", "expected"),
    [
        ("/decide", {"json": LACKING}, (422, "missing", "income", None)),
        ("/decide", {"json": [CASE, LACKING]}, (422, "missing", "income", 2)),
        ("/decide", {"content": "loan,debt\n1,2\n", "headers": CSV}, (422, "missing", "amount", None)),
        ("/decide", {"json": CASE | {"debt": "many", "purpose": "boat"}}, (422, "bad_cell", "debt", None)),
        ("/decide", {"json": CASE | {"opened": "2024-02-30"}}, (422, "bad_cell", "opened", None)),
        ("/decide", {"json": CASE | {"opened": "01/02/2024"}}, (422, "ambiguous", "opened", None)),
        ("/decide", {"json": CASE | {"debt": 10**400}}, (422, "bad_cell", "debt", None)),
        ("/decide", {"json": CASE | {"debt": [1, 2]}}, (422, "bad_cell", "debt", None)),
        ("/decide", {"json": LACKING | {"Income": 1, "INCOME": 2}}, (422, "duplicate", "income", None)),
        ("/decide", {"json": ["p.policy"]}, (422, "bad_value", None, 1)),
        ("/decide", {"json": "p.policy"}, (422, "bad_value", None, None)),
        ("/decide", {"content": b'{"debt": NaN}'}, (400, "malformed_file", None, None)),
        ("/decide", {"content": b'{"debt": "\xff"}'}, (400, "malformed_file", None, None)),
        ("/decide", {"content": b"[" * 50_000}, (400, "malformed_file", None, None)),
        ("/decide", {"json": [CASE] * 51}, (413, "over_limit", None, None)),
        ("/decide", {"content": "loan\n" + "1\n" * 51, "headers": CSV}, (413, "over_limit", None, None)),
        ("/decide", {"content": b" " * 100_001}, (413, "over_limit", None, None)),
        ("/decide", {"content": iter([b" " * 60_000] * 2)}, (413, "over_limit", None, None)),
        ("/decide", {"content": gzip.compress(b"loan\n1\n"), "headers": CSV}, (415, "unsupported", None, None)),
        ("/decide", {"headers": {"content-type": "text/csv; charset=x"}}, (415, "unsupported", "Content-Type", None)),
        ("/decide", {"headers": {"content-type": "image/png"}}, (415, "unsupported", "Content-Type", None)),
        (
            "/decide",
            {"content": "Subject: a\n\nb", "headers": {"content-type": "message/rfc822"}},
            (422, "missing", "amount", None),
        ),
        ("/decide?reasons=-1", {"json": CASE}, (422, "bad_value", "reasons", None)),
        ("/decide?reason=1", {"json": CASE}, (422, "unknown_name", "reason", None)),
        ("/decide?accept_shift=zz", {"json": CASE}, (422, "unknown_name", "accept_shift", None)),
        ("/ask", {"json": {"debt": "many"}}, (422, "bad_cell", "debt", None)),
        ("/ask", {"json": {"debt": [[1]]}}, (422, "bad_cell", "debt", None)),
        ("/ask", {"json": [CASE]}, (422, "bad_value", None, None)),
        ("/health", {}, (405, "wrong_method", None, None)),
        ("/learn", {}, (404, "not_found", None, None)),
        ("/decide", {"headers": {"host": "rebound.example"}}, (403, "wrong_host", "Host", None)),
        ("/decide", {"headers": {"origin": "http://localhost:1"}}, (403, "wrong_origin", "Origin", None)),
        ("/", {"headers": {"origin": "null"}}, (403, "wrong_origin", "Origin", None)),
    ],
    ids=lambda each: "-".join(map(str, each)) if isinstance(each, tuple) else "",
)
def test_the_callers_faults_have_a_status_a_code_and_a_field(client, path, request_, expected):
    fault = (answer := client.post(path, **request_)).json()
    assert (answer.status_code, fault["code"], fault["field"], fault["row"]) == expected


def test_a_fault_within_a_fault_names_its_field(loan_policy):
    within = ll.Message("{name!r} is not a condition.", name="DEBT")
    with pytest.raises(RequestError) as raised, Decider(loan_policy).naming_fields():
        raise ll.InputError("bad_formula", "{place}: {complaint}").format(place="when", complaint=within)
    assert raised.value.field == "debt"


def test_large_bodies_past_the_limit_in_all_are_told_to_try_again(serve, stated, monkeypatch):
    monkeypatch.setattr("leastloss.server.bodies.MOST_HELD_BYTES", 0)
    client, body = serve(stated, max_bytes=50_000), b'{"scan": "positive"}'.ljust(50_000)
    head = b"POST /decide HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: 50000\r\n\r\n"
    with ExitStack() as stack:
        address = client.base_url.host, client.base_url.port
        slow = [stack.enter_context(socket.create_connection(address, timeout=30)) for _ in range(2)]
        for each in slow:
            each.sendall(head + body[:30_000])
        assert 429 in (client.post("/decide", content=body).status_code for _ in range(99))
        assert client.post("/decide", content=body.strip()).status_code == 200
        for each in slow:
            each.sendall(body[30_000:])
            assert each.makefile("rb").read().startswith(b"HTTP/1.1 200")
    assert client.post("/decide", content=body).status_code == 200


def test_no_answer_changes_with_the_language(client, loan_policy, monkeypatch):
    odd = [CASE | {"purpose": "배", "amount": 1e9}, CASE | {"debt": "many"}, CASE | {"opened": "01/02/2024"}, LACKING]

    def answers(language):
        monkeypatch.setenv("LEASTLOSS_LANG", language)
        paths = ("/decide?reasons=2", "/decide?reason", "/ask")
        sent = [client.post(path, json=case) for path in paths for case in (*odd, odd[:2])]
        sent += [client.post("/decide", content='a\n"', headers=CSV), client.get("/none"), client.get("/openapi.json")]
        return [each.text for each in sent] + [json.dumps(loan_policy.ask(odd[0]).to_dict(), allow_nan=False)]

    assert answers("ko") == answers("en")


def test_a_fault_of_ours_is_a_500_that_tells_nothing(client, monkeypatch):
    monkeypatch.setattr("leastloss.server.together.posteriors", lambda *_: {}["secret"])
    answer = client.post("/decide", json=CASE, headers={"connection": "close"})
    assert (answer.status_code, answer.json()["code"], "secret" in answer.text) == (500, "internal", False)
    assert 'leastloss_requests_total{route="decide",status="500"} 1.0' in client.get("/metrics").text


def test_the_form_labels_every_field_and_keeps_text_as_text(client):
    page, reply = client.get("/").text, client.post("/", json={"1:debt": '"><script>', "blank:income": "on"}).json()
    assert re.findall(r'<label for="([\w-]+)"', page) == re.findall(r' id="([\w-]+)" name=', page) != []
    assert (list(reply["errors"]), "<script>" in str(reply["parts"])) == (["1:debt"], False)


def test_a_token_guards_all_but_health(serve, stated):
    client = serve(stated, token="s3cret", hosts="risk.example")
    for path in ("/", "/metrics", "/openapi.json", "/decide"):
        assert client.get(path).status_code == client.get(path, auth=("", "s3cre")).status_code == 401
    headers = {"authorization": "Bearer s3cret", "host": "inner.example", "origin": "https://risk.example"}
    assert client.post("/decide", json={"scan": "positive"}, headers=headers).json()["p_ill"] == pytest.approx(1 / 3)
    assert client.get("/", auth=("anyone", "s3cret")).status_code == client.get("/health").status_code == 200
    with pytest.raises(ll.InputError, match="token"):
        serve(stated, token=" ")


def test_the_log_has_what_was_read_and_decided(serve, loan_policy, tmp_path):
    client = serve(loan_policy, log=tmp_path / "log")
    action = client.post("/decide", json=CASE | {"debt": "0.25", "secret": "x"}).json()["action"]
    client.post("/decide", json=[CASE | {"debt": "many"}, CASE])
    (tmp_path / "log").rename(tmp_path / "older")
    text = "loan;debt;purpose;income;amount;opened\n007;0,25;car;3000;1.200;1/6/2024\n"
    client.post("/decide?dates=dmy&decimal=,", content=text, headers=CSV)
    lines = [json.loads(line) for name in ("older", "log") for line in (tmp_path / name).read_text().splitlines()]
    assert all(pd.Timestamp(line.pop("decided_at")).tzname() == "UTC" for line in lines)
    assert lines == [CASE | {"decided_action": action, "policy_version": loan_policy.version}] * 3
    assert f'leastloss_decisions_total{{action="{action}"}} 3.0' in client.get("/metrics").text
    assert [each.rows for each in loan_policy.monitor(tmp_path / "older", by="decided_at").periods] == [2]
    (tmp_path / "log").unlink()
    (tmp_path / "log").mkdir()
    assert client.post("/decide", json=CASE).status_code == 503


def test_a_replaced_file_is_taken_up_and_a_bad_one_is_not(stated, tmp_path, monkeypatch):
    monkeypatch.setenv("LEASTLOSS_LANG", "ko")  # the fault is for the log, which stays English
    stated.save(path := tmp_path / "p.policy")
    live, other = LivePolicy(path), ll.Problem(**STATED | {"prior": {"ill": 0.5, "well": 0.5}}).policy()
    capped = ll.Problem(**STATED, require={"beds": {"total": "ill", "at_most": 5}}).policy()
    assert not live.refresh()
    for spoil, words in (
        (lambda: path.write_bytes(b"PK"), "damaged"),
        (path.unlink, "cannot be read"),
        (lambda: capped.save(path), "beds"),
    ):
        spoil()
        assert (live.refresh(), live.current.version, words in live.fault) == (False, stated.version, True)
    monkeypatch.setenv("LEASTLOSS_LANG", "en")
    with pytest.raises(ll.InputError, match=r"beds.* is a total"):
        asgi_app(path)
    other.save(path)
    assert (live.refresh(), live.current.version, live.fault) == (True, other.version, None)


def test_the_application_can_be_mounted_and_still_follows_its_file(stated, tmp_path):
    stated.save(path := tmp_path / "p.policy")
    other = ll.Problem(**STATED | {"prior": {"ill": 0.5, "well": 0.5}}).policy()
    with ExitStack() as stack:
        client = started(stack, Starlette(routes=[Mount("/triage", asgi_app(path, token="t"))]))
        assert client.get("/triage/openapi.json", auth=("", "t")).json()["servers"] == [{"url": "/triage"}]
        other.save(path)
        versions = (threading.Event().wait(0.05) or client.get("/triage/health").json()["version"] for _ in range(600))
        assert other.version in versions


def test_slow_clients_and_endless_headers_are_cut_off(serve, stated):
    url, start = serve(stated, seconds=0.2).base_url, b"POST /decide HTTP/1.1\r\nHost: localhost\r\n"
    for sent in (b"", start, start + b"Content-Length: 9\r\n\r\n{", start + b"X: " + b"x" * 70_000):
        with socket.create_connection((url.host, url.port), timeout=30) as connection:
            connection.sendall(sent)
            try:
                reply = connection.makefile("rb").read()
            except ConnectionResetError:
                reply = b""
        assert reply.startswith(b"HTTP/1.1 400") if len(sent) > 1000 else not reply
