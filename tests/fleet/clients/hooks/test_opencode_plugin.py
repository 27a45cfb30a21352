"""The OpenCode plug-in, run by Node with a program in the hook's place."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tallyboard.fleet.clients.hooks.events import EVENTS, GONE, opencode_plugin

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")]

HOOK = """read -r given; echo "$given" >> received
case $given in
  *mail.wait*) [ ! -e taken ] || exec sleep 60; echo '{"context":"There is mail."}' ;;
  *mail.take*) touch taken; echo '{"context":"LETTER"}' ;;
  *before*tallyboard_*) echo '{"agent":"ann"}' ;;
  *idle*) [ -e reminded ] || echo '{"resume":"GO ON"}'
    case $given in *session.idle*) touch reminded ;; esac ;;
  *) echo '{"context":"NEWS","deny":"NO"}' ;;
esac"""
COMMON = """
import plugin from "./plugin.mjs";
const prompted = [];
const record = async (call) => void prompted.push(call);
const mailHasCome = async () => {
  while (process.argv[2] && !JSON.stringify(prompted).includes("LETTER")) {
    await new Promise((go) => setTimeout(go, 10));
  }
};
"""
VERSION_1 = """
const client = { session: { promptAsync: record, prompt: record }, tui: { showToast: record } };
const hooks = await plugin.server({ client, directory: process.cwd() });
const event = (type, properties) => hooks.event({ event: { type, properties } });
const before = (tool, args = { filePath: "a" }) =>
  hooks["tool.execute.before"]({ tool, sessionID: "s" }, { args }).then(() => args.agent, (e) => e.message);

const prompt = { message: { id: "msg_2", agent: "plan", model: { modelID: "m" } }, parts: [{ id: "prt_1" }] };
await hooks["chat.message"]({ sessionID: "s" }, prompt);
await event("message.updated", { info: { id: "msg_1", sessionID: "s", role: "user", agent: "build" } });
await event("session.compacted", { sessionID: "s" });
const refused = [await before("read"), await before("edit"), await before("tallyboard_join", {})];
const results = [{ output: "text" }, { content: [] }];
for (const result of results) await hooks["tool.execute.after"]({ tool: "x", sessionID: "s" }, result);
await event("session.created", { info: { id: "h", parentID: "s" } });
await hooks["chat.message"]({ sessionID: "h" }, { message: { id: "msg" }, parts: [] });
await event("session.idle", { sessionID: "h" });
await event("session.idle", { sessionID: "s" });
await event("session.error", { sessionID: "s" });
await event("session.idle", { sessionID: "s" });
await mailHasCome();
const alive = setInterval(() => {}, 1000);
await hooks.dispose();
clearInterval(alive);
console.log(JSON.stringify({ added: prompt.parts[1]?.text, refused, results, prompted }));
"""
VERSION_2 = """
const hooks = {};
const hook = async (name, callback) => (hooks[name] = callback);
let finish;
const finished = new Promise((resolve) => (finish = resolve));
const end = await plugin.setup({
  location: { directory: process.cwd() },
  session: { hook, get: async () => ({}), synthetic: ({ text, resume }) => record([text, resume]) },
  tool: { hook },
  event: {
    async *subscribe() {
      await finished;
      const type = "session.execution.succeeded";
      for (const sessionID of ["elsewhere", "s"]) yield { type, data: { sessionID } };
    },
  },
});
await hooks.prompt({ sessionID: "s" });
const write = { sessionID: "s", tool: "write", input: {} };
const refused = await hooks["execute.before"](write).catch((e) => e.message);
await hooks["experimental.idle"]({ sessionID: "s", background: [] });
finish();
await mailHasCome();
end();
console.log(JSON.stringify({ refused, prompted }));
"""


def drive(command, driver=VERSION_1, *words):
    Path("plugin.mjs").write_text(opencode_plugin(command))
    Path("driver.mjs").write_text(COMMON + driver)
    done = subprocess.run(["node", "driver.mjs", *words], capture_output=True, check=True, timeout=50)
    return json.loads(done.stdout)


def received():
    return [json.loads(line) for line in Path("received").read_text().splitlines()]


def added(text, **more):
    parts = [{"type": "text", "text": text, "synthetic": True}]
    return {"path": {"id": "s"}, "body": {"agent": "plan", "model": {"modelID": "m"}, "parts": parts, **more}}


def test_it_sends_every_event_and_what_it_adds_keeps_the_sessions_agent():
    done = drive(["sh", "-c", HOOK], VERSION_1, "with mail")
    assert done.pop("prompted")[:2] == [added("GO ON"), added("LETTER", noReply=True)]
    assert done == {
        "added": "NEWS",
        "refused": [None, "NO", "ann"],
        "results": [{"output": "text\n\nNEWS"}, {"content": [{"type": "text", "text": "NEWS"}]}],
    }
    assert list(dict.fromkeys(one["hook_event_name"] for one in received())) == [
        e.name for e in EVENTS["opencode"]
    ]
    assert {one["session_id"] for one in received()} == {"s"}
    assert [one["hook_event_name"] for one in received() if "agent_id" in one] == [
        "helper.message",
        "helper.idle",
    ]


def test_in_version_2_only_the_reminder_starts_a_turn():
    assert drive(["sh", "-c", HOOK], VERSION_2, "with mail") == {
        "refused": "NO",
        "prompted": [["NEWS", False], ["GO ON", True], ["LETTER", False]],
    }
    assert {one["session_id"] for one in received()} == {"s"}


@pytest.mark.parametrize("command", [["/no/such/program"], ["sh", "-c", "exec /no/such/program"]])
def test_a_missing_hook_warns_the_person_and_lets_the_edit_pass(command):
    done = drive(command)
    assert done["refused"] == [None] * 3
    assert done["prompted"] == [{"body": {"message": GONE, "variant": "warning"}}] * 2


def test_a_broken_hook_changes_nothing():
    assert drive([sys.executable, "-c", "print('{'); exit(2)"]) == {
        "refused": [None] * 3,
        "results": [{"output": "text"}, {"content": []}],
        "prompted": [],
    }
