"""Problem files as text: the commented one that `init` drafts for a table, and that of a whole problem."""

import re
from collections.abc import Mapping
from itertools import count
from typing import Any

from leastloss.problem.spec import ProblemSpec
from leastloss.report.formatting import paragraph, plain, sections
from leastloss.training.draft import DataProfile
from leastloss.utils import Floats, find, named_language, speaking, tr

_NAMED_SECTIONS = ("choose", "likelihood", "prior", "require", "rules", "tests")
"""The keys under which each name has a section of its own, such as [rules.NAME]."""


def problem_file_text(profile: DataProfile) -> str:
    """Return the text of `init`: a commented problem file for the profiled table.

    No file changes with the locale, so the comments are English unless a language was chosen outright.
    """
    with speaking(named_language()):
        if profile.values is not None:
            return sections(_top_level_keys(profile), _choice(profile, profile.values), _columns(profile))
        return sections(_top_level_keys(profile), _losses(profile), _prior(profile), _review(), _columns(profile))


def _comment(text: str) -> list[str]:
    return paragraph(text, "# ")


def _top_level_keys(profile: DataProfile) -> list[str]:
    baseline = "CASE WHEN column > 24 THEN 'one action' ELSE 'another' END" if profile.rates else "1.1 * column"
    doubt = tr("Its values are taken for classes. If they are amounts, run init with --number.")
    return [
        *_comment(tr("A problem file for {source} ({rows:# row}).", source=profile.source, rows=profile.rows)),
        f"state = {_string(profile.state)}   # " + tr("the column that holds the truth"),
        *_comment(doubt * profile.may_be_number),
        ('# id = "column"   # ' if profile.id is None else f"id = {_string(profile.id)}   # ")
        + tr("copied to the decisions, and never evidence"),
        '# ignore = ["column"]   # ' + tr("not known when deciding, or not to be used"),
        '# weight = "column"   # ' + tr("how many rows each row stands for"),
        '# group = "column"   # ' + tr("the customer or patient of each row, in place of what fit finds"),
        '# time = "column"   # ' + tr("only the latest rows are held out, in tuning too"),
        f'# baseline = "{baseline}"   # ' + tr("today's rule"),
    ]


def _choice(profile: DataProfile, values: Floats) -> list[str]:
    """Return the section that chooses a number, with bounds that suit the state's `values`: (n_rows,)."""
    name = next(
        each
        for each in (f"amount{'_' * n}" for n in count())
        if not find(each, [profile.state, *profile.kinds, *profile.left_out])
    )
    state = '"' + profile.state.replace('"', '""') + '"'
    state = profile.state if re.fullmatch(r"[A-Za-z_]\w*", profile.state) else state
    formula = _string(f"5 * LEAST({name}, {state}) - 2 * {name}")
    extent = tr(
        "The state is a number, from {low} to {high}. If it is a code for a class, run init with --classes.",
        low=plain(values.min()),
        high=plain(values.max()),
    )
    how = tr("Rename the number that you choose, and put in your own costs: numbers, or formulas over the row.")
    return [
        *_comment(extent),
        *_comment(how),
        f"[choose.{name}]",
        "too_low = 1   # " + tr("the cost of each unit by which it falls short of the state"),
        "too_high = 1   # " + tr("and of each unit by which it exceeds it"),
        f"# gain = {formula}   # " + tr("in place of those two: any formula, as a gain or a loss"),
        "# " * bool(values.min() < 0) + "min = 0",
        '# max = "column"',
        "# step = 1   # " + tr("to choose only multiples of this"),
    ]


def _losses(profile: DataProfile) -> list[str]:
    how = tr(
        "One line per action, with what it costs in each state. Rename the actions and put in your own costs: numbers, "
        'or formulas such as "0.6 * amount". Write [gain] if they are gains.'
    )
    return [
        *_comment(how),
        "[loss]",
        *(
            f"{_key(action)} = {{ " + ", ".join(f"{_key(s)} = {int(s != action)}" for s in profile.rates) + " }"
            for action in profile.rates
        ),
        "# reject = 0.2   # " + tr("an action that costs the same in every state"),
    ]


def _prior(profile: DataProfile) -> list[str]:
    return [
        *_comment(tr("These are the data's own rates. If the real ones differ, remove the marks and state them.")),
        "# [prior]",
        *(f"# {_key(state)} = {rate:.6g}" for state, rate in profile.rates.items()),
    ]


def _review() -> list[str]:
    return [
        *_comment(tr("To send doubtful cases to a person, remove the marks and say what that costs.")),
        "# [review]",
        "# cost = 0.1",
        "# accuracy = 0.9   # " + tr("how often they name the true state"),
        "# capacity = 0.1   # " + tr("the share of cases that they can take"),
    ]


def _columns(profile: DataProfile) -> list[str]:
    how = tr("How the columns are read. To change one, say a code that looks like a number, remove its mark.")
    left_out = (tr("Left out: {name} {reason}.", name=_key(name), reason=why) for name, why in profile.left_out.items())
    return [
        *_comment(how),
        "[columns]",
        *(f'# {_key(name)} = "{kind}"' for name, kind in profile.kinds.items()),
        *(line for each in left_out for line in _comment(each)),
    ]


def whole_problem_text(problem: ProblemSpec) -> str:
    """Return a problem file that gives this problem again. An outside classifier is written as its description."""
    defaults = ProblemSpec("state").to_keys() | {"state": None}
    keys = {name: value for name, value in problem.to_keys().items() if value != defaults.get(name)}
    order = ("state", "loss", "gain", "choose", *keys)
    return sections(*_section((), {name: keys[name] for name in order if name in keys}))


def _section(path: tuple[str, ...], keys: Mapping[Any, Any]) -> list[list[str]]:
    """Return the lines of a section and then of each section within it, laid out as the manual writes them."""
    has_sections = not path or path in [(name,) for name in _NAMED_SECTIONS]
    inner = {name: value for name, value in keys.items() if has_sections and isinstance(value, Mapping)}
    lines = [_pair(name, value) for name, value in keys.items() if name not in inner and value is not None]
    heading = [f"[{'.'.join(map(_key, path))}]"] * bool(path and (lines or not inner))
    return [heading + lines, *(each for name, value in inner.items() for each in _section((*path, str(name)), value))]


def _pair(name: object, value: object) -> str:
    return f"{_key(str(name))} = {_value(value)}"


def _value(value: object) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(_pair(*each) for each in value.items() if each[1] is not None) + " }"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, int | float):
        return str(value).lower().removesuffix(".0")
    return _string(str(value))


def _key(name: str) -> str:
    """Return a name as a TOML key, in quotes if it needs them."""
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _string(name)


def _string(text: str) -> str:
    """Return a text as a TOML string, with what cannot be printed escaped."""
    escaped = (f"\\U{ord(c):08X}" if not c.isprintable() else "\\" + c if c in '"\\' else c for c in text)
    return '"' + "".join(escaped) + '"'
