"""The replies of the operations on mail and threads."""

from typing import NotRequired, Required

from typing_extensions import TypedDict

from tallyboard.board.protocol.replies import BaseReply

MessageHeader = TypedDict("MessageHeader", {"id": str, "from": str})


class MessageRow(MessageHeader, total=False):
    to: list[str]
    cc: list[str]
    bcc: list[str]
    thread: str
    state: str
    subject: str
    charter: str
    turns: int
    reply_to: str
    off_topic: str
    need_ack: bool
    unacknowledged: list[str]
    unread: list[str]
    age_s: int
    at: int
    # Only of a message from another board.
    arrived_at: int
    aside: bool
    body: str


class Acknowledgement(TypedDict):
    ids: list[str]
    agent: NotRequired[str]


class MailReply(BaseReply, total=False):
    messages: list[MessageRow]
    # The arguments with which to acknowledge the messages that this reply shows to their end.
    ack_mail: Acknowledgement
    unacknowledged: dict[str, list[str]]
    thread: str
    state: str
    waiting_for: list[str]
    turns_left: dict[str, int]


class SayReply(BaseReply, total=False):
    id: Required[str]
    thread: Required[str]
    state: str
    turns_left: int
    # The task whose question it answers.
    answered: str


class ThreadStateReply(BaseReply):
    thread: str
    state: str
    # Agents of another board, whose turns only their own operator gives back.
    not_resumed: NotRequired[list[str]]


class ThreadRow(TypedDict):
    thread: str
    state: str
    messages: int
    agents: NotRequired[list[str]]
    age_s: int
    subject: NotRequired[str]


class ThreadsReply(BaseReply, total=False):
    threads: list[ThreadRow]
