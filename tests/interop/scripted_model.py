"""A model that follows a script, for real clients: `python scripted_model.py SCRIPT LOG COMMAND...`.

It serves three vendors' streaming APIs on loopback while COMMAND runs, and logs what it is sent.
SCRIPT is JSON: for each word, the turns of the conversation whose prompt has that word.
"""

import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

from scenes import MODEL_PORT

ids = count(1)


def anthropic(turn):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{next(ids)}", "type": "message", "role": "assistant", "model": "scripted"}
    yield "message_start", {"message": message | {"content": [], "usage": usage}}
    if turn:
        block = {"type": "tool_use", "id": f"toolu_{next(ids)}", "name": turn["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn["input"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Finished."}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": "tool_use" if turn else "end_turn"}, "usage": usage}
    yield "message_stop", {}


def openai(turn):
    response = {"id": f"resp_{next(ids)}"}
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Finished."}]}
    if turn and isinstance(turn["input"], str):
        item = {"type": "custom_tool_call", "call_id": f"call_{next(ids)}", **turn}
    elif turn:
        item = {"type": "function_call", "call_id": f"call_{next(ids)}", **turn}
        item["arguments"] = json.dumps(item.pop("input"))
    yield "response.created", {"response": response}
    yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": response}


def google(turn):
    part = {"functionCall": {"name": turn["name"], "args": turn["input"]}} if turn else {"text": "Finished."}
    yield "", {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


APIS = {"messages": anthropic, "input": openai, "contents": google}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        field = next(field for field in APIS if field in request)
        said = json.dumps(request[field])
        # A parent's conversation holds its helper's word too, but its own comes first.
        word = min((word for word in script if word in said), key=said.index, default=None)
        turn = None
        if word and request.get("tools"):
            with open(log, "a") as file:
                print(json.dumps({"word": word, "said": said}), file=file)
            turn = script[word].pop(0) if script[word] else None
            # As a model would, it takes its name from what it has been told.
            names = re.findall(r"(?:you are|your name is) ((?:agent|helper)-\w+)", said) or [""]
            # And its fence, which is a number however deeply it is quoted.
            fence = (re.findall(r'fence\\*":(\d+)', said) or [""])[0]
            filled = re.sub(r'\\*"\$FENCE\\*"', fence, json.dumps(turn).replace("$NAME", names[-1]))
            turn = json.loads(filled)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, fields in APIS[field](turn):
            name = f"event: {kind}\n" if kind else ""
            self.wfile.write(f"{name}data: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    script, log = json.loads(Path(sys.argv[1]).read_text()), sys.argv[2]
    threading.Thread(
        target=ThreadingHTTPServer(("127.0.0.1", MODEL_PORT), Model).serve_forever, daemon=True
    ).start()
    sys.exit(subprocess.run(sys.argv[3:], stdin=subprocess.DEVNULL).returncode)
