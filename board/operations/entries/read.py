"""`get_state`: five ways to read entries, and the inputs of a hand-over."""

import re
from functools import partial
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from tallyboard.board import extension_points
from tallyboard.board.content import bodies, selection
from tallyboard.board.operations.entries.replies import EntriesReply, EntryRow
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import ReadArguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.render import text
from tallyboard.board.render.parts import Item, Part, Rows, Text, Unread
from tallyboard.board.render.reply import Pager, Reply, bad_page, compact, maybe, most_rows
from tallyboard.board.workspace import freshness
from tallyboard.board.workspace.locate import NOWHERE, Place
from tallyboard.kernel import Context, Refusal, Store, limits, read_text
from tallyboard.policies import entries
from tallyboard.policies.tasks import references
from tallyboard.projections.entries import address, queries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.tasks.queries import Task
from tallyboard.projections.tasks.references import inputs

COLUMNS = ("uri", "version", "tokens", "trust", "status", "digest", "error", "message")

# Which of the uris, the version that its earlier pages came from, and how far into it.
_PAGE = re.compile(r"([0-9]{1,3})\.([0-9]{1,15})\.([0-9]{1,15})")
# Enough characters to fill a budget with any text that a person would write.
_CHARS_PER_TOKEN = 12
_LINKS_SHOWN = 12


class GetArguments(ReadArguments):
    # One bad address must not fail the others, so each is parsed by itself.
    uris: Annotated[values.References, Field(min_length=1)] = Field(
        description="Addresses, with `@N` for a version."
    )
    mode: Literal["ref", "digest", "fields", "table", "full"] | None = Field(
        None, description="By default `digest`, or `fields` if there are any."
    )
    fields: values.References = Field([], description="Dotted paths into a JSON body, or a table's columns.")
    find: Annotated[str, Field(max_length=limits.QUERY_CHARS)] | None = Field(
        None, description="Only the lines that hold this text, in any letter case."
    )
    # Where to look at the files that entries were made from, to tell if they have changed.
    _place: Place = NOWHERE


def _place(arguments: GetArguments, place: Place) -> None:
    arguments._place = place


class _Wanted(NamedTuple):
    place: int
    fields: EntryRow
    # None if it cannot be read, and `fields` says why.
    version: Version | None
    offset: int


def summary(ctx: Context, version: Version, digest: bool = True, full: bool = False) -> EntryRow:
    """`tokens` is what the body would cost."""
    shown = EntryRow(uri=version.uri, version=version.version, tokens=version.tokens)
    shown = extension_points.extended(shown, ctx, extension_points.ENTRY_FIELDS, version, full)
    return shown | {"digest": queries.digest(ctx.view, version)} if digest else shown


def _failed(uri: str, refusal: Refusal) -> EntryRow:
    return {
        "uri": uri[:80] if refusal.code == "invalid" else uri,
        "error": refusal.code,
        "message": refusal.message,
    }


def _mode(arguments: GetArguments) -> str:
    mode = arguments.mode or ("fields" if arguments.fields else "digest")
    if arguments.find is not None:
        if mode in ("fields", "table") or arguments.fields:
            raise Refusal(
                "invalid", "gives lines of the body, so it cannot go with fields or a table.", field=("find",)
            )
        return "find"
    if mode == "fields" and not arguments.fields:
        raise Refusal(
            "invalid", "is required in mode fields, such as result.status or items.0.name.", field=("fields",)
        )
    if arguments.fields and mode not in ("fields", "table"):
        raise Refusal("invalid", f"goes with mode fields or table, not {mode}.", field=("fields",))
    return mode


