"""Which argument a caller meant by a name that does not exist. A wrong hint costs more than none."""

from collections.abc import Collection

from tallyboard.kernel import suggest

# What other trackers and tools call our arguments. The first that the operation has is offered.
_MEANT = {
    ("body", "digest"): "description details content text value notes",
    ("digest", "reason"): "summary result note comment",
    ("body",): "message",
    ("after",): "depends depends_on dependencies deps blocked_by blockers prerequisites requires needs",
    ("title", "subject"): "name",
    ("labels",): "tag tags",
    ("paths",): "file files",
    ("source_path",): "path file_path filename",
    ("q",): "query search words",
    ("id", "ids", "target"): "task task_id",
    ("uri", "uris"): "address key",
    ("outcome", "state"): "status",
    ("wait_s", "timeout_s"): "timeout timeout_s wait_s",
    ("assignee",): "owner assigned_to",
    ("to",): "recipient recipients",
    ("verdict",): "vote",
}
# A slip of the hand leaves more alike than this; two words that only share some letters, less.
_ALIKE = 0.75


def argument(wrong: str, known: Collection[str]) -> str:
    """A sentence that offers it, or nothing."""
    plain = _plain(wrong[:200])
    usual = (ours for ours, theirs in _MEANT.items() if plain in map(_plain, theirs.split()))
    likely = [
        *(name for name in known if plain in (_plain(name), _plain(name.removesuffix("_s")))),
        *(name for ours in usual for name in ours if name in known),
    ]
    return f" Did you mean {likely[0]!r}?" if likely else suggest(wrong, known, cutoff=_ALIKE)


def _plain(name: str) -> str:
    return name.replace("_", "").replace("-", "").casefold()
