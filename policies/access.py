"""Who may do what: roles, tokens, the ownership of names, and the record of refusals."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal, get_args

from tallyboard.kernel import (
    ALL_TOPICS,
    AUDITORS,
    Context,
    Decision,
    ExtensionPoint,
    Policy,
    Refusal,
    Topics,
    quote,
    read_event,
    suggest,
)
from tallyboard.projections import agents, grants, refusals
from tallyboard.projections.grants import Grant

Role = Literal["reader", "worker", "planner", "reviewer", "auditor", "operator"]
Right = Literal["read", "work", "plan", "settle", "audit", "operate"]

RIGHTS: dict[str, tuple[Right, ...]] = {
    "reader": ("read",),
    "worker": ("read", "work"),
    "planner": ("read", "work", "plan"),
    "reviewer": ("read", "work", "settle"),
    "auditor": ("read", "audit"),
    "operator": get_args(Right),
}

OPERATOR = "operator"
# The journal uses these for the person, for what time causes, and for a caller with no name.
RESERVED_NAMES = frozenset({OPERATOR, "board", "anonymous"})
# The `via` of calls from `tallyboard work`.
RUNNERS = ("work", "remote-work")

Standing = Literal["current", "removed"]
# The names that stand, or stood, for another board after an `@`.
OTHER_BOARDS = ExtensionPoint[Callable[[Context], dict[str, Standing]]]("other boards")

_RECORDED = frozenset({"held", "stale_claim", "forbidden"})
_QUIET_MS = 60_000


class BadToken(Refusal):
    """The caller is nobody, so this is not journaled: anyone could fill the journal that way."""


def may(ctx: Context, right: Right) -> bool:
    """Whether the caller has a right."""
    return right in RIGHTS[ctx.caller.role]


def require(ctx: Context, right: Right, what: str) -> None:
    if not may(ctx, right):
        roles = " or ".join(role for role, rights in RIGHTS.items() if right in rights)
        raise Refusal(
            "forbidden",
            f"{what} needs the role {roles}, and yours is {ctx.caller.role}. "
            "Ask someone with that role, or the operator for another grant.",
        )


def state(ctx: Context, grant: Grant) -> str:
    """Valid, revoked or expired, also where the expiry is not yet in the journal."""
    is_due = grant.deadline_ms is not None and grant.deadline_ms <= ctx.now_ms
    return "expired" if grant.state == "valid" and is_due else grant.state


def authenticate(ctx: Context, token_sha256: str) -> Grant:
    grant = grants.with_token(ctx.view, token_sha256)
    if grant is None:
        why = "is not one of this board's, or has been replaced"
    elif (found := state(ctx, grant)) == "revoked":
        why = "has been revoked"
    elif found != "valid":
        why = "has expired"
    else:
        return grant
    raise BadToken("forbidden", f"The token {why}. The operator makes a new one with `tallyboard grant`.")


def _other_boards(ctx: Context) -> dict[str, Standing]:
    return {name: standing for ask in ctx.extensions(OTHER_BOARDS) for name, standing in ask(ctx).items()}


def peers(ctx: Context) -> list[str]:
    return [name for name, standing in _other_boards(ctx).items() if standing == "current"]


def elsewhere(ctx: Context, name: str) -> Standing | None:
    """For `bob@NAME`, the standing of that board. None for a name on this one."""
    _, at, board = name.rpartition("@")
    return _other_boards(ctx).get(board) if at else None


def is_other_operator(ctx: Context, name: str) -> bool:
    return name.rpartition("@")[0] == OPERATOR and elsewhere(ctx, name) is not None


def name_is_free(ctx: Context, name: str, grant: str | None) -> bool:
    """Whether `grant` may act as `name`. An unused name is kept for the grant that is called so."""
    if elsewhere(ctx, name):
        return False
    owner = agents.owner(ctx.view, name)
    if owner is not None:
        return owner[0] == grant
    return grant is None or grant == name or grants.named(ctx.view, name) is None


def agent_topics(ctx: Context, agent: str) -> Topics:
    """The topics that another agent may see, and so may be told of."""
    owner = agents.owner(ctx.view, agent)
    grant = grants.named(ctx.view, owner[0]) if owner and owner[0] else None
    return grant.topics if grant else ALL_TOPICS


def issue(
    ctx: Context, name: str, role: Role, topics: Sequence[str], token_sha256: str, ttl_ms: int | None
) -> Decision[None]:
    """Issuing a name again replaces its token, role and topics. Its agents stay its own."""
    if topics and list(topics) != ["**"] and "audit" in RIGHTS[role]:
        raise Refusal("invalid", f"The role {role} sees every topic. Leave the topics out, or use reader.")
    yield grants.ISSUED(
        {
            "name": name,
            "role": role,
            "topics": list(topics) or ["**"],
            "token_sha256": token_sha256,
            "expires_at": None if ttl_ms is None else ctx.wall_ms + ttl_ms,
        },
        about=f"grant:{name}",
        audience=AUDITORS,
    )


def revoke(ctx: Context, name: str) -> Decision[None]:
    grant = grants.named(ctx.view, name)
    if grant is None:
        hint = suggest(name, (known.name for known in grants.every(ctx.view)))
        raise Refusal("not_found", f"There is no grant {quote(name)}.{hint} `tallyboard grants` lists them.")
    if grant.state != "revoked":
        yield grants.REVOKED({"name": name}, about=f"grant:{name}", audience=AUDITORS)


def voter(ctx: Context, agent: str) -> str:
    """One name for all the agents of a grant, since whoever has the token can make up more."""
    owner = (ctx.caller.grant,) if agent == ctx.agent else agents.owner(ctx.view, agent)
    return f"grant:{owner[0]}" if owner and owner[0] else f"agent:{agent}"


def is_own(ctx: Context, actor: str, seq: int) -> bool:
    """Whether what `actor` did in event `seq` is the caller's work, under any of its names."""
    if actor == ctx.agent or ctx.caller.grant is None:
        return actor == ctx.agent
    if actor != OPERATOR:
        return agents.owner(ctx.view, actor) == (ctx.caller.grant,)
    # That name belongs to no grant, and every operator's token may use it.
    event = read_event(ctx.view, seq)
    return event is not None and event.grant == ctx.caller.grant