def _get(ctx: Context, arguments: GetArguments) -> Reply[EntriesReply]:
    mode, uris = _mode(arguments), list(dict.fromkeys(arguments.uris))
    match = _PAGE.fullmatch(arguments.page or "0.0.0")
    if match is None or int(match[1]) >= len(uris):
        raise bad_page(arguments.page)
    first, pinned, offset = map(int, match.groups())
    wanted, refusals = [], []
    for index in range(first, len(uris)):
        try:
            where = address.parse(uris[index])
            # Later pages come from the version that the first did, whatever has been written since.
            version = entries.visible(
                ctx, where._replace(version=pinned) if index == first and pinned else where
            )
            start = offset if index == first else 0
            wanted.append(_Wanted(index, _fields(ctx, version, mode, start), version, start))
        except Refusal as refusal:
            refusals.append(refusal)
            wanted.append(_Wanted(index, _failed(uris[index], refusal), None, 0))
    if len(refusals) == len(uris) == 1:
        raise refusals[0]
    allowed = ctx.setting(entries.ALLOWED_FOLDERS)
    files = [one for one in wanted if one.version and one.version.from_file]
    check_files = partial(_check_files, files, arguments._place, allowed)
    is_slow = sum(one.version.bytes for one in wanted if one.version) > limits.MIB
    if mode in ("ref", "digest"):
        rows = [one.fields for one in wanted]
        return Reply(
            EntriesReply(),
            [Rows("entries", COLUMNS, rows, page_at=lambda n: f"{first + n}.0.0", named_by="uri")],
            complete=check_files if files else None,
        )

    def complete(reply: Reply[EntriesReply], store: Store) -> None:
        check_files(reply, store)
        _read_bodies(wanted, mode, arguments, reply, store)

    return Reply(EntriesReply(), complete=complete, is_slow=is_slow)


def _fields(ctx: Context, version: Version, mode: str, offset: int) -> EntryRow:
    erased = read_text(ctx.view, version.seq) is None or None
    if mode != "full" or offset:
        return compact(summary(ctx, version, digest=mode == "digest") | {"erased": maybe(erased)})
    added = queries.versions(
        ctx.view, version.uri, max(version.base, version.version - _LINKS_SHOWN), version.version
    )
    written = [read_text(ctx.view, one.seq) or {} for one in added]
    latest = queries.get(ctx.view, version.uri).version
    return summary(ctx, version, full=True) | compact(
        EntryRow(
            uri=version.uri,
            erased=maybe(erased),
            author=version.author,
            latest=maybe(latest if latest != version.version else None),
            file=maybe(written[-1].get("file")),
            sources=maybe(
                list(dict.fromkeys(source for one in written for source in one.get("sources", ())))
            ),
            links=maybe(_links(ctx, version, "src")),
            linked_from=maybe(_links(ctx, version, "dst")),
        )
    )


def _links(ctx: Context, version: Version, end: str) -> list[str]:
    found, total = queries.links(ctx.view, version, end, ctx.caller.scope.topics, _LINKS_SHOWN)
    shown = [
        f"{link.rel} {link.dst}@{link.dst_version}"
        if end == "src"
        else f"{link.src}@{link.src_version} {link.rel}"
        for link in reversed(found)
    ]
    return shown + [f"and {total - len(found)} earlier"] * (total > len(found))


def _check_files(
    files: list[_Wanted], place: Place, allowed: list[str], reply: Reply[EntriesReply], store: Store
) -> None:
    for one in files:
        if one.version is None or place.is_remote:
            continue
        if state := freshness.file_state(store, one.version, place, allowed):
            one.fields["file_is"] = state


def _read_bodies(
    wanted: list[_Wanted], mode: str, arguments: GetArguments, reply: Reply[EntriesReply], store: Store
) -> None:
    parts: list[Part] = []
    room = arguments.budget_tokens * _CHARS_PER_TOKEN
    for position, one in enumerate(wanted):
        if room <= 0:
            parts.append(Unread([rest.fields["uri"] for rest in wanted[position:]], f"{one.place}.0.0"))
            break
        fields, inner = one.fields.copy(), None
        try:
            if one.version is not None:
                inner = _inner(store, one.version, one.offset, mode, arguments, fields, room)
        except Refusal as refusal:
            if len(arguments.uris) == 1:
                raise
            fields = _failed(fields["uri"], refusal)
        prefix = f"{one.place}.{one.version.version if one.version else 0}"
        item = Item("entries", fields["uri"], fields, inner, partial("{}.{}".format, prefix))
        parts.append(item)
        room = 0 if item.left_out(item.size) else room - len(item.text(item.size))
    reply.parts = parts


