"""A policy's own OpenAPI schema: the fields that it reads, and the columns that it answers with."""

from dataclasses import fields
from typing import Any

from leastloss.api import Policy
from leastloss.explain.answer import Answer
from leastloss.explain.quantity.answer import NumberAnswer
from leastloss.explain.reasons import MOST_REASONS
from leastloss.policy.quantity.decide import ESTIMATES
from leastloss.problem.sections import STOP
from leastloss.server.bodies import CSV, MAIL
from leastloss.server.decider import MOST_REPEATS
from leastloss.server.faults import JSON
from leastloss.server.inputs import Input, example_case, inputs_of
from leastloss.server.settings import VERSION, Settings
from leastloss.tables import LARGEST_NUMBER
from leastloss.tables.conventions import DATE_ORDERS, DECIMAL_MARKS
from leastloss.utils import key

Schema = dict[str, Any]
_MOST_EXAMPLES = 50
_TEXT: Schema = {"type": "string"}
_NUMBER, _NOTE = {"type": ["number", "null"]}, {"type": ["string", "null"]}
_READING = {"decimal": _TEXT | {"enum": DECIMAL_MARKS}, "dates": _TEXT | {"enum": DATE_ORDERS}}
_OPTIONS = _READING | {
    "reasons": {"type": "integer", "minimum": 0, "maximum": MOST_REASONS},
    "intervals": {"type": "boolean"},
    "accept_shift": {"type": "array", "items": _TEXT},
}


def openapi(policy: Policy, settings: Settings, root: str) -> Schema:
    """Return the OpenAPI 3.1 document of a server whose routes are under the path `root`."""
    cases, decisions = ({"type": "array", "items": _named(name)} for name in ("Case", "Decision"))
    given = {JSON: {"oneOf": [_named("Case"), cases | {"maxItems": settings.max_rows}]}, CSV: _TEXT, MAIL: _TEXT}
    decided = {JSON: {"oneOf": [_named("Decision"), decisions]}, CSV: _TEXT}
    asked = {JSON: _named("Observations"), MAIL: _TEXT}
    health = _object({"status": _TEXT, VERSION: _TEXT, "stale": {"type": "boolean"}})
    paths = {
        "/decide": {"post": _operation("decide", "Decide one case, or a batch.", decided, given, _OPTIONS)},
        "/ask": {"post": _operation("ask", "Work through one case.", {JSON: _named("Answer")}, asked, _READING)},
        "/health": {"get": _operation("health", "The policy in service.", {JSON: health}) | {"security": []}},
        "/metrics": {"get": _operation("metrics", "Prometheus metrics.", {"text/plain": _TEXT})},
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "leastloss", "version": policy.version},
        "servers": [{"url": root or "/"}],
        "security": [{"token": []}] if settings.token else [],
        "paths": paths,
        "components": {"schemas": _schemas(policy), "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _schemas(policy: Policy) -> dict[str, Schema]:
    inputs = {each.column.name: each for each in inputs_of(policy).values()}
    values = {name: _value(each) for name, each in inputs.items()}
    repeated = {
        name: {"anyOf": [each, {"type": "array", "items": each, "maxItems": MOST_REPEATS}]}
        for name, each in values.items()
    }
    answer = {each.name: Schema() for each in fields(NumberAnswer if policy.problem.has_numbers else Answer)}
    decision = _decision(policy)
    return {
        "Case": _object(values, [name for name, each in inputs.items() if each.is_required])
        | {"description": "A null is a blank. Other keys are passed over.", "examples": [example_case(policy)]},
        "Observations": _object(repeated, [])
        | {"description": "A key that is left out is unknown. A list is repeats."},
        "Decision": _object(decision) | {"patternProperties": {"^reason_[0-9]+$": _NOTE, "^p_.*_(low|high)$": _NUMBER}},
        "Answer": _object(answer | {"action": decision["action"], VERSION: _TEXT}),
        "Error": _object({"code": _TEXT, "message": _TEXT, "field": _NOTE, "row": {"type": ["integer", "null"]}}),
    }


def _value(field: Input) -> Schema:
    """Return the schema of one field. Any may be given as text, as a file would hold it."""
    column = field.column
    if column.kind == "text":
        return _NOTE
    if column.kind == "date":
        return _NOTE | {"description": "A date, best in ISO 8601.", "examples": [field.example]}
    if column.kind == "category":
        schema: Schema = {"type": ["string", "number", "boolean", "null"]}
        if column.is_stated:
            return schema | {"enum": [*column.categories, None]}
        return schema | ({"examples": column.categories[:_MOST_EXAMPLES]} if column.categories else {})
    limits = zip(("minimum", "maximum"), () if column.codes else column.limits or (), strict=False)
    bounds = {name: limit for name, limit in limits if abs(limit) < LARGEST_NUMBER}
    kind = "integer" if column.kind == "count" else "number"
    return {"type": [kind, "string", "null"], "examples": [field.example], **bounds}


def _decision(policy: Policy) -> dict[str, Schema]:
    """Return the schema of each column of the decisions. A mail message has its id in place of `row`."""
    problem, measures = policy.problem, ["expected_loss" if policy.losses.sign > 0 else "expected_gain"]
    measures += ["margin"] * (not problem.choice) + [*([f"p_{state}" for state in policy.states] or ESTIMATES)]
    return {
        **({inputs_of(policy)[key(problem.id)].column.name: {}} if problem.id else {}),
        "action": _NUMBER if problem.choice else _NOTE | {"enum": [*policy.actions, None]},
        **dict.fromkeys(measures, _NUMBER),
        **({"rule": _NOTE} if problem.rules else {}),
        "note": _NOTE,
        **({"next_test": _NOTE | {"enum": [*problem.tests, STOP, None]}} if problem.tests else {}),
        VERSION: _TEXT,
    }


def _operation(
    name: str,
    summary: str,
    gives: dict[str, Schema],
    takes: dict[str, Schema] | None = None,
    options: Schema | None = None,
) -> Schema:
    fault = {"description": "A fault: 4xx if it is the caller's.", "content": _content({JSON: _named("Error")})}
    return {
        "operationId": name,
        "summary": summary,
        "parameters": [{"name": option, "in": "query", "schema": each} for option, each in (options or {}).items()],
        **({"requestBody": {"required": True, "content": _content(takes)}} if takes else {}),
        "responses": {"200": {"description": "The answer.", "content": _content(gives)}, "default": fault},
    }


def _content(schemas: dict[str, Schema]) -> Schema:
    return {media_type: {"schema": schema} for media_type, schema in schemas.items()}


def _object(properties: dict[str, Schema], required: list[str] | None = None) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties) if required is None else required}


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}
