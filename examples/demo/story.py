"""The steps of the demo, in order."""

import asyncio
import json
import signal
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, NamedTuple

import audit
import plan
import snapshot
import watcher
from narration import check, counted, readable, say, step
from processes import TALLYBOARD, next_line, started, tallyboard
from workers import TRANSPORTS, VICTIM, Worker, receive_all, running_worker

from tallyboard.board import Board, NewTask

ROLES = {"lead": "planner", "watcher": "reader"} | dict.fromkeys(TRANSPORTS, "worker")

Fields = dict[str, Any]


class Site(NamedTuple):
    board: Path
    url: str
    tokens: dict[str, str]


async def tell(source: Path, scratch: Path) -> None:
    async with AsyncExitStack() as stack:
        site = await start_server(stack, scratch / "board")
        lead = await stack.enter_async_context(Board(site.board, token=site.tokens["lead"]))
        files = snapshot.take(source, scratch / "files")
        tasks = plan.make(files, list(TRANSPORTS))
        cursor = await add_plan(lead, source, files, tasks)

        watch = await stack.enter_async_context(watcher.watching(site.url, site.tokens["watcher"], cursor))
        watched = asyncio.create_task(watch.until_done(plan.REPORT))
        stack.callback(watched.cancel)

        workers = await start_workers(stack, site, tasks)
        dropped = await kill_one(lead, workers.pop(VICTIM), list(workers.values()))
        reports = await receive_all(list(workers.values()))
        events = await task_events(lead, cursor)
        check_takeover(events, dropped, reports)
        check_work(events, tasks, plan.right_answer(files))

        step("Meanwhile, a watcher slept on the SSE stream")
        await watched
        say(f"It woke {counted(watch.wakes, 'time')}, and each time caught up from /v1/events.")
        check(watch.events == events, f"it saw all {len(events):,} task events, once each and in order")

    await audit.replay(site.board, scratch / "journal.jsonl")
    await audit.forge(scratch / "journal.jsonl")


async def start_server(stack: AsyncExitStack, board: Path) -> Site:
    step("Start a server on a temporary board")
    await tallyboard("init", "--board", board, "--name", "demo")
    server = await stack.enter_async_context(
        started(TALLYBOARD, "serve", "--board", board, "--port", "0", "--json")
    )
    async with Board(board, operator=True) as operator:
        tokens = {
            name: (await operator.call("grant", {"name": name, "role": role}))["token"]
            for name, role in ROLES.items()
        }
    url = json.loads(await next_line(server, "The server"))["url"]
    say(f"It listens on {url}. The lead, a watcher and four workers each get a token.")
    statuses = []
    for token in (None, tokens["watcher"]):
        async with watcher.client(url, token) as http:
            statuses.append((await http.get("/v1/events")).status_code)
    check(statuses == [401, 200], "it answers a caller with a token, and refuses one without", statuses)
    return Site(board, url, tokens)


async def add_plan(lead: Board, source: Path, files: snapshot.Snapshot, tasks: list[NewTask]) -> str:
    step(f"Make a plan from the files of {readable(source)}")
    number = len(files.contents)
    limit = ", the most that the demo takes" if number == snapshot.MOST_FILES else ""
    say(f"The workers get a copy of {counted(number, 'file')}{limit}. The folder itself is only read.")
    if files.skipped:
        say(f"Left out as unreadable or large: {counted(files.skipped, 'file')}.")
    say("Each file is measured, each folder adds up what is in it, and a report comes last.")
    added = await lead.add_tasks(tasks)
    counts = (await lead.status())["counts"]
    # With no files, the top folder has nothing to wait for.
    ready = max(number, 1)
    check(
        counts == {"ready": ready, "blocked": len(tasks) - ready},
        f"the board has {len(tasks)} tasks: {ready} ready, {len(tasks) - ready} waiting for others",
        counts,
    )
    return added["cursor"]


