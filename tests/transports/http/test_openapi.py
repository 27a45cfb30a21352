"""The OpenAPI document: where it is served, and that it says what the server does."""

import asyncio
import json
import typing

import pytest
from jsonschema import Draft202012Validator
from typing_extensions import TypedDict

from tallyboard.board import wiring
from tallyboard.board.plugin import OPERATIONS, Arguments, Query, Reply
from tallyboard.board.protocol.operation import named
from tallyboard.kernel import Policy, Refusal, settings
from tallyboard.kernel.refusal import Code
from tallyboard.kernel.registry import load_rules
from tallyboard.transports.http import openapi
from tallyboard.transports.http.responses import refuse
from tests.support.clients import http

# Making the document takes half a second.
pytestmark = pytest.mark.slow


@pytest.fixture
def document():
    return openapi.document(load_rules(wiring.catalog()))


def check(document, schema, value):
    Draft202012Validator(schema | {"components": document["components"]}).validate(value)


def described(document, path, method, status):
    found = document["paths"][path][method]["responses"][str(status)]
    return document["components"]["responses"].get(found.get("$ref", "").rpartition("/")[2], found)


def test_it_has_every_operation_but_those_of_the_page(document):
    tools = {path.removeprefix("/v1/tools/") for path in document["paths"] if "/tools/" in path}
    assert tools == named(load_rules(wiring.catalog())).keys() - wiring.page_operations()
    for schema in document["components"]["schemas"].values():
        Draft202012Validator.check_schema(schema)


def test_each_refusal_is_described_under_its_status(document):
    for code in typing.get_args(Code):
        response = refuse(Refusal(code, "No."))
        found = described(document, "/v1/tools/claim_task", "post", response.status_code)
        check(document, found["content"]["application/json"]["schema"], json.loads(response.body))
        assert all(name in response.headers for name in found.get("headers", ()))


async def test_a_days_calls_and_replies_fit_it(world, url, document):
    async def call(tool, **arguments):
        path = f"/v1/tools/{tool}"
        body = document["paths"][path]["post"]["requestBody"]
        check(document, body["content"]["application/json"]["schema"], arguments)
        response = await web.post(path, json=arguments)
        found = described(document, path, "post", response.status_code)
        check(document, found["content"]["application/json"]["schema"], response.json())
        return response.json()

    async with http(url, await world.token("ann", "planner")) as web:
        assert (await call("claim_task"))["drained"]
        added = await call("add_tasks", tasks=[{"id": "a", "title": "語 " * 90, "body": "b"}])
        task = (await call("claim_task"))["task"]
        assert (await call("update_state", uri="t/note/a", digest="d", body={"any": ["JSON"]}))["ok"]
        assert (await call("status", id="a", budget_tokens=100))["shortened"]
        assert (await call("status", id="a", at=added["cursor"]))["task"]["state"] == "ready"
        assert (await call("release_task", id="a", fence=task["fence"], outcome="done", digest="d"))["ok"]
        assert (await call("status", id="b"))["error"] == "not_found"
        assert (await call("grants"))["error"] == "forbidden"


async def test_a_wake_fits_it(world, url, document):
    await world.add("a")
    async with http(url, await world.token("ann")) as web, web.stream("GET", "/v1/wake?after=0") as stream:
        event = {}
        async for line in stream.aiter_lines():
            if line[:1].isalpha():
                event.update([line.split(": ", 1)])
            elif event:
                break
    content = described(document, "/v1/wake", "get", 200)["content"]
    check(document, content[stream.headers["content-type"].split(";")[0]]["schema"], event)
    check(document, document["components"]["schemas"]["Wake"], json.loads(event["data"]))


async def test_only_a_shared_server_wants_a_token_for_it(world, serve, proxied, document):
    async with http(await serve()) as web:
        assert (await web.get("/openapi.json")).json() == document
        assert (await web.get("/openapi.json", headers={"Host": "other.example"})).status_code == 403
    url = await serve(binding=proxied)
    async with http(url) as stranger, http(url, await world.token("ann", "reader")) as web:
        assert (await stranger.get("/openapi.json")).status_code == 401
        assert (await web.get("/openapi.json")).json() == document


async def test_the_command_prints_it_for_any_board_or_none(world, url, bare_cli, document, monkeypatch):
    async def printed(*options):
        return json.loads(await asyncio.to_thread(bare_cli, "openapi", *options))

    assert await printed("--built-in") == document
    assert await printed("--board", world.location, "--json") == document
    monkeypatch.setenv("TALLYBOARD_TOKEN", await world.token("ann", "reader"))
    assert await printed("--board", url) == document


def test_plug_ins_appear_with_or_without_a_type_and_displace_no_name(document):
    class TaskRow(TypedDict):
        colour: str

    class Painted(TypedDict):
        tasks: list[TaskRow]

    class Tree(TypedDict):
        children: "list[Tree]"

    class Unreadable(TypedDict):
        value: "NotImported"  # noqa: F821

    class Colour(Arguments):
        colour: str = "red"

    replies = {"painted": Painted, "tree": Tree, "untyped": None, "unreadable": Unreadable}
    provides = [
        OPERATIONS.provide(
            Query(name=name, description="", arguments=Colour, reply=reply, right="read", answer=Reply)
        )
        for name, reply in replies.items()
    ]
    catalog = wiring.catalog()
    optional = {**catalog.optional, "paint": lambda: Policy("paint", provides=provides)}
    catalog = type(catalog)(**vars(catalog) | {"optional": optional})
    found = openapi.document(load_rules(catalog, [(settings.SWITCH + "paint", "true")]))

    assert found["paths"].keys() - document["paths"].keys() == {f"/v1/tools/{name}" for name in replies}
    schemas = found["components"]["schemas"]
    assert document["components"]["schemas"].items() <= schemas.items()
    assert schemas["PaintedArguments"]["properties"]["colour"]["description"] == 'Default: "red".'
    check(found, schemas["PaintedReply"], {"ok": True, "tasks": [{"colour": "red"}]})
    check(found, schemas["TreeReply"], {"ok": True, "children": [{"children": []}]})
    assert schemas["TreeReply"]["required"] == ["ok", "children"]
    for name in ("UntypedReply", "UnreadableReply"):
        check(found, schemas[name], {"ok": True, "value": 1})
