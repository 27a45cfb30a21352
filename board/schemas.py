"""JSON Schemas for the operations' arguments, in the small subset that every MCP client accepts."""

from typing import Any, Literal, get_args, get_origin

from tallyboard.board.arguments import Fields, bare

_NAMES = {str: "string", int: "integer", float: "number", bool: "boolean"}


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
