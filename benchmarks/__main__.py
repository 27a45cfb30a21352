"""Measure Tallyboard beside its baselines. Files go in TMPDIR, which should be on a real disk."""

import argparse
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import (
    agents,
    backlog,
    brief,
    doubt,
    footprint,
    hook,
    ingest,
    landing,
    large,
    mcp_writes,
    meaning,
    past,
    paths,
    plans,
    postgres,
    rebuild,
    report,
    savings,
    scale,
    throughput,
    verify,
    wake,
)
from benchmarks.row import Figure, Invalid, Result

ROWS = (
    throughput.ROWS
    | postgres.ROWS
    | backlog.ROWS
    | paths.ROWS
    | brief.ROWS
    | savings.ROWS
    | ingest.ROWS
    | scale.ROWS
    | meaning.ROWS
    | doubt.ROWS
    | hook.ROWS
    | agents.ROWS
    | plans.ROWS
    | mcp_writes.ROWS
    | wake.ROWS
    | verify.ROWS
    | rebuild.ROWS
    | large.ROWS
    | footprint.ROWS
    | past.ROWS
    | landing.ROWS
)


def main() -> int | str:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all of {', '.join(ROWS)}")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep the large boards here, for the next run"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}. Choose from {', '.join(ROWS)}.")
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more.")
    # The user's own token and name mean nothing on these boards.
    for name in [name for name in os.environ if name.startswith("TALLYBOARD_")]:
        del os.environ[name]
    # This acts as the operator of its own boards, even when an agent runs it.
    os.environ["TALLYBOARD_DETECT"] = "off"
    # A backup or a snapshot of one row's board would be made during the next row.
    os.environ.update(TALLYBOARD_BACKUPS="off", TALLYBOARD_SNAPSHOTS="off")

    print(f"{report.machine()}. Medians of {options.rounds} rounds, with durable commits.")
    print(
        "A huey job is dequeue, run and store the result, with no claim, chain or access check.", flush=True
    )
    results: list[Result | Figure] = []
    faults: list[str] = []
    with tempfile.TemporaryDirectory(prefix="tallyboard-bench-") as scratch:
        # Nor do their logs, saved heads and snapshots belong in the user's folders.
        os.environ.update({f"XDG_{name}_HOME": f"{scratch}/{name}" for name in ("CACHE", "CONFIG", "STATE")})
        os.environ["TALLYBOARD_SEATS"] = f"{scratch}/sockets"
        root = (options.keep or Path(scratch)).absolute()
        root.mkdir(parents=True, exist_ok=True)
        for name in options.rows or ROWS:
            began = time.monotonic()
            with tempfile.TemporaryDirectory(prefix=f"{name}-", dir=root) as folder:
                try:
                    results += ROWS[name](Path(folder), options.rounds)
                except Invalid as fault:
                    faults.append(f"{name} is not a valid measurement: {fault}.")
                except Exception:
                    # The other rows' figures took minutes, and still hold.
                    faults.append(f"{name} failed. {traceback.format_exc()}")
            print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    print(f"\n{report.tables(results)}")
    return "\n".join(faults) or 0


if __name__ == "__main__":
    sys.exit(main())
