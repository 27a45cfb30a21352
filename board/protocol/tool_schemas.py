"""JSON Schemas for the operations' arguments, in the small subset that every MCP client accepts."""

from functools import cache
from typing import Any, Literal, NamedTuple, get_args, get_origin

from tallyboard.board.protocol.arguments import Fields, bare
from tallyboard.board.protocol.operation import Command, Operation

_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_READS = (True, False, True)


class Tool(NamedTuple):
    """An operation as a model is told of it."""

    name: str
    description: str
    input_schema: dict[str, Any]
    read_only: bool
    destructive: bool
    idempotent: bool


@cache
def tool(operation: Operation) -> Tool:
    hints = (False, operation.destructive, operation.idempotent) if isinstance(operation, Command) else _READS
    return Tool(operation.name, operation.description, schema(operation.arguments), *hints)


def schema(model: type[Fields]) -> dict[str, Any]:
    """No descriptions, titles or limits: refusals teach those at no cost on every other turn."""
    fields = {name: field for name, field in model.model_fields.items() if name not in model.UNLISTED}
    # An operation's own arguments come before those that it inherits from every other.
    names = sorted(fields, key=lambda name: name in ("agent", "key", "budget_tokens", "page"))
    result: dict[str, Any] = {
        "type": "object",
        "properties": {name: of(fields[name].annotation) for name in names},
    }
    if required := [name for name in names if fields[name].is_required()]:
        result["required"] = required
    return result


def of(annotation: Any) -> dict[str, Any]:
    kind = bare(annotation)
    if get_origin(kind) is list:
        return {"type": "array", "items": of(get_args(kind)[0])}
    if get_origin(kind) is Literal:
        return {"type": "string", "enum": list(get_args(kind))}
    if isinstance(kind, type) and issubclass(kind, Fields):
        return schema(kind)
    return {"type": _NAMES.get(kind, "string")}
