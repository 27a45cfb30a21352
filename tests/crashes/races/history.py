"""What the clients saw: each call with its start, its end and its reply, and the faults meanwhile."""

import time
from dataclasses import dataclass, field
from hashlib import sha256
from math import inf
from typing import NamedTuple

# The store could not be asked, so these say nothing of the board's state.
UNSERVED = ("busy", "unavailable")


def wall_ms():
    """The clock that stamps the journal's events too."""
    return time.time_ns() / 1e6


@dataclass(eq=False)
class Call:
    """Calls with one `mark` are tries of one request. A write's arguments bring its mark into the journal."""

    agent: str
    tool: str
    arguments: dict
    mark: str
    way: str
    began_ms: float
    ended_ms: float | None = None
    # None if the process that had the call was killed.
    reply: dict | None = None

    @property
    def outcome(self):
        if self.reply is None or self.reply.get("error") == "outcome_unknown":
            return "unknown"
        return "ok" if self.reply["ok"] else self.reply["error"]

    @property
    def key_hash(self):
        return sha256(self.mark.encode()).hexdigest()[:32]


def with_receipts(calls, events):
    """Those whose key was used up while they were under way."""
    used_ms = {event.data["key_hash"]: event.at for event in events if event.type == "receipt.issued"}
    return [
        call for call in calls if call.began_ms <= used_ms.get(call.key_hash, 0) <= (call.ended_ms or inf)
    ]


class Fault(NamedTuple):
    kind: str
    victim: str
    began_ms: float
    ended_ms: float


@dataclass
class History:
    # The number of events that set the board up.
    start: int
    calls: list = field(default_factory=list)
    faults: list = field(default_factory=list)

    async def record(self, way, agent, tool, arguments, mark, clock=wall_ms):
        self.calls.append(call := Call(agent, tool, arguments, mark, way.name, clock()))
        call.reply = await way.call(tool, {"agent": agent, **arguments})
        call.ended_ms = clock()
        return call

    def may_be_resent(self, call):
        """`tallyboard mcp` repeats a call for its client, if the shared process is lost while it has it."""
        return call.way.startswith("thin") and any(
            fault.victim == "shared" and fault.began_ms <= call.ended_ms and call.began_ms <= fault.ended_ms
            for fault in self.faults
        )
