"""The OpenAPI document of our own routes, derived from the job declaration and the table of routes."""

from collections.abc import Iterable
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from lwj import __version__
from lwj.job import fields
from lwj.kinds import Choice, Integer, Words
from lwj.options import Option
from lwj_http.actions import SELECTION
from lwj_http.calls import Call, Handler
from lwj_http.jobs import ID, SUBMITTABLE

Schema = dict[str, Any]
JSON = "application/json"


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    handler: Handler
    gives: str | None = None  # A schema's name, or a media type.
    status: HTTPStatus = HTTPStatus.OK
    takes: str | None = None
    query: tuple[Option, ...] = ()

    def serve(self, call: Call) -> Any:
        call.allow_only(self.query)
        return self.handler(call)


def document(operations: Iterable[Operation]) -> Schema:
    paths: dict[str, Schema] = {}
    for operation in operations:
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe(operation)
    schemes = {scheme: {"type": "http", "scheme": scheme} for scheme in ("basic", "bearer")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "lwj", "version": __version__},
        "security": [{scheme: []} for scheme in schemes],
        "paths": paths,
        "components": {"securitySchemes": schemes, "schemas": _schemas()},
    }


def _schemas() -> dict[str, Schema]:
    listed = fields.with_flag(fields.LISTING)
    opts = {field.name: _value(field, nullable=True) for field in listed if field.is_opt}
    job = {field.name: _value(field, nullable=True) for field in listed if not field.is_opt}
    request = {name: _value(field, nullable=name != "cmdline") for name, field in SUBMITTABLE.items()}
    selection = {option.name: _value(option) for option in SELECTION}
    changes = {field.name: _value(field) for field in fields.UPDATE_OPTIONS}
    return {
        "JobRequest": _request(request, required=["cmdline"]),
        "Selection": _request(selection),
        "Update": _request(selection | changes),
        "Count": _object({"count": {"type": "integer", "description": "how many jobs it applied to"}}),
        "NewJobs": _object({"ids": {"type": "string", "description": "an id set, which may be empty"}}),
        "Job": _object(job | {"opts": _object(opts)}),
        "JobPage": _object(
            {"jobs": {"type": "array", "items": _ref("Job")}, "next": _value(ID, nullable=True)}
        ),
        "Error": _object({"status": {"type": "integer"}, "message": {"type": "string"}}),
    }


def _describe(operation: Operation) -> Schema:
    parameters = [_parameter(option, "query") for option in operation.query]
    if "{id}" in operation.path:
        parameters.append(_parameter(ID, "path"))
    described: Schema = {
        "operationId": operation.handler.__name__,
        "summary": operation.handler.__doc__,
        "parameters": parameters,
        "responses": {
            str(operation.status.value): {
                "description": operation.status.phrase,
                **_content(operation.gives),
            },
            "default": {"description": "A refusal, which names its cause", **_content("Error")},
        },
    }
    if operation.takes:
        described["requestBody"] = {"required": True, **_content(operation.takes)}
    return described


def _parameter(option: Option, place: str) -> Schema:
    return {
        "name": option.name,
        "in": place,
        "required": place == "path",
        "explode": False,
        "schema": _value(option),
    }


def _content(what: str | None) -> Schema:
    if what is None:
        return {}
    return {"content": {what: {}} if "/" in what else {JSON: {"schema": _ref(what)}}}


def _value(option: Option, *, nullable: bool = False) -> Schema:
    kind = option.kind
    schema: Schema = {"type": [*kind.json_types, *["null"] * nullable], "description": option.help}
    if isinstance(kind, Integer):
        schema |= {"minimum": kind.least, "maximum": kind.most}
    elif isinstance(kind, Choice):
        schema["enum"] = [*kind.choices, *[None] * nullable]
    elif isinstance(kind, Words):
        schema |= {"items": {"type": "string"}, "minItems": int(not kind.empty)}
    return schema


def _object(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _request(properties: Schema, required: Iterable[str] = ()) -> Schema:
    return _object(properties) | {"required": list(required), "additionalProperties": False}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}
