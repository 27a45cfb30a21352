"""`make soak`: one seeded run after another on all cores, until a million commands have passed."""

import argparse
import asyncio
import gc
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
import uuid
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from contextlib import ExitStack, chdir

from tests.simulation.run import Run
from tests.support import postgres

# No run cuts the power, so a sync to disk shows nothing here.
_MEMORY = "/dev/shm"
_CORES = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def prepare_worker(cores):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # A run's threads take turns, and handing over is cheapest on one core.
    if not cores.empty():
        os.sched_setaffinity(0, {cores.get()})
    gc.freeze()
    gc.set_threshold(50_000)


def play(seed, steps, url):
    """The number of commands, and the report of a failure if there was one."""
    with tempfile.TemporaryDirectory(prefix="tallyboard-soak-") as folder, chdir(folder):
        for name in ("CONFIG", "STATE", "CACHE"):
            os.environ[f"XDG_{name}_HOME"] = f"{folder}/{name.lower()}"
        os.environ.update(TALLYBOARD_BACKUPS="off", TALLYBOARD_SNAPSHOTS="off")
        run = Run(seed, f"{url}?board=b{uuid.uuid4().hex}" if url else f"{folder}/board")
        try:
            # The limit only ends a run that hangs.
            asyncio.run(asyncio.wait_for(run.play(steps), 300 + steps))
        except Exception:
            return run.commands, traceback.format_exc()
    return run.commands, None


def soak(options, url):
    """Whether all was played and passed. Ctrl-C lets the runs under way end, so that no seed is skipped."""
    seed, commands, failed, playing, interrupts = options.first_seed, 0, [], {}, []
    cores = multiprocessing.SimpleQueue()
    for core in _CORES if options.jobs == len(_CORES) else ():
        cores.put(core)
    signal.signal(signal.SIGINT, lambda *_: interrupts.append(True))
    began = time.monotonic()

    def goes_on():
        return commands < options.commands and seed <= options.last_seed

    with ProcessPoolExecutor(options.jobs, initializer=prepare_worker, initargs=(cores,)) as pool:
        while playing or (goes_on() and not interrupts):
            while len(playing) < options.jobs and goes_on() and not interrupts:
                playing[pool.submit(play, seed, options.steps, url)] = seed
                seed += 1
            for future in wait(playing, return_when=FIRST_COMPLETED).done:
                made, failure = future.result()
                commands, played = commands + made, playing.pop(future)
                if failure:
                    failed.append(played)
                    print(failure)
                rate = commands / (time.monotonic() - began)
                print(
                    f"{commands:,} commands, {rate:,.0f} a second, {len(failed)} runs failed, "
                    f"seeds below {min(playing.values(), default=seed)} done",
                    flush=True,
                )
    if failed:
        print("Seeds that failed:", *sorted(failed))
    if goes_on():
        print(f"To go on, add: --first-seed {seed} --commands {options.commands - commands}")
    return not failed and not goes_on()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--commands", type=int, default=1_000_000, help="stop after about this many")
    parser.add_argument("--steps", type=int, default=1000, help="the length of each run")
    parser.add_argument("--seed", type=int, help="only this run")
    parser.add_argument("--first-seed", type=int, default=1000, help="the seeds count up from here")
    parser.add_argument("--last-seed", type=int, default=sys.maxsize, help="stop after this seed")
    parser.add_argument("--jobs", type=int, default=len(_CORES) or os.cpu_count(), help="runs at a time")
    parser.add_argument("--postgres", action="store_true", help="on a throwaway PostgreSQL server")
    options = parser.parse_args()
    if options.seed is not None:
        options.first_seed = options.last_seed = options.seed
    if os.access(_MEMORY, os.W_OK) and not options.postgres:
        os.environ.setdefault("TMPDIR", _MEMORY)
        tempfile.tempdir = None
    with ExitStack() as stack:
        url = stack.enter_context(postgres.running()).url if options.postgres else None
        sys.exit(0 if soak(options, url) else 1)


if __name__ == "__main__":
    main()
