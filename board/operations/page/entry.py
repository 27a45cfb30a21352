"""One version of an entry as a person reads it: its body, sources, votes and other versions."""

from functools import partial
from typing import NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from tallyboard.board.content import bodies
from tallyboard.board.operations.entries import listing, read
from tallyboard.board.operations.entries.replies import EntryRow
from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Arguments
from tallyboard.board.protocol.operation import OPERATIONS, Query
from tallyboard.board.protocol.replies import BaseReply
from tallyboard.board.render.reply import Reply, compact, maybe
from tallyboard.kernel import ERASED, Context, Store, read_event, read_text
from tallyboard.policies import entries
from tallyboard.policies.governance import verdicts
from tallyboard.policies.tasks.references import HIDDEN
from tallyboard.projections.entries import address, queries
from tallyboard.projections.entries.queries import Version
from tallyboard.projections.trust import queries as trust
from tallyboard.projections.trust.events import Key, topic_of

_PART_CHARS = 30_000
# A part ends with a line, if one ends this soon after its size.
_LINE_CHARS = 2000
_VERSIONS = 10
_LISTED = 200


class EntryArguments(Arguments):
    uri: values.Uri = Field(description="The entry, with `@N` for a version.")
    part: values.Position = Field(0, description="Which part of a long body, from 0.")
    versions: values.Position | None = Field(
        None, description="Which page of the versions, from 0. By default the one that has this version."
    )


class Evidence(TypedDict):
    text: str
    # It names an entry that the caller may read.
    is_entry: NotRequired[bool]


class Opinion(TypedDict):
    seq: int
    at: int
    agent: str
    # endorse, contest, verified or refuted
    said: str
    reason: NotRequired[str]
    evidence: list[Evidence]


class Relation(TypedDict):
    rel: str
    address: str


class EntryReply(BaseReply):
    entry: EntryRow
    written_at: int
    part: int
    parts: int
    choices: list[verdicts.Choice]
    opinions: list[Opinion]
    sources: list[str]
    links: list[Relation]
    linked_from: list[Relation]
    # In full, where an agent's read names only the first few.
    successors: list[str]
    contradictions: list[str]
    doubted: list[str]
    # By list, how many earlier ones it leaves out.
    earlier: dict[str, int]
    versions: list[EntryRow]
    versions_page: int
    versions_pages: int


def _opinion(ctx: Context, seq: int, said: str) -> list[Opinion]:
    event = read_event(ctx.view, seq)
    if event is None:
        return []
    text = read_text(ctx.view, seq)
    evidence = [
        Evidence(text=one, is_entry=True) if _is_entry(ctx, one) else Evidence(text=one)
        for one in (text or {}).get("evidence", ())
    ]
    reason = maybe(ERASED if text is None else text.get("reason"))
    return [
        compact(Opinion(seq=seq, at=event.at, agent=event.actor, said=said, reason=reason, evidence=evidence))
    ]


def _is_entry(ctx: Context, text: str) -> bool:
    where = entries.recognise(ctx, text)
    return bool(
        where and ctx.caller.scope.allows(where.topic) and queries.find(ctx.view, where.uri, where.version)
    )


def _named(ctx: Context, keys: list[Key], owns_up: bool = True) -> list[str]:
    """One outside the caller's topics is owned up to where it explains a status."""
    named = [f"{uri}@{number}" for uri, number in keys if ctx.caller.scope.allows(topic_of((uri, number)))]
    rest = [f"and {len(named) - _LISTED:,} more"] * (len(named) > _LISTED)
    return named[:_LISTED] + rest + [HIDDEN] * (owns_up and len(named) < len(keys))


def _read_part(version: Version, part: int, entry: EntryRow, reply: object, store: Store) -> None:
    text, has_more = bodies.window(store, version, part * _PART_CHARS, _PART_CHARS + _LINE_CHARS)
    start = text.find("\n", 0, _LINE_CHARS) + 1 if part else 0
    end = (text.find("\n", _PART_CHARS) + 1 or _PART_CHARS) if has_more else len(text)
    entry["body"] = text[start:end]


def _show(ctx: Context, arguments: EntryArguments) -> Reply[EntryReply]:
    view, version = ctx.view, entries.visible(ctx, address.parse(arguments.uri))
    latest, key = queries.get(view, version.uri).version, trust.key(version)
    standing, ballots = trust.standing(view, key), trust.ballots(view, key)
    opinions = _opinion(ctx, standing.verdict_seq, standing.verdict) if standing.verdict else []
    opinions += (one for ballot in ballots[-_LISTED:][::-1] for one in _opinion(ctx, ballot.seq, ballot.vote))
    links, link_count = queries.links(view, version, "src", ctx.caller.scope.topics, _LISTED)
    heirs, heir_count = queries.links(view, version, "dst", ctx.caller.scope.topics, _LISTED)
    first = max(version.base, version.version - _LISTED + 1)
    texts = [read_text(view, one.seq) for one in queries.versions(view, version.uri, first, version.version)]
    earlier = {
        "opinions": len(ballots[:-_LISTED]),
        "links": link_count - len(links),
        "linked_from": heir_count - len(heirs),
        "appends": first - version.base,
    }
    entry = read.summary(ctx, version, full=True) | compact(
        EntryRow(
            uri=version.uri,
            author=version.author,
            latest=maybe(latest if latest != version.version else None),
            file=maybe((texts[-1] or {}).get("file")),
            erased=maybe(texts[-1] is None or None),
            binary=maybe(f"{version.bytes:,} bytes" if version.is_binary else None),
        )
    )
    chars = 0 if version.is_binary else queries.chars(view, version)
    parts = max(1, -((_LINE_CHARS - chars) // _PART_CHARS))
    part, pages = min(arguments.part, parts - 1), -(-latest // _VERSIONS)
    own_page = (latest - version.version) // _VERSIONS
    page = own_page if arguments.versions is None else min(arguments.versions, pages - 1)
    newest = latest - page * _VERSIONS
    listed = queries.versions(view, version.uri, newest - _VERSIONS + 1, newest)
    head = EntryReply(
        entry=entry,
        written_at=version.at,
        part=part,
        parts=parts,
        choices=verdicts.choices(ctx, version),
        opinions=opinions,
        sources=list(dict.fromkeys(source for text in texts for source in (text or {}).get("sources", ()))),
        links=[Relation(rel=one.rel, address=f"{one.dst}@{one.dst_version}") for one in reversed(links)],
        linked_from=[
            Relation(rel=one.rel, address=f"{one.src}@{one.src_version}") for one in reversed(heirs)
        ],
        successors=_named(ctx, trust.successors(view, key) if standing.superseded else []),
        contradictions=_named(ctx, trust.contradictions(view, version), owns_up=False),
        doubted=_named(ctx, [(one.uri, one.version) for one in trust.doubts(view, key)]),
        earlier={name: count for name, count in earlier.items() if count},
        versions=[listing.version_row(ctx, one) for one in reversed(listed)],
        versions_page=page,
        versions_pages=pages,
    )
    complete = None if version.is_binary else partial(_read_part, version, part, entry)
    return Reply(head, complete=complete, is_slow=part > 0)


SHOW_ENTRY = Query(
    name="show_entry",
    description="A version of an entry with a part of its body, its votes and links, and ten versions.",
    arguments=EntryArguments,
    reply=EntryReply,
    right="read",
    tool_sets=(),
    answer=_show,
)

PROVIDES = (OPERATIONS.provide(SHOW_ENTRY),)