def _inner(
    store: Store,
    version: Version,
    offset: int,
    mode: str,
    arguments: GetArguments,
    fields: EntryRow,
    room: int,
) -> Text | Rows | None:
    if version.is_binary:
        if mode != "full":
            raise Refusal(
                "invalid", f"{version.uri} is a binary file, which has no lines or fields. Read its digest."
            )
        fields["binary"] = f"{version.bytes} bytes; `tallyboard note get --out FILE` saves them"
        return None
    if mode == "full":
        body, more = bodies.window(store, version, offset, room)
        return Text("body", body, offset, more)
    body_text, limit = partial(bodies.read, store, version), most_rows(arguments.budget_tokens)
    if mode == "fields":
        picked, missing = selection.pick_fields(body_text, arguments.fields)
        if missing:
            fields["missing"] = missing
        line = text.json_line(picked)
        return Text("fields", line[offset : offset + room], offset, len(line) > offset + room, whole=picked)
    if mode == "table":
        table = selection.as_table(body_text, arguments.fields, offset, limit)
        fields["total"] = table.total
        return Rows("rows", table.columns, table.rows, max(0, table.total - offset - len(table.rows)), offset)
    lines, fields["matches"] = selection.find_lines(body_text, arguments.find or "", offset, limit)
    return Rows("lines", ("line", "text"), lines, max(0, fields["matches"] - offset - len(lines)), offset)


def _inputs(ctx: Context, task: Task, pager: Pager) -> None:
    def describe(given: str) -> EntryRow:
        where = entries.recognise(ctx, given)
        if where is None:
            return {"uri": given}
        if not ctx.caller.scope.allows(where.topic):
            return {"uri": references.HIDDEN}
        version = queries.find(ctx.view, where.uri, where.version)
        return {"uri": given, "error": "not_found"} if version is None else summary(ctx, version)

    pager.rows("inputs", COLUMNS, inputs(ctx.view, task), describe)


GET = Query(
    name="get_state",
    description="Read entries; uri@N for a version. Digests by default. fields: dotted JSON paths. "
    "find: only lines with this text.",
    details="Paths that lead nowhere are listed as `missing`. With `table`, `fields` can also pick one "
    "of several lists; over MCP the rows are TSV, with a cell's own tabs and newlines escaped "
    "by a backslash. A row larger than the budget is `shortened`. `find` shows about 400 "
    "characters of a long line. A full read shows the latest twelve `links` and `linked_from` "
    "whose ends you may see, and any `successor`, `contradicts`, `disputes` and "
    "three `doubted_sources`, with the rest counted in `more_doubted`.\n\n"
    "Byte-order marks, UTF-16, Windows line ends and CSV with semicolons are understood. JSON "
    "is read by fields or as a table up to 8 Mi characters and about a million keys and values, "
    "one large document at a time in a process. CSV and JSON Lines are streamed at any size. "
    "CSV cells are strings, as are JSON numbers that are too large, too precise or not finite. "
    "Each page costs a pass over the whole file.\n\n"
    "`file_is` compares a project's file with the same path in the reader's worktree. If git "
    "ignores it and the reader has none, or the reader calls a local server over HTTP, it uses "
    "the worktree that the file came from, or the server's once that is gone. A file from "
    "elsewhere is compared on its own machine only.",
    arguments=GetArguments,
    reply=EntriesReply,
    right="read",
    tool_sets=("all", "store", "worker"),
    resolve=_place,
    answer=_get,
)

PROVIDES = (OPERATIONS.provide(GET), extension_points.HANDOVER.provide(_inputs))
