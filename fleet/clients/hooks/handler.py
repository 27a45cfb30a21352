"""Answers a client's hooks from the board: the brief, news, and whether an edit may go ahead."""

import asyncio
import json
import os
import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.gateway import Answered, Gateway
from tallyboard.board.protocol.session import Session
from tallyboard.fleet.clients.hooks import delivery_state, messages, socket_client
from tallyboard.fleet.clients.hooks.announcements import Announcements
from tallyboard.fleet.clients.hooks.conversations import Actor, Conversations
from tallyboard.fleet.clients.hooks.dialects import Outcome, Request
from tallyboard.fleet.clients.hooks.meter import Meter, is_metered
from tallyboard.fleet.clients.hooks.naming import Naming
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.clock import Clock

# How often a compaction that may not have happened brings the brief again.
_TENTATIVE_MS = 30 * 60_000
_NOTES_KEPT = 2
_REMEMBERED = 4096
# What a message is cut to when it is too long even alone.
_EXCERPT_CHARS = 100
# From a hook's start. Counting must not keep its answer from the client.
_COUNTING_S = socket_client.ANSWER_WAIT_S - 2


def _position(message: Mapping[str, Any]) -> int:
    return int(message["id"][1:])


def _fitting(name: str, mail: Sequence[Any], reply: Mapping[str, Any], room: int) -> tuple[str, int]:
    """The text of as many as fit of these, the reply's new messages, and how many that is."""
    if not mail:
        return "", 0
    unread = reply["unread"] - len(reply["messages"]) + len(mail)
    first = {key: str(value)[:_EXCERPT_CHARS] for key, value in mail[0].items()} | {"cut": True}
    for shown in (*(mail[:count] for count in range(len(mail), 0, -1)), [first]):
        text = messages.mail(name, shown, unread - len(shown))
        if messages.size(text) <= room:
            return text, len(shown)
    return "", 0


