"""Whatever a file looks like, ours goes in, the rest keeps its meaning, and taking ours out restores it."""

import json
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallyboard.fleet.clients.install import jsonc
from tallyboard.fleet.clients.install.config_entry import Theirs, Unusable
from tallyboard.fleet.clients.install.json_config import JsonHooks, JsonServer
from tallyboard.fleet.clients.install.toml_config import TomlServer

ENTRY = {"command": "/x/tallyboard-launch", "args": ["mcp"]}
GROUP = {"hooks": [{"command": "/x/tallyboard-launch hook"}]}
SERVER = JsonServer(Path(), "servers", ENTRY)
HOOKS = JsonHooks(Path(), {"Start": [GROUP], "Stop": [GROUP]}, version=1)
TOML = TomlServer(Path(), "servers", ENTRY)

GAPS = st.sampled_from(
    ["", "", " ", "\n", "\n  ", " \n\t", "\n\n", ' // a, "b" }\n', "/* ] // */", "\n/*\n*/ "]
)
LEAVES = st.sampled_from([1.5, None, "http://a/*b*/", 'é"\\', [], {}, {"x": [1, 2]}])
DOCUMENTS = st.fixed_dictionaries(
    {},
    optional={
        "version": st.just(1),
        "servers": st.dictionaries(st.sampled_from("ab"), LEAVES),
        "hooks": st.dictionaries(st.sampled_from(["Start", "Stop", "Other"]), st.lists(LEAVES, max_size=2)),
        "theme": LEAVES,
    },
)


def written(value, random, gaps):
    def gap():
        return random.choice(gaps)

    if not isinstance(value, dict | list):
        return json.dumps(value)
    pairs = value.items() if isinstance(value, dict) else [(None, one) for one in value]
    items = [gap() + (f'"{k}"{gap()}:' if k else "") + written(v, random, gaps) + gap() for k, v in pairs]
    inner = ",".join(items) + ("," if items and random.random() < 0.3 else "") + gap()
    return f"{{{inner}}}" if isinstance(value, dict) else f"[{inner}]"


@settings(max_examples=80)
@given(DOCUMENTS, st.lists(GAPS, min_size=1, max_size=4), st.randoms(use_true_random=True), st.booleans())
def test_json_in_any_layout_comes_back_byte_for_byte(document, gaps, random, crlf):
    text = (gaps[0] + written(document, random, gaps) + gaps[-1]).replace("\n", "\r\n" if crlf else "\n")
    assert jsonc.parse(text).value == document

    undo = {}
    added = HOOKS.add(SERVER.add(text, undo), undo)

    hooks = document.get("hooks", {})
    assert jsonc.parse(added).value == document | {
        "version": 1,
        "servers": document.get("servers", {}) | {"tallyboard": ENTRY},
        "hooks": hooks | {event: [*hooks.get(event, []), GROUP] for event in ("Start", "Stop")},
    }
    assert HOOKS.add(SERVER.add(added, undo), undo) == added
    # A version that we added stays for the sake of the user's hooks.
    if "version" in document or not any(hooks.values()):
        assert SERVER.remove(HOOKS.remove(added, undo), undo) == text


@pytest.mark.parametrize("part", [SERVER, HOOKS])
@pytest.mark.parametrize("text", [None, "", "\n", "// only this", "\ufeff{}", "{ }\n", '{"a":1,"a":2}'])
def test_missing_and_empty_json_files(part, text):
    undo = {}
    added = part.add(text, undo)
    assert "tallyboard" in str(jsonc.parse(added).value)
    assert part.remove(added, undo) == text


@pytest.mark.parametrize(
    "text",
    [
        "{",
        '{"a" 1}',
        '{"a":1 "b":2}',
        "{,}",
        "{a:1}",
        "{} {}",
        "[]",
        '{"servers":[]}',
        "{/*}",
        "[" * 5000,
        "9" * 5000,
    ],
    ids=lambda text: text[:16],
)
def test_what_is_not_such_json_is_unusable(text):
    with pytest.raises(Unusable):
        SERVER.add(text, {})


