"""Errors as a code, a template and arguments."""

import ast
import json
import pickle
from pathlib import Path
from string import Formatter
from typing import get_args

import numpy as np
import pytest

import leastloss as ll
from leastloss.utils.errors import Code
from leastloss.utils.messages import Message, suggestion

CODES = {code for group in get_args(Code) for code in get_args(group)}
MECHANISM = ("errors.py", "messages.py", "complaints.py", "remedies.py", "conversion.py", "html.py", "help.py")
"""The modules that make a message from a template that is given to them."""


def written_messages():
    """The place, the template and the arguments of every error and message in the source."""
    for path in Path(ll.__file__).parent.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text("utf-8"))))
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        dicts = [node for node in nodes if isinstance(node, ast.Dict)]
        keyed = {
            key.value: value
            for each in dicts
            for key, value in zip(each.keys, each.values, strict=True)
            if isinstance(key, ast.Constant)
        }
        for node in (node for node in nodes if isinstance(node, ast.Assign)):
            if isinstance(key := getattr(node.targets[0], "slice", None), ast.Constant):
                keyed[key.value] = node.value
        filled = {call.func.value: call.keywords for call in calls if getattr(call.func, "attr", "") == "format"}
        for call in calls if path.name not in MECHANISM else ():
            place, name = f"{path.name}:{call.lineno}", getattr(call.func, "id", "")
            if name == "InputError":
                yield place, call.args[1], filled.get(call, [])
            elif name in ("Message", "tr"):
                yield place, call.args[0], unpacked(call, keyed)


def fields_of(template):
    return {name for _, name, _, _ in Formatter().parse(template.value) if name}


def unpacked(call, keyed):
    """A call's arguments. Those given by `**` are the fields that are keys of some dict in its module."""
    named = [argument for argument in call.keywords if argument.arg]
    if len(named) == len(call.keywords) or not isinstance(call.args[0], ast.Constant):
        return named
    rest = fields_of(call.args[0]) - {argument.arg for argument in named}
    return [*named, *(ast.keyword(name, keyed[name]) for name in rest if name in keyed)]


def test_every_template_is_a_literal_whose_fields_are_its_arguments():
    messages = list(written_messages())
    assert len(messages) > 200
    for place, template, arguments in messages:
        assert isinstance(template, ast.Constant), f"{place}: gettext can extract only a literal"
        fields = fields_of(template)
        is_verbatim = not arguments and "as {" in template.value  # it shows how to write a mapping
        assert is_verbatim or fields == {argument.arg for argument in arguments}, place


def test_no_argument_smuggles_in_english():
    for place, _, arguments in written_messages():
        nodes = [argument.value for argument in arguments]
        for node in nodes:
            if isinstance(node, ast.Constant | ast.JoinedStr):
                assert " " not in ast.unparse(node), f"{place}: make it a Message"
            elif isinstance(node, ast.IfExp | ast.BoolOp | ast.BinOp):
                nodes += ast.iter_child_nodes(node)


def test_every_code_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text("utf-8")
    assert [code for code in CODES if f"`{code}`" not in page] == []


def test_an_error_keeps_its_parts_through_pickling_and_can_be_translated():
    with pytest.raises(ll.InputError) as raised:
        ll.Problem("outcome", model="niave", source="내 문제.toml")
    error = pickle.loads(pickle.dumps(raised.value))
    assert error.code == "unknown_name"
    assert str(error) == error.args[0] == "내 문제.toml, model: 'niave' is not a model. Did you mean 'naive'?"
    korean = {
        error.message.template: "{place}: {value!r}은(는) {what}이(가) 아닙니다. {hint}",
        "a model": "모델",
        "Did you mean {name!r}?": "{name!r}입니까?",
    }
    assert error.message.translated(korean.get) == "내 문제.toml, model: 'niave'는 모델이 아닙니다. 'naive'입니까?"


def test_braces_in_a_users_text_stay_text():
    assert str(Message("{a} {b!r} {c}", a="{b}", b="{0.__class__}", c=suggestion("x", ["{y}"]))) == (
        "{b} '{0.__class__}' Choose from '{y}'."
    )


def test_arguments_become_plain_data():
    message = Message("{a:,} {b!r} {c:list}", a=np.int64(1200), b=(each for each in ()), c=iter(range(10)))
    assert [type(value) for value in pickle.loads(pickle.dumps(message)).arguments.values()] == [int, str, list]
    assert str(message).endswith("'7' and 2 more")


def test_a_missing_or_faulty_translation_stays_english():
    message = Message("{name!r} is {what}.", name="age", what=Message("blank"))
    assert message.translated({"blank": "빈칸"}.get) == "'age' is 빈칸."
    assert message.translated({message.template: "{이름}"}.get) == str(message)


def test_a_message_is_data_for_strict_json():
    message = Message("{a:g} {hint}", a=np.nan, hint=suggestion("laon", ["LOAN", "loan"]))
    hint = {"template": "Did you mean {name!r}?", "arguments": {"name": "LOAN"}}
    assert json.loads(json.dumps(message.to_dict(), allow_nan=False))["arguments"] == {"a": "nan", "hint": hint}


@pytest.mark.parametrize(
    "slip",
    [
        lambda policy: policy.revise("new.toml"),
        lambda policy: policy.decide("new.csv", reading={"encoding": "cp949"}),
        lambda policy: policy.evaluate("new.csv", reading="cp949"),
        lambda policy: policy.ask({"debt": "1,2"}, reading=","),
    ],
)
def test_an_argument_of_another_class_is_bad_input(loan_policy, slip):
    with pytest.raises(ll.InputError, match=r"Give an ll\.(Problem|Reading)\."):
        slip(loan_policy)
