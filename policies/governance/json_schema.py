"""JSON Schemas: whether one may be registered, and holding a body to it. Nothing is ever fetched.

The libraries are imported where they are used: they are slow to load, and most boards have no schema.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, NoReturn

from tallyboard.kernel import Refusal, clip, listing, quote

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
    return clip(text, _SHOWN_CHARS)


def spell(path: Iterable[str | int]) -> str:
    steps = [
        f".{step}"
        if isinstance(step, str) and re.fullmatch(r"[A-Za-z_$][\w$]{0,39}", step)
        else f"[{_show(step)}]"
        for step in path
    ]
    text, half = "$" + "".join(steps), _PATH_CHARS // 2
    return text if len(text) <= _PATH_CHARS else f"{text[:half]}…{text[-half:]}"


_CACHED_VALIDATORS = 256


def violation(schema_json: str, body: str) -> str | None:
    """What is wrong with `body`, in one sentence that names keys but repeats none of its values."""
    try:
        instance = json.loads(body, parse_constant=_reject_constant)
    except json.JSONDecodeError as error:
        return f"The body is not JSON (line {error.lineno}, column {error.colno})."
    except ValueError:
        return "The body is not JSON: it has NaN, Infinity or a number that is too long."
    except RecursionError:
        return "The body is nested too deeply to check."
    try:
        # Only the first fault: a large body may have millions.
        first = next(_validator(schema_json).iter_errors(instance), None)
        return None if first is None else sentence(first)
    except BaseException as error:
        if not is_failure(error):
            raise
        if isinstance(error, RecursionError) or not isinstance(error, Exception):
            return "The body is nested too deeply to check."
        return "The body could not be checked against the schema."


def is_failure(error: BaseException) -> bool:
    # Running out of stack inside the libraries' Rust code is a panic, which is no Exception.
    return isinstance(error, Exception) or type(error).__name__ == "PanicException"


def _reject_constant(name: str) -> NoReturn:
    raise ValueError(name)


@lru_cache(maxsize=_CACHED_VALIDATORS)
def _validator(schema_json: str) -> Any:
    from referencing import Registry

    schema = json.loads(schema_json)
    # Without a registry of our own, the library would download what it cannot resolve.
    return draft_of(schema, ())(schema, registry=Registry())


def draft_of(schema: Any, path: Path, default: Any = None) -> Any:
    from jsonschema.validators import Draft202012Validator, validator_for  # type: ignore[import-untyped, unused-ignore]

    if not isinstance(schema, dict) or "$schema" not in schema:
        return default or Draft202012Validator
    unknown: Any = None
    draft = validator_for(schema, default=unknown) if isinstance(schema["$schema"], str) else None
    if draft is None:
        refuse((*path, "$schema"), "names no known draft; leave it out for 2020-12")
    return draft


_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
# Keywords whose schemas apply to the same value, not to a part of it. The last three are draft 3's.
_IN_PLACE = ("allOf", "anyOf", "oneOf", "not", "if", "extends", "type", "disallow")
_IN_PLACE_BY_NAME = ("dependentSchemas", "dependencies")


def check_schema(schema: Any) -> None:
    """Refuses a schema that is malformed, needs anything outside itself, or would never finish."""
    try:
        # A copy, since places are told apart by identity and the caller's may share objects.
        schema = json.loads(json.dumps(schema, allow_nan=False))
        _Survey(schema).check()
    except Refusal:
        raise
    except BaseException as error:
        if not is_failure(error):
            raise
        cause = "is nested too deeply" if isinstance(error, RecursionError) else "cannot be read"
        raise Refusal("invalid", f"The schema {cause}: {quote(str(error))}.") from None


def _specification(draft: Any) -> Any:
    from referencing.jsonschema import specification_with

    return specification_with(draft.META_SCHEMA["$schema"])


class _Survey:
    """A walk over every schema that validation could reach. Schemas are known by their `id()`."""

    def __init__(self, root: Any) -> None:
        self.root = root
        self.paths = dict(_places(root))
        # For each schema, those that it applies to the same value.
        self.applies: dict[int, list[int]] = {}
        self.dynamic: list[tuple[int, object]] = []
        self.anchors: dict[object, list[int]] = {}

    def check(self) -> None:
        from referencing import Registry

        draft = draft_of(self.root, ())
        _check_form(self.root, (), draft)
        resource = _specification(draft).create_resource(self.root)
        base = resource.id() or ""
        registry = Registry().with_resource(base, resource)
        # Indexing ahead only saves time, and trips over `dependencies` that mix schemas with lists.
        with suppress(AttributeError):
            registry = registry.crawl()
        targets = self._walk(self.root, registry.resolver(base), draft)
        while targets:
            schema, resolver, draft = targets.pop()
            if id(schema) not in self.applies:
                # It lies under an unknown keyword, where the metaschema did not look.
                _check_form(schema, self.paths[id(schema)], draft)
                targets += self._walk(schema, resolver, draft)
        self._check_loops()

    def _walk(self, schema: Any, resolver: Any, outer: Any) -> list[tuple[Any, Any, Any]]:
        """Visits `schema` and those inside it. Gives the targets of their references."""
        if not isinstance(schema, dict) or id(schema) in self.applies:
            return []
        path = self.paths[id(schema)]
        draft = draft_of(schema, path, outer)
        if path and draft is not outer:
            _check_form(schema, path, draft)
        _check_patterns(schema, path)
        inside = [one for one in _in_place(schema, draft) if isinstance(one, dict)]
        self.applies[id(schema)] = [id(one) for one in inside]
        for keyword in ("$dynamicAnchor", "$recursiveAnchor"):
            if isinstance(schema.get(keyword), str | bool):
                self.anchors.setdefault(schema[keyword], []).append(id(schema))
        targets = [
            (target.contents, target.resolver, draft) for target in self._follow(schema, resolver, draft)
        ]
        specification = _specification(draft)
        for child in (*specification.subresources_of(schema), *inside):
            if isinstance(child, dict):
                targets += self._walk(
                    child, resolver.in_subresource(specification.create_resource(child)), draft
                )
        return targets

    def _follow(self, schema: dict[str, Any], resolver: Any, draft: Any) -> Iterator[Any]:
        from referencing.exceptions import Unresolvable

        for keyword in _REFERENCES:
            if keyword not in schema or keyword not in draft.VALIDATORS:
                continue
            reference, path = schema[keyword], (*self.paths[id(schema)], keyword)
            try:
                target = resolver.lookup("#" if keyword == "$recursiveRef" else reference)
            except (Unresolvable, ValueError, TypeError, AttributeError):
                refuse(path, f"names {quote(reference)}, which is not in this schema; nothing is fetched")
            if isinstance(target.contents, bool):
                continue
            if not isinstance(target.contents, dict):
                refuse(path, f"names {quote(reference)}, which is not a schema")
            self.applies[id(schema)].append(id(target.contents))
            if keyword == "$recursiveRef" and target.contents.get("$recursiveAnchor"):
                self.dynamic.append((id(schema), True))
            elif target.contents.get("$dynamicAnchor") == (name := reference.partition("#")[2]):
                self.dynamic.append((id(schema), name))
            yield target

    def _check_loops(self) -> None:
        # Where a dynamic reference lands depends on the way there, so every anchor of its name counts.
        for source, anchor in self.dynamic:
            self.applies[source] += self.anchors.get(anchor, [])
        try:
            TopologicalSorter(self.applies).prepare()
        except CycleError as error:
            refuse(self.paths[error.args[1][0]], "leads back to itself without moving into the value")


def _places(value: Any, path: Path = ()) -> Iterator[tuple[int, Path]]:
    if isinstance(value, dict | list):
        yield id(value), path
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _places(child, (*path, step))


def _in_place(schema: dict[str, Any], draft: Any) -> Iterator[Any]:
    for keyword, value in schema.items():
        if keyword in draft.VALIDATORS and keyword in _IN_PLACE_BY_NAME:
            yield from value.values()
        elif keyword in draft.VALIDATORS and keyword in _IN_PLACE:
            yield from value if isinstance(value, list) else [value]
            if keyword == "if":
                yield from (schema.get("then"), schema.get("else"))


def _check_form(schema: Any, path: Path, draft: Any) -> None:
    from referencing import Registry

    if first := next(draft(draft.META_SCHEMA, registry=Registry()).iter_errors(schema), None):
        raise Refusal("invalid", f"The schema is not valid: {sentence(first, path)}")


def _check_patterns(schema: dict[str, Any], path: Path) -> None:
    names = list(schema.get("patternProperties", ()))
    patterns: list[tuple[Path, str]] = [(("patternProperties", name), name) for name in names]
    if "additionalProperties" in schema:
        # The library joins them to tell which properties are additional.
        patterns.append((("patternProperties",), "|".join(names)))
    if "pattern" in schema:
        patterns.append((("pattern",), schema["pattern"]))
    for steps, pattern in patterns:
        try:
            re.compile(pattern)
        except (re.error, OverflowError) as error:
            refuse((*path, *steps), f"is not a regular expression that Python reads: {quote(str(error))}")
