"""The plan as `--plot` and the report draw it."""

from itertools import combinations
from pathlib import Path

import pytest
from matplotlib.figure import Figure

import leastloss as ll
from leastloss.report.figures.plan import PlanDrawing
from leastloss.report.figures.regions import style
from leastloss.theory.plans.tree import Plan, PlanNode

EXAMPLES = Path(__file__).parents[2] / "examples"
NAMES = ["즉시 관상동맥 조영술을 시행하고 중환자실에 입원시킨다", "W" * 500, "$x^$ <b>\x1b", "a_long_name_" * 5, "a"]


def test_words_neither_overlap_nor_leave_the_picture():
    leaves = tuple(PlanNode(when, 0.1, action=name) for when, name in zip(NAMES, NAMES[::-1], strict=True))
    tests = tuple(PlanNode(name, 0.3, name, branches=leaves[: 1 + at]) for at, name in enumerate(NAMES[:3]))
    with style():
        tree = PlanDrawing(Plan(1.0, PlanNode(None, 1.0, branches=(*tests, leaves[0])), False), gains=False)
        figure = Figure((tree.width / 72, tree.height / 72), dpi=130)
        tree.draw(axes := figure.add_axes((0, 0, 1, 1)), tree.width, None)
        boxes = [text.get_window_extent().padded(-1) for text in axes.texts]
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))


@pytest.mark.parametrize(("options", "has_plan"), [({}, True), ({"by": "marker"}, False), ({"cut": 1}, False)])
def test_panels(tmp_path, options, has_plan):
    keys = ll.Problem.load(EXAMPLES / "costly_miss.toml").to_keys()
    policy = ll.Problem(**keys | {"tests": {"assay": {"reveals": "marker", "cost": 0.05, "once": True}}}).policy()
    ll.plot(policy, tmp_path / "p.svg", **options)
    drawn = (tmp_path / "p.svg").read_text("utf-8")
    assert "Decision regions" in drawn and "area 0.92135" in drawn and ("test assay" in drawn) == has_plan


def test_the_report_has_the_plan_with_names_as_text(tmp_path):
    keys = ll.Problem.load(EXAMPLES / "wildcatter_core.toml").to_keys()
    keys["tests"]["<i>핵</i>"] = keys["tests"].pop("core")
    ll.write_report(ll.Problem(**keys).policy(), tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "<span>seismic = open:</span> <b>test &lt;i&gt;핵&lt;/i&gt;</b> <small>35.0% of cases" in page
    assert "the gain is <b>30.9</b> per case" in page
