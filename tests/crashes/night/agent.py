"""A scripted agent, for `python -S -I`. Each task adds its id to a file, and its kind says how that goes."""

import json
import os
import subprocess
import sys
import time

NIGHT, ID, FENCE, BASE = (
    os.environ.get(name) for name in ("NIGHT", "TALLYBOARD_TASK_ID", "TALLYBOARD_FENCE", "TALLYBOARD_BASE")
)
RUNNER = os.getppid()
CENTS = 5
ANSWER = "Paint it green."


def note(what, **more):
    """For the test, which believes this and not the board."""
    with open(f"{NIGHT}/agents.jsonl", "a") as file:
        file.write(json.dumps({"id": ID, "runner": RUNNER, "what": what, **more}) + "\n")


def trip(words):
    if os.path.exists(f"{NIGHT}/wires/{RUNNER}"):
        script = f'PARENT={RUNNER}; . "$SCRIPTS/tripwire.sh"; trip {words}'
        subprocess.run(["sh", "-c", script])


def git(*words):
    return subprocess.run(["git", *words], stdout=subprocess.PIPE, text=True, check=True).stdout


def read(path):
    with open(path) as file:
        return file.read()


def write(path, text):
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "w") as file:
        file.write(text)


class Board:
    def __init__(self):
        pipe = subprocess.PIPE
        self._server = subprocess.Popen(["tallyboard", "mcp"], stdin=pipe, stdout=pipe, text=True, bufsize=1)
        client = {"name": "scripted", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        self._send(id="hello", method="initialize", params=hello)
        self._server.stdout.readline()
        self._send(method="notifications/initialized")

    def _send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self._server.stdin)

    def call(self, tool, **arguments):
        """It must be safe to repeat, since a kill can leave its outcome unknown."""
        while True:
            self._send(
                id=os.urandom(4).hex(), method="tools/call", params={"name": tool, "arguments": arguments}
            )
            trip("agent has called")
            if "outcome_unknown" not in (line := self._server.stdout.readline()):
                break
        reply = json.loads(line)
        if "result" not in reply or reply["result"].get("isError"):
            note("refused", tool=tool, reply=reply)

    def release(self, outcome, digest):
        self.call("release_task", id=ID, fence=int(FENCE), outcome=outcome, digest=digest)

    def leave(self):
        self._server.communicate()


def edit(task, handover):
    path, kind = task["file"], task["kind"]
    if os.path.exists(path) and "<<<<<<<" in read(path):
        note("met a conflict", was_told=f"{path!r}" in handover)
    is_broken = kind == "hopeless" or (kind == "breaks" and "A line is broken." not in handover)
    # On top of the target's lines, so a task that ran again after it had landed is there twice.
    before = git("show", f"{BASE}:{path}") if git("ls-tree", BASE, path) else ""
    write(path, f"{before}{ID}\n" + "BROKEN\n" * is_broken)
    if kind == "flakes":
        write(f"flakes/{ID}", "")
    if kind == "clashes" and (not os.path.exists(f"ports/{ID}") or "one port." in handover):
        taken = [int(read(f"ports/{name}")) for name in os.listdir("ports") if name != ID]
        write(f"ports/{ID}", f"{max(taken) + 1}\n")
    if partner := task.get("partner"):
        write(f"{NIGHT}/marks/{ID}", "")
        while not os.path.exists(f"{NIGHT}/marks/{partner}"):
            time.sleep(0.05)
    trip("agent has written")


def report_usage(kind):
    """Most print it as Claude Code does, for the runner to report."""
    note("spends")
    if kind == "reports":
        used = {"model": "scripted", "input_tokens": 900, "output_tokens": 100, "cost_usd": CENTS / 100}
        subprocess.run(["tallyboard", "call", "report_usage", json.dumps({"models": [used]})], check=True)
        return
    used = {"scripted": {"inputTokens": 900, "outputTokens": 100, "costUSD": CENTS / 100}}
    result = {"type": "result", "subtype": "success", "is_error": False, "result": "Added the line."}
    more = {"session_id": os.urandom(8).hex(), "total_cost_usd": CENTS / 100, "modelUsage": used}
    print(json.dumps(result | more), flush=True)


def work(task, handover, board):
    kind, finding = task["kind"], f"night/finding/{ID}-{os.urandom(4).hex()}"
    board.call("update_state", uri=finding, key=finding[-8:], digest=f"{ID} needs a line in {task['file']}.")
    note("has stored", uri=finding)
    if kind == "asks" and ANSWER not in handover:
        board.release("blocked", "Which colour?")
        return
    edit(task, handover)
    if kind == "crashes" and "Out of luck." not in handover:
        sys.exit("Out of luck.")
    if kind in ("commits", "releases"):
        git("add", "--all")
        git("commit", "--quiet", "--allow-empty", "-m", f"Add {ID}")
    if kind == "releases":
        board.release("done", "Added the line.")


def main():
    task, handover = json.loads(read(f"{NIGHT}/tasks.json"))[ID], sys.stdin.read()
    note("begins", base=BASE)
    board = Board()
    try:
        work(task, handover, board)
    finally:
        board.leave()
        report_usage(task["kind"])


if __name__ == "__main__":
    main()
