"""`update_state` and `link_state`."""

from contextlib import suppress
from functools import partial
from typing import Annotated

from pydantic import Field

from tallyboard.board import concurrency
from tallyboard.board.content import ingestion
from tallyboard.board.operations.entries.replies import LinkReply, UpdateReply
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import WriteArguments
from tallyboard.board.protocol.operation import OPERATIONS, Command, Supplies
from tallyboard.board.render import tokens
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import ALL_TOPICS, Context, Decision, Refusal, Remedy, Store, limits
from tallyboard.policies import entries, inspection
from tallyboard.policies.entries import Content, Write, Wrote
from tallyboard.projections.entries import address, queries
from tallyboard.projections.entries.address import Address
from tallyboard.projections.entries.events import BINARY, Relation
from tallyboard.projections.search import backlog

_OVER_LIMIT = (
    f"Search covers only the first and last {limits.INDEXED_BYTES // limits.MIB // 2} MiB of this text. "
    "get_state with find reads all of it."
)


class UpdateArguments(WriteArguments):
    UNLISTED = frozenset({"budget_tokens"})

    uri: values.Uri = Field(description="`topic/kind/name`.")
    digest: values.Note | None = Field(
        None, description="What a reader needs to know. Optional only for an append or a file."
    )
    body: values.BodyOrJson | None = Field(None, description="Text. Anything else is stored as JSON.")
    source_path: Annotated[str, Field(max_length=4096)] | None = Field(
        None, description="A file in the repository or under `files.allowed`, in place of `body`."
    )
    append: bool = Field(False, description="Add to the body, exactly as given.")
    expect_version: values.Position | None = Field(
        None, description="The version that you read; 0 for a new entry."
    )
    sources: values.References = Field(
        default_factory=list, description="What it rests on. An address makes a `derived_from` link."
    )

    def references(self) -> list[str]:
        return self.sources


class LinkArguments(WriteArguments):
    src: values.Uri = Field(description="Without `@N`, the version that you last read.")
    rel: Relation = Field(description="How `src` stands to each `dst`.")
    dst: values.Uris = Field(description="Without `@N`, the versions that you last read.")

    def references(self) -> list[str]:
        return [self.src, *self.dst]


async def _prepare(arguments: UpdateArguments, supplies: Supplies) -> Write:
    where = address.parse(arguments.uri)
    if where.version is not None:
        raise Refusal(
            "invalid",
            "A version never changes.",
            remedy=Remedy(
                f"Write to {where.uri}, with expect_version={where.version} if need be.",
                shell=f"Write to {where.uri}, with --expect-version={where.version} if need be.",
            ),
        )
    if arguments.body is not None and arguments.source_path is not None:
        raise Refusal(
            "invalid",
            "The body is given twice.",
            remedy=Remedy("Give body or source_path, not both.", shell="Give the text or --file, not both."),
        )
    if arguments.append and not (
        arguments.body or arguments.source_path or arguments.digest or arguments.sources
    ):
        raise Refusal(
            "invalid",
            "There is nothing to append.",
            remedy=Remedy(
                "Give a body, a source_path or a new digest.", shell="Give text, --file or --digest."
            ),
        )
    if arguments.digest is not None:
        await supplies.require_tokens("digest", arguments.digest, limits.DIGEST_TOKENS)
    if arguments.source_path is None:
        content, made = await measure(where, arguments.body or "", supplies), None
    else:
        content, made = await _ingest(where, arguments.source_path, supplies)
    return Write(
        where, content, arguments.digest, made, arguments.append, arguments.expect_version, arguments.sources
    )


async def measure(where: Address, body: str, supplies: Supplies) -> Content:
    count = await tokens.count_soon(body)
    text, artifact = await supplies.keep_body(body, where.uri)
    return Content(text, len(body.encode()), len(body), count, artifact)


async def _ingest(where: Address, path: str, supplies: Supplies) -> tuple[Content, str]:
    def rules(ctx: Context) -> ingestion.FileRules | None:
        if supplies.is_repeat(ctx):
            return None
        entries.admit(ctx, where)
        checks = [*inspection.checks(ctx, where.uri), *ctx.extensions(inspection.FILE_CHECKS)]
        is_owner = supplies.place.is_callers and ctx.caller.grant is None
        scope = None if is_owner else ctx.caller.scope
        return ingestion.FileRules(ctx.setting(entries.ALLOWED_FOLDERS), checks, scope)

    if (found := await supplies.look(rules)) is None:
        return Content({}, 0, 0, 0), ""
    return await concurrency.in_file_thread(
        partial(ingestion.ingest, supplies.store, path, supplies.place, found, supplies.saved)
    )


