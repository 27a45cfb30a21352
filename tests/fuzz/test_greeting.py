"""The first line that a shared process is sent, as by a caller of another version or one that was cut off."""

import json
import os

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tallyboard.transports.shared import wire
from tests.fuzz.effort import examples
from tests.fuzz.inputs import damaged, mistyped
from tests.support import shared

PLACE = {"version": wire.VERSION, "board": None, "folder": "FOLDER", "variables": {"TALLYBOARD_AGENT": "bob"}}
SERVER = {"tools": "all", "channel": False, "seat": "s", "generated_name": "n", "resumes": False, "kept": 1}
GREETINGS = st.sampled_from(
    [
        PLACE | SERVER | {"wants": "mcp", "client": "claude"},
        PLACE | {"wants": "call"},
        PLACE | {"wants": "hook", "client": "claude"},
        {"version": wire.VERSION, "wants": "status"},
        {"question": "who", "seat": "s", "ids": []},
    ]
)
LINES = damaged(GREETINGS.map(json.dumps), [*'{}[]",:', "null"]) | mistyped(GREETINGS, 0.15).map(json.dumps)


@pytest.fixture
async def served():
    shared.run("init")
    async with shared.agent() as agent:
        assert (await agent.join())["ok"]
        yield agent, shared.running()


@pytest.mark.slow
@examples(60)
@given(LINES)
@example("[" * 100_000)
@example(json.dumps(PLACE | SERVER | {"wants": "mcp", "client": "", "kept": 10**30}))
async def test_any_first_line_ends_with_its_connection_and_the_others_are_served(served, line):
    agent, processes = served
    said = shared.answer_to(line.replace("FOLDER", os.getcwd()).encode(errors="replace") + b"\n")
    assert all(
        isinstance(json.loads(one.removeprefix(wire.WELCOME)), dict) for one in said.splitlines()[:1] if one
    )
    assert json.loads(shared.answer_to(wire.greeting("status")).strip()[1:])["agents"] == 1
    assert ((await agent.status())["ok"], shared.running()) == (True, processes)
