"""Photograph the workbench in each language, for the README. It needs Chromium on PATH."""

import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import Page, sync_playwright

PICTURES = Path(__file__).parents[1] / "docs" / "pictures"
NAMES = {"en": "workbench.png", "ko": "workbench.ko.png"}
FONTS = Path(__file__).parents[1] / "src" / "leastloss" / "data"
# The font that ships for the plots has Korean, and makes the pictures alike on any machine.
FONT_SETTINGS = f"""<fontconfig><dir>{FONTS}</dir><cachedir prefix="xdg">fontconfig</cachedir></fontconfig>"""
KOREAN_STATES = {",good\n": ",정상\n", ",bad\n": ",연체\n"}
KOREAN_PROBLEM = """\
state = "credit_risk"
ignore = ["personal_status_sex", "foreign_worker"]

[loss]
"승인" = { "정상" = 0, "연체" = 5 }
"거절" = { "정상" = 1, "연체" = 0 }
"""


def settle(page: Page) -> None:
    page.locator("body:not([data-busy])").wait_for()


def photograph(page: Page, address: str, folder: Path, language: str) -> None:
    """Fit the demo, make a bad loan cheaper, and save the top of the page."""
    page.goto(f"{address}&lang={language}")
    page.click("nav a[href='/table']")
    page.click("#demo")
    page.wait_for_selector("#fit")
    if language == "ko":
        loans = (folder / "loans.csv").read_text("utf-8")
        for english, korean in KOREAN_STATES.items():
            loans = loans.replace(english, korean)
        (folder / "loans.csv").write_text(loans, "utf-8")
        (folder / "credit.toml").write_text(KOREAN_PROBLEM, "utf-8")
        page.reload()
    page.click("#fit")
    settle(page)
    page.fill("[name='cell.0.1']", "3")
    settle(page)
    height = page.evaluate("document.getElementById('rule').parentElement.getBoundingClientRect().bottom") + 16
    shot = page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": 1200, "height": height})
    Image.open(io.BytesIO(shot)).convert("RGB").quantize(128).save(PICTURES / NAMES[language], optimize=True)


if __name__ == "__main__":
    for language in sys.argv[1:] or NAMES:
        with TemporaryDirectory() as folder, sync_playwright() as playwright:
            command = [sys.executable, "-u", "-m", "leastloss", "web", folder, "--port", "0", "--no-browser"]
            with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as server:
                try:
                    address = next(found[0] for line in server.stdout if (found := re.search(r"http://\S+", line)))
                    (settings := Path(folder, ".fonts.conf")).write_text(FONT_SETTINGS)
                    environment = os.environ | {"FONTCONFIG_FILE": str(settings)}
                    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), env=environment)
                    page = browser.new_page(viewport={"width": 1200, "height": 1000}, device_scale_factor=1.5)
                    page.set_default_timeout(300_000)
                    photograph(page, address, Path(folder), language)
                finally:
                    server.terminate()
