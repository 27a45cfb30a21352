"""Starts `tallyboard mcp`, hooks and commands as a client does, by orders on its input."""

import json
import os
import subprocess
import sys

server = None
# Dropping one would close its input, and so end it.
servers = []


def rpc(method, **params):
    server.stdin.write(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}) + "\n")
    server.stdin.flush()
    return json.loads(server.stdout.readline())["result"]


def connect(line):
    global server
    server = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    servers.append(server)
    client = {"name": "stand-in", "version": "1"}
    result = rpc("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=client)
    server.stdin.write('{"jsonrpc":"2.0","method":"notifications/initialized"}\n')
    server.stdin.flush()
    return {"pid": server.pid, **result}


def call(tool, arguments, meta):
    text = rpc("tools/call", name=tool, arguments=arguments, _meta=meta)["content"][0]["text"]
    return json.loads(text.split("\n")[0])


def listen():
    return json.loads(server.stdout.readline())


def shell(line, given, env):
    # The `exit` keeps the shell between the client and the command.
    return start(["sh", "-c", '"$@"; exit $?', "sh", *line], given, env)


def start(words, given, env):
    done = subprocess.run(words, input=given, env=os.environ | env, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


for order in sys.stdin:
    name, *arguments = json.loads(order)
    print(json.dumps(globals()[name](*arguments)), flush=True)