def _written(ctx: Context, write: Write, wrote: Wrote) -> Reply[UpdateReply]:
    head = UpdateReply(uri=wrote["uri"], version=wrote["version"])
    if wrote["made_digest"]:
        head["digest"] = queries.digest(ctx.view, queries.get(ctx.view, wrote["uri"], wrote["version"]))
    # A model that means to correct a digest often forgets the body.
    has_body = write.append or write.content.bytes
    before = None if has_body else queries.find(ctx.view, wrote["uri"], wrote["version"] - 1)
    # The retry of a file has not read it.
    if before and before.bytes and not queries.get(ctx.view, wrote["uri"], wrote["version"]).bytes:
        head["warning"] = f"The body is now empty; @{before.version} has the old one. append keeps a body."
    if sources := wrote.get("sources"):
        head = compact(head | {"sources": sources, "newer": maybe(entries.newer(ctx, sources))})
    if wrote["unlinked"]:
        head["not_entries"] = [write.sources[index] for index in wrote["unlinked"]]
    if write.content.bytes > limits.INDEXED_BYTES and write.content.encoding != BINARY:
        head["warning"] = _OVER_LIMIT
    is_plain = wrote["version"] == 1 and write.content.text.get("body") is not None
    if is_plain or not backlog.has(ctx.view, ALL_TOPICS, wrote["uri"]):
        return Reply(head)
    return Reply(head, complete=partial(_index_rest, wrote["uri"]), is_slow=True)


def _index_rest(uri: str, reply: Reply[UpdateReply], store: Store) -> None:
    # The write has happened, and the next search goes on with what is left.
    with suppress(Refusal):
        backlog.work_off(store, ALL_TOPICS, uri)


def _link(ctx: Context, arguments: LinkArguments) -> Decision[list[str]]:
    return entries.link(
        ctx, address.parse(arguments.src), arguments.rel, [address.parse(uri) for uri in arguments.dst]
    )


def _linked(ctx: Context, arguments: LinkArguments, linked: list[str]) -> Reply[LinkReply]:
    return Reply(compact(LinkReply(src=linked[0], dst=linked[1:], newer=maybe(entries.newer(ctx, linked)))))


UPDATE = Command(
    name="update_state",
    description="Store a note at uri (topic/kind/name). digest: the gist, max 200 tokens. source_path: a "
    "file in the repository, stored unread. Overwriting another's needs expect_version.",
    details="An address may also be `bb://BOARD/topic/kind/name`, where BOARD is this board's name or "
    "id, or the word `board`. A `conflict` gives the current `version`. An append keeps the old "
    "digest unless it brings one; to a missing entry it is `not_found`, unless `expect_version` "
    "is 0. A write that empties a body has a `warning`. Sources that name no entry are kept as "
    "text, and those that look like addresses are listed as `not_entries`. Beyond 2 MiB, a "
    "file's `tokens` is an estimate.\n\n"
    "`source_path` follows symlinks. It refuses files for secrets, such as `.env`, "
    "`.env.example`, `.envrc`, `prod.env`, `.netrc`, `.pgpass`, `.npmrc`, `.dev.vars`, "
    "`*.tfvars`, `*.tfstate`, spare copies like `.env~`, and all of `.ssh` and `.aws`. It "
    "refuses a hard link unless all of the file's names are in the same worktree or allowed "
    "folder and could be read. In a file of settings (variables, INI, TOML, YAML, JSON) it "
    "refuses any value but a placeholder under a name such as `client_secret` or `API_TOKEN`, "
    "though plain words pass in YAML and JSON, since translations have those. In code, prose or "
    "a log it refuses a value that looks generated after a name such as `password=` or "
    "`api_key=`. The refusal gives the line.\n\n"
    "A caller with a token, or through a server, cannot store or upload these, whatever they "
    "are called:\n\n"
    "- an export or some of its lines, events as JSON or as `events` and `watch` print them, a "
    "`state`, a worklog, a support bundle or a signing key;\n"
    "- a board's database, a snapshot or SQL dump of it, or any SQLite write-ahead log;\n"
    "- an exact copy of a stored file or body that it may not see, unless that is the project's "
    "file that was stored;\n"
    "- a gzip, bzip2, xz, zip or tar archive with one of the first two kinds in it;\n"
    "- an archive that cannot be checked: Zstandard, 7-Zip, encrypted, broken, or over 256 MiB "
    "or 10,000 files unpacked.",
    arguments=UpdateArguments,
    reply=UpdateReply,
    right="work",
    tool_sets=("all", "store", "worker"),
    policy="entries",
    upload=lambda arguments: arguments.source_path,
    prepare=_prepare,
    decide=entries.write,
    answer=_written,
    is_small=True,
)
LINK = Command(
    name="link_state",
    description="Record how entry src relates to dst.",
    details="Only a reviewer or the operator can supersede a verified entry with one that is not. "
    "`supersedes` lapses if `src` is refuted or `dst` gets a new version.\n\n"
    "A version counts as read when `get_state` or a claim's `inputs` showed its digest or body, "
    "but not in mode `ref` or if the budget cut it. A digest in a list, a search, `status` or "
    "the brief counts unless you have read or written that entry yourself. The record is not in "
    "the journal, and holds each agent's last 512 entries and tasks, and as many from lists. "
    "`tallyboard mcp` and a Python `Board` keep it in their process, and a server keeps it for "
    "each token. The command line keeps it in your state folder until two hours after it last "
    "changed, and does not count lists.",
    arguments=LinkArguments,
    reply=LinkReply,
    right="work",
    tool_sets=("all", "store"),
    policy="entries",
    decide=_link,
    answer=_linked,
    idempotent=True,
)

PROVIDES = (OPERATIONS.provide(UPDATE), OPERATIONS.provide(LINK))
