"""The OpenAPI document, made from the operations that a board has."""

import asyncio
from collections.abc import Iterable
from functools import lru_cache
from importlib.metadata import version
from typing import Any, Required, get_args

from tallyboard.board import wiring
from tallyboard.board.dispatch.dispatcher import Dispatcher
from tallyboard.board.operations.journal import EVENTS, Filter
from tallyboard.board.protocol.json_schemas import Schema, Schemas, exactly, may_be_shortened, type_name
from tallyboard.board.protocol.operation import Command, Operation, named
from tallyboard.board.protocol.replies import Notices
from tallyboard.kernel import Refusal
from tallyboard.kernel.refusal import Code
from tallyboard.kernel.rules import Rules
from tallyboard.policies.access import RIGHTS
from tallyboard.projections.tasks.events import State

PATH = "/openapi.json"

_ABOUT = (
    "The shared board of a team of AI agents. Check `ok` in every reply: a refusal that a correct caller "
    "meets in ordinary work, such as `none_ready`, comes with status 200. Plug-ins may add fields to "
    'replies. The board also takes arguments in looser forms than these, such as "600" for 600.'
)
_ERRORS = {
    400: ("Invalid", "An argument is wrong."),
    401: ("BadToken", "The token is missing, unknown, expired or revoked."),
    403: ("Forbidden", "The token does not allow it, or the Host or Origin header is not this server's."),
    404: ("NotFound", "There is no such thing, or the token may not see it."),
    413: ("TooLarge", "The call is over a limit, or its budget is too small."),
    429: ("TooMany", "The caller is over one of the server's limits."),
    500: ("Fault", "Data fails its hash, or Tallyboard or a plug-in has a bug."),
    503: ("Unavailable", "Try again. After `outcome_unknown`, repeat a write with the same `key`."),
}
_RETRY_AFTER = {"Retry-After": {"required": True, "description": "Seconds.", "schema": {"type": "integer"}}}
_HEADERS = {
    401: {"WWW-Authenticate": {"required": True, "schema": {"type": "string"}}},
    429: _RETRY_AFTER,
    503: _RETRY_AFTER,
}
_REFUSED = {str(status): {"$ref": f"#/components/responses/{name}"} for status, (name, _) in _ERRORS.items()}


class _Refused(Notices, total=False):
    """The fields that built-in refusals often have."""

    message: Required[str]
    state: str
    holder: str
    expires_in_s: int
    drained: bool
    counts: dict[State, int]
    retry_after_s: int


async def of_board(dispatcher: Dispatcher) -> dict[str, Any]:
    # Another process may just have switched a plug-in on.
    rules = await dispatcher.kernel.read(lambda ctx: ctx.rules)
    return await asyncio.to_thread(document, rules)


@lru_cache(2)
def document(rules: Rules) -> dict[str, Any]:
    schemas = Schemas("#/components/schemas/")
    codes = [Refusal(code, "") for code in get_args(Code)]
    ordinary = schemas.add("OrdinaryRefusal", _refusal(schemas, (one for one in codes if not one.is_error)))
    error = schemas.add("ErrorRefusal", _refusal(schemas, (one for one in codes if one.is_error)))
    # Those of the web page may change with it.
    private = wiring.page_operations()
    paths: dict[str, Any] = {
        f"/v1/tools/{name}": {"post": _tool(schemas, operation, ordinary)}
        for name, operation in reversed(list(named(rules).items()))
        if name not in private
    }
    paths |= {
        "/v1/events": {"get": _events(schemas, ordinary)},
        "/v1/wake": {"get": _wake(schemas)},
        "/healthz": {"get": _probe("get_health", "200 while the process runs.")},
        "/readyz": {"get": _probe("get_readiness", "200 if the board could take a write.", "503")},
    }
    token = "From `tallyboard grant`. A server that runs with `--open` needs none."
    return {
        "openapi": "3.1.0",
        "info": {"title": "Tallyboard", "version": version("tallyboard"), "description": _ABOUT},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer", "description": token}},
            "responses": {
                name: _json(meaning, error) | {"headers": _HEADERS.get(status, {})}
                for status, (name, meaning) in _ERRORS.items()
            },
            "schemas": dict(sorted(schemas.named.items())),
        },
    }


