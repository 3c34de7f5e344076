import json
import shlex

import pytest

from leastloss.report.formatting import number, percent

pytestmark = pytest.mark.slow
LANGUAGES = pytest.mark.parametrize("language", ["en", "ko"])


def box(page, *path):
    return page.locator(f"[name='{json.dumps(path, ensure_ascii=False)}']")


def slider(page, *path):
    return page.locator(f"#{box(page, *path).get_attribute('id')}-range")


def started(page, button):
    with page.expect_navigation():
        page.click(button)
    page.settle()


def by_command(page, run, bench, line):
    """Returns the JSON of one of the commands that the page shows."""
    _, command, name, *values = shlex.split(page.text_content("#commands").splitlines()[line])
    return json.loads(run(command, bench.folder / name, *values, "--json").out)


@LANGUAGES
def test_a_problem_is_typed_in_dragged_and_kept_with_the_figures_of_the_commands(visit, bench, run, language):
    page = visit("/beliefs", language)
    well, ill, wait, treat, seen = (
        ("well", "ill", "wait", "treat", "heat") if language == "en" else ("건강", "질병", "관찰", "치료", "체온")
    )
    for name, text in {"states": well, "actions": f"{wait}, {treat}", "observation": seen}.items():
        page.fill(f"#{name}", text)
    page.click("#own .primary")
    page.locator("#states[aria-invalid]").wait_for()
    page.check()
    page.fill("#states", f"{well}, {ill}")
    started(page, "#own .primary")
    before = page.inner_html("#picture")

    track = slider(page, "prior", well).bounding_box()
    page.mouse.move(track["x"] + track["width"] / 2, middle := track["y"] + track["height"] / 2)
    page.mouse.down()
    page.mouse.move(track["x"] + 0.8 * track["width"], middle, steps=6)
    page.settle()
    assert page.inner_html("#picture") != before  # while the button is still held
    page.mouse.up()
    slider(page, "likelihood", seen, ill, "mean").press("ArrowRight")
    box(page, "loss", wait, ill).fill("7")
    page.fill(f"[name='1:{seen}']", "1.2")
    page.settle()
    shown, asked = (by_command(page, run, bench, line) for line in (0, 1))
    assert 0.7 < shown["prior"][well] == float(box(page, "prior", well).input_value())
    assert shown["prior"][ill] == pytest.approx(float(box(page, "prior", ill).input_value()))
    assert (shown["likelihoods"][seen][ill]["mean"], shown["rule"]["amounts"][wait][ill]) == (2.05, 7)
    assert page.inner_text("#risk") == number(shown["bayes_risk"])
    assert page.text_content("#picture .boundary text") == number(shown["regions"][0]["to"], 4)
    assert page.inner_text("#action") == asked["action"]
    assert percent(asked["posterior"][ill]) in page.inner_text("#chances")
    assert number(shown["rules"]["maximum_likelihood"]["risk"], 4) in page.inner_text("#rules")
    assert page.inner_text("#frequencies h2") == page.say("Of {cases:,} cases", cases=1000)

    (spread := box(page, "likelihood", seen, well, "sd")).fill("wide")
    page.settle()
    bench.restart()
    page.reload()
    assert (spread.input_value(), spread.get_attribute("aria-invalid")) == ("wide", "true")
    spread.fill("1")
    page.settle()
    assert (page.inner_text("#risk"), page.locator(".error").count()) == (number(shown["bayes_risk"]), 0)
    page.check()


@LANGUAGES
def test_an_examples_plan_follows_a_cost_and_the_text_on_a_phone(visit, bench, run, language):
    page = visit("/beliefs", language, 390)
    page.check()
    started(page, "[value=wildcatter]")
    (test,) = by_command(page, run, bench, 0)["worths"]["tests"]
    assert page.inner_text("#plan .look") == page.say("Test: {test}", test=test)
    assert page.inner_text("#plan .plan-loss b") == "22.5"  # Raiffa's figure
    slider(page, "tests", test, "cost").press("End")
    page.settle()
    assert (page.locator("#plan .look").count(), page.inner_text("#plan .plan-loss b")) == (0, "20")

    page.click("#problem-file summary")
    text = page.input_value("#text")
    page.fill("#text", f"{text}[")
    page.locator("#text[aria-invalid]").wait_for()
    page.fill("#text", text.replace("-70", "-300").replace("cost = 1000", "cost = 1").replace("cost = 100", "cost = 1"))
    page.settle()
    assert page.inner_text("#plan .plan-loss b") == number(-by_command(page, run, bench, 0)["plan"]["loss"])
    assert page.locator("#controls [value='-300']").count() == 1
    page.check()
    with page.expect_download() as download:
        page.click("#download-problem")
    assert download.value.path().read_text("utf-8") == page.input_value("#text")


def test_a_belief_about_a_number_follows_its_prior_and_its_observations(visit, bench, run):
    page = visit("/beliefs")
    started(page, "[value=rate]")
    box(page, "prior", "rate", "a").fill("5")
    page.click("[data-repeat]")
    page.keyboard.type("3")
    page.settle()
    assert by_command(page, run, bench, 1)["action"] == pytest.approx((5 + 7 + 3) / (5 + 1 + 40))
    assert page.inner_text("#action").endswith(number(15 / 46))
