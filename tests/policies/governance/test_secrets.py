"""A token is tried in every argument of every tool, and must reach no file in any letter case."""

from pathlib import Path

import pytest

from tallyboard.board.workspace.locate import this_host
from tallyboard.kernel import Refusal

TOKEN = "ghp_" + "R8kVq2LmZx7TbN4cWy9HdF3sJp6GaE5uKo1Q"
TASK = {"title": "x"}
# Enough for each call to go through.
GOOD = {
    "add_tasks": {"tasks": [TASK]},
    "update_task": {"id": "open"},
    "claim_task": {},
    "release_task": {"id": "held", "outcome": "done", "digest": "d"},
    "update_state": {"uri": "t/n/a", "digest": "d"},
    "link_state": {"src": "t/n/a", "rel": "cites", "dst": ["t/n/b"]},
    "claim_paths": {"paths": ["a"]},
    "say": {"to": ["operator"], "body": "b"},
    "review": {"target": "t/n/b", "verdict": "contest", "reason": "r"},
    "grant": {"name": "g", "role": "worker"},
    "set_config": {"name": "files.allowed", "value": []},
    "set_schema": {"topic": "s", "kind": "k", "json_schema": {}},
    "erase": {"uris": ["t/n/b"], "reason": "r"},
}
FORMS = (TOKEN, f"@{TOKEN}", f"t/n/{TOKEN}", {TOKEN: 1})


def leaks(world):
    files = [file for file in Path(world.location).rglob("*") if file.is_file()]
    return any(TOKEN[4:].lower().encode() in file.read_bytes().lower() for file in files)


def calls(tool):
    good = GOOD.get(tool.name, {})
    for name in tool.arguments.model_fields:
        yield from (good | {name: form} for form in FORMS)
    if tool.name == "add_tasks":
        for name in ("id", "paths", "labels", "assignee", "inputs", "after", "parent", "topic"):
            yield from ({"tasks": [TASK | {name: form}]} for form in FORMS)
    for name in {"git"} & set(tool.arguments.model_fields):
        yield from (good | {name: {part: TOKEN}} for part in ("branch", "worktree", "commit"))


@pytest.mark.slow
async def test_no_argument_takes_a_token_to_the_board(local_world):
    world = local_world
    await world.add("held", "open")
    await world.lead.take(id="held")
    for name in "ab":
        await world.lead.update_state(uri=f"t/n/{name}", digest="d")
    callers = (world.lead, world.operator, await world.granted("eve", "reader"))
    for tool in (await world.dispatcher.operations()).values():
        for arguments in calls(tool) if tool.name != "wait" else ():
            for caller in callers:
                reply = await getattr(caller, tool.name)(**arguments)
                assert reply.get("error") != "internal", (tool.name, arguments)
            assert TOKEN[4:].lower().encode() not in (await world.export()).lower(), (tool.name, arguments)
    assert not leaks(world)


async def test_a_token_is_no_name_for_a_resource_an_agent_or_a_host(local_world, monkeypatch):
    world = local_world
    await world.lead.join()
    eve = await world.token("eve", "reader")
    for reply in (
        await world.lead.claim_paths(paths=f"@{TOKEN}"),
        await world.lead.add_tasks(tasks=[TASK | {"paths": [f"@{TOKEN}"]}]),
        await world.agent(TOKEN, eve).set_config(name="files.allowed", value=[]),
        await world.agent("new", host=TOKEN).claim_paths(paths="a"),
    ):
        assert (reply["error"], "GitHub" in reply["message"], TOKEN in str(reply)) == ("invalid", True, False)
    await world.restart()
    monkeypatch.setenv("TALLYBOARD_HOST", TOKEN)
    with pytest.raises(Refusal, match="GitHub"):
        this_host()
    assert not leaks(world)
