"""Where a caller works, as its own machine tells it: recorded with claims and releases."""

from functools import lru_cache
from typing import Any, cast

from pydantic import Field

from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Fields, WriteArguments
from tallyboard.board.workspace.locate import Place, this_host
from tallyboard.projections.tasks.events import Git


class GitFields(Fields):
    worktree: values.Reference | None = Field(None, description="The checkout's folder.")
    branch: values.Reference | None = Field(None, description="Its branch.")
    commit: values.Id | None = Field(None, description="Its commit.")
    host: values.Id | None = Field(None, description="Its machine.")


class Located(WriteArguments):
    UNLISTED = WriteArguments.UNLISTED | {"git"}

    git: GitFields | None = Field(None, description="Where the work is. Filled in, except over plain HTTP.")

    def git_facts(self) -> Git | None:
        facts = {name: value for name, value in vars(self.git).items() if value} if self.git else None
        return cast(Git, facts) or None


def add_git(arguments: Located, place: Place) -> None:
    if arguments.git is None and place.is_callers:
        arguments.git = _fields(
            **(place.checkout.facts() if place.checkout else Git()) | Git(host=this_host())
        )


@lru_cache(16)
def _fields(**facts: Any) -> GitFields:
    return GitFields.model_construct(**facts)
