"""A fault in one sentence, which names keys and repeats no value."""

import json
import re
from collections.abc import Iterable
from typing import Any, NoReturn

from tallyboard.kernel.refusal import Refusal, listing

_SHOWN_CHARS = 60
_PATH_CHARS = 160

Path = tuple[str | int, ...]

_WANTED = {
    "type": "must be of type {}",
    "const": "must be {}",
    "enum": "must be one of {}",
    "pattern": "must match the pattern {}",
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "multipleOf": "must be a multiple of {}",
    "minLength": "must have a length of at least {}",
    "maxLength": "must have a length of at most {}",
    "minItems": "must have a length of at least {}",
    "maxItems": "must have a length of at most {}",
    "minProperties": "must have {} or more properties",
    "maxProperties": "must have {} or fewer properties",
    "uniqueItems": "must not repeat an item",
    "contains": "must contain an item that matches {}",
    "not": "must not match {}",
    "anyOf": "must match at least one of {}",
    "oneOf": "must match exactly one of {}",
    "items": "has more items than the schema allows",
    "additionalItems": "has more items than the schema allows",
    "unevaluatedItems": "has an item that the schema does not allow",
    "unevaluatedProperties": "has a property that the schema does not allow",
    None: "holds a value where the schema allows none",
}


def refuse(path: Path, fault: str) -> NoReturn:
    raise Refusal("invalid", f"The schema is not valid: {spell(path)} {fault}.")


def sentence(first: Any, base: Path = ()) -> str:
    from jsonschema.exceptions import best_match  # type: ignore[import-untyped, unused-ignore]

    error = best_match([first])
    path, keyword, value = (*base, *error.absolute_path), error.validator, error.validator_value
    if keyword == "required" and isinstance(value, list):
        missing = next(name for name in value if name not in error.instance)
        return f"{spell((*path, missing))} is required."
    if keyword == "additionalProperties":
        known, patterns = error.schema.get("properties", {}), error.schema.get("patternProperties", {})
        for name in error.instance:
            if name not in known and not any(re.search(pattern, name) for pattern in patterns):
                return f"{spell((*path, name))} is not allowed."
    if keyword in ("minimum", "maximum") and error.schema.get(f"exclusive{keyword.title()}") is True:
        keyword = f"exclusive{keyword.title()}"  # As draft 4 spells it.
    # The library's own messages repeat the value, however long or secret it is.
    wanted = _WANTED.get(keyword, f"must satisfy {keyword}: {{}}")
    shown = listing(map(_show, value), most=8) if keyword == "enum" else _show(value)
    is_name = "propertyNames" in list(error.absolute_schema_path)[-2:-1] and isinstance(error.instance, str)
    return f"{spell(path)}{' has a property whose name' if is_name else ''} {wanted.format(shown)}."


def _show(value: Any) -> str:
    text = json.dumps(value)
    return text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "…"


def spell(path: Iterable[str | int]) -> str:
    steps = [
        f".{step}"
        if isinstance(step, str) and re.fullmatch(r"[A-Za-z_$][\w$]{0,39}", step)
        else f"[{_show(step)}]"
        for step in path
    ]
    text, half = "$" + "".join(steps), _PATH_CHARS // 2
    return text if len(text) <= _PATH_CHARS else f"{text[:half]}…{text[-half:]}"