def shares_process(ctx: Context, authors: Iterable[str]) -> bool:
    """Without tokens, this is the only sign that two names may be one agent."""
    others = (author for author in authors if author != ctx.agent)
    return ctx.caller.grant is None and any(author in ctx.caller.process_names for author in others)


def switched_off(policy: str) -> Refusal:
    return Refusal(
        "invalid",
        f"The policy {policy} is switched off. The operator has `tallyboard policy enable`.",
    )


def _join(ctx: Context) -> Decision[None]:
    name = ctx.caller.agent
    if name and ctx.caller.joins and may(ctx, "work") and agents.owner(ctx.view, name) is None:
        data = agents.Joined(name=name)
        if ctx.caller.host is not None:
            data["host"] = ctx.caller.host
        yield agents.JOINED(data, about=f"agent:{name}")


def _record(ctx: Context, refusal: Refusal) -> Decision[None]:
    caller = ctx.caller
    if not refusal.is_error:
        yield from _join(ctx)
    if refusal.code not in _RECORDED:
        return
    # By grant where forbidden, or a token could flood the journal by making up names.
    who = caller.grant if refusal.code == "forbidden" and caller.grant else caller.actor
    same_as = " ".join((who, caller.operation, refusal.code, refusal.about or "-"))
    if not refusals.is_quiet(ctx.view, same_as, ctx.now_ms):
        yield refusals.REFUSED(
            {
                "error": refusal.code,
                "operation": caller.operation,
                "same_as": same_as,
                "quiet_until_ms": ctx.now_ms + _QUIET_MS,
            },
            about=refusal.about,
            topic=refusal.topic,
            audience=AUDITORS if refusal.topic is None else None,
        )


def _expire(ctx: Context) -> Decision[None]:
    for name in grants.due(ctx.view, ctx.now_ms):
        yield grants.EXPIRED({"name": name}, about=f"grant:{name}", audience=AUDITORS)


POLICY = Policy(
    "access",
    "Roles, tokens and names.",
    on_call=_join,
    on_refusal=_record,
    next_deadline=grants.next_deadline,
    due=_expire,
)
