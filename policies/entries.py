"""Writing and linking entries, so that nothing is lost unseen."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, NotRequired, TypedDict
from urllib.parse import unquote

from tallyboard.kernel import (
    Action,
    Context,
    Decision,
    Policy,
    Refusal,
    Remedy,
    Setting,
    board_identity,
    quote,
    suggest,
)
from tallyboard.policies.tasks.claiming import HANDED_OVER
from tallyboard.policies.tasks.references import REFERENCES, Reference
from tallyboard.projections.entries import address, events, queries
from tallyboard.projections.entries.address import Address
from tallyboard.projections.entries.events import Relation
from tallyboard.projections.entries.queries import Link, Version
from tallyboard.projections.tasks.queries import Task, resource
from tallyboard.projections.tasks.references import inputs


def _folders(value: Any) -> list[str]:
    folders = [value] if isinstance(value, str) else value
    if not isinstance(folders, list) or not all(
        isinstance(folder, str) and folder.startswith("/") and folder.isprintable() for folder in folders
    ):
        raise Refusal(
            "invalid", f'files.allowed takes absolute folders, such as ["/var/log/app"], not {quote(value)}.'
        )
    return folders


ALLOWED_FOLDERS = Setting[list[str]](
    "files.allowed", [], "Folders outside the repository that source_path may read.", _folders
)


def _model_or_off(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch("([0-9a-f]{16})?", value):
        raise Refusal("invalid", "search.model names a model by its hash. Use `tallyboard semantic on`.")
    return value


SEARCH_MODEL = Setting[str](
    "search.model", "", "The model of search by meaning, which `tallyboard semantic` sets.", _model_or_off
)

_NEIGHBOURS = 100


class Content(NamedTuple):
    """A body, or an addition to one, measured before the lock was taken."""

    text: Mapping[str, str]
    bytes: int
    chars: int
    tokens: int
    artifact: str | None = None
    encoding: str | None = None
    from_file: bool = False


class Write(NamedTuple):
    address: Address
    content: Content
    digest: str | None = None
    # For a file, to stand in where the caller gave none and there is none to keep.
    made_digest: str | None = None
    append: bool = False
    expect_version: int | None = None
    sources: Sequence[str] = ()


class Wrote(TypedDict):
    uri: str
    version: int
    made_digest: bool
    # Positions of the sources that look like addresses and name nothing.
    unlinked: list[int]
    # The versions that the others were bound to.
    sources: NotRequired[list[str]]


def admit(ctx: Context, where: Address) -> Address:
    """Refuses another board's address, and a topic outside the grant."""
    if not _is_here(ctx, where):
        name = board_identity(ctx.view).name
        raise Refusal(
            "not_found", f"This board is {quote(name)}, not {quote(where.board)}. Use the short form {where}."
        )
    ctx.caller.scope.topics.narrow(where.topic)
    return where


def visible(ctx: Context, where: Address) -> Version:
    found = queries.find(ctx.view, admit(ctx, where).uri, where.version)
    if found is not None:
        return found
    latest = queries.find(ctx.view, where.uri)
    if latest is not None:
        raise Refusal(
            "not_found", f"{where.uri} has versions 1 to {latest.version}, and no version {where.version}."
        )
    hint = suggest(where.uri, queries.neighbours(ctx.view, where.uri, _NEIGHBOURS), cutoff=0.8)
    search = Remedy(
        "list_keys and search_keys find entries.",
        shell="`tallyboard note list` and `tallyboard note search` find entries.",
        page="",
        action=Action("See the entries", view="entries"),
    )
    raise Refusal("not_found", f"There is no entry {where.uri}.{hint}", remedy=None if hint else search)


def recognise(ctx: Context, text: str) -> Address | None:
    """The address on this board that `text` spells, if it does."""
    try:
        where = address.parse(text)
    except Refusal:
        return None
    return where if _is_here(ctx, where) else None


def last_read(ctx: Context, latest: Version) -> int | None:
    """The number of the entry's version that the caller last read or wrote, where that is known."""
    return latest.version if latest.owner == ctx.agent else ctx.caller.has_read.get(events.about(latest.uri))


def as_read(ctx: Context, where: Address) -> Version:
    """An address without a version stands for the one that the caller last read, or else the latest."""
    found = visible(ctx, where)
    read = last_read(ctx, found) if where.version is None else None
    return queries.get(ctx.view, found.uri, read) if read and read < found.version else found


def cited(ctx: Context, text: str) -> Version | None:
    """The version that a text names, or None. A miss is refused only after bb://, as it may be a file."""
    if text.lower().startswith(address.SCHEME):
        return as_read(ctx, address.parse(text))
    where = recognise(ctx, text)
    if where and ctx.caller.scope.allows(where.topic) and queries.find(ctx.view, where.uri, where.version):
        return as_read(ctx, where)
    return None


def newer(ctx: Context, addresses: Sequence[str]) -> list[str]:
    """The latest version of each that is no longer at the one given."""
    given = (where for where in map(address.parse, addresses) if ctx.caller.scope.allows(where.topic))
    latest = (queries.get(ctx.view, where.uri).address for where in given)
    return [one for one in dict.fromkeys(latest) if one not in addresses]


