"""What all replies share. Each operation's own type is beside its code, and is JSON as `/v1` sends it.

A field is not required where something other than the operation's first line supplies it: the dispatcher,
or a table or text that a budget may cut.
"""

from typing_extensions import TypedDict


class Moment(TypedDict):
    seq: int
    time: int


class Notices(TypedDict, total=False):
    """What any reply to a named agent may tell it."""

    mail: int
    lost: list[str]
    holding: list[str]


class Envelope(Notices, total=False):
    """What the dispatcher and the budget add to a reply. `ok` is always there."""

    ok: bool
    cursor: str
    warning: str
    # Of a read in the past.
    at: Moment
    omitted: int
    next_page: str
    page_with: str
    left_out: list[str]
    # Values were halved or dropped to fit the budget, required ones too.
    shortened: bool
    # A write took place, and the rest of its reply could not be read.
    damaged: str
    unavailable: str


class BaseReply(Envelope, total=False):
    """What any reply may have."""

    agent: str
