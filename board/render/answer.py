"""What a call comes back with, in the two forms that transports need."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tallyboard.board import concurrency
from tallyboard.board.protocol.reads import Read
from tallyboard.board.render import budget, tokens
from tallyboard.board.render.budget import Cut
from tallyboard.board.render.reply import Reply
from tallyboard.kernel import Refusal, limits
from tallyboard.kernel.storage import Store

_SMALL_UNITS = 1000


@dataclass
class Answer:
    """`budget_tokens` is None where the caller set none and the call is no read.

    Text is always cut, since a model pays for it. A program is not handed half a task unasked.
    """

    reply: Reply
    refusal: Refusal | None = None
    budget_tokens: int | None = None
    # After a write, where the journal stood.
    cursor: str | None = None
    # The name that the call acted as.
    agent: str | None = None
    # The position and board time at which it was answered.
    answered_at: tuple[int, int] = (0, 0)
    # What counts as read in the reply, once that has been cut, and who is told when it is handed out.
    reads: Callable[[Mapping[str, Any]], Sequence[Read]] | None = None
    on_read: Callable[[Sequence[Read]], None] | None = None
    # The hooks look at a reply's text before the transport sends it.
    _text: str | None = field(default=None, init=False)

    @classmethod
    def refused(cls, refusal: Refusal) -> "Answer":
        return cls(Reply(refusal.reply(), retry_when=refusal.retry_when), refusal)

    async def text(self) -> str:
        if self._text is None:
            budget_tokens = self.budget_tokens or limits.BUDGET_DEFAULT_TOKENS
            cut = await self._cut(budget_tokens, is_capped=budget_tokens <= limits.BUDGET_DEFAULT_TOKENS)
            self._record_reads(cut.data)
            self._text = cut.text()
        return self._text

    async def data(self) -> dict[str, Any]:
        if self.budget_tokens is None and not (self.reply.parts or self.reply.next_call):
            data = dict(self.reply.head)
        else:
            data = (await self._cut(self.budget_tokens)).data()
        if self.cursor is not None:
            data.setdefault("cursor", self.cursor)
        self._record_reads(lambda: data)
        return data

    def _record_reads(self, shown: Callable[[], Mapping[str, Any]]) -> None:
        if self.reads and self.on_read:
            self.on_read(self.reads(shown()))

    async def _cut(self, budget_tokens: int | None, is_capped: bool = False) -> Cut:
        everything = budget.whole(self.reply, budget_tokens or limits.BUDGET_DEFAULT_TOKENS)
        if budget_tokens is None:
            return everything
        if everything.units < _SMALL_UNITS:
            shown = everything.text()
            if tokens.surely_fits(shown, budget_tokens) and budget.passes_clients(shown):
                return everything
        return await asyncio.to_thread(self._fit, budget_tokens, is_capped)

    def _fit(self, budget_tokens: int, is_capped: bool) -> Cut:
        """A write's ids may exceed the budget. A read that cannot keep to it says what it needs."""
        cut = budget.fit(self.reply, budget_tokens, is_capped)
        if self.cursor is None and self.refusal is None and cut.units <= 1:
            needed = tokens.count(cut.text())
            if needed > budget_tokens:
                self.refusal = Refusal(
                    "too_large", f"The names here are too long for that budget. Give {2 * needed}."
                )
                return budget.whole(Reply(self.refusal.reply()))
        return cut

    async def complete(self, store: Store) -> None:
        if self.reply.complete is None:
            return
        try:
            await (concurrency.in_file_thread if self.reply.is_slow else asyncio.to_thread)(
                partial(self.reply.complete, self.reply, store)
            )
        except Refusal as refusal:
            if self.cursor is None:
                self.reply, self.refusal = Reply(refusal.reply()), refusal
            else:
                # The write has happened, and its caller needs the fence to go on or to undo it.
                trouble = "damaged" if refusal.code == "damaged" else "unavailable"
                said = f"Only this line could be read. {refusal.replace(effect='').message}"
                self.reply = Reply(self.reply.head | {trouble: said})
