"""The operator's `grant`, `revoke` and `grants`."""

import secrets
from typing import Annotated, NamedTuple, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments, WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Query, Supplies
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.protocol.session import token_hash
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import Context, Decision, limits
from tallyboard.policies import access
from tallyboard.projections import grants

# So that a scanner for secrets can tell one at sight.
TOKEN_PREFIX = "tbk_"


class RevokeArguments(WriteArguments):
    name: values.OwnName = Field(description="The grant's name.")


class GrantArguments(RevokeArguments):
    role: access.Role = Field(description="What its agents may do.")
    topics: Annotated[list[values.TopicPattern], Field(max_length=limits.LABELS)] = Field(
        [], description="What they may see. By default `**`."
    )
    ttl_s: Annotated[float, Field(ge=1, le=10 * limits.DELAY_MAX_S)] | None = Field(
        None, description="How long the token works."
    )


class _Minted(NamedTuple):
    arguments: GrantArguments
    token: str


class GrantReply(BaseReply):
    name: str
    token: NotRequired[str]


class RevokeReply(BaseReply):
    name: str


class GrantRow(TypedDict):
    name: str
    role: str
    topics: NotRequired[list[str]]
    state: str
    expires_at: NotRequired[int]


class GrantsReply(BaseReply):
    grants: list[GrantRow]


async def _mint(arguments: GrantArguments, supplies: Supplies) -> _Minted:
    return _Minted(arguments, TOKEN_PREFIX + secrets.token_hex(24))


def _issue(ctx: Context, minted: _Minted) -> Decision[None]:
    asked = minted.arguments
    ttl_ms = values.milliseconds(asked.ttl_s)
    return access.issue(ctx, asked.name, asked.role, asked.topics, token_hash(minted.token), ttl_ms)


def _issued(ctx: Context, minted: _Minted, outcome: None) -> Reply[GrantReply]:
    name = minted.arguments.name
    if grants.with_token(ctx.view, token_hash(minted.token)) is None:
        return Reply({"name": name, "warning": "A token is shown only once. Grant again, with a new key."})
    head = GrantReply(name=name, token=minted.token)
    if not access.name_is_free(ctx, name, name):
        head["warning"] = (
            f"An agent outside this grant is called {name}, so its callers must give another name."
        )
    return Reply(head)


def _list(ctx: Context, arguments: Arguments) -> Reply[GrantsReply]:
    rows = [
        compact(
            GrantRow(
                name=g.name,
                role=g.role,
                topics=maybe([str(p) for p in g.topics.patterns]),
                state=access.state(ctx, g),
                expires_at=maybe(g.expires_at),
            )
        )
        for g in grants.every(ctx.view)
    ]
    return Reply({"grants": rows})


GRANT = Command(
    name="grant",
    description="Make a token. Granting a name again replaces its token, role and topics.",
    details=(
        "The token's lifetime runs on board time, so setting the clock back revives none. Each call checks "
        "its grant against the hashed event that issued it, so a damaged table lets nobody in."
    ),
    arguments=GrantArguments,
    reply=GrantReply,
    right="operate",
    tool_sets=(),
    policy="access",
    prepare=_mint,
    decide=_issue,
    answer=_issued,
)
REVOKE = Command(
    name="revoke",
    description="End a grant's token, at once on every server and open stream.",
    arguments=RevokeArguments,
    reply=RevokeReply,
    right="operate",
    tool_sets=(),
    policy="access",
    decide=lambda ctx, arguments: access.revoke(ctx, arguments.name),
    answer=lambda ctx, arguments, outcome: Reply(RevokeReply(name=arguments.name)),
)
GRANTS = Query(
    name="grants",
    description="Every grant.",
    arguments=Arguments,
    reply=GrantsReply,
    right="audit",
    tool_sets=(),
    answer=_list,
)

PROVIDES = (OPERATIONS.provide(GRANT), OPERATIONS.provide(REVOKE), OPERATIONS.provide(GRANTS))