class HookHandler:
    """`session` and `variables` are those of the client's server. `client` is the key of its process."""

    def __init__(
        self,
        dispatcher: Gateway,
        session: Session,
        clock: Clock,
        client: str,
        variables: Mapping[str, str] = os.environ,
    ) -> None:
        self.variables = variables
        self._dispatcher = dispatcher
        self._session = session
        self._clock = clock
        self._client = client
        self._naming = Naming(client)
        self._conversations = Conversations(session, clock, self._naming)
        self._announcements = Announcements()
        self._board = ""
        # For calls that must leave out no holder, renew no claim, and make no agent look active.
        self._nobody = f"hook-{secrets.token_hex(6)}"
        # Conversations that have called, and mail that their replies showed.
        self._callers: dict[str, None] = {}
        self._shown: dict[tuple[str | None, str], None] = {}

    def saved(self) -> list[Any]:
        """For a process that takes over. Without the rest, mail may be shown twice and no worse."""
        return [self._naming.first, self._naming.is_chosen, [*self._callers], self._conversations.saved()]

    def restore(self, saved: list[Any]) -> None:
        self._naming.first, self._naming.is_chosen, callers, conversations = saved
        self._callers = dict.fromkeys(callers)
        self._conversations.restore(*conversations)

    async def answer(self, request: Request, has_socket: bool = True) -> Outcome:
        give_up_at = asyncio.get_running_loop().time() + _COUNTING_S
        self._naming.has_socket = has_socket
        if request.moment in ("wait", "mail"):
            return Outcome(await self._while_idle(request))
        is_new = self._conversations.find([request.conversation]) is None
        actor = await self._meet(request)
        if is_new and actor.kind is not None and request.client == "cursor" and actor.distinct:
            # Its hook at a helper's start can say nothing.
            with delivery_state.editing(*self._key(actor)) as noted:
                noted["notes"] = [messages.contract(actor.default)]
        if request.moment == "call":
            name, *others = self._conversations.callers([actor])
            told = name if request.takes_name and not (others or request.called_as) else ""
            self._announcements.add(actor, request, told)
            return Outcome(agent=told)
        self._announcements.withdraw(actor, request)
        if request.moment == "tool":
            self._conversations.learn(actor, request.called_as)
        # The tasks of the agent that acted, by its name, if the board is asked for news.
        held: dict[str, Any] = {}
        match request.moment:
            case "edit":
                outcome = await self._edit(actor, request)
            case "stop" if request.must_stop:
                outcome = Outcome()
            case "stop":
                outcome = await self._remind(self._conversations.names(actor), held)
            case "helper_start":
                outcome = Outcome(messages.contract(actor.name or actor.default))
            case "helper_stop":
                self._conversations.dismiss(actor, request)
                outcome = Outcome()
            case "compact":
                self._forget_brief(actor, request)
                outcome = Outcome()
            case _:
                outcome = Outcome(await self._deliver(actor, request, held))
        if is_metered(request):
            name, tasks = next(iter(held.items()), ((actor.parent or actor).default, None))
            with suppress(Refusal, OSError):
                async with asyncio.timeout_at(give_up_at):
                    report = partial(self._ask, "report_usage")
                    meter = Meter(request, await self._board_id(), report, self.variables)
                    await meter.tick(self._clock(), name, tasks)
        return outcome._replace(text=messages.inert(outcome.text))

    async def call(
        self, tool: str, arguments: Mapping[str, Any], meta: Mapping[str, Any], tool_set: str | None = None
    ) -> Answered:
        """One of the client's MCP calls, under the name and in the worktree of whoever made it."""
        given = name if isinstance(name := arguments.get("agent"), str) else ""
        if isinstance(thread := meta.get("threadId"), str) and thread:
            actors = []
            # MCP must work where names cannot be noted, and the call itself reports a board's refusal.
            with suppress(OSError, Refusal):
                actors = [self._conversations.find([thread]) or await self._meet(Request("call", thread))]
        else:
            actors = self._announcements.take(tool, arguments, given, meta.get("claudecode/toolUseId"))
        caller = actors[0] if len(actors) == 1 else None
        actors = actors or self._conversations.suspects()
        names = [given] if given else self._conversations.callers(actors)
        if given and caller is None:
            actors = [one for one in actors if given in (one.default, *one.names)] or actors
        if caller is not None:
            self._callers[caller.id] = None
        session = self._session_of(actors, () if given else names)
        with self._conversations.calling(caller, given):
            answer = await self._dispatcher.call(session, tool, arguments, tool_set)
        if len(names) == len(actors) == 1 and (caller or not given):
            self._conversations.learn(actors[0], names[0])
        await self._observe(tool, names if actors or given else self._conversations.in_use(), answer)
        return answer

    def _session_of(self, actors: Sequence[Actor], names: Sequence[str]) -> Session:
        """For a call that one of these made, under one of these names unless it gives its own."""
        session = self._session
        places = {one.place for one in actors}
        # A worktree may have been removed since.
        if len(places) == 1 and (place := places.pop()) is not None and os.path.isdir(place.folder):
            session = replace(session, place=place)
        if not (actors and names) or self._conversations.is_alone(actors[0]):
            return session
        if len(names) > 1:
            # A call that needs a name is then refused.
            return replace(session, last_seen=dict.fromkeys(names, self._clock()))
        is_made_up = len(actors) == 1 and actors[0].default != self._naming.first
        made_up = actors[0].default if is_made_up else session.generated_name
        return replace(session, generated_name=made_up, agent=names[0])

    async def _observe(self, tool: str, names: Collection[str], answer: Answered) -> None:
        if tool in ("read_mail", "wait"):
            # The text may be cut sooner than the data, and a model reads only the text.
            data, head = await answer.data(), json.loads((await answer.text()).partition("\n")[0])
            is_cut_alike = head.get("next_page") == data.get("next_page")
            for message in data.get("messages", ()) if is_cut_alike else ():
                self._shown |= {(name, message["id"]): None for name in names}
        for remembered in (self._callers, self._shown):
            if len(remembered) > _REMEMBERED:
                remembered.clear()

    def familiarity(self, ids: Sequence[str], called_as: str = "") -> dict[str, Any]:
        if self._callers.keys() & set(ids) or (not self._callers and called_as in self._session.last_seen):
            familiar = socket_client.CALLED
        elif self._conversations.find(ids):
            familiar = socket_client.HOOKED
        else:
            familiar = (
                socket_client.TAKEN
                if self._conversations or self._session.last_seen
                else socket_client.UNUSED
            )
        return {"familiar": familiar, "names": list(self._session.last_seen)}

    async def in_shell(self, ids: Sequence[str]) -> list[str]:
        await self._find_first_name()
        return self._conversations.in_shell(ids)

    async def push(self, wait_s: float) -> str | None:
        """Mail for the client's own conversation, empty if none came. None while its name is uncertain."""
        await self._find_first_name()
        name, *others = self._conversations.names(self._conversations.latest())
        return None if others else await self._take_mail(name, "pushed", wait_s)

    async def _while_idle(self, request: Request) -> str:
        actor = self._conversations.find([request.conversation]) or await self._meet(request)
        name, *others = self._conversations.names(actor)
        if others:
            return ""
        if request.moment == "mail":
            return await self._take_mail(name, "mail", 0)
        # A wait notes nothing, so that ending one loses no mail.
        after = delivery_state.read(*await self._state_key(name)).get("mail", 0)
        reply = await self._ask("await_mail", agent=self._nobody, of=name, after=after, wait_s=_COUNTING_S)
        return "There is mail." if reply["messages"] else ""

    async def _take_mail(self, name: str, mark: str, wait_s: float) -> str:
        """It renews no claim. What it gives is noted under `mark`, and not given again."""

        def delivered(done: dict[str, Any]) -> int:
            return int(max(done.get("mail", 0), done.get(mark, 0)))

        key = await self._state_key(name)
        after = delivered(delivery_state.read(*key))
        reply = await self._ask("await_mail", agent=self._nobody, of=name, after=after, wait_s=wait_s)
        with delivery_state.editing(*key) as done:
            mail = self._fresh(name, reply, after, done, delivered(done))
            text, count = _fitting(name, mail, reply, messages.MOST_BYTES)
            if passed := mail[:count] or reply["messages"]:
                done[mark] = max(done.get(mark, 0), _position(passed[-1]))
        return messages.inert(text)

    async def _call(self, operation: str, arguments: dict[str, Any]) -> Answered:
        # Apart from the client's session, where a name that only a hook has used would count as in use.
        answer = await self._dispatcher.call(replace(self._session, last_seen={}), operation, arguments)
        if answer.refusal is not None:
            raise answer.refusal
        return answer

    async def _ask(self, operation: str, /, **arguments: Any) -> dict[str, Any]:
        return await (await self._call(operation, arguments)).data()

    async def _meet(self, request: Request) -> Actor:
        if request.named and not self._session.default_name:
            with suppress(Refusal):
                self._session.default_name = Arguments.parse({"agent": request.named}).agent
        await self._find_first_name()
        return self._conversations.meet(request)

    async def _find_first_name(self) -> None:
        session = self._session
        name = (await self._ask("whoami"))["agent"] if session.token_sha256 else session.default_name
        self._naming.first, self._naming.is_chosen = name or session.generated_name, bool(name)

    async def _board_id(self) -> str:
        self._board = self._board or (await self._ask("head"))["board"]
        return self._board

    async def _state_key(self, name: str) -> tuple[str, ...]:
        return "agent", await self._board_id(), name

    def _key(self, actor: Actor) -> tuple[str, ...]:
        return "conversation", actor.id or self._client

    def _forget_brief(self, actor: Actor, request: Request) -> None:
        with delivery_state.editing(*self._key(actor)) as noted:
            if not request.tentative or self._clock() - noted.get("briefed_ms", 0) > _TENTATIVE_MS:
                noted.pop("briefed_ms", None)

    async def _deliver(self, actor: Actor, request: Request, held: dict[str, Any]) -> str:
        names = self._conversations.names(actor)
        if len(names) > 1 and request.called_as in names:
            names = [request.called_as]
        # A helper may use its parent's name, but that one's mail is not for it.
        parents = self._conversations.names(actor.parent) if actor.parent else []
        name = names[0] if len(names) == 1 and names[0] not in parents else None
        for one in {*names, *parents} & set(self._session.last_seen):
            self._session.touch(one, self._clock())
        with delivery_state.editing(*self._key(actor)) as noted:
            parts: list[str] = noted.pop("notes", [])
            needs_brief = actor.parent is None and (request.moment == "start" or "briefed_ms" not in noted)
            if actor.parent is None and name is not None:
                noted |= {"name": name, "client": self._client}
            if needs_brief:
                noted["briefed_ms"] = self._clock()

        def room() -> int:
            return messages.MOST_BYTES - messages.size("\n\n".join([*parts, ""]))

        try:
            if needs_brief:
                parts.append(messages.unnamed(names) if name is None else await self._brief(name, room()))
            if name is not None and request.moment != "start":
                parts += await self._news(name, room(), held)
        except BaseException:
            # Also when time runs out: the next hook then brings the brief.
            if needs_brief:
                self._forget_brief(actor, request)
            raise
        return "\n\n".join(parts)

    async def _brief(self, name: str, room: int) -> str:
        """The brief puts its essentials first at any budget, so a smaller one is better than a cut."""
        budget = limits.BRIEF_TOKENS
        while budget >= limits.BUDGET_MIN_TOKENS:
            answer = await self._call("join", {"agent": name, "budget_tokens": budget})
            if messages.size(text := messages.brief(name, await answer.text())) <= room:
                return text
            budget = budget * 2 // 3
        return messages.brief(name, "It is too long to give here: call join.")

    def _fresh(
        self, name: str, reply: dict[str, Any], asked: int, done: dict[str, Any], delivered: int
    ) -> list[dict[str, Any]]:
        """Less what another hook has delivered meanwhile, or the agent has fetched itself."""
        if reply["after"] < asked:
            # The board has been restored from a backup.
            done.clear()
            delivered = 0
        return [
            one
            for one in reply["messages"]
            if _position(one) > delivered and (name, one["id"]) not in self._shown
        ]

    async def _news(self, name: str, room: int, held: dict[str, Any]) -> list[str]:
        """Asking also renews the agent's claims. What has no room now comes with the next hook."""
        key = await self._state_key(name)
        after = delivery_state.read(*key).get("mail", 0)
        reply = await self._ask("news", agent=name, after=after)
        held[name] = reply["tasks"]
        parts: list[str] = []

        def add(text: str) -> bool:
            nonlocal room
            if fits := messages.size(text) <= room:
                parts.append(text)
                room -= messages.size(text) + len(r"\n\n")
            return fits

        if reply.get("holding"):
            add(messages.holding(name, reply["holding"]))
        with delivery_state.editing(*key) as done:
            mail = self._fresh(name, reply, after, done, done.get("mail", 0))
            lost = [claim for claim in reply["losses"] if claim not in done.get("lost", [])]
            if not lost or add(messages.lost(name, lost)):
                done["lost"] = reply["losses"]
            # Nothing acknowledges a push, so it is mentioned.
            pushed = [one for one in mail if _position(one) <= done.get("pushed", 0)]
            if pushed and not add(messages.pushed(name, [one["id"] for one in pushed])):
                return parts
            left = mail[len(pushed) :]
            text, count = _fitting(name, left, reply, room)
            parts += [text] * bool(count)
            left = left[count:]
            passed = [one for one in reply["messages"] if not left or _position(one) < _position(left[0])]
            done["mail"] = max([done.get("mail", 0), *map(_position, passed)])
        return parts

    async def _edit(self, actor: Actor, request: Request) -> Outcome:
        if not request.paths:
            return Outcome()
        rows = (await self._ask("path_holders", agent=self._nobody, paths=request.paths))["holders"]
        standing = {
            holder: self._conversations.standing(actor, holder, request)
            for holder in {row["agent"] for row in rows}
        }
        if others := [row for row in rows if standing[row["agent"]] == "other"]:
            return Outcome(messages.blocked(others), objects=True)
        unsure = [row for row in rows if standing[row["agent"]] == "unsure"]
        with delivery_state.editing(*self._key(actor)) as noted:
            claims = [f"{row['agent']} {row['file']}" for row in unsure]
            # Once is enough for a run of edits to one file.
            if not unsure or noted.get("warned") == claims:
                return Outcome()
            noted["warned"] = claims
            if request.takes_warnings:
                return Outcome(messages.warning(unsure))
            noted["notes"] = [*noted.get("notes", []), messages.warning(unsure)][-_NOTES_KEPT:]
        return Outcome()

    async def _remind(self, names: list[str], held: dict[str, Any]) -> Outcome:
        if len(names) > 1:
            return Outcome()
        key, reply = await self._state_key(names[0]), await self._ask("news", agent=names[0])
        held[names[0]] = reply["tasks"]
        with delivery_state.editing(*key) as done:
            told = set(done.get("reminded", []))
            done["reminded"] = [task["fence"] for task in reply["tasks"]] + reply["to_acknowledge"]
        # The runner releases the task that it started the client for.
        runners = self.variables.get("TALLYBOARD_TASK_ID")
        tasks = [task for task in reply["tasks"] if task["fence"] not in told and task["id"] != runners]
        ids = [message_id for message_id in reply["to_acknowledge"] if message_id not in told]
        return Outcome(messages.reminder(names[0], tasks, ids), objects=True) if tasks or ids else Outcome()
