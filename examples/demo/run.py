"""Four agents share a plan, and an auditor checks the record. Then a fleet lands code in a repository."""

import argparse
import asyncio
import os
import shutil
import signal
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import landing
import story
from narration import Failure, readable
from processes import TALLYBOARD

from tallyboard.board import Refusal

_GIVE_UP_S = 300


async def run(source: Path, keep: Path | None) -> None:
    # A signal cancels the story, which then stops its processes and removes its files.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, _interrupt, asyncio.current_task())
    with tempfile.TemporaryDirectory(prefix="tallyboard-demo-") as name:
        scratch = Path(name).resolve()
        os.environ["XDG_STATE_HOME"] = str(scratch / "state")
        with chdir(scratch):
            async with asyncio.timeout(_GIVE_UP_S):
                await story.tell(source, scratch)
                await landing.tell(scratch, keep or scratch / "lengths")


def _interrupt(task: asyncio.Task[None]) -> None:
    # A second Ctrl-C must not cut the clearing up short.
    if not task.cancelling():
        task.cancel()


def main() -> int | str:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=".", help="whose files to work on; it is only read")
    parser.add_argument(
        "--keep", metavar="FOLDER", help="make the git repository in this new folder, to stay"
    )
    options = parser.parse_args()
    source = Path(os.path.realpath(os.path.expanduser(options.folder)))
    keep = Path(os.path.realpath(os.path.expanduser(options.keep))) if options.keep else None
    if keep and (os.path.lexists(keep) or not os.access(keep.parent, os.W_OK) or not keep.parent.is_dir()):
        parser.error(f"cannot make {readable(keep)}. Name a new folder, inside one that you can write.")
    if not shutil.which("git"):
        parser.error("it needs git on the PATH.")
    try:
        os.scandir(source).close()
    except OSError as error:
        parser.error(f"cannot list {readable(source)}: {error.strerror}. Name a folder that you can read.")
    if not TALLYBOARD.exists():
        parser.error(f"there is no {TALLYBOARD}. Use the Python of an environment that has Tallyboard.")
    # The user's own board, token and name have no part in this.
    for name in [name for name in os.environ if name.startswith("TALLYBOARD_")]:
        del os.environ[name]
    # This acts as the operator of its own boards, even when an agent runs it.
    os.environ["TALLYBOARD_DETECT"] = "off"

    sys.stdout.reconfigure(errors="replace")
    print(f"Tallyboard demo. {__doc__}")
    began = time.monotonic()
    try:
        asyncio.run(run(source, keep))
    except (Failure, Refusal) as failure:
        return f"\nFAILED. {failure}"
    except TimeoutError:
        return f"\nFAILED. That step had not ended after {_GIVE_UP_S} s."
    except (asyncio.CancelledError, BrokenPipeError):
        return "\nInterrupted."
    left = f"The repository is in {readable(keep)}." if keep else "The temporary files are gone."
    print(f"\nEvery check passed, in {time.monotonic() - began:.0f} s. {left}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
