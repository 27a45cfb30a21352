"""The conversations and helpers of one client, and the names that each goes by on the board."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from tallyboard.board.protocol.session import LATELY_MS, Session
from tallyboard.board.workspace.locate import Place
from tallyboard.fleet.clients.hooks.dialects import Request
from tallyboard.fleet.clients.hooks.naming import Naming
from tallyboard.kernel.clock import Clock

_REMEMBERED = 1024

Standing = Literal["own", "unsure", "other"]


@dataclass(eq=False)
class Actor:
    """A conversation, or a helper within one."""

    id: str
    # Its name until it calls with another. No other actor has it.
    default: str
    parent: "Actor | None" = None
    # Whether its events are known to be its own, and not those of its helpers.
    distinct: bool = True
    # The name that it last called with, and all that it has.
    name: str | None = None
    names: set[str] = field(default_factory=set)
    # Names that may be its own: from before a restart, or given in its shell.
    aliases: set[str] = field(default_factory=set)
    # A helper that has ended, or a conversation that another has replaced.
    stopped: bool = False
    # Between turns, where a hook will tell of the next one.
    is_idle: bool = False
    # The worktree that it was last seen in.
    place: Place | None = None
    # For a helper that the client started without an id: its sort, and whether it has yet to show one.
    kind: str | None = None
    is_awaited: bool = False
    # Where several conversations had started one, any of them may be its parent.
    possible_parents: "Sequence[Actor]" = ()


class Conversations:
    def __init__(self, session: Session, clock: Clock, naming: Naming) -> None:
        self._session = session
        self._clock = clock
        self._naming = naming
        # By the client's id, in the order that they last acted.
        self._actors: dict[str, Actor] = {}
        self._calling: list[tuple[Actor | None, str]] = []
        self._unnamed = 0
        self._running: dict[tuple[str, str], int] = {}

    def __bool__(self) -> bool:
        return bool(self._actors)

    def saved(self) -> list[Any]:
        """As JSON."""
        actors = [
            vars(one)
            | {
                "parent": one.parent and one.parent.id,
                "possible_parents": [parent.id for parent in one.possible_parents],
                "names": sorted(one.names),
                "aliases": sorted(one.aliases),
                "place": one.place and str(one.place.folder),
            }
            for one in self._actors.values()
        ]
        return [actors, self._unnamed, [[*sort, count] for sort, count in self._running.items()]]

    def restore(self, actors: list[dict[str, Any]], unnamed: int, running: list[Any]) -> None:
        self._unnamed, self._running = unnamed, {(parent, kind): count for parent, kind, count in running}
        self._actors = {fields["id"]: Actor(**fields) for fields in actors}

        def known(key: str) -> Actor:
            return self._actors.get(key) or Actor(key, self._naming.saved(key), stopped=True)

        for one, fields in zip(self._actors.values(), actors, strict=True):
            one.parent = None if fields["parent"] is None else known(fields["parent"])
            one.possible_parents = [*map(known, fields["possible_parents"])]
            one.names, one.aliases = set(one.names), set(one.aliases)
            one.place = (
                fields["place"] and self._session.place and self._session.place.following(fields["place"])
            )

    def find(self, ids: Iterable[str]) -> Actor | None:
        wanted = set(ids)
        return next((actor for actor in reversed(self._actors.values()) if actor.id in wanted), None)

    def latest(self) -> Actor | None:
        return next(reversed(self._roots()), None)

    def meet(self, request: Request) -> Actor:
        before = self.latest()
        actor = self._actors.get(request.conversation) or self._newcomer(request, before)
        if actor.parent is None:
            actor.distinct = request.names_helpers
        if request.replaces and before is not None and before is not actor:
            before.stopped = True
        # A late hook of a conversation that was replaced does not bring it back.
        self._enter(actor, resumes=actor.parent is not None or request.moment in ("start", "prompt"))
        if request.helper:
            parent, actor = actor, self._actors.get(request.helper) or self._helper(request.helper)
            # Its call may have come before its first hook.
            actor.parent = parent
            self._enter(actor)
        elif request.moment == "helper_start":
            actor = self._enter(self._placeholder(actor, request.kind))
        if request.moment in ("prompt", "edit", "call", "tool", "stop"):
            actor.is_idle = request.moment == "stop" and request.tells_of_turns
        actor.aliases.update(request.shell_names)
        if place := self._session.place:
            actor.place = place.following(request.folder) or actor.place
        return actor

    def _enter(self, actor: Actor, resumes: bool = True) -> Actor:
        self._actors.pop(actor.id, None)
        self._actors[actor.id] = actor
        actor.stopped &= not resumes
        if len(self._actors) > _REMEMBERED:
            del self._actors[next(iter(self._actors))]
        return actor

    def _newcomer(self, request: Request, before: Actor | None) -> Actor:
        saved = self._naming.saved(request.conversation)
        running = [one for one in self._helpers(None) if one.kind is not None and not one.stopped]
        awaited = next((one for one in running if one.is_awaited), None)
        if awaited is not None and not saved and request.moment != "start":
            # Cursor gives a sub-agent a conversation of its own, with no start and no word of its parent.
            actor, awaited.is_awaited = self._helper(request.conversation), False
            actor.parent, actor.kind = awaited.parent, awaited.kind
            if len(parents := {one.parent for one in running if one.parent}) > 1:
                actor.possible_parents = list(parents)
            return actor
        if request.replaces and before is not None and not self._naming.resumes(request):
            name = self._naming.hand_over(before.default, request.conversation)
            return Actor(
                request.conversation, name, name=before.name, names=before.names, aliases=before.aliases
            )
        aliases = {saved} if saved else set()
        return Actor(request.conversation, self._naming.of_conversation(request), aliases=aliases)

    def _helper(self, helper: str) -> Actor:
        return Actor(helper, self._naming.of_helper(helper))

    def _placeholder(self, parent: Actor, kind: str) -> Actor:
        self._unnamed += 1
        self._running[parent.id, kind] = self._running.get((parent.id, kind), 0) + 1
        actor = self._helper(f"{parent.id}.{self._clock()}.{self._unnamed}")
        actor.parent, actor.kind, actor.distinct, actor.is_awaited = parent, kind, False, True
        return actor

    def learn(self, actor: Actor, name: str) -> None:
        """The actor has called the board with this name."""
        if name not in self._session.last_seen:
            return
        actor.name = name
        actor.names.add(name)
        # A helper may act under its parent's id. A parent that has not called yet must not be taken for it.
        theirs = {one.default for one in self._helpers(actor) if not one.distinct}
        if name in theirs and actor.names <= theirs:
            self._session.touch(actor.default, self._clock())

    @contextmanager
    def calling(self, actor: Actor | None, name: str) -> Iterator[None]:
        """A call may wait for long, and its name must not be taken for another's meanwhile."""
        self._calling.append((actor, name))
        try:
            yield
        finally:
            self._calling.remove((actor, name))

    def in_use(self) -> set[str]:
        last_seen, now_ms = self._session.last_seen.copy(), self._clock()
        return {
            name for name, at_ms in last_seen.items() if len(last_seen) == 1 or now_ms - at_ms < LATELY_MS
        }

    def names(self, actor: Actor | None) -> list[str]:
        """Those that it may be acting as now. With more than one, its identity is uncertain."""
        if actor is not None and actor.distinct and actor.name:
            return [actor.name]
        return self._callers(actor)

    def _callers(self, actor: Actor | None) -> list[str]:
        """The names that it has in use, or else the one that it would have."""
        if actor is None:
            return sorted(self.in_use()) or [self._naming.first]
        known = actor.names | {actor.default}
        own = set(known)
        if self._roots() == [actor]:
            # Calls that no hook told of are then its own.
            others = [one for one in self._actors.values() if one.distinct or one.parent is None]
            own |= self.in_use().difference(*(one.names | {one.default} for one in others))
            own -= {name for one, name in self._calling if one not in (None, actor)} - known
        return sorted(own & self.in_use()) or [actor.name or actor.default]

    def suspects(self, within: Actor | None = None) -> list[Actor]:
        """Who may have made a call that nothing attributes. Helpers count once they have called."""
        working = [one for one in self._helpers(within) if one.name and not one.stopped]
        roots = [within] if within else self._roots()
        return [*([one for one in roots if not one.is_idle] or roots), *working]

    def callers(self, actors: Sequence[Actor]) -> list[str]:
        """What a call that gives no name may act as, if one of these made it."""
        return sorted({name for actor in actors for name in self._callers(actor)}) or self._callers(None)

    def is_alone(self, actor: Actor) -> bool:
        return len(self._actors) == 1 and actor.default == self._naming.first

    def in_shell(self, ids: Sequence[str]) -> list[str]:
        """Few clients say which helper ran a command."""
        actor = self.find(ids)
        if actor is not None and actor.parent is not None:
            return self.names(actor if actor.name else actor.parent)
        return sorted({name for one in self.suspects(actor) for name in self.names(one)}) or self.names(None)

    def standing(self, actor: Actor, holder: str, request: Request) -> Standing:
        """How the holder of a claim stands to the actor. Only another's claim may block it."""
        if len(self.names(actor)) > 1 or any(holder in self.names(one) for one in actor.possible_parents):
            return "unsure"
        # A helper edits for its parent.
        line = [actor, *filter(None, [actor.parent])]
        if any(holder in self.names(one) or (one.distinct and holder in one.names) for one in line):
            return "own"
        if not request.sure or any(holder in one.aliases or holder in one.names for one in line):
            return "unsure"
        users = [one for one in self._actors.values() if holder in one.names or holder == one.default]
        if any(holder in one.names and not one.stopped for one in users):
            return "other"
        is_near = users or holder in (self._naming.first, *self._session.last_seen, *request.kin)
        return "unsure" if is_near else "other"

    def dismiss(self, actor: Actor, request: Request) -> None:
        """Ends a helper's keep-alive, so that what it still holds runs out."""
        leaving = [actor]
        if actor.parent is None:
            # Which of a sort has stopped is not said, so their claims are kept until all have.
            sort = (actor.id, request.kind)
            self._running[sort] = max(0, self._running.get(sort, 0) - 1)
            alike = [one for one in self._helpers(actor) if one.kind == request.kind]
            leaving = [] if self._running[sort] else alike
        for one in leaving:
            one.stopped = True
        theirs, kept = {one.default for one in leaving}, set[str]()
        for one in self._actors.values():
            if not one.stopped:
                kept |= {one.default} | (one.names if one.distinct else one.names - theirs)
        for name in theirs.union(*(one.names for one in leaving)) - kept:
            self._session.last_seen.pop(name, None)

    def _roots(self) -> list[Actor]:
        return [one for one in self._actors.values() if one.parent is None and not one.stopped]

    def _helpers(self, of: Actor | None) -> list[Actor]:
        return [one for one in self._actors.values() if one.parent is not None and of in (None, one.parent)]
