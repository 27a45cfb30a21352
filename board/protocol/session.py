"""One way in to the board, such as a stdio process or a token, and which agent each of its calls is."""

import hashlib
import os
import secrets
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache

from tallyboard.board.protocol.names import of_caller
from tallyboard.board.protocol.reads import Reads
from tallyboard.board.workspace import remote_config
from tallyboard.board.workspace.locate import Place, locate, this_host
from tallyboard.kernel import Caller, Context, Refusal, Remedy, Scope, limits
from tallyboard.kernel.refusal import listing
from tallyboard.kernel.scope import ALL_TOPICS, BOARD
from tallyboard.policies import access
from tallyboard.projections import agents, leases

# A name stays in use for as long as its claims would be kept alive.
LATELY_MS = limits.KEEP_ALIVE_S * 1000
OVER_HTTP = ("http", "mcp-http")
AS_OPERATOR = Caller(Scope(ALL_TOPICS, access.OPERATOR), "operator")

_REMEMBERED_NAMES = 1024


def token_hash(token: str) -> str:
    return hashlib.sha256(token.strip().encode(errors="replace")).hexdigest()


@dataclass(eq=False)
class Session:
    """A session is never an agent: helpers share their parent's, and two terminals may share a token."""

    via: str
    token_sha256: str | None = None
    # None for a caller on the far side of a socket.
    place: Place | None = None
    # The name for calls that give none, whatever else is in use.
    agent: str | None = None
    # The name for calls that give none while no other is in use.
    default_name: str | None = None
    # The person at the command line.
    operator: bool = False
    # A command in an agent's shell, which may read what the operator may, but writes as that agent.
    in_agents_shell: bool = False
    # Whether names count as in use when other processes have used them with the same token.
    spans_processes: bool = False
    keeps_alive: bool = False
    # Host time of each name's latest call.
    last_seen: dict[str, int] = field(default_factory=dict)
    # The same for all of this process's sessions on the board.
    last_seen_in_process: dict[str, int] = field(default_factory=dict)
    reads: Reads = field(default_factory=Reads)
    generated_name: str = field(default_factory=lambda: f"agent-{secrets.token_hex(3)}")
    host: str | None = None
    # Kept only by the process that it was given to, to send to a server.
    token: str | None = field(default=None, repr=False)

    def authenticate(self, ctx: Context, operation: str = "") -> Caller:
        """The caller, still without a name."""
        if self.token_sha256 is None:
            role, grant, topics = "operator" if self.operator else "planner", None, ALL_TOPICS
        else:
            grant, role, topics = access.authenticate(ctx, self.token_sha256)[:3]
        if self.in_agents_shell and role == "operator":
            # Only a process that has the board open comes here, and it has imported this.
            from tallyboard.board.protocol.operation import Command, find

            role = "planner" if isinstance(find(ctx.rules, operation), Command) else "auditor"
        scope = Scope(topics, None, audits="audit" in access.RIGHTS[role])
        return Caller(
            scope,
            role,
            grant,
            self.via,
            operation,
            keeps_alive=self.keeps_alive,
            host=self.host,
            process_names=() if self.spans_processes else ChainMap(self.last_seen, self.last_seen_in_process),
        )

    def identify(
        self, ctx: Context, caller: Caller, given: str | None, needed: bool, now_ms: int
    ) -> str | None:
        """The name that a call acts as. None if it needs none and there are several."""
        name = given or self.agent
        if name is None and self.operator and not self.in_agents_shell:
            if caller.role == "operator":
                return access.OPERATOR
            name = self.default_name or caller.grant
        if name is None:
            names = self._in_use(ctx, caller.grant, now_ms)
            if len(names) > 1:
                if not needed:
                    return None
                raise Refusal(
                    "invalid",
                    f"Several agents share this connection: {listing(sorted(names))}.",
                    {"agents": sorted(names)[:32]},
                    remedy=Remedy(
                        "Repeat the call with your own name in `agent`.",
                        shell="Give your own name in TALLYBOARD_AGENT.",
                    ),
                )
            name = names.pop() if names else self.default_name or caller.grant or self.generated_name
        if not access.name_is_free(ctx, name, caller.grant):
            if given is None and not needed:
                return None
            remedy = Remedy("Give another in `agent`.", shell="Give another in TALLYBOARD_AGENT.")
            owner = "board" if access.elsewhere(ctx, name) else "grant"
            raise Refusal("forbidden", f"The name {name} belongs to another {owner}.", remedy=remedy)
        return name

    def founder(self) -> Caller:
        """Who the journal says made a board. It has no grants or agents yet, so nothing is looked up."""
        if self.operator and not (self.agent or self.in_agents_shell):
            return AS_OPERATOR
        name = self.agent or (next(iter(self.last_seen)) if len(self.last_seen) == 1 else self.default_name)
        return Caller(Scope(ALL_TOPICS, name), "planner") if name else BOARD

    def touch(self, name: str, now_ms: int) -> None:
        for last_seen in (self.last_seen, self.last_seen_in_process):
            last_seen[name] = now_ms
            if len(last_seen) > 2 * _REMEMBERED_NAMES:
                for oldest, _ in sorted(last_seen.copy().items(), key=lambda item: item[1])[
                    :_REMEMBERED_NAMES
                ]:
                    last_seen.pop(oldest, None)

    def _in_use(self, ctx: Context, grant: str | None, now_ms: int) -> set[str]:
        silent_ms = {name: now_ms - at_ms for name, at_ms in self.last_seen.copy().items()}
        if self.spans_processes:
            for agent in agents.of_grant(ctx.view, grant):
                if agent.name not in silent_ms and (grant is not None or agent.via in OVER_HTTP):
                    silent_ms[agent.name] = ctx.wall_ms - agent.seen_at
        if len(silent_ms) == 1:
            return set(silent_ms)
        return {name for name, ms in silent_ms.items() if ms < LATELY_MS or leases.holds_any(ctx.view, name)}


def local_session(
    via: str,
    place: Place,
    location: str | os.PathLike[str] | None,
    *,
    agent: str | None = None,
    token: str | None = None,
    operator: bool = False,
    variables: Mapping[str, str] = os.environ,
) -> Session:
    """For a caller on this machine. Its variables name its grant and its first agent."""
    token = (token or variables.get("TALLYBOARD_TOKEN") or _saved_token(location, place) or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise access.BadToken("forbidden", "That is not a token. Copy it again, or unset TALLYBOARD_TOKEN.")
    try:
        default_name = of_caller(variables.get("TALLYBOARD_AGENT"))
    except Refusal as refusal:
        raise refusal.replace(where="TALLYBOARD_AGENT") from None
    return Session(
        via,
        token_sha256=token_hash(token) if token else None,
        place=place,
        agent=of_caller(agent),
        default_name=default_name,
        operator=operator,
        host=this_host(),
        token=token or None,
        last_seen_in_process=_last_seen_in_process(os.fspath(location or place.root)),
    )


@lru_cache(64)
def _last_seen_in_process(board: str) -> dict[str, int]:
    return {}


def _saved_token(location: str | os.PathLike[str] | None, place: Place) -> str | None:
    """Only for the very address that it was saved with."""
    with suppress(Refusal):
        found = locate(location, place)
        return saved.token if "://" in found and (saved := remote_config.saved_at(found)) else None
    return None
