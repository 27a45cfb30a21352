"""What each agent has been shown, and so what its votes, sources and links may land on."""

from collections import defaultdict

from tests.simulation.checks import Check, require
from tests.simulation.model import HANDED_IN


def _objects(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _objects(inner)


class Readings:
    def __init__(self, model):
        self._model = model
        # By agent and address or id: every version or fence that any reply has named.
        self._ever = defaultdict(set)
        # The version that `get_state` last showed, until a write or a hand-over may have replaced it.
        self._last = {}

    def shown(self, call, reply):
        for one in _objects(reply) if reply["ok"] else ():
            if isinstance(one.get("fence"), int) and "id" in one:
                self._ever[call.agent, one["id"]].add(one["fence"])
            if isinstance(one.get("uri"), str) and "error" not in one:
                key = call.agent, one["uri"]
                self._ever[key].add(one.get("version", 1))
                if call.tool == "get_state" and "digest" in one:
                    self._last[key] = one["version"]
                elif call.tool in ("get_state", "update_state", "claim_task", "release_task"):
                    self._last.pop(key, None)

    def judge(self, call, reply):
        """A call that succeeded, by the model as it stood before."""
        given = call.arguments
        if call.tool in ("review", "verdict") and given["verdict"] != "withdraw":
            (self._judge_vote if "version" in reply else self._judge_review)(call, reply)
        elif call.tool == "update_state":
            self._judge_bound(call.agent, given.get("sources", ()), reply.get("sources", ()))
        elif call.tool == "link_state":
            self._judge_bound(call.agent, [given["src"], *given["dst"]], [reply["src"], *reply["dst"]])

    def _judge_vote(self, call, reply):
        uri, _, named = call.arguments["target"].partition("@")
        versions = self._model.entries[uri]
        require(reply["version"] == int(named or len(versions)), Check.UNREAD, call, "landed on", reply)
        is_known = len(versions) in {1, *self._ever[call.agent, uri]} or versions[-1].author == call.agent
        require(named or is_known, Check.UNREAD, call, "landed on", reply)

    def _judge_review(self, call, reply):
        task = self._model.tasks[call.arguments["target"]]
        if task.phase not in HANDED_IN:
            return
        latest = task.rewritten or task.fence
        submissions = sum(one[0] == task.id and one[2] == "done" for one in self._model.attempts.values())
        if "fence" in call.arguments:
            is_known = call.arguments["fence"] == latest
        else:
            is_known = latest in self._ever[call.agent, task.id] or (submissions <= 1 and not task.rewritten)
        require(is_known and reply["fence"] == latest, Check.UNREAD, call, "landed on", task)

    def _judge_bound(self, agent, given, bound):
        for uri, address in zip(given, bound, strict=False):
            read = self._last.get((agent, uri))
            if read and self._model.entries[uri][-1].author != agent:
                require(address == f"{uri}@{read}", Check.UNREAD, agent, "read", read, "and cited", address)
