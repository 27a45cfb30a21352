"""An MCP server with no tools, for projects in which Tallyboard is not installed.

Clients report a server that exits as broken, and the real one would cost every other project a second, 70 MB
and its tools' tokens. This file is copied beside the launcher, so it imports only the standard library.
"""

import json
import sys

_PROTOCOL = "2025-06-18"
_ADVICE = "Tallyboard is not installed in this project. To use it here, run `tallyboard install`."
_RESULTS = {
    "ping": {},
    "tools/list": {"tools": []},
    # Gemini CLI takes a server that offers nothing at all for a broken one.
    "prompts/list": {"prompts": [{"name": "not-installed", "description": _ADVICE}]},
    "prompts/get": {"messages": [{"role": "user", "content": {"type": "text", "text": _ADVICE}}]},
}


def main() -> None:
    for line in sys.stdin.buffer:
        try:
            request = json.loads(line)
            reply, method = {"jsonrpc": "2.0", "id": request["id"]}, str(request["method"])
        except (ValueError, LookupError, TypeError):
            continue
        if method == "initialize":
            reply["result"] = {
                "protocolVersion": _PROTOCOL,
                "capabilities": {"tools": {}, "prompts": {}},
                "serverInfo": {"name": "tallyboard", "version": "idle"},
            }
        elif method in _RESULTS:
            reply["result"] = _RESULTS[method]
        else:
            reply["error"] = {"code": -32601, "message": _ADVICE}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