async def start_workers(stack: AsyncExitStack, site: Site, tasks: list[NewTask]) -> dict[str, Worker]:
    step("Start four worker processes, each an MCP client")
    assigned = Counter(task.get("assignee") for task in tasks)
    workers = {}
    for name, transport in TRANSPORTS.items():
        target = site.url if transport == "mcp-http" else str(site.board)
        stall_after = assigned[name] if name == VICTIM else None
        workers[name] = await stack.enter_async_context(
            running_worker(name, site.tokens[name], target, stall_after)
        )
        say(f"{name:<4}{transport:<10} pid {workers[name].process.pid}")
    names = [(await worker.receive())["agent"] for worker in workers.values()]
    check(names == list(workers), "all have joined, and the board knows each by its token", names)
    return workers


async def kill_one(lead: Board, victim: Worker, others: list[Worker]) -> Fields:
    step(f"Set them to work, and kill {victim.name} in the middle of a task")
    # The others start later, or on a small plan they might leave it nothing to hold.
    victim.begin()
    dropped = await victim.receive()
    for worker in others:
        worker.begin()
    say(f'{victim.name} is busy with {dropped["id"]}, "{dropped["title"]}".')
    victim.process.kill()
    status = await victim.process.wait()
    task = (await lead.status(id=dropped["id"]))["task"]
    check(
        (status, task["state"], task.get("holder")) == (-signal.SIGKILL, "claimed", victim.name),
        f"{victim.name} has died of SIGKILL, and the board shows that it still holds the task",
        (status, task),
    )
    say(f"Nobody tells the board. The claim runs out in {task['expires_in_s']} s; the others work on.")
    return dropped


async def task_events(lead: Board, cursor: str) -> list[Fields]:
    events: list[Any] = []
    more = True
    while more:
        page = await lead.events(cursor, types=[watcher.TYPES], limit=1000)
        events += page["events"]
        cursor, more = page["cursor"], page["more"]
    return events


def check_takeover(events: list[Fields], dropped: Fields, reports: dict[str, Fields]) -> None:
    kinds = ["task.claimed", "task.expired", "task.claimed", "task.done"]
    history = [e for e in events if e["data"]["id"] == dropped["id"] and e["type"] in kinds]
    for event in history:
        who, fence = event["data"].get("holder", event["actor"]), event["data"]["fence"]
        after_s = (event["at"] - history[0]["at"]) / 1000
        say(f"{after_s:4.1f} s  {event['type']:<13} {who:<4} fence {fence}")
    heir, fence = history[-1]["actor"], history[-1]["data"]["fence"]
    check(
        [event["type"] for event in history] == kinds and heir in reports and fence > dropped["fence"],
        f"the claim expired, and {heir} finished the task under a higher fence",
    )
    note = reports[heir]["notes"].get(dropped["id"])
    check(note == dropped["note"], f'{heir} was handed the last progress note, "{dropped["note"]}"', note)


def check_work(events: list[Fields], tasks: list[NewTask], right_answer: str) -> None:
    step("Check the work")
    done = [event for event in events if event["type"] == "task.done"]
    shares = Counter((event["actor"], event["via"]) for event in done)
    for name, transport in TRANSPORTS.items():
        say(f"{name:<4}{transport:<10} finished {counted(shares[name, transport], 'task')}")
    check(
        sorted(event["data"]["id"] for event in done) == sorted(task["id"] for task in tasks),
        f"each of the {len(tasks)} tasks was finished exactly once",
    )
    if {task.get("assignee") for task in tasks} >= set(TRANSPORTS):
        check(set(shares) == set(TRANSPORTS.items()), "all four did some, each on its own transport", shares)
    else:
        say("This folder has too few files to give every worker one.")

    done_at = {event["data"]["id"]: event["seq"] for event in done}
    begun_at = {e["data"]["id"]: e["seq"] for e in reversed(events) if e["type"] == "task.claimed"}
    edges = [(task["id"], task["parent"]) for task in tasks if "parent" in task]
    edges += [(first, task["id"]) for task in tasks for first in task.get("after", [])]
    early = [(first, then) for first, then in edges if begun_at[then] < done_at[first]]
    check(not early, "none was claimed before all that it depends on was done", early)

    report = next(event["text"]["digest"] for event in done if event["data"]["id"] == plan.REPORT)
    say(f"the workers' report:  {report}")
    say(f"computed separately:  {right_answer}")
    check(report == right_answer, "the report is right")