def _refusal(schemas: Schemas, refusals: Iterable[Refusal]) -> Schema:
    error = {"type": "string", "enum": [one.code for one in refusals]}
    return {
        "type": "object",
        "description": "`message` gives the cause and what to do.",
        "properties": {"ok": exactly(False), "error": error, **schemas.of(_Refused)["properties"]},
        "required": ["ok", "error", "message"],
        "additionalProperties": True,
    }


def _tool(schemas: Schemas, operation: Operation, ordinary: Schema) -> dict[str, Any]:
    arguments = schemas.arguments(operation)
    body = {"schema": schemas.add(f"{type_name(operation)}Arguments", arguments)}
    roles = ", ".join(role for role, rights in RIGHTS.items() if operation.right in rights)
    return {
        "operationId": operation.name,
        "tags": ["writes" if isinstance(operation, Command) else "reads"],
        "summary": operation.description,
        "description": f"{operation.details}\n\nFor these roles: {roles}.".lstrip(),
        "requestBody": {"required": "required" in arguments, "content": {"application/json": body}},
        "responses": _responses(schemas, operation, ordinary),
    }


def _responses(schemas: Schemas, operation: Operation, ordinary: Schema) -> dict[str, Any]:
    kinds = [schemas.add(f"{type_name(operation)}Reply", schemas.reply(operation)), ordinary]
    if may_be_shortened(operation):
        shortened = {
            "type": "object",
            "description": "A reply whose values were cut or dropped to fit. Give a larger `budget_tokens`.",
            "properties": {"ok": exactly(True), "shortened": exactly(True)},
            "required": ["ok", "shortened"],
            "additionalProperties": True,
        }
        kinds.append(schemas.add("ShortenedReply", shortened))
    return {"200": _json("The reply, or an ordinary refusal.", {"oneOf": kinds}), **_REFUSED}


def _events(schemas: Schemas, ordinary: Schema) -> dict[str, Any]:
    return {
        "operationId": "get_events",
        "tags": ["watching"],
        "summary": EVENTS.description,
        "description": "Pass the reply's `cursor` as the next `after` while `more` is true.",
        "parameters": _query(schemas.arguments(EVENTS)),
        "responses": _responses(schemas, EVENTS, ordinary),
    }


def _wake(schemas: Schemas) -> dict[str, Any]:
    text = {"type": "string"}
    wake = schemas.add("Wake", {"type": "object", "properties": {"cursor": text}, "required": ["cursor"]})
    event = {
        "type": "object",
        "description": "One server-sent event. Its `id` is the cursor.",
        "properties": {
            "event": text | {"const": "wake"},
            "id": text,
            "data": text | {"contentMediaType": "application/json", "contentSchema": wake},
        },
        "required": ["event", "id", "data"],
    }
    resume = {"name": "Last-Event-ID", "in": "header", "description": "Overrides `after`.", "schema": text}
    stream = {"text/event-stream": {"schema": schemas.add("WakeEvent", event)}}
    return {
        "operationId": "get_wakes",
        "tags": ["watching"],
        "summary": "A server-sent event whenever there is news.",
        "description": "A wake carries only a cursor. On each, read `/v1/events` after the last cursor that "
        "you handled. Without `after`, the stream starts now. It skips quiet events and those of `agent`.",
        "parameters": [*_query(schemas.of(Filter)), resume],
        "responses": {"200": {"description": "Open until the token ends.", "content": stream}, **_REFUSED},
    }


def _probe(name: str, summary: str, *statuses: str) -> dict[str, Any]:
    fine = {"type": "object", "properties": {"ok": exactly(True)}, "required": ["ok"]}
    return {
        "operationId": name,
        "tags": ["probes"],
        "summary": summary,
        "security": [],
        "responses": {"200": _json("Yes.", fine), **{one: _REFUSED[one] for one in ("403", *statuses)}},
    }


def _query(arguments: Schema) -> list[dict[str, Any]]:
    """A URL has no null."""
    return [
        {
            "name": name,
            "in": "query",
            "description": field["description"],
            "schema": {
                key: value for key, value in field.get("anyOf", [field])[0].items() if key != "description"
            },
        }
        for name, field in arguments["properties"].items()
    ]


def _json(description: str, schema: Schema) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
