"""Whole JSON Schemas of the operations' arguments and replies, for programs that generate clients."""

import logging
from typing import Any

import orjson
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from tallyboard.board.protocol.arguments import Arguments, Fields
from tallyboard.board.protocol.operation import Command, Operation
from tallyboard.board.protocol.replies import BaseReply

log = logging.getLogger("tallyboard")

Schema = dict[str, Any]

_AT = {
    "anyOf": [{"type": "string"}, {"type": "null"}],
    "description": "A time, a position or a cursor: read the board as it stood then.",
}


class _ForClients(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Schema:
        """In words, because openapi-typescript makes a property with a `default` a required one."""
        found = super().default_schema(schema)
        default = found.pop("default", None)
        return found if default in (None, [], {}) else found | {"x-default": default}

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        found = super().model_schema(schema)
        for field in found.get("properties", {}).values():
            if "x-default" in field:
                default = orjson.dumps(field.pop("x-default")).decode()
                field["description"] = f"{field.get('description', '')} Default: {default}.".lstrip()
        if issubclass(schema["cls"], Fields):
            found["additionalProperties"] = False
            for field in map(found["properties"].get, found.get("required", ())):
                # The board reads "" as an argument left out.
                if field.get("type") == "string" and "enum" not in field:
                    field.setdefault("minLength", 1)
        return found

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}


class Schemas:
    """Collects named schemas, which refer to each other under `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.named: dict[str, Schema] = {}
        self._prefix = prefix

    def add(self, name: str, schema: Schema) -> Schema:
        """Gives a reference to it."""
        while self.named.setdefault(name, schema) != schema:
            name += "_"
        return {"$ref": self._prefix + name}

    def of(self, shape: Any, owner: str = "") -> Schema:
        """The types within it keep their names. If another type has one of those, they begin with `owner`."""
        adapter: TypeAdapter[Any] = TypeAdapter(shape)
        for start in ("", owner):
            template = f"{self._prefix}{start}{{model}}"
            schema = adapter.json_schema(ref_template=template, schema_generator=_ForClients)
            inner = {start + name: one for name, one in schema.pop("$defs", {}).items()}
            if all(self.named.get(name, one) == one for name, one in inner.items()):
                break
        self.named |= inner
        # A type that contains itself is only a reference.
        schema = dict(inner[schema["$ref"].removeprefix(self._prefix)] if "$ref" in schema else schema)
        # The class's name and docstring are about the code.
        return {key: value for key, value in schema.items() if key not in ("title", "description")}

    def arguments(self, operation: Operation) -> Schema:
        schema = self.of(operation.arguments, f"{type_name(operation)}Arguments")
        fields = dict(schema["properties"])
        if isinstance(operation, Command):
            # Only a budget can make a write's reply depart from its type, and a program needs none.
            fields.pop("budget_tokens", None)
        elif operation.timeout_s is None:
            fields["at"] = _AT
        shared = (*Arguments.model_fields, "key", "budget_tokens", "page", "at")
        return schema | {"properties": dict(sorted(fields.items(), key=lambda item: item[0] in shared))}

    def reply(self, operation: Operation) -> Schema:
        """Of a success that is not `shortened`."""
        schema = self._declared_reply(operation) or self.of(BaseReply) | {"additionalProperties": True}
        told_apart = {"ok": exactly(True), "shortened": exactly(False)}
        return schema | {
            "properties": schema.get("properties", {}) | told_apart,
            "required": list(dict.fromkeys(["ok", *schema.get("required", ())])),
        }

    def _declared_reply(self, operation: Operation) -> Schema | None:
        try:
            return self.of(operation.reply, f"{type_name(operation)}Reply") if operation.reply else None
        except (PydanticUserError, PydanticUndefinedAnnotation) as error:
            # One plug-in must not cost the others their types.
            log.warning("the reply of %s is described as any object: %s", operation.name, error.message)
            return None


def exactly(value: bool) -> Schema:
    return {"type": "boolean", "const": value}


def may_be_shortened(operation: Operation) -> bool:
    return not isinstance(operation, Command) and "budget_tokens" in operation.arguments.model_fields


def type_name(operation: Operation) -> str:
    return "".join(filter(str.isalnum, operation.name.title()))
