"""Where a caller works, as its own machine tells it: recorded with claims and releases."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

from pydantic import Field

from tallyboard.board.protocol import values
from tallyboard.board.protocol.arguments import Fields, WriteArguments
from tallyboard.board.workspace import commits, finished_work
from tallyboard.board.workspace.locate import Place, this_host
from tallyboard.kernel import Refusal, listing
from tallyboard.policies.landing.inspection import Inspection
from tallyboard.projections.tasks.events import Git


class GitFields(Fields):
    worktree: values.Reference | None = Field(None, description="The checkout's folder.")
    branch: values.Reference | None = Field(None, description="Its branch.")
    commit: values.Id | None = Field(None, description="Its commit.")
    host: values.Id | None = Field(None, description="Its machine.")
    clean: bool | None = Field(None, description="For work that lands: nothing is left uncommitted.")
    unchanged: bool | None = Field(None, description="For work that lands: there is nothing to land.")


class Located(WriteArguments):
    UNLISTED = WriteArguments.UNLISTED | {"git"}

    git: GitFields | None = Field(None, description="Where the work is. Filled in, except over plain HTTP.")

    def git_facts(self) -> Git | None:
        facts = {name: value for name, value in vars(self.git).items() if value} if self.git else None
        if facts:
            facts.pop("clean", None)
        return cast(Git, facts) or None


def add_git(arguments: Located, place: Place) -> None:
    if arguments.git is None and place.is_callers:
        arguments.git = _fields(
            **(place.checkout.facts() if place.checkout else Git()) | Git(host=this_host())
        )


def inspect_work(arguments: Located, place: Place, asked: Inspection) -> dict[str, Any]:
    """For a release that is to land."""
    named = arguments.git_facts() or Git()
    work = finished_work.find(place, named, asked)
    if work is None:
        return {"git": {**named, "clean": True}} if "commit" in named else {}
    return {"git": {**work, "host": this_host(), "clean": True}}


def inspect_prerequisites(arguments: Located, place: Place, wanted: Mapping[str, str]) -> dict[str, Any]:
    """For a claim, which stands whatever git says."""
    with suppress(Refusal):
        if place.is_callers and place.checkout and (missing := commits.missing(place.checkout, wanted)):
            named = listing(f"{task} ({wanted[task]})" for task in missing)
            advice = "Merge those commits before you build on them, and fetch them first if git lacks them."
            return {"missing_commits": f"Your checkout lacks the work of {named}. {advice}"}
    return {}


@lru_cache(16)
def _fields(**facts: Any) -> GitFields:
    return GitFields.model_construct(**facts)
