"""What a model is made to read."""

import json

import pytest

from tallyboard.board.protocol.session import Session
from tallyboard.board.render import tokens


@pytest.mark.parametrize(("tool_set", "most"), [("all", 1819), ("worker", 1309), ("store", 530)])
async def test_the_tool_lists_do_not_grow(local_world, tool_set, most):
    tools = await local_world.dispatcher.tools(Session("test"), tool_set)
    listed = [{"name": t.name, "description": t.description, "inputSchema": t.input_schema} for t in tools]
    assert tokens.count(json.dumps(listed, separators=(",", ":"))) <= most


@pytest.mark.parametrize("body", ["a\n" * 600, "internationalization " * 900], ids=["lines", "bytes"])
async def test_default_text_is_paged_before_a_client_would_cut_it(local_world, body):
    lead, read = local_world.lead, {"uris": ["a/note/x"], "mode": "full"}
    await lead.update_state(uri="a/note/x", digest="x", body=body)
    assert (await lead.get_state(**read))["entries"][0]["body"] == body
    assert body in await lead.text("get_state", **read, budget_tokens=5000)
    pieces, page = [], None
    while page or not pieces:
        text = await lead.text("get_state", **read, page=page)
        assert len(text.encode()) < 10 * 1024
        assert len(text.splitlines()) < 256
        pieces.append(text.partition("<bb:body body")[2].partition(">\n")[2].removesuffix("\n</bb:body>"))
        page = json.loads(text.partition("\n")[0]).get("next_page")
    assert len(pieces) > 1
    assert "".join(pieces) == body


async def test_text_leaves_out_what_says_nothing_and_programs_still_get_it(local_world):
    lead, ann = local_world.lead, local_world.agent("ann")
    await lead.update_state(uri="a/note/x", digest="a finding")
    await local_world.add("a")
    await local_world.add("b", after=["a"], inputs=["a/note/x"])
    await ann.end(await ann.take(), git={"worktree": "/home/ann/app", "branch": "fix"})
    reads = {"get_state": {"uris": ["a/note/x"]}, "search_keys": {"q": "finding"}, "status": {"id": "b"}}
    for tool, arguments in reads.items():
        text = await lead.text(tool, **arguments)
        assert not any(word in text for word in ("trust", "unverified", "/home/ann")), text
    whole = await lead.status(id="b")
    assert (whole["inputs"][0]["trust"], whole["inputs"][0]["status"]) == (50, "unverified")
    assert whole["prerequisites"][0]["worktree"] == "/home/ann/app"

    await ann.review(target="a/note/x", verdict="contest", reason="It is wrong.")
    for tool, arguments in reads.items():
        assert "contested" in await lead.text(tool, **arguments)


@pytest.mark.parametrize(
    ("wrong", "meant"),
    [
        ("description", "body"),
        ("dependsOn", "after"),
        ("delay", "delay_s"),
        ("priorty", "priority"),
        ("outputs", None),
        ("estimate", None),
    ],
)
async def test_a_hint_is_given_only_where_it_is_likely_right(local_world, wrong, meant):
    message = (await local_world.lead.add_tasks(tasks=[{"title": "x", wrong: "y"}]))["message"]
    assert f"Did you mean {meant!r}?" in message if meant else "Did you mean" not in message
    assert "max_attempts" in message
