"""Whether a schema may be registered."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any

from tallyboard.kernel.refusal import Refusal, quote
from tallyboard.policies.governance.jsonschemas.validating import draft_of, is_failure
from tallyboard.policies.governance.jsonschemas.wording import Path, refuse, sentence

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
