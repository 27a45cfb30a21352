"""One conversation in a client's JSON output."""

import re
from collections.abc import Mapping
from typing import ClassVar

from tallyboard.fleet.clients.usage import counts, rows
from tallyboard.fleet.clients.usage.counts import Models
from tallyboard.fleet.clients.usage.record import Record
from tallyboard.fleet.clients.usage.rows import Row

# These are searched for only in the error that ended the client, never in what a model or a tool said.
_SIGNED_OUT = re.compile(
    r"(?i)\b401\b|unauthori[sz]ed|unauthenticated|authentication[_ ](?:failed|error|required)|AuthError"
    r"|not (?:logged|signed) in|/login\b|(?:log|sign)(?:ging|ing)? in again|invalid[_ ](?:x-)?api[-_ ]key"
    r"|api key (?:not valid|expired|is missing)"
)
# A rate limit passes by itself, and is not among them.
_OUT_OF_QUOTA = re.compile(
    r"(?i)\b402\b|billing_error|credit balance|(?<!disk )quota|(?:usage|spend(?:ing)?)[_ ](?:limit|cap)"
    r"|hit your (?:(?!rate)\w+ )?limit|out of (?:credits|extra usage)|insufficient (?:credits|balance|funds)"
)
_SHOWN_CHARS = 300
_SUBJECTS = ("command", "file_path", "filePath", "path", "pattern", "url", "query", "description", "id")


class Stream:
    CLIENT: ClassVar[str]
    TITLE: ClassVar[str]
    SIGN_IN: ClassVar[str]
    RECORD: ClassVar[type[Record]]
    # The types of its rows that do not name their conversation.
    FOLLOWING: ClassVar[tuple[str, ...]] = ()

    def __init__(self, conversation: str, since_ms: int) -> None:
        self.record = self.RECORD(conversation, since_ms)
        # What the output itself says was used.
        self.stated: Models = {}
        self.result: str | None = None
        self.error: str | None = None
        self.problem: str | None = None
        # Whether the last row was the one that closes a run.
        self.is_final = False

    @staticmethod
    def conversation_of(row: Row) -> str:
        """Empty unless the row is clearly this client's."""
        raise NotImplementedError

    def take(self, row: Row) -> str:
        """Gives what a person would want to read of it."""
        raise NotImplementedError

    def totals(self, has_ended: bool) -> Models:
        return counts.settled(counts.summed(self.record.parts.values()), self.stated)

    def read_record(self, environment: Mapping[str, str]) -> None:
        record = self.record
        record.path = record.path or record.locate(record.conversation, environment)
        record.read()

    def answered(self, text: str) -> str:
        self.result, self.error, self.problem = text or self.result, None, None
        return line(text)

    def failed(self, message: str, *codes: object) -> str:
        self.error, self.problem, self.is_final = message, None, True
        evidence, said = " ".join(map(str, (*codes, brief(message)))), f'It said: "{brief(message)}"'
        if _OUT_OF_QUOTA.search(evidence):
            self.problem = f"{self.TITLE} is out of quota or credit. {said} Run again when it has more."
        elif _SIGNED_OUT.search(evidence):
            self.problem = f"{self.TITLE} is not signed in. {said} {self.SIGN_IN}, or correct its API key."
        return line(message and f"Error: {message}")


class NamelessStream(Stream):
    """Its output names no model and leaves out helpers, so it counts only where there is no record."""

    _is_alone = False

    def totals(self, has_ended: bool) -> Models:
        recorded = counts.summed(self.record.parts.values())
        # For good, or the same tokens would be reported under two models.
        self._is_alone |= bool(self.stated) and not recorded and (has_ended or not self.record.is_found)
        return dict(self.stated) if self._is_alone else recorded


def line(text: str) -> str:
    return f"{text.rstrip()}\n" if text.strip() else ""


def brief(text: str) -> str:
    """Cut between words, so that no credential is cut to where it is not recognised."""
    shown = " ".join(text[:_SHOWN_CHARS].split())
    return shown if len(text) <= _SHOWN_CHARS else f"{shown.rpartition(' ')[0]} …"


def tool_call(name: str, arguments: Row) -> str:
    subject = next(filter(None, (rows.text(arguments, key) for key in _SUBJECTS)), "")
    return line(f"> {brief(f'{name} {subject}')}")


def tool_error(message: str) -> str:
    return line(f"  failed: {brief(message)}")
