"""From a line or a commit of the caller's repository to the landing that brought it.

Git offers commits and the journal names their task, so a trailer in a commit's message proves nothing.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from tallyboard.board.workspace.blame import History, Line, same_lines
from tallyboard.kernel import Refusal

Answer = dict[str, Any]

_LANDINGS_COMPARED = 50


class Traced(NamedTuple):
    line: Line
    # The branch or commit whose line it is. None for the checkout.
    where: str | None
    # What `why` says of its landing, if a task wrote it.
    answer: Answer | None
    # The task's own commit, where the line has since been squashed or rebased into another.
    copy_of: str | None = None


class Tracer(NamedTuple):
    history: History
    # Asks `why`, and gives None where the board knows no such thing.
    ask: Callable[[str], Awaitable[Answer | None]]

    async def commit(self, commit: str, merges: Sequence[str] = ()) -> Answer | None:
        """The landing of a merge commit, or of any commit that it brought to the target."""
        if answer := await self.ask(f"commit:{commit}"):
            return answer
        for merge in self.history.merges_of(commit, merges):
            answer = await self.ask(f"commit:{merge}")
            # A task's last commit may itself be a merge, which took in the work of others.
            if answer and answer["landed"][0]["merge_commit"] == merge:
                return answer
        return None

    async def copy(self, commit: str) -> Answer:
        """The landings that a commit was squashed or rebased from."""
        originals, copied, landed = self.history.originals(commit), [], dict[int, Answer]()
        for original in originals[:_LANDINGS_COMPARED]:
            if answer := await self.commit(original):
                copied.append(original)
                landed |= {one["seq"]: one for one in answer["landed"]}
        found: Answer = {"ok": True, "landed": [landed[seq] for seq in sorted(landed, reverse=True)]}
        if copied:
            found |= {"copy_of": copied, "partial": len(originals) > _LANDINGS_COMPARED}
        return found

    async def line(self, path: str, number: int, revision: str | None = None) -> Traced:
        """In the checkout, unless that lacks the work which put such a line on a target."""
        landed = await self._landed(path)
        here = await self._line_in(revision, path, number, landed)
        if revision is None and not (here and here.answer):
            for target in dict.fromkeys(one["target"] for one in landed):
                there = await self._line_in(target, path, number, landed)
                if there and (here is None or self._is_missing_here(path, number, there)):
                    return there
        if here is None:
            places = [revision] if revision else ["this checkout", *{one["target"]: 0 for one in landed}]
            raise Refusal(
                "not_found",
                f"There is no line {number} of {path} in {' or '.join(places)}. "
                "Check the number, or ask about the whole file.",
            )
        return here

    async def _landed(self, path: str) -> list[Answer]:
        landed: list[Answer] = (await self.ask(f"path:./{path}") or {}).get("landed", [])
        return landed

    async def _line_in(
        self, where: str | None, path: str, number: int, landed: list[Answer]
    ) -> Traced | None:
        tip = where and self.history.commit(where)
        lines = self.history.blame(tip, path) if tip or where is None else []
        if not 0 < number <= len(lines):
            return None
        line = lines[number - 1]
        if line.path != path:
            landed = await self._landed(line.path)
        merges = [one["merge_commit"] for one in landed[:_LANDINGS_COMPARED]]
        if line.commit and (answer := await self.commit(line.commit, merges)):
            return Traced(line, where, answer)
        for merge in merges:
            original = self._original(line, merge)
            if original and (answer := await self.commit(original, merges)):
                return Traced(line, where, answer, original)
        return Traced(line, where, None)

    def _original(self, line: Line, merge: str) -> str | None:
        """The commit behind the same line in a landing, if the line's own commit copied from that one."""
        landed = self.history.texts(merge, line.path)
        if line.text not in landed or (line.commit and self.history.contains(merge, line.commit)):
            return None
        same = same_lines(self.history.texts(line.commit, line.path), landed)
        blamed = self.history.blame(merge, line.path) if line.number in same else []
        if not blamed or (original := blamed[same[line.number] - 1].commit) is None:
            return None
        # A brace or a blank line may be the same by chance, so most of that commit's lines must be there.
        shared = set(same.values())
        taken = Counter(
            n in shared for n, one in enumerate(blamed, 1) if one.commit == original and one.text.strip()
        )
        is_copy = taken[True] > taken[False] or not taken
        # If the checkout's history has the original, this line was written again by whoever committed it.
        return original if is_copy and not self.history.contains(line.commit or "HEAD", original) else None

    def _is_missing_here(self, path: str, number: int, there: Traced) -> bool:
        """Whether a task wrote the target's line, and the checkout never took that work in."""
        if there.answer is None or there.where is None:
            return False
        history, merge = self.history, there.answer["landed"][0]["merge_commit"]
        if history.contains("HEAD", there.line.commit or merge) or history.has_had(merge, path):
            return False
        return number not in same_lines(history.texts(there.where, path), history.texts(None, path))
