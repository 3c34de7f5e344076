"""Does a slider keep up with the hand? The time in Chromium from a move to the new picture, for each kind of example.

A slider is moved at every frame for two seconds. A move's lag ends with the first frame after a picture that includes
it has been put on the page. The target is a median of 100 ms, below which a response is felt to be immediate.
"""

import shutil
import sys
import tempfile
import threading
import time
from statistics import median, quantiles

import uvicorn
from playwright.sync_api import sync_playwright

from leastloss.server.hosting import listening_socket
from leastloss.web.app import workbench
from leastloss.web.folder import Folder

TARGET = 100
KINDS = {
    "costly_miss": "two normal curves",
    "advertising_words": "counts",
    "heavy_tails": "another family",
    "screening": "results",
    "credit_grades": "three states",
    "two_features": "a straight boundary",
    "curved_boundary": "a curved boundary",
    "wildcatter": "a plan",
    "sequential_test": "a sequential plan",
    "two_urns": "a long search for a plan",
    "rate": "a belief about a number",
    "newsvendor": "a number to choose",
    "minimax": "minimax",
    "neyman_pearson": "a requirement",
}
DRAG = """async () => {
  const slider = document.querySelector("[type=range]"), frame = () => new Promise(requestAnimationFrame);
  const lags = [], plans = [], first = Number(slider.value);
  let moved = [], sent = [], asked = performance.now(), pictures = 0;
  document.addEventListener("formdata", () => sent.push(...moved.splice(0)));
  document.addEventListener("replied", async ({ detail }) => {
    if (Object.keys(detail.errors).length) lags.push(NaN);
    if (detail.parts.plan) plans.push(-asked + (asked = performance.now()));
    if (detail.parts.picture) pictures++;
    const shown = detail.parts.picture ? sent.splice(0) : [];
    await frame();
    lags.push(...shown.map((time) => performance.now() - time));
  });
  for (let step = 1, start = performance.now(); performance.now() - start < 2000; step++) {
    slider.value = first - Math.abs((step + 20) % 40 - 20);
    moved.push(performance.now());
    slider.dispatchEvent(new Event("input", { bubbles: true }));
    await frame();
  }
  while (document.body.hasAttribute("data-busy")) await frame();
  return [lags, plans, pictures];
}"""


def measure(page, address: str, name: str) -> bool:
    page.goto(f"{address}/beliefs?token=benchmark")
    with page.expect_navigation():
        page.click(f"[value={name}]")
    page.locator("body:not([data-busy])").wait_for()
    start = time.process_time()
    lags, plans, pictures = page.evaluate(DRAG)
    work = 1000 * (time.process_time() - start) / pictures
    assert all(lag > 0 for lag in lags), "A move gave an error."
    plan = f"; a new plan every {median(plans):.0f} ms" if plans else ""
    verdict = "met" if median(lags) <= TARGET else "MISSED"
    print(f"{KINDS[name]:<26}{median(lags):5.0f} ms; 90% within {quantiles(lags, n=10)[-1]:4.0f} ms; {verdict}")
    print(f"{'':<26}{work:5.0f} ms of the server's processor for each picture{plan}")
    return median(lags) <= TARGET


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, listening_socket("127.0.0.1", 0) as listener:
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        server = uvicorn.Server(uvicorn.Config(workbench(Folder(folder), "benchmark"), log_config=None, ws="none"))
        threading.Thread(target=server.run, args=[[listener]], daemon=True).start()
        with sync_playwright() as playwright:
            program = shutil.which("chromium") or shutil.which("chromium-browser")
            browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            page.set_default_timeout(120_000)
            are_met = [measure(page, address, name) for name in sys.argv[1:] or KINDS]
    sys.exit(not all(are_met))