def test_an_update_keeps_what_the_user_added_to_ours():
    added = {"args": ["mcp", "--channel"], "env": {"A": "b"}}
    old = {"command": "/old/tallyboard-launch"} | added
    text = SERVER.add(json.dumps({"servers": {"tallyboard": old}}), {})
    assert json.loads(text)["servers"]["tallyboard"] == ENTRY | added

    shared = {"hooks": [{"command": "lint"}, {"command": "/old/tallyboard-launch"}]}
    text = HOOKS.add(json.dumps({"version": 1, "hooks": {"Start": [shared], "Gone": [GROUP]}}), {})
    theirs = {"hooks": [{"command": "lint"}]}
    assert json.loads(text)["hooks"] == {"Start": [theirs, GROUP], "Stop": [GROUP]}
    assert json.loads(HOOKS.remove(text, None)) == {"version": 1, "hooks": {"Start": [theirs]}}


def test_a_timeout_that_the_user_changed_stays():
    part = TomlServer(Path(), "servers", ENTRY | {"startup_timeout_sec": 60})
    text = part.add(None, {}).replace("60", "7.5")
    assert part.add(text.replace("/x/", "/old/"), {}) == text


@pytest.mark.parametrize("launcher", ["/x/", "/old/"])
def test_so_does_a_hooks_timeout_also_through_an_upgrade(launcher):
    part = JsonHooks(Path(), {"Stop": [{"hooks": [GROUP["hooks"][0] | {"timeout": 15}]}]})
    text = part.add(None, {}).replace("15", "40")
    assert json.loads(part.add(text.replace("/x/", launcher), {})) == json.loads(text)


def test_a_variable_that_the_user_passes_to_the_server_stays_when_we_add_one():
    text = TomlServer(Path(), "servers", ENTRY | {"env_vars": ["A", "MINE"]}).add(None, {})
    part = TomlServer(Path(), "servers", ENTRY | {"env_vars": ["A", "B"]})
    assert part.present(text := part.add(text, {}))["env_vars"] == ["A", "MINE", "B"]
    assert part.add(text, {}) == text


@pytest.mark.parametrize(
    ("part", "text"),
    [(SERVER, '{"servers":{"tallyboard":{"url":"u"}}}'), (TOML, '[servers.tallyboard]\nurl = "u"\n')],
)
def test_the_users_own_server_of_our_name_is_not_touched(part, text):
    with pytest.raises(Theirs):
        part.add(text, {})
    assert part.remove(text, None) == text


@pytest.mark.parametrize(
    "text",
    [
        None,
        "",
        "# no line end",
        "\ufeffa = nan\r\n\r\n[b] # why\r\n",
        'a = 1\n[servers.x]\ncommand = "x"  # mine\n\n# about y\n[y]\n\n\n',
        '[servers]\nx.command = "x"\n',
        'servers.x.command = "x"\n[y]\n',
        'servers = {x = {command = "x"}}\n',
        'a = """\n[servers.tallyboard]\nb = 1\n"""\n',
    ],
)
def test_toml_comes_back_byte_for_byte(text):
    undo = {}
    added = TOML.add(text, undo)
    before, after = (tomllib.loads((one or "").lstrip("\ufeff"), parse_float=str) for one in (text, added))
    assert after == before | {"servers": before.get("servers", {}) | {"tallyboard": ENTRY}}
    assert TOML.add(added, undo) == added
    assert TOML.remove(added, undo) == text


def test_toml_that_changed_since_keeps_its_changes():
    undo = {}
    later = "\n# trusted\n[projects.a]\nb = 1\n"
    text = TOML.add("a = 1\n", undo) + "enabled = false # for now\n" + later
    moved = TomlServer(Path(), "servers", ENTRY | {"command": "/y/tallyboard-launch"}).add(text, undo)
    assert moved == text.replace("/x/", "/y/")
    assert TOML.remove(moved, undo) == "a = 1\n" + later


@pytest.mark.parametrize("text", ["a =", "servers = 1", "[a]\n[a]"])
def test_what_is_not_such_toml_is_unusable(text):
    with pytest.raises(Unusable):
        TOML.add(text, {})
