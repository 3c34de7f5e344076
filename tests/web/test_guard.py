"""The token, the host and the origin, as a plain client meets them."""

import httpx
import pytest


@pytest.fixture
def stranger(bench):
    with httpx.Client(base_url=bench.url, trust_env=False, timeout=300) as opened:
        yield opened


def test_the_token_in_the_address_becomes_a_cookie(bench, stranger):
    for query in ({}, {"token": "wrong"}, {"token": "틀림"}):
        refused = stranger.get("/", params=query)
        assert refused.status_code == 403 and str(bench.folder) not in refused.text
    assert stranger.post("/", params={"token": bench.token}).status_code == 403
    let_in = stranger.get("/", params={"token": bench.token})
    assert (let_in.status_code, let_in.headers["location"]) == (303, "/")
    assert "HttpOnly" in let_in.headers["set-cookie"] and "SameSite=lax" in let_in.headers["set-cookie"]
    home = stranger.get("/")
    assert home.status_code == 200 and "script-src 'self';" in home.headers["content-security-policy"]


def test_the_token_for_opening_the_browser_works_once(stranger):
    assert stranger.get("/?token=once", follow_redirects=True).status_code == 200
    stranger.cookies.clear()
    assert stranger.get("/?token=once").status_code == 403


def test_another_host_or_origin_is_refused_even_with_the_token(bench, client):
    for headers in (
        {"host": f"example.test:{bench.port}"},
        {"host": "localhost.example.test"},
        {"origin": "http://example.test"},
        {"origin": f"http://127.0.0.1:{bench.port + 1}"},
        {"origin": "null"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "image"},
    ):
        assert client.get("/", headers=headers).status_code == 403, headers
    for headers in ({"host": f"localhost:{bench.port}"}, {"origin": bench.url}):
        assert client.get("/", headers=headers).status_code == 200, headers


def test_the_language_is_remembered_and_leads_nowhere_else(bench, client):
    assert '<html lang="ko">' in client.get("/?lang=ko", follow_redirects=True).text
    assert '<html lang="ko">' in client.get("/no-such-page").text
    assert client.get(f"{bench.url}//example.test/?lang=en").headers["location"] == "/example.test/"
    assert '<html lang="en">' in client.get("/").text
