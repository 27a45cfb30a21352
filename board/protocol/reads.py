"""What a session's agents have read, so that a vote or a source means the version that they saw.

It is a cache. Where it knows nothing, a vote must name its version and a source is the latest.
"""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypeVar

from tallyboard.kernel import Refusal, limits
from tallyboard.projections.entries import address
from tallyboard.projections.entries.events import about
from tallyboard.projections.tasks.queries import resource

T = TypeVar("T")

How = Literal["opened", "listed", "newer", "appended", "afresh"]

_BRIEFED = "briefed:"
# They may hold a hand-over.
HANDING_OVER = ("claim_task", "release_task", "status")

# The keys of each operation's reply whose rows show entries.
_ENTRY_ROWS: dict[str, tuple[How, tuple[str, ...]]] = {
    "get_state": ("opened", ("entries",)),
    "claim_task": ("opened", ("inputs", "goal_entry", "decisions")),
    "release_task": ("opened", ("inputs", "goal_entry", "decisions")),
    "status": ("listed", ("inputs", "goal_entry", "decisions")),
    "list_keys": ("listed", ("entries",)),
    "search_keys": ("listed", ("entries",)),
    "join": ("listed", ("state", "decisions")),
}
# A row without one of these, as in mode `ref`, tells nothing of what the version says.
_CONTENT = frozenset({"digest", "body", "fields", "rows", "lines"})

OPERATIONS = frozenset({*_ENTRY_ROWS, "update_state", "wait"})


class Read(NamedTuple):
    resource: str
    # An entry's version, or the fence of a task's submission.
    number: int
    how: How


AFRESH = Read(_BRIEFED, 0, "afresh")


def shown(operation: str, arguments: Any, reply: Mapping[str, Any]) -> list[Read]:
    """`reply` is what the budget has left of it."""
    if not reply["ok"]:
        return []
    if operation == "update_state":
        names = [about(reply["uri"]), *([briefed(reply["uri"])] if _is_background(reply["uri"]) else [])]
        return [Read(name, reply["version"], "appended" if arguments.append else "newer") for name in names]
    # An agent joins again once it has lost its context.
    afresh = [AFRESH] if operation == "join" and arguments.page is None else []
    return [
        *afresh,
        *_entries(operation, reply),
        *_submissions(operation, reply),
        *_background(operation, reply),
    ]


def briefed(uri: str) -> str:
    """Stands for the goal or a decision, as far as a hand-over would give it."""
    return _BRIEFED + uri


def _is_background(uri: str) -> bool:
    return uri == address.GOAL or uri.split("/")[1:2] == ["decision"]


def _background(operation: str, reply: Mapping[str, Any]) -> Iterator[Read]:
    if "shortened" in reply and operation != "join":
        return
    rows = [*reply.get("decisions", ())]
    if operation == "get_state":
        whole = () if "next_page" in reply else reply.get("entries", ())
        rows += (row for row in whole if "body" in row and _is_background(row.get("uri", "")))
    elif operation == "join":
        rows += (row for row in reply.get("state", ()) if "goal" in reply or not row.get("tokens"))
    elif not reply.get("next_page", "").startswith("goal"):
        rows += (row for row in reply.get("goal_entry", ()) if "message" not in row)
    yield from (Read(briefed(row["uri"]), row.get("version", 1), "newer") for row in rows)


def _entries(operation: str, reply: Mapping[str, Any]) -> Iterator[Read]:
    how, keys = _ENTRY_ROWS.get(operation, ("listed", ()))
    for row in (row for key in keys for row in reply.get(key, ())):
        if "uri" in row and not _CONTENT.isdisjoint(row):
            # The brief spends no tokens on saying that a decision is at version 1.
            yield Read(about(row["uri"]), row.get("version", 1), how)


def _submissions(operation: str, reply: Mapping[str, Any]) -> Iterator[Read]:
    if "next_page" in reply or "shortened" in reply:
        return
    if operation == "wait" and reply.get("reason") == "review_ready":
        yield Read(resource(reply["id"]), reply["fence"], "newer")
    elif operation == "status" and "fence" in (task := reply.get("task", {})) and task["state"] != "claimed":
        yield Read(resource(task["id"]), task["fence"], "newer")


def resources(references: Iterable[str]) -> Iterator[str]:
    """Each may be a task's id or an entry's address."""
    for text in references:
        yield resource(text)
        with suppress(Refusal):
            yield about(address.parse(text).uri)


class Reads:
    """A version that passed in a list does not displace one that the agent asked for."""

    def __init__(self) -> None:
        self._agents: dict[str, ChainMap[str, int]] = {}
        # The agents that `changes` has told of, and whether they have read more since.
        self._told: dict[str, bool] = {}

    def of(self, agent: str | None) -> Mapping[str, int]:
        return self._agents.get(agent or "", {})

    def note(self, agent: str | None, reads: Sequence[Read]) -> None:
        if agent is None or not reads:
            return
        known = self._agents.get(agent) or ChainMap({}, {})
        _keep(self._agents, agent, known, limits.READERS_REMEMBERED)
        opened, listed = known.maps
        if agent in self._told:
            self._told[agent] = True
        for name, number, how in reads:
            if how == "afresh":
                # Zeroed and not dropped, so that it reaches what the command line has saved.
                opened.update({key: 0 for key in opened if key.startswith(_BRIEFED)})
                continue
            # Appending shows nothing of what others have written meanwhile.
            if how == "appended" and known.get(name) != number - 1:
                continue
            kept = max(number, known.get(name, 0)) if how == "newer" else number
            _keep(listed if how == "listed" else opened, name, kept, limits.READS_REMEMBERED)

    def changes(self) -> dict[str, list[dict[str, int]] | None]:
        """By agent, the arguments of `restore` that differ from the last time. None for one forgotten."""
        if self._told.keys() == self._agents.keys() and not any(self._told.values()):
            return {}
        agents, told = self._agents.copy(), self._told
        self._told = dict.fromkeys(agents, False)
        changed = {name: [*map(dict, known.maps)] for name, known in agents.items() if told.get(name, True)}
        return {**dict.fromkeys(told.keys() - agents.keys()), **changed}

    def restore(self, agent: str, opened: dict[str, int], listed: dict[str, int]) -> None:
        self._agents[agent] = ChainMap(opened, listed)

    def opened(self) -> dict[str, Mapping[str, int]]:
        """By agent, without what only passed in a list."""
        return {agent: known.maps[0] for agent, known in self._agents.items()}

    def briefings(self, caller: str | None) -> list[str]:
        """The resources that tell which goal and decisions the caller has had."""
        agents = (known for agent, known in self._agents.items() if caller in (None, agent))
        return [name for known in agents for name in known if name.startswith(_BRIEFED)]

    def concerning(self, resources: Iterable[str], caller: str | None) -> dict[str, dict[str, int]]:
        """By agent, since without a `caller` it is for the server to say which one is calling."""
        names = set(resources)
        found = {
            agent: {name: known[name] for name in names if name in known}
            for agent, known in (self._agents.items() if names else ())
            if caller in (None, agent)
        }
        return {agent: numbers for agent, numbers in found.items() if numbers}

    @classmethod
    def holding(cls, by_agent: Mapping[str, Mapping[str, int]]) -> "Reads":
        reads = cls()
        for agent, numbers in by_agent.items():
            reads.note(agent, [Read(name, number, "opened") for name, number in numbers.items()])
        return reads


def _keep(recent: MutableMapping[str, T], key: str, value: T, most: int) -> None:
    """Forgets what was noted longest ago."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > most:
        del recent[next(iter(recent))]
