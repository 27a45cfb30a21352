"""What goes between a serving process and its callers: lines, of which the first is a greeting in JSON.

Each later line begins with a letter that says what it is. An empty one is a heartbeat.
"""

import json
import os
from typing import Any

# A caller that has outlived an upgrade may meet a process that speaks otherwise.
VERSION = 1

# An MCP message, or a command's call or answer.
MESSAGE = b"m"
# A request that a lost process had been sent: how often, a space, seconds since it came, a space, itself.
RESENT = b"r"
# The client has closed its end.
END = b"e"
# What the caller keeps for the next process: a name, a tab, and JSON, or nothing to forget it.
KEPT = b"k"
# The answer to a greeting, in JSON. Without `location` it declines.
WELCOME = b"w"

BEAT_S = 1.0
# A process without a heartbeat is frozen after this long if a signal has stopped it, and in any case after
# the second time. On a crowded machine it may just be slow.
STOPPED_S = 3.0
FROZEN_S = 30.0
LINE_BYTES = 8 * 2**20


def line(kind: bytes, value: Any) -> bytes:
    # Not orjson, since a path may be no valid Unicode.
    return kind + json.dumps(value, separators=(",", ":")).encode() + b"\n"


def greeting(wants: str, **fields: Any) -> bytes:
    """The caller's variables serve its own calls, and never become the process's environment."""
    return line(b"", {"version": VERSION, "wants": wants, "variables": dict(os.environ), **fields})
