import json
import socket

import pytest

from tallyboard.kernel import Refusal
from tallyboard.policies.governance.json_schema import check_schema, violation

DRAFT_3, DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{n}/schema#" for n in (3, 4, 7))
DRAFT_2019 = "https://json-schema.org/draft/2019-09/schema"
TREE = {"type": "array", "items": {"$ref": "#"}}


@pytest.mark.parametrize(
    "schema",
    [
        True,
        {},
        TREE,
        {"$defs": {"a": {"$anchor": "a"}, "b": False}, "allOf": [{"$ref": "#a"}, {"$ref": "#/$defs/b"}]},
        {"$id": "https://a.invalid/a", "$defs": {"b": {"$id": "b"}}, "$ref": "b"},
        {"$dynamicAnchor": "node", "items": {"$dynamicRef": "#node"}},
        {"const": {"$ref": "nowhere"}, "properties": {"$ref": {}, "pattern": {}}},
        {"$schema": DRAFT_7, "items": [{"$ref": "#"}], "dependencies": {"a": ["b"]}},
        {"$schema": DRAFT_7, "dependencies": {"a": {}, "b": ["a"]}},
        {"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True, "additionalProperties": False},
        {"$schema": DRAFT_3, "type": ["string", {"type": "null"}]},
    ],
)
def test_a_sound_schema_is_accepted(schema):
    check_schema(schema)


@pytest.mark.parametrize(
    ("schema", "fault"),
    [
        ("object", "$ must be of type"),
        ({"properties": {"a": {"type": "text"}}}, "$.properties.a.type must"),
        ({"$schema": "https://a.invalid/draft"}, "$.$schema names no known draft"),
        ({"items": {"$ref": "#/$defs/a"}}, "$.items.$ref names '#/$defs/a', which is not in"),
        ({"$dynamicRef": "#a"}, "$.$dynamicRef names"),
        ({"$ref": DRAFT_7}, "not in this schema"),
        ({"$ref": "#/title", "title": "a"}, "not a schema"),
        ({"$ref": "#/parts/a", "parts": {"a": {"minimum": "1"}}}, "$.parts.a.minimum must"),
        ({"$ref": "#/parts/a", "parts": {"a": {"$ref": "b.json"}}}, "$.parts.a.$ref names"),
        ({"items": {"pattern": "("}}, "$.items.pattern is not a regular expression"),
        ({"patternProperties": {"[": {}}}, '$.patternProperties["["] is not'),
        ({"$ref": "#"}, "$ leads back to itself"),
        ({"if": {}, "then": {"anyOf": [{"not": {"$ref": "#"}}]}}, "leads back"),
        ({"dependentSchemas": {"a": {"$ref": "#"}}}, "leads back"),
        ({"$dynamicAnchor": "a", "$dynamicRef": "#a"}, "leads back"),
        ({"$schema": DRAFT_2019, "$recursiveRef": "#"}, "leads back"),
        ({"minimum": float("nan")}, "cannot be read"),
        (json.loads('{"not":' * 400 + "{}" + "}" * 400), "nested too deeply"),
    ],
)
def test_a_faulty_schema_is_refused_with_the_place(schema, fault):
    with pytest.raises(Refusal) as refused:
        check_schema(schema)
    assert refused.value.code == "invalid"
    assert fault in refused.value.message


@pytest.mark.parametrize(
    ("schema", "body", "said"),
    [
        (TREE, [[], [[]]], None),
        (TREE, [[], [1]], '$[1][0] must be of type "array".'),
        (
            {"properties": {"items": {"items": {"required": ["id"]}}}},
            {"items": [1, 2, {}]},
            "$.items[2].id is required.",
        ),
        ({"additionalProperties": False}, {"a b": 1}, '$["a b"] is not allowed.'),
        ({"enum": ["a", None]}, "private" * 1000, '$ must be one of "a", null.'),
        (
            {"propertyNames": {"maxLength": 1}},
            {"ab": 1},
            "$ has a property whose name must have a length of at most 1.",
        ),
        ({"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True}, 1, "$ must be more than 1."),
        ({"oneOf": [{}, True]}, 1, "$ must match exactly one of [{}, true]."),
    ],
    ids=range(8),
)
def test_a_violation_gives_the_path_and_what_is_wanted(schema, body, said):
    assert violation(json.dumps(schema), json.dumps(body)) == said


@pytest.mark.parametrize("body", ["", "{", "NaN", "[1] 2", "9" * 5000], ids=range(5))
def test_a_body_that_is_not_json_is_called_so(body):
    assert violation("true", body).startswith("The body is not JSON")


def test_a_long_path_is_shortened():
    body = f'{{"{"k" * 1000}":' * 30 + "1" + "}" * 30
    assert len(violation('{"type": "object", "additionalProperties": {"$ref": "#"}}', body)) < 300


@pytest.mark.parametrize("depth", [600, 100_000])
def test_a_very_deep_body_is_a_violation_and_no_crash(depth):
    assert violation(json.dumps(TREE), "[" * depth + "]" * depth) == "The body is nested too deeply to check."


@pytest.mark.parametrize("keyword", ["$ref", "$dynamicRef", "$schema"])
def test_nothing_is_fetched(keyword):
    with socket.create_server(("127.0.0.1", 0)) as server:
        schema = {keyword: f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"}
        with pytest.raises(Refusal):
            check_schema(schema)
        assert violation(json.dumps(schema), "1") == "The body could not be checked against the schema."
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
