"""What clients hand over: their settings files, and the input of their hooks."""

import json
import os
import tomllib
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tallyboard.fleet.clients.hooks import dialects
from tallyboard.fleet.clients.hooks.events import EVENTS
from tallyboard.fleet.clients.install import jsonc
from tallyboard.fleet.clients.install.config_entry import Theirs, Unusable
from tallyboard.fleet.clients.install.json_config import JsonHooks, JsonServer
from tallyboard.fleet.clients.install.toml_config import TomlServer
from tests.fuzz.effort import examples
from tests.fuzz.inputs import damaged, json_values, made_of

ENTRY = {"command": "/x/tallyboard-launch", "args": ["mcp"]}
GROUP = {"hooks": [{"command": "/x/tallyboard-launch hook"}]}
JSON = [
    '{"servers": {"a": {"command": "b"}}, "hooks": {"Stop": [{"hooks": []}]}, "n": [1, 2.5, null]}',
    '// mine\n{\n  "servers": { /* none */ },\n  "hooks": {\n    "Stop": [], // later\n  },\n}\n',
    "{}",
]
JSON_WORDS = [
    *'{}[]",:',
    "//",
    "/*",
    "*/",
    "/**/",
    "// c\n",
    '"servers": {},',
    '"hooks": 1,',
    "\r\n",
    "[" * 300,
]
TOML = [
    '# mine\nmodel = "m"\n\n[servers.a]\ncommand = "b" # why\n\n[other]\nn = [1, 2]\n',
    'servers = { a = { command = "b" } }\n',
    'servers.a.command = "b"\ntext = """\n[servers.tallyboard]\n"""\n[[list]]\n',
]
TOML_WORDS = [*'[]{}=.,#"', "[servers]\n", "[[servers]]\n", "x = 1\n", "\r\n", '"""', "[" * 2000]


def added(part, text):
    """The text with our part, and with it removed again. None if the file is left alone."""
    try:
        new = part.add(text, undo := {})
    except (Theirs, Unusable):
        return None
    assert part.add(new, dict(undo)) == new
    return new, part.remove(new, undo)


@examples(50)
@given(damaged(st.sampled_from(JSON[::2]), JSON_WORDS))
def test_json_with_comments_reads_plain_json_as_python_does(text):
    try:
        value = json.dumps(jsonc.parse(text).value)
    except ValueError:
        value = None
    try:
        assert value == json.dumps(json.loads(text))
    except ValueError:
        assert value is None or any(extra in text for extra in "/,\ufeff")


@examples(50)
@given(damaged(st.sampled_from(JSON), JSON_WORDS), st.booleans())
def test_damaged_json_settings_are_left_alone_or_lose_nothing(text, is_server):
    part = JsonServer(Path(), "servers", ENTRY) if is_server else JsonHooks(Path(), {"Stop": [GROUP]})
    if (edited := added(part, text)) and not jsonc.is_blank(text):
        before, after = jsonc.parse(text).value, jsonc.parse(edited[0]).value
        ours = after["servers"]["tallyboard"] if is_server else after["hooks"]["Stop"][-1]
        assert ours == (ENTRY if is_server else GROUP)
        assert json.dumps(jsonc.parse(edited[1]).value) == json.dumps(before)
        assert "".join(edited[1].split()) == "".join(text.split())


@examples(40)
@given(damaged(st.sampled_from(TOML), TOML_WORDS))
def test_damaged_toml_settings_are_left_alone_or_lose_nothing(text):
    def read(text):
        return {"servers": {}} | tomllib.loads(text.removeprefix("\ufeff"), parse_float=str)

    if edited := added(TomlServer(Path(), "servers", ENTRY), text):
        before = read(text)
        assert read(edited[0]) == before | {"servers": before["servers"] | {"tallyboard": ENTRY}}
        assert read(edited[1]) == before


TEXTS = made_of(
    "a.py", "/", "~", "*** Update File: ", "tallyboard call claim_task --agent ", '{"path":', most=3
)
VALUES = TEXTS | json_values(st.sampled_from(["", "a"]), most=2)
ARGUMENTS = st.dictionaries(st.sampled_from(["file_path", "command", "patch", "agent"]), VALUES, max_size=2)
KEYS = ["cwd", "workspace_roots", "session_id", "agent_id", "status", "source", "prompt", "toolArgs"]
KEYS += ["transcript_path"]


@examples(40)
@given(
    st.sampled_from([(client, event) for client, events in EVENTS.items() for event in events]),
    st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=3),
    ARGUMENTS | ARGUMENTS.map(json.dumps) | VALUES,
)
def test_any_hook_input_gives_a_request_of_plain_text(hooked, fields, arguments):
    client, event = hooked
    tool = (event.matcher or "any").strip("^()$").partition("|")[0].replace("(", "")
    request = dialects.read(client, event, fields | {"tool_name": tool, "tool_input": arguments})
    texts = (request.conversation, request.helper, request.folder, request.called_as, request.transcript)
    assert all(isinstance(text, str) for text in (*texts, *request.paths, *request.shell_names))
    assert all(map(os.path.isabs, request.paths)) or not os.path.isabs(request.folder)
    assert event.moment == "edit" or not request.paths
