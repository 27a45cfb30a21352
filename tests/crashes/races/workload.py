"""Agents who contend for a few tasks, paths and entries, under claims that last a second or two."""

import asyncio
import random
from functools import partial
from itertools import count

from tests.crashes.races.history import UNSERVED

AGENTS = ("ann", "bob", "cy", "di", "ed", "flo", "gus", "hal")
TOPIC = "race"
TASKS = {
    "a": {},
    "b": {},
    "c": {"paths": ["src/c.py"]},
    "d": {"paths": ["src"]},
    "e": {"after": ["a"]},
}
PATHS = ("src", "src/c.py", "docs", "docs/a.md", "@merge")
ENTRIES = (f"{TOPIC}/note/x", f"{TOPIC}/note/y")
SETTINGS = {
    "claims.ttl_s": 2,
    "claims.kept_ttl_s": 2,
    "mail.per_hour": 100_000,
    "tasks.max_attempts": 100,
    "tasks.max_returns": 1_000_000,
    "tasks.max_waits": 1_000_000,
    # So that only events change a task's state, and time alone does not.
    "tasks.backoff_s": 0,
    "tasks.skip_returned_s": 0,
}
_MOVES = {
    "claim_task": 14,
    "release_task": 14,
    "edit_task": 5,
    "add_tasks": 2,
    "claim_paths": 7,
    "release_paths": 7,
    "update_state": 12,
    "say": 4,
    "ack_mail": 5,
    "status": 14,
    "get_state": 8,
    "read_mail": 5,
    "wait": 3,
}
_READS = ("status", "get_state", "read_mail", "wait")
# Their events hold no text of the caller's, so only a key brings the mark into the journal.
_ALWAYS_KEYED = ("edit_task", "release_paths", "ack_mail")
_PATIENCE_S = 1
_CALLS_AT_ONCE = 3


async def prepare(world):
    """Gives the token that all agents use."""
    for name, value in SETTINGS.items():
        assert (await world.operator.set_config(name=name, value=value))["ok"]
    for name, fields in TASKS.items():
        await world.add(name, topic=TOPIC, **fields)
    for uri in ENTRIES:
        assert (await world.lead.update_state(uri=uri, digest="first", body="first;"))["ok"]
    token = await world.token("team", "planner")
    for name in AGENTS:
        assert (await world.agent(name, token).join())["ok"]
    return token


class Agent:
    """It mostly keeps to one way, so that it has to see there what it did by another."""

    def __init__(self, name, seed, home, ways, history):
        self._name, self._home, self._ways, self._history = name, home, ways, history
        self._random = random.Random(f"{seed} {name}")
        self._marks = (f"{name}-{number}" for number in count())
        self._room = asyncio.Semaphore(_CALLS_AT_ONCE)
        # What it was last told, which may be out of date.
        self._task, self._unread, self._states, self._versions = None, [], {}, {}

    async def work(self, is_over):
        async with asyncio.TaskGroup() as self._calls:
            while not is_over.is_set():
                (tool,) = self._random.choices([*_MOVES], [*_MOVES.values()])
                if not await self._request(tool):
                    # With no key, the board takes it for another request.
                    await self._request(tool)
                if self._task and self._chance(0.01):
                    await asyncio.sleep(1.2)

    def _chance(self, share):
        return self._random.random() < share

    async def _request(self, tool):
        """False if it does not know what came of it."""
        mark = next(self._marks)
        if (arguments := getattr(self, f"_{tool}")(mark)) is None:
            return True
        if is_keyed := tool in _ALWAYS_KEYED or (tool not in _READS and self._chance(0.5)):
            arguments["key"] = mark
        send = partial(self._send, tool, arguments, mark)
        if is_keyed and self._chance(0.1):
            # Twice at once, as by a client that retries too soon.
            await send()
        calling = await send(self._home if self._chance(0.7) else None)
        # If it tires of waiting, the call goes on, and its late reply is recorded.
        await asyncio.wait([calling], timeout=_PATIENCE_S)
        call = calling.result() if calling.done() else None
        while is_keyed and (not call or call.outcome in ("unknown", *UNSERVED) or self._chance(0.1)):
            call = await (await send())
        if call is None or call.outcome == "unknown":
            return False
        self._learn(call)
        return True

    async def _send(self, tool, arguments, mark, preferred=None):
        async def send():
            up = [way for way in self._ways if way.is_up]
            way = preferred if preferred in up else self._random.choice(up)
            call = await self._history.record(way, self._name, tool, arguments, mark)
            self._room.release()
            return call

        await self._room.acquire()
        return self._calls.create_task(send())

    def _learn(self, call):
        reply = call.reply
        if call.tool in ("claim_task", "release_task"):
            self._task = reply.get("task", self._task if call.tool == "claim_task" else None)
        if call.tool == "update_state" and "version" in reply:
            self._versions[call.arguments["uri"]] = reply["version"]
        self._versions |= {entry["uri"]: entry["version"] for entry in reply.get("entries", ())}
        self._states |= {row["id"]: row["state"] for row in reply.get("tasks", ())}
        self._unread = [message["id"] for message in reply.get("messages", ())] or self._unread

    def _terms(self):
        short = {"ttl_s": 1} if self._chance(0.7) else {}
        return short | ({"wait_s": 0.2} if self._chance(0.1) else {})

    def _claim_task(self, mark):
        if self._task and self._chance(0.7):
            return None
        which = {"id": self._random.choice([*TASKS])} if self._chance(0.5) else {"topic": TOPIC}
        return which | self._terms() | {"git": {"branch": mark}}

    def _release_task(self, mark):
        if self._task is None:
            return None
        outcome = self._random.choice(("done", "returned", "returned", "failed"))
        claim = {name: self._task[name] for name in ("id", "fence")}
        return claim | {"outcome": outcome, "digest": mark, "next": self._chance(0.2)}

    def _edit_task(self, mark):
        ended = [name for name, state in self._states.items() if state in ("done", "failed")]
        names = ended or ([*self._states] if self._chance(0.1) else [])
        if not names:
            return None
        name = self._random.choice(names)
        return {"id": name, "state": "open", "if_state": self._states.pop(name)}

    def _add_tasks(self, mark):
        # With no id, so that the board would take a second copy. Nobody may claim it.
        return {"tasks": [{"title": mark, "topic": "spare", "assignee": "lead"}]}

    def _claim_paths(self, mark):
        paths = sorted(self._random.sample(PATHS, self._random.randint(1, 2)))
        return {"paths": paths, "shared": self._chance(0.2), "reason": mark} | self._terms()

    def _release_paths(self, mark):
        return {}

    def _update_state(self, mark):
        uri = self._random.choice(ENTRIES)
        how = {"append": True} if self._chance(0.3) else {"expect_version": self._versions.get(uri, 1)}
        return {"uri": uri, "digest": mark, "body": f"{mark};"} | how

    def _say(self, mark):
        return {"to": [self._random.choice([name for name in AGENTS if name != self._name])], "body": mark}

    def _ack_mail(self, mark):
        ids, self._unread = self._unread, []
        return {"ids": ids} if ids else None

    def _status(self, mark):
        return {"view": "paths"} if self._chance(0.3) else {"topic": TOPIC}

    def _get_state(self, mark):
        return {"uris": [self._random.choice(ENTRIES)], "mode": "full"}

    def _read_mail(self, mark):
        return {}

    def _wait(self, mark):
        finished = {"until": ["finished"], "ids": [self._random.choice([*TASKS])]}
        return ({"until": ["mail"]} if self._chance(0.6) else finished) | {"timeout_s": 0.2}
