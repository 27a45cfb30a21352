"""JSON and YAML as lists, objects and text. No scalar is interpreted, so 4.10 stays 4.10 and no stays no."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tallyboard.board.content import jsonc
from tallyboard.board.importers import vocabulary
from tallyboard.board.importers.plan import Remark, require_few
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.refusal import quote

# Sub-tasks take two levels each.
DEPTH = 2 * limits.PARENT_DEPTH + 8
# What YAML's aliases may add to a file, in characters.
ALIASED_CHARS = 16 * limits.MIB
_NODE_CHARS = 16

_NULLS = ("", "~", "null", "Null", "NULL")


def _object(pairs: Iterable[tuple[str, Any]], remarks: list[Remark]) -> dict[str, Any]:
    made: dict[str, Any] = {}
    for key, value in pairs:
        if key in made and made[key] != value:
            remarks.append(Remark("field", f"An object has {quote(key)} twice. The first is left out."))
        made[key] = value
    return made


def _too_deep() -> Refusal:
    return Refusal("too_large", f"The file nests more than {DEPTH} deep. Flatten it, and use `parent`.")


def from_json(text: str, remarks: list[Remark]) -> Any:
    """Comments and trailing commas pass. Raises JSONDecodeError."""

    def load(source: str) -> Any:
        found: list[Remark] = []
        value = json.loads(
            source,
            parse_int=str,
            parse_float=lambda number: number.removesuffix(".0"),
            parse_constant=lambda name: None if name == "NaN" else name,
            object_pairs_hook=lambda pairs: _object(pairs, found),
            strict=False,
        )
        remarks.extend(found)
        return value

    try:
        try:
            return load(text)
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" and text[error.pos] != "/":
                raise
            return load(jsonc.to_json(text))
    except RecursionError:
        raise _too_deep() from None


@dataclass
class _Open:
    """A list or an object whose end has not come yet."""

    is_object: bool
    anchor: str | None
    is_subtasks: bool = False
    values: list[Any] = field(default_factory=list)
    chars: int = _NODE_CHARS


def from_yaml(text: str, remarks: list[Remark]) -> list[Any]:
    """Its documents."""
    import yaml

    try:
        return _build(yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)), remarks)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        remedy = (
            "Replace its no-break spaces with plain ones"
            if re.search("(?m)(?:^ *|[:-])\xa0", text)
            else "Indent with spaces, and quote text that holds a colon"
        )
        raise Refusal("invalid", f"The YAML is broken{where}: {problem}. {remedy}.") from None


def _build(events: Iterator[Any], remarks: list[Remark]) -> list[Any]:
    """From the parser's events, since its own composer recurses without a bound."""
    import yaml

    stack = [_Open(False, None)]
    anchors: dict[str | None, tuple[Any, int]] = {}
    aliased = subtasks = 0
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(
                _Open(isinstance(event, yaml.MappingStartEvent), event.anchor, _opens_subtasks(stack[-1]))
            )
            if len(stack) > DEPTH:
                raise _too_deep()
            continue
        if isinstance(event, yaml.ScalarEvent):
            value: Any = None if event.implicit[0] and event.value in _NULLS else event.value
            anchors[event.anchor] = value, (chars := _NODE_CHARS + len(event.value))
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = stack.pop()
            value = _merged(ended.values, remarks) if ended.is_object else ended.values
            anchors[ended.anchor] = value, (chars := ended.chars)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                name = quote(f"*{event.anchor}")
                raise Refusal("invalid", f"The alias {name} names nothing above it. If it is text, quote it.")
            value, chars = anchors[event.anchor]
            if (aliased := aliased + chars) > ALIASED_CHARS:
                raise Refusal("too_large", "The YAML's aliases expand to over 16 MiB. Use fewer of them.")
        else:
            continue
        outer = stack[-1]
        outer.values.append(value)
        outer.chars += chars
        subtasks += outer.is_subtasks and not outer.is_object
        require_few(max(subtasks, len(outer.values) // (1 + outer.is_object)))
    return [document for document in stack[0].values if document is not None]


def _opens_subtasks(outer: _Open) -> bool:
    key = outer.values[-1] if outer.is_object and len(outer.values) % 2 else None
    return isinstance(key, str) and vocabulary.FIELDS.get(vocabulary.folded(key)) == "children"


def _merged(values: list[Any], remarks: list[Remark]) -> dict[str, Any]:
    pairs = list(zip(values[::2], values[1::2], strict=True))
    if any(isinstance(key, list | dict) for key, _ in pairs):
        raise Refusal(
            "invalid", "The YAML has a list or an object as a key. Quote text that begins with { or [."
        )
    inherited: dict[str, Any] = {}
    for key, value in pairs:
        for source in (value if isinstance(value, list) else [value]) if key == "<<" else ():
            inherited = source | inherited if isinstance(source, dict) else inherited
    return inherited | _object(((key or "", value) for key, value in pairs if key != "<<"), remarks)
