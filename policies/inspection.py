"""Checks of bodies that are too large for an event's text, which a guard therefore never sees."""

from collections.abc import Callable, Iterable

from tallyboard.kernel import Context, ExtensionPoint

# Reads a body, as often as it likes, and raises a refusal. It runs before the write lock is taken.
Check = Callable[[Callable[[], Iterable[str]]], None]

# Checks files and large bodies, which guards never see. It is given the entry that the body is for, or None
# for a task's or a message's.
INSPECTORS = ExtensionPoint[Callable[[Context, str | None], Check | None]]("checks of large bodies")
# Checks files alone, which nobody has read on their way in.
FILE_CHECKS = ExtensionPoint[Check]("checks of files")


def checks(ctx: Context, uri: str | None) -> list[Check]:
    if uri is not None:
        # First, or a check's refusal would tell of the rules of a topic outside the grant.
        ctx.caller.scope.topics.narrow(uri.partition("/")[0])
    return [check for inspect in ctx.extensions(INSPECTORS) if (check := inspect(ctx, uri))]
