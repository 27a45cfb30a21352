"""The OpenCode plug-in, run by Node with a program in the hook's place."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tallyboard.fleet.clients.hooks.events import EVENTS, GONE, opencode_plugin

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")

HOOK = """cat >> received; echo >> received; echo '{"context":"NEWS","deny":"NO","resume":"GO ON"}'"""
DRIVER = """
import { Tallyboard } from "./plugin.mjs";
const prompted = [];
const record = async (call) => prompted.push(call);
const client = { session: { promptAsync: record }, tui: { showToast: record } };
const hooks = await Tallyboard({ client, directory: process.cwd() });
const event = (type, properties) => hooks.event({ event: { type, properties } });
const before = (tool) =>
  hooks["tool.execute.before"]({ tool, sessionID: "s" }, { args: { filePath: "a" } }).catch((e) => e.message);

const prompt = { message: { id: "msg" }, parts: [{ id: "prt_1" }] };
await hooks["chat.message"]({ sessionID: "s" }, prompt);
await event("session.compacted", { sessionID: "s" });
const refused = [await before("read"), await before("edit")];
const results = [{ output: "text" }, { content: [] }];
for (const result of results) await hooks["tool.execute.after"]({ tool: "x", sessionID: "s" }, result);
await event("session.created", { info: { id: "h", parentID: "s" } });
await hooks["chat.message"]({ sessionID: "h" }, { message: { id: "msg" }, parts: [] });
await event("session.idle", { sessionID: "h" });
await event("session.idle", { sessionID: "s" });
await event("session.error", { sessionID: "s" });
await event("session.idle", { sessionID: "s" });
console.log(JSON.stringify({ added: prompt.parts[1]?.text, refused, results, prompted }));
"""


def drive(command):
    Path("plugin.mjs").write_text(opencode_plugin(command))
    Path("driver.mjs").write_text(DRIVER)
    return json.loads(subprocess.run(["node", "driver.mjs"], capture_output=True, check=True).stdout)


def test_it_sends_every_event_and_acts_on_the_answers():
    assert drive(["sh", "-c", HOOK]) == {
        "added": "NEWS",
        "refused": [None, "NO"],
        "results": [{"output": "text\n\nNEWS"}, {"content": [{"type": "text", "text": "NEWS"}]}],
        "prompted": [
            {"path": {"id": "s"}, "body": {"parts": [{"type": "text", "text": "GO ON", "synthetic": True}]}}
        ],
    }
    received = [json.loads(line) for line in Path("received").read_text().splitlines()]
    assert list(dict.fromkeys(one["hook_event_name"] for one in received)) == [
        e.name for e in EVENTS["opencode"]
    ]
    assert {one["session_id"] for one in received} == {"s"}
    assert [one["hook_event_name"] for one in received if "agent_id" in one] == [
        "helper.message",
        "helper.idle",
    ]


@pytest.mark.parametrize("command", [["/no/such/program"], ["sh", "-c", "exec /no/such/program"]])
def test_a_missing_hook_warns_the_person_and_lets_the_edit_pass(command):
    done = drive(command)
    assert done["refused"] == [None, None]
    assert done["prompted"] == [{"body": {"message": GONE, "variant": "warning"}}]


def test_a_broken_hook_changes_nothing():
    assert drive([sys.executable, "-c", "print('{'); exit(2)"]) == {
        "refused": [None, None],
        "results": [{"output": "text"}, {"content": []}],
        "prompted": [],
    }
