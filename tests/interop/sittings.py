"""A sitting with a client that stays open, beside the scripted model. Usage: sittings.py NAME PROGRAM"""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

TALLYBOARD = Path(sys.executable).with_name("tallyboard")
SAID = Path.home() / "said"
PORT = "4096"


def until(condition):
    ends = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < ends, "It did not happen."
        time.sleep(0.2)


def said():
    return SAID.read_text() if SAID.exists() else ""


def send(body):
    """Returns once a plug-in has taken it."""
    name = re.search(r"you are (agent-\w+)", said())[1]
    sent = subprocess.check_output([TALLYBOARD, "send", body, "--to", name, "--json"])
    mark, sockets = f'"mail": {json.loads(sent)["id"][1:]}', Path(os.environ["TALLYBOARD_SEATS"])
    until(lambda: any(mark in path.read_text() for path in sockets.glob("*.marks")))


@contextmanager
def started(*line):
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def pi(program):
    with started(program, "--mode", "rpc", "--model", "local/any") as client:

        def finish(words):
            """Reads on until a run ends after the model was told this."""
            next(line for line in client.stdout if '"agent_end"' in line[:30] and words in said())

        print(json.dumps({"type": "prompt", "message": "Hello"}), file=client.stdin, flush=True)
        finish("before you stop")
        send("First letter")
        send("Second letter")
        finish("Second letter")


def pi_interrupted(program):
    """Escape during a waiting claim, then mail and a task, then a new conversation."""
    with started(program, "--mode", "rpc", "--model", "local/any") as client:

        def ask(kind, awaited, **fields):
            print(json.dumps({"type": kind, **fields}), file=client.stdin, flush=True)
            next(line for line in client.stdout if awaited in line)

        ask("prompt", '"tool_execution_start"', message="Hello")
        time.sleep(2)
        ask("abort", '"command":"abort"')
        send("First letter")
        subprocess.run([TALLYBOARD, "task", "add", "Late"], check=True)
        time.sleep(3)
        assert "letter" not in said(), "Mail started a turn."
        ask("new_session", '"command":"new_session"')
        ask("prompt", '"agent_end"', message="Anew")


def opencode(program):
    """In Plan: a turn that ends with a task held, then mail, then another prompt."""
    is_second = "opencode v2" in subprocess.check_output([program, "--version"], text=True)
    with started(program, "serve", "--port", PORT) as server:
        next(line for line in server.stdout if PORT in line)
        run = [program, "run", "--server" if is_second else "--attach", f"http://127.0.0.1:{PORT}"]
        subprocess.run([*run, "--agent", "plan", "Hello"], check=True)
        until(lambda: "before you stop" in said())
        send("First letter")
        send("Second letter")
        # A turn would have begun by now.
        time.sleep(3)
        assert "letter" not in said(), "Mail started a turn."
        subprocess.run([*run, "--agent", "plan", "--continue", "Again"], check=True)


if __name__ == "__main__":
    {"pi": pi, "pi_interrupted": pi_interrupted, "opencode": opencode}[sys.argv[1]](sys.argv[2])
