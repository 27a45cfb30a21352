"""`paths` and `paths release`."""

import click

from tallyboard.board.protocol.columns import PATH_QUEUE, PATHS
from tallyboard.transports.cli import options, output
from tallyboard.transports.cli.invocation import Invocation, command


@command("list")
@click.argument("path", required=False)
@options.at_option
async def list_paths(run: Invocation, path: str | None, at: str | None) -> None:
    """List the path claims and their queue, or those that overlap PATH.

    \f
    In `paths`, `why` and `task`, but not in `call`, a path counts from the current folder if it exists
    there or begins with `.` or `..`. Otherwise it counts from the worktree's root.
    """
    reply = await run.ask_all("status", view="paths", path=path and run.path(path), at=at)

    def for_people() -> None:
        options.announce(reply)
        if reply["paths"]:
            output.table(PATHS, reply["paths"])
        else:
            output.line("Nothing is claimed.")
        if "queue" in reply:
            output.block("\nWaiting:")
            output.table(PATH_QUEUE, reply["queue"])

    run.show(reply, for_people)


@command()
@click.argument("paths", nargs=-1)
@click.option("--force", is_flag=True, help="Required: these are other agents' claims.")
@click.option("--agent", "holder", help="Only this agent's claims; without PATHS, all of them.")
async def release(run: Invocation, paths: tuple[str, ...], force: bool, holder: str | None) -> None:
    """Take away every claim that overlaps PATHS. Their holders are told."""
    if not force:
        raise click.UsageError(
            "This takes claims from agents that may still be editing. Add --force to do that."
        )
    reply = await run.ask("take_back_paths", paths=[*map(run.path, paths)], holder=holder)
    run.show(reply, f"Released {reply['released']}.")


class _ListsByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if named else ["list", *args])


paths = _ListsByDefault("paths", [list_paths, release], help="Show who holds which paths, or take them away.")

COMMANDS = (paths,)
