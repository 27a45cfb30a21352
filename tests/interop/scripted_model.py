"""A model that follows a script, for real clients: `python scripted_model.py SCRIPT LOG COMMAND...`.

It serves three vendors' streaming APIs on loopback while COMMAND runs, and logs what it is sent.
SCRIPT is JSON: for each word, the turns of the conversation whose prompt has that word.
A turn with a `status` is an error, which is given from then on. One with `hangs` is never answered.
LOG.billed gets a line for each answer.
"""

import json
import re
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

# A resumed conversation must not meet an id twice.
ids = count(time.time_ns() // 1000)
# What each answer costs. Only Anthropic's API bills for writing to the cache. Thinking is part of the output.
INPUT, CACHE_READ, CACHE_WRITE, OUTPUT, THINKING = 1000, 200, 30, 50, 7


def anthropic(turn, model):
    usage = {
        "input_tokens": INPUT,
        "cache_read_input_tokens": CACHE_READ,
        "cache_creation_input_tokens": CACHE_WRITE,
        "output_tokens": 1,
    }
    message = {"id": f"msg_{next(ids)}", "type": "message", "role": "assistant", "model": model}
    yield "message_start", {"message": message | {"content": [], "usage": usage}}
    if turn:
        # Claude Code writes a row for each block.
        yield "content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}
        yield "content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": "On it."}}
        yield "content_block_stop", {"index": 0}
    if turn:
        block = {"type": "tool_use", "id": f"toolu_{next(ids)}", "name": turn["name"], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(turn["input"])}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Finished."}
    index, usage = int(bool(turn)), usage | {"output_tokens": OUTPUT}
    yield "content_block_start", {"index": index, "content_block": block}
    yield "content_block_delta", {"index": index, "delta": delta}
    yield "content_block_stop", {"index": index}
    yield "message_delta", {"delta": {"stop_reason": "tool_use" if turn else "end_turn"}, "usage": usage}
    yield "message_stop", {}


def openai(turn, model):
    response = {"id": f"resp_{next(ids)}"}
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Finished."}]}
    if turn and isinstance(turn["input"], str):
        item = {"type": "custom_tool_call", "call_id": f"call_{next(ids)}", **turn}
    elif turn:
        item = {"type": "function_call", "call_id": f"call_{next(ids)}", **turn}
        item["arguments"] = json.dumps(item.pop("input"))
    yield "response.created", {"response": response}
    yield "response.output_item.done", {"item": item}
    usage = {
        "input_tokens": INPUT + CACHE_READ,
        "input_tokens_details": {"cached_tokens": CACHE_READ},
        "output_tokens": OUTPUT,
        "output_tokens_details": {"reasoning_tokens": THINKING},
        "total_tokens": INPUT + CACHE_READ + OUTPUT,
    }
    yield "response.completed", {"response": response | {"usage": usage}}


def google(turn, model):
    part = {"functionCall": {"name": turn["name"], "args": turn["input"]}} if turn else {"text": "Finished."}
    usage = {
        "promptTokenCount": INPUT + CACHE_READ,
        "cachedContentTokenCount": CACHE_READ,
        "candidatesTokenCount": OUTPUT - THINKING,
        "thoughtsTokenCount": THINKING,
        "totalTokenCount": INPUT + CACHE_READ + OUTPUT,
    }
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    yield "", {"candidates": [candidate], "usageMetadata": usage}


APIS = {"messages": anthropic, "input": openai, "contents": google}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        field = next(field for field in APIS if field in request)
        said = json.dumps(request[field])
        # A parent's conversation holds its helper's word too, but its own comes first.
        word = min((word for word in script if word in said), key=said.index, default=None)
        turn = None
        if word and script[word] and "status" in script[word][0]:
            self.refuse(**script[word][0])
            return
        if word and script[word] and "hangs" in script[word][0]:
            threading.Event().wait()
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
        model = request.get("model") or re.search(r"models/([^:]+)", self.path)[1]
        with open(f"{log}.billed", "a") as file:
            print(
                json.dumps({"model": model, "word": word, "has_tools": bool(request.get("tools"))}), file=file
            )
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, fields in APIS[field](turn, model):
            name = f"event: {kind}\n" if kind else ""
            self.wfile.write(f"{name}data: {json.dumps({'type': kind, **fields})}\n\n".encode())

    def refuse(self, status, error):
        body = json.dumps({"type": "error", "error": error}).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    from scenes import MODEL_PORT

    script, log = json.loads(Path(sys.argv[1]).read_text()), sys.argv[2]
    threading.Thread(
        target=ThreadingHTTPServer(("127.0.0.1", MODEL_PORT), Model).serve_forever, daemon=True
    ).start()
    sys.exit(subprocess.run(sys.argv[3:], stdin=subprocess.DEVNULL).returncode)
