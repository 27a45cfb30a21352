"""An entry of a topic and kind that has a JSON Schema must conform to it."""

from collections.abc import Callable, Iterable
from typing import Any

import orjson

from tallyboard.kernel import Context, Draft, Pattern, Policy, Refusal, Setting, limits
from tallyboard.policies.governance.json_schema import check_schema, violation
from tallyboard.policies.inspection import INSPECTORS, Check
from tallyboard.projections.entries import address, events

_BODY_CHARS = 8 * limits.MIB


def _registered(value: Any) -> list[list[str]]:
    try:
        rows = [
            (Pattern.parse(topic), address.parse_kind(kind), orjson.loads(text))
            for topic, kind, text in value
        ]
    except (TypeError, ValueError, AttributeError):
        raise Refusal("invalid", "Change the schemas with `tallyboard schema`.") from None
    for _, _, schema in rows:
        check_schema(schema)
    return sorted([str(topic), kind, orjson.dumps(schema).decode()] for topic, kind, schema in rows)


# A setting, so that `policy try` holds the past to today's schemas. As text, since events have no floats.
REGISTERED = Setting[list[list[str]]](
    "schemas.registered",
    [],
    "Topic pattern, kind and JSON Schema of each. See `tallyboard schema`.",
    _registered,
)


def _applying(ctx: Context, uri: str) -> list[list[str]]:
    topic, kind, _ = uri.split("/", 2)
    return [row for row in ctx.setting(REGISTERED) if row[1] == kind and Pattern.parse(row[0]).covers(topic)]


def _require(rows: list[list[str]], body: str) -> None:
    for topic, kind, schema in rows:
        if (fault := violation(schema, body)) is not None:
            raise Refusal("invalid", f"The body does not fit the schema for kind {kind} in {topic}. {fault}")


def _guard(ctx: Context, draft: Draft) -> None:
    if draft.type is not events.WRITTEN or not (rows := _applying(ctx, draft.data["uri"])):
        return
    if draft.data["base"] < draft.data["version"]:
        if draft.data["bytes"]:
            raise Refusal(
                "invalid", "This kind has a schema, so it cannot be appended to. Write the whole body."
            )
    elif draft.text is not None and "body" in draft.text:
        _require(rows, draft.text["body"])


def _inspect(ctx: Context, uri: str | None) -> Check | None:
    rows = _applying(ctx, uri) if uri else []

    def check(text: Callable[[], Iterable[str]]) -> None:
        body = ""
        for chunk in text():
            body += chunk
            if len(body) > _BODY_CHARS:
                raise Refusal("too_large", "A body with a schema has at most 8 Mi characters. Split it.")
        _require(rows, body)

    return check if rows else None


POLICY = Policy(
    "schemas",
    "Holds entries to the JSON Schema registered for their topic and kind.",
    guard=_guard,
    settings=(REGISTERED,),
    provides=(INSPECTORS.provide(_inspect),),
)
