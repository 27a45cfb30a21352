"""The conversations and helpers of one client, and the names that each goes by on the board."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tallyboard.board.protocol.session import LATELY_MS, Session
from tallyboard.fleet.clients.hooks import socket_client
from tallyboard.fleet.clients.hooks.dialects import Request
from tallyboard.kernel.clock import Clock

_REMEMBERED = 1024

Standing = Literal["own", "unsure", "other"]


@dataclass(eq=False)
class Actor:
    """A conversation, or a helper within one."""

    id: str
    parent: "Actor | None" = None
    # Whether its events are known to be its own, and not those of its helpers.
    distinct: bool = True
    # The name that it last called with, and all that it has.
    name: str | None = None
    names: set[str] = field(default_factory=set)
    # Names that may be its own: from before a restart, or given in its shell.
    aliases: set[str] = field(default_factory=set)
    stopped: bool = False
    # For helpers that the client tells apart only by their sort: that sort.
    kind: str = ""

    @property
    def given_name(self) -> str:
        return f"helper-{socket_client.short_hash(self.parent.id if self.parent else '', self.id)[:6]}"


class Conversations:
    def __init__(self, session: Session, clock: Clock) -> None:
        self._session = session
        self._clock = clock
        # In the order that they last acted.
        self._actors: dict[tuple[str, str], Actor] = {}
        self._unnamed = 0
        self._running: dict[tuple[str, str], int] = {}

    def __bool__(self) -> bool:
        return bool(self._actors)

    def find(self, ids: Iterable[str]) -> Actor | None:
        wanted = set(ids)
        return next((actor for actor in reversed(self._actors.values()) if actor.id in wanted), None)

    def latest(self) -> Actor | None:
        return next((actor for actor in reversed(self._actors.values()) if actor.parent is None), None)

    def meet(self, request: Request) -> Actor:
        before = self.latest()
        actor = self._enter((request.conversation, ""), Actor(request.conversation))
        actor.distinct = request.names_helpers
        if request.cleared and before is not None and before is not actor:
            actor.name, actor.names, actor.aliases = before.name, before.names, before.aliases
        helper = request.helper
        if request.moment == "helper_start" and not helper:
            self._unnamed += 1
            helper = f"{self._clock()}.{self._unnamed}"
            sort = (request.conversation, request.kind)
            self._running[sort] = self._running.get(sort, 0) + 1
        if helper:
            actor = self._enter((request.conversation, helper), Actor(helper, actor, kind=request.kind))
            actor.stopped = False
        actor.aliases.update(request.shell_names)
        return actor

    def _enter(self, key: tuple[str, str], new: Actor) -> Actor:
        actor = self._actors[key] = self._actors.pop(key, new)
        if len(self._actors) > _REMEMBERED:
            del self._actors[next(iter(self._actors))]
        return actor

    def learn(self, actor: Actor, name: str, default: str) -> None:
        """The actor has called the board with this name."""
        if name not in self._session.last_seen:
            return
        actor.name = name
        actor.names.add(name)
        # Or a parent that has not called yet would be taken for its helper, as the one name in use.
        if actor.parent is not None or any(name == one.given_name for one in self._helpers(actor)):
            theirs = {name, *(one.given_name for one in self._helpers(actor))}
            if not self.in_use() - theirs - self._of_helpers():
                self._session.touch(default, self._clock())

    def assign(self, actor: Actor, names: set[str]) -> None:
        """Nobody else uses these."""
        actor.names |= names
        actor.name = max(names, key=lambda name: self._session.last_seen.get(name, 0), default=actor.name)

    def in_use(self) -> set[str]:
        last_seen, now_ms = self._session.last_seen.copy(), self._clock()
        return {
            name for name, at_ms in last_seen.items() if len(last_seen) == 1 or now_ms - at_ms < LATELY_MS
        }

    def names(self, actor: Actor | None, default: str) -> list[str]:
        """Those that it may be acting as now. With more than one, its identity is uncertain."""
        if actor is None:
            return sorted(self.in_use()) or [default]
        if actor.parent is not None:
            return [actor.name or actor.given_name]
        if actor.distinct and actor.name:
            return [actor.name]
        free = self.in_use() - (self._of_helpers() - {default} if actor.distinct else set())
        others = {name for one in self._actors.values() if one.parent is None for name in one.names}
        return sorted(free - (others - actor.names) or free) or [default]

    def in_shell(self, ids: Sequence[str], default: str) -> list[str]:
        """A command does not say which helper ran it, except under Codex."""
        actor = self.find(ids)
        conversations = [one for one in self._actors.values() if one.parent is None]
        if actor is None and len(conversations) == 1:
            actor = conversations[0]
        if actor is not None and actor.parent is not None:
            return [actor.name] if actor.name else self.names(None, default)
        working = {one.name for one in self._helpers(actor) if one.name and not one.stopped}
        return sorted(working.union(self.names(actor, default)))

    def standing(self, actor: Actor, holder: str, request: Request, default: str) -> Standing:
        """How the holder of a claim stands to the actor. Only another's claim may block it."""
        names = self.names(actor, default)
        if len(names) > 1:
            return "unsure"
        # A helper edits for its parent.
        line = [actor, *filter(None, [actor.parent])]
        if any(holder in self.names(one, default) or (one.distinct and holder in one.names) for one in line):
            return "own"
        if not request.sure or any(holder in one.aliases or holder in one.names for one in line):
            return "unsure"
        users = [one for one in self._actors.values() if holder in one.names or holder == one.given_name]
        if actor.distinct and any(holder in one.names and not one.stopped for one in users):
            return "other"
        is_near = users or holder == default or holder in self._session.last_seen or holder in request.kin
        return "unsure" if is_near else "other"

    def dismiss(self, actor: Actor, request: Request, default: str) -> None:
        """Ends a helper's keep-alive, so that what it still holds runs out."""
        leaving = [actor]
        if actor.parent is None:
            # Which of a sort has stopped is not said, so their claims are kept until all have.
            sort = (request.conversation, request.kind)
            self._running[sort] = max(0, self._running.get(sort, 0) - 1)
            alike = [one for one in self._helpers(actor) if one.kind == request.kind]
            leaving = [] if self._running[sort] else alike
        for one in leaving:
            one.stopped = True
        staying = [one for one in self._actors.values() if one.distinct and not one.stopped]
        kept = {default}.union(*(one.names for one in staying))
        for one in leaving:
            for name in {one.given_name, *one.names} - kept:
                self._session.last_seen.pop(name, None)

    def _helpers(self, of: Actor | None) -> list[Actor]:
        return [one for one in self._actors.values() if one.parent is not None and of in (None, one.parent)]

    def _of_helpers(self) -> set[str]:
        return {name for one in self._helpers(None) for name in (one.given_name, *one.names)}
