"""The operator's `set_schema` and `schemas`."""

from typing import Any, NotRequired

import orjson
from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.operations.settings import change
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, Decision, Refusal
from tallyboard.policies.governance import schemas


class SchemaArguments(WriteArguments):
    topic: values.TopicPattern = Field(description="A topic or pattern.")
    kind: values.Kind = Field(description="The kind of entry.")
    json_schema: Any = Field(None, description="Left out, the registered one is removed.")


class SetSchemaReply(BaseReply):
    topic: str
    kind: str
    note: NotRequired[str]


class SchemaRow(TypedDict):
    topic: str
    kind: str
    schema: Any


class SchemasReply(BaseReply):
    schemas: list[SchemaRow]


def _set_schema(ctx: Context, arguments: SchemaArguments) -> Decision[None]:
    before = ctx.setting(schemas.REGISTERED)
    rows = [one for one in before if one[:2] != [arguments.topic, arguments.kind]]
    if arguments.json_schema is not None:
        rows.append([arguments.topic, arguments.kind, orjson.dumps(arguments.json_schema).decode()])
    elif rows == before:
        raise Refusal(
            "not_found",
            f"Kind {arguments.kind} has no schema in {arguments.topic}. `tallyboard schema` lists them.",
        )
    yield from change(ctx, schemas.REGISTERED, rows or None)


def _schema_set(ctx: Context, arguments: SchemaArguments, outcome: None) -> Reply[SetSchemaReply]:
    is_idle = arguments.json_schema is not None and not ctx.rules.switches["schemas"]
    remark = "It is not enforced until `tallyboard policy enable schemas`." if is_idle else None
    return Reply(compact(SetSchemaReply(topic=arguments.topic, kind=arguments.kind, note=maybe(remark))))


def _schemas(ctx: Context, arguments: Arguments) -> Reply[SchemasReply]:
    rows = ctx.setting(schemas.REGISTERED)
    return Reply(
        {
            "schemas": [
                {"topic": topic, "kind": kind, "schema": orjson.loads(text)} for topic, kind, text in rows
            ]
        }
    )


SET_SCHEMA = Command(
    name="set_schema",
    description="Register, replace or remove the JSON Schema of a topic and kind.",
    details="A write must fit every schema that applies. What is stored already is not checked. Such a "
    "body has at most 8 Mi characters, and one of up to 10 KiB is checked under the write lock. "
    "A `pattern` is a Python regular expression.",
    arguments=SchemaArguments,
    reply=SetSchemaReply,
    right="operate",
    tool_sets=(),
    policy="schemas",
    decide=_set_schema,
    answer=_schema_set,
    reconfigures=True,
)

SCHEMAS = Query(
    name="schemas",
    description="The registered schemas.",
    arguments=Arguments,
    reply=SchemasReply,
    right="audit",
    tool_sets=(),
    answer=_schemas,
)


PROVIDES = (OPERATIONS.provide(SET_SCHEMA), OPERATIONS.provide(SCHEMAS))
