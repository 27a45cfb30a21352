"""`make soak`: many seeded runs over all cores, until a million commands have passed or one fails."""

import argparse
import asyncio
import os
import sys
import tempfile
import time
import traceback
import uuid
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from contextlib import ExitStack
from itertools import count

from tests.simulation.run import Run
from tests.support import postgres


def play(seed, steps, url):
    """The number of commands, and the report of a failure if there was one."""
    with tempfile.TemporaryDirectory(prefix="tallyboard-soak-") as folder:
        for name in ("CONFIG", "STATE", "CACHE"):
            os.environ[f"XDG_{name}_HOME"] = f"{folder}/{name.lower()}"
        os.chdir(folder)
        run = Run(seed, f"{url}?board=b{uuid.uuid4().hex}" if url else f"{folder}/board")
        try:
            asyncio.run(run.play(steps))
        except Exception:
            return run.commands, traceback.format_exc()
        finally:
            os.chdir("/")
    return run.commands, None


def soak(options, url):
    seeds = count(options.first_seed) if options.seed is None else iter([options.seed])
    began, commands, runs, failures, playing = time.monotonic(), 0, 0, 0, set()
    with ProcessPoolExecutor(options.jobs) as pool:
        while True:
            while len(playing) < options.jobs and commands < options.commands and not failures:
                if (seed := next(seeds, None)) is None:
                    break
                playing.add(pool.submit(play, seed, options.steps, url))
            if not playing:
                return failures
            done, playing = wait(playing, return_when=FIRST_COMPLETED)
            for made, failure in (future.result() for future in done):
                commands, runs, failures = commands + made, runs + 1, failures + bool(failure)
                rate = commands / (time.monotonic() - began)
                print(failure or f"{commands:,} commands in {runs} runs, {rate:,.0f} a second", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", type=int, default=1_000_000, help="stop after about this many")
    parser.add_argument("--steps", type=int, default=1000, help="the length of each run")
    parser.add_argument("--seed", type=int, help="only this run")
    parser.add_argument("--first-seed", type=int, default=1000, help="the seeds count up from here")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="runs at a time")
    parser.add_argument("--postgres", action="store_true", help="on a throwaway PostgreSQL server")
    options = parser.parse_args()
    with ExitStack() as stack:
        url = stack.enter_context(postgres.running()).url if options.postgres else None
        sys.exit(bool(soak(options, url)))


if __name__ == "__main__":
    main()
