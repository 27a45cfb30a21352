"""What a transport or command may do with a board, whether this process has it open or a server has."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, Protocol

if TYPE_CHECKING:
    from tallyboard.board.protocol.session import Session
    from tallyboard.board.protocol.tool_schemas import Tool
    from tallyboard.kernel import Refusal

# What is too large for a reply. `text` is a body in UTF-8, however its file was saved.
Download = Literal["export", "state", "body", "text"]


class Answered(Protocol):
    @property
    def refusal(self) -> Refusal | None: ...

    async def text(self) -> str: ...

    async def data(self) -> dict[str, Any]: ...


class Gateway(Protocol):
    @property
    def location(self) -> str: ...

    async def identity(self) -> str:
        """Differs from that of a board which was at the same location before, where that can be told."""

    async def call(self, session: Session, name: str, given: Any, tool_set: str | None = None) -> Answered:
        """Never raises for a refusal. With `tool_set`, only its tools exist."""

    async def tools(self, session: Session, tool_set: str) -> list[Tool]:
        """Refuses a bad token."""

    def follow(self, session: Session, wanted: Mapping[str, Any], waking: bool) -> AsyncGenerator[Any, None]:
        """Events as they come. `wanted` is the wake stream's filter."""

    async def download(
        self, session: Session, what: Download, arguments: Mapping[str, Any], out: BinaryIO
    ) -> dict[str, Any]:
        """Gives a reply that says what was written to `out`."""

    async def renew(self, session: Session) -> int:
        """One round of keep-alive. Gives the milliseconds until the next."""

    def start_upkeep(self) -> None: ...
