"""Git on a repository's objects, without its settings.

Agents can write a repository's configuration and attributes. Those can name programs for git to run, and can
hide a change from a diff. So git works in an empty repository that only borrows the objects.
"""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tallyboard.board.workspace.git import Checkout
from tallyboard.fleet import git
from tallyboard.fleet.landing.repository import Repository
from tallyboard.kernel import Refusal, limits

OUTPUT_BYTES = 16 * limits.MIB
TIMEOUT_S = 20

_SHA256_CHARS = 64
_ALONE = {
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_ATTR_NOSYSTEM": "1",
    # A partial clone would fetch what it lacks, with whatever program its remote names.
    "GIT_ALLOW_PROTOCOL": "none",
    "GIT_NO_LAZY_FETCH": "1",
    "LC_ALL": "C",
}
_CONFIG = """[core]
repositoryformatversion = 1
bare = true
bigFileThreshold = 4m
[extensions]
objectformat = {}
[user]
name = Tallyboard
email = tallyboard@localhost
"""


class Scratch(Repository):
    """What it merges is written beside the borrowed objects, and goes with it."""

    def __init__(self, folder: Path, origin: Checkout) -> None:
        super().__init__(Checkout(folder, folder, folder))
        self._origin = origin

    async def run(
        self, *arguments: str, check: bool = True, lines: Sequence[str] = (), folder: Path | None = None
    ) -> git.Result:
        out, is_whole, status = await self.start_of(*arguments, lines=lines)
        if not is_whole:
            raise Refusal("too_large", "This change is too large to list here.")
        if check and status:
            raise Refusal("unavailable", "Git cannot read all of this change in the server's repository.")
        return git.Result(status, os.fsdecode(out).removesuffix("\n"), "")

    async def start_of(self, *arguments: str, lines: Sequence[str] = ()) -> tuple[bytes, bool, int]:
        """What git prints up to the limit, whether that is all, and its exit status."""
        given = "".join(f"{line}\n" for line in lines).encode()
        return await _git(self.checkout.git_dir, arguments, given)

    async def contains(self, tip: str, commit: str) -> bool:
        return (await self.run("merge-base", "--is-ancestor", commit, tip, check=False)).ok

    async def ask_origin(self, *arguments: str) -> str | None:
        """Only for questions about references, which run no program. None if git says no."""
        options = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}")
        out, _, status = await _git(self._origin.git_dir, (*options, *arguments), b"")
        return None if status else os.fsdecode(out).strip()


@contextmanager
def borrowing(origin: Checkout, like: str) -> Iterator[Scratch]:
    """`like` is the id of any commit, whose length tells the repository's hash."""
    with tempfile.TemporaryDirectory(prefix="tallyboard-") as name:
        folder = Path(name)
        (folder / "refs").mkdir()
        (folder / "objects/info").mkdir(parents=True)
        (folder / "objects/info/alternates").write_bytes(os.fsencode(origin.common_dir / "objects") + b"\n")
        (folder / "HEAD").write_text("ref: refs/heads/none\n")
        (folder / "config").write_text(_CONFIG.format("sha256" if len(like) == _SHA256_CHARS else "sha1"))
        if (shallow := origin.common_dir / "shallow").is_file():
            shutil.copyfile(shallow, folder / "shallow")
        yield Scratch(folder, origin)


def _environment(git_dir: Path) -> Mapping[str, str]:
    return {"PATH": os.environ.get("PATH", os.defpath), "GIT_DIR": str(git_dir), **_ALONE}


async def _git(git_dir: Path, arguments: Sequence[str], given: bytes) -> tuple[bytes, bool, int]:
    try:
        # A file, since git may be gone before a pipe could be written to.
        with tempfile.TemporaryFile(buffering=0) as stdin:
            os.pwrite(stdin.fileno(), given, 0)
            process = await asyncio.create_subprocess_exec(
                *("git", *arguments),
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                cwd=git_dir,
                env=_environment(git_dir),
                start_new_session=True,
            )
    except OSError as error:
        raise Refusal("unavailable", f"The server cannot run git ({error.strerror}).") from None
    assert process.stdout
    try:
        async with asyncio.timeout(TIMEOUT_S):
            try:
                return await process.stdout.readexactly(OUTPUT_BYTES), False, 0
            except asyncio.IncompleteReadError as ended:
                return ended.partial, True, await process.wait()
    except TimeoutError:
        raise Refusal("too_large", f"Git took more than {TIMEOUT_S} s over this change.") from None
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.communicate()
