"""What runs inside the network namespace, beside a client. Usage: scenes.py SCENE ARGUMENT..."""

import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# The namespace is new, so the port is free.
MODEL_PORT = 8099


def model(record, *client):
    """Runs a client against a model that writes down what it is sent, and refuses it."""

    class Model(BaseHTTPRequestHandler):
        def do_POST(self):
            with open(record, "ab") as file:
                file.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\n")
            body = b'{"error":{"type":"invalid_request_error","code":400,"message":"No model here."}}'
            self.send_response(400)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    Path(record).touch()
    with ThreadingHTTPServer(("127.0.0.1", MODEL_PORT), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        subprocess.run(client)


def codex(record):
    """`codex mcp list` only reads the config. Its app server connects, in a thread's folder."""
    replies = {}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["codex", "app-server"], **pipes) as server:

        def ask(method, **params):
            print(
                json.dumps({"id": method, "method": method, "params": params}), file=server.stdin, flush=True
            )
            reply = next(reply for reply in map(json.loads, server.stdout) if reply.get("id") == method)
            replies[method] = reply.get("result", reply)
            return replies[method]

        ask("initialize", clientInfo={"name": "interop", "version": "1"})
        thread = ask("thread/start", cwd=os.getcwd())["thread"]["id"]
        ask("mcpServer/tool/call", threadId=thread, server="tallyboard", tool="join", arguments={})
        # After the call, which waits for the server to start.
        ask("mcpServerStatus/list", threadId=thread)
        ask("hooks/list")
    Path(record).write_text(json.dumps(replies))


def conformance(*options):
    """The suite sends no token."""
    with _server("--open") as url:
        subprocess.run(["conformance", "server", "--url", f"{url}/mcp", *options], check=True)


def served(*client):
    """Runs a client with a server's address in URL."""
    with _server() as url:
        subprocess.run(client, env=os.environ | {"URL": url}, check=True)


@contextmanager
def _server(*options):
    line = [Path(sys.executable).with_name("tallyboard"), "serve", "--port", "0", *options]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield re.search(r"http://[\d.:]+", server.stdout.readline())[0]
        finally:
            server.terminate()


if __name__ == "__main__":
    {"model": model, "codex": codex, "conformance": conformance, "served": served}[sys.argv[1]](*sys.argv[2:])
