import os
import shutil
import socket
import threading
from contextlib import contextmanager

import httpx
import pytest
import uvicorn

from leastloss.utils.language import catalogue
from leastloss.utils.messages import Message
from leastloss.web.app import workbench
from leastloss.web.folder import Folder

TOKEN = "a-token-for-tests"


class Bench:
    """A workbench on a free port of loopback, in a thread of this process."""

    token = TOKEN

    def __init__(self, folder):
        self.folder, self.port = folder, 0
        self.start()

    def start(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port, self.app = listener.getsockname()[1], workbench(Folder(self.folder), TOKEN, ["once"])
        self.url = f"http://127.0.0.1:{self.port}"
        self._server = uvicorn.Server(uvicorn.Config(self.app, log_config=None, ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=[[listener]])
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    def restart(self):
        self.stop()
        self.start()


@pytest.fixture
def bench(tmp_path):
    """A running workbench whose `folder` is empty."""
    running = Bench(tmp_path / "bench")
    yield running
    running.stop()


@pytest.fixture
def client(bench):
    """A plain client that has the token's cookie."""
    with httpx.Client(base_url=bench.url, trust_env=False, timeout=300) as opened:
        opened.get("/", params={"token": TOKEN})
        yield opened


@contextmanager
def chromium():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("No chromium on PATH to open the pages in.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, bench):
    """Opens a page of the workbench. The test fails on any script error, breach of the CSP or request to elsewhere.

    The page gains `say(template, ...)`, a text in its language; `settle()`, which waits until no request is under way;
    and `check()`, which asserts that every control has a name, that nothing is wider than the window, and that all text
    has the contrast of WCAG AA. `drop(path)` drags a file from outside the browser on to it.
    """
    faults, contexts = [], []

    def visit(path="/", language="en", width=1280):
        contexts.append(context := browser.new_context(viewport={"width": width, "height": 900}))
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda each: each.url.startswith((bench.url, "data:")) or faults.append(each.url))
        page.say = lambda template, **fields: Message(template, **fields).translated(catalogue(language).get)
        page.settle = lambda: page.locator("body:not([data-busy])").wait_for()
        page.check = lambda: check(page)
        page.drop = lambda path: drop(page, path)
        page.goto(f"{bench.url}{path}?token={TOKEN}&lang={language}")
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def drop(page, path):
    session, data = page.context.new_cdp_session(page), {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 100, "y": 300, "data": data})


FAINT_TEXT = """() => {
    const channels = colour => colour.match(/[\\d.]+/g).map(Number)
        .map((c, at) => at < 3 && colour[0] == "r" ? c / 255 : c);
    const light = colour => channels(colour).slice(0, 3)
        .map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4)
        .reduce((sum, c, at) => sum + c * [0.2126, 0.7152, 0.0722][at], 0.05);
    const ground = each => !each ? "rgb(255, 255, 255)"
        : (channels(getComputedStyle(each).backgroundColor)[3] ?? 1) > 0.9 ? getComputedStyle(each).backgroundColor
        : ground(each.parentElement);
    const inks = each => [
        [...each.childNodes].some(node => node.nodeType == 3 && node.data.trim())
            && getComputedStyle(each)[each instanceof SVGElement ? "fill" : "color"],
        each.placeholder && getComputedStyle(each, "::placeholder").color].filter(Boolean);
    return [...document.body.querySelectorAll(":not(:disabled)")].filter(each => each.checkVisibility())
        .filter(each => inks(each).some(ink => Math.abs(Math.log(light(ink) / light(ground(each)))) < Math.log(4.5)))
        .map(each => each.outerHTML);
}"""


def check(page):
    assert page.evaluate(FAINT_TEXT) == []
    unnamed = """() => [...document.querySelectorAll("input:not([type=hidden]), select, textarea, button, a, iframe")]
        .filter(each => !(each.labels?.[0]?.textContent.trim() || each.ariaLabel || each.title
            || each.getAttribute("aria-labelledby") || each.matches("a, button") && each.textContent.trim()))
        .map(each => each.outerHTML)"""
    assert page.evaluate(unnamed) == []
    assert page.evaluate("() => document.documentElement.scrollWidth <= innerWidth")