def write(ctx: Context, asked: Write) -> Decision[Wrote]:
    where, content = admit(ctx, asked.address), asked.content
    current = queries.find(ctx.view, where.uri)
    _check_version(ctx, asked, current)
    extends = current if asked.append else None
    if extends is not None and events.BINARY in (extends.encoding, content.encoding):
        raise Refusal(
            "invalid", "Only text can be appended, and only to text. Write it to an entry of its own."
        )
    digest = asked.digest or (None if extends else asked.made_digest)
    if digest is None and extends is None:
        raise Refusal(
            "invalid",
            "is required: say in at most 200 tokens what a reader needs to know.",
            field=("digest",),
        )
    sources, outside, unlinked = _sources(ctx, asked.sources)
    number = current.version + 1 if current else 1
    data = events.Written(
        uri=where.uri,
        version=number,
        base=extends.base if extends else number,
        bytes=content.bytes,
        chars=content.chars,
        tokens=content.tokens,
    )
    if digest is None:
        data["keeps_digest"] = True
    if content.artifact:
        data["artifact"] = content.artifact
    if content.encoding:
        data["encoding"] = content.encoding
    if content.from_file:
        data["from_file"] = True
    text = {name: value for name, value in (("digest", digest), ("sources", outside)) if value} | dict(
        content.text
    )
    yield events.WRITTEN(data, about=events.about(where.uri), topic=where.topic, text=text)
    wrote = Wrote(uri=where.uri, version=number, made_digest=digest != asked.digest, unlinked=unlinked)
    if sources:
        yield from _link(ctx, queries.get(ctx.view, where.uri), "derived_from", sources)
        wrote["sources"] = list(dict.fromkeys(source.address for source in sources))
    return wrote


def link(ctx: Context, src: Address, rel: Relation, dst: Sequence[Address]) -> Decision[list[str]]:
    """Gives the versions linked, `src` first."""
    source, targets = as_read(ctx, src), [as_read(ctx, where) for where in dst]
    if source in targets:
        raise Refusal(
            "invalid", f"{source.address} cannot be linked to itself. Name another entry or version."
        )
    yield from _link(ctx, source, rel, targets)
    return [version.address for version in (source, *targets)]


def _is_here(ctx: Context, where: Address) -> bool:
    if where.board in (None, "board"):
        return True
    board = board_identity(ctx.view)
    return bool({where.board, unquote(where.board or "")} & {board.name, board.id})


def _check_version(ctx: Context, asked: Write, current: Version | None) -> None:
    uri, expected, number = asked.address.uri, asked.expect_version, current.version if current else 0
    if current is None and asked.append and expected != 0:
        raise Refusal(
            "not_found",
            f"There is no entry {uri} to append to.",
            remedy=Remedy(
                "Check the address, or create it without `append`.",
                shell="Check the address, or create it without --append.",
            ),
        )
    if expected is not None and expected != number:
        cause = f"{uri} is at version {number}, not {expected}." if current else f"{uri} does not exist yet."
    elif current is not None and expected is None and not asked.append and current.owner != ctx.agent:
        cause = f"{uri} holds what {current.owner or 'other agents'} wrote, which this would overwrite."
    else:
        return
    remedy = Remedy("Use expect_version=0.", shell="Use --expect-version=0.")
    if current:
        remedy = Remedy(
            f"Read it, then write again with expect_version={number}, or `append`.",
            shell=f"Read it, then write again with --expect-version={number}, or --append.",
        )
    raise Refusal("conflict", cause, {"version": number}, remedy=remedy)


def _sources(ctx: Context, sources: Sequence[str]) -> tuple[list[Version], list[str], list[int]]:
    """Entries to link to, the rest, and the positions of those among the rest that look like addresses."""
    linked, outside, unlinked = [], [], []
    for index, text in enumerate(sources):
        if found := cited(ctx, text):
            linked.append(found)
            continue
        outside.append(text)
        if recognise(ctx, text):
            unlinked.append(index)
    return linked, outside, unlinked


def _link(ctx: Context, source: Version, rel: Relation, targets: Sequence[Version]) -> Decision[None]:
    for target in targets:
        new = Link(source.uri, source.version, rel, target.uri, target.version)
        if not queries.has_link(ctx.view, new):
            data = events.Linked(
                src=new.src, src_version=new.src_version, rel=rel, dst=new.dst, dst_version=new.dst_version
            )
            yield events.LINKED(data, about=events.about(source.uri), topic=source.topic, also=[target.topic])


def _reference(ctx: Context, text: str) -> Reference | None:
    where = recognise(ctx, text)
    return where and Reference(str(where), where.topic, queries.find(ctx.view, where.uri) is not None)


def _record_inputs(ctx: Context, task: Task, fence: int) -> Decision[None]:
    wanted = [
        where
        for text in inputs(ctx.view, task)
        if (where := recognise(ctx, text)) and ctx.caller.scope.allows(where.topic)
    ]
    if not wanted:
        return
    known = set(queries.handed_over(ctx.view, task.id, fence))
    found = filter(None, (queries.find(ctx.view, where.uri, where.version) for where in wanted))
    new = {(one.uri, one.version): one.topic for one in found if (one.uri, one.version) not in known}
    if new:
        data = events.HandedOver(task=task.id, fence=fence, versions=list(new))
        yield events.HANDED_OVER(data, about=resource(task.id), topic=task.topic, also=new.values())


POLICY = Policy(
    "entries",
    "Writing and linking entries.",
    settings=(ALLOWED_FOLDERS, SEARCH_MODEL),
    provides=(REFERENCES.provide(_reference), HANDED_OVER.provide(_record_inputs)),
)
