"""The limits on what is read from files and programs, at their real size and past it, under a memory cap."""

import gzip
import io
import json
import zipfile
from pathlib import Path

import pytest

from tallyboard.board.importers import formats
from tallyboard.board.workspace import board_copies, checkpoint_files, commits
from tallyboard.board.workspace.git import find_checkout
from tallyboard.fleet import config
from tallyboard.fleet.clients.usage.output import OutputReader
from tallyboard.fleet.evidence import output
from tallyboard.fleet.runner import transcript
from tallyboard.kernel import Refusal
from tests.limits.cases import MIB
from tests.support import client_output
from tests.support.repository import diff_between, sh

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("capped_memory")]

TASKS = 50_000
# What comes before the tasks, each of them, and what comes after.
PLANS = {
    "a.csv": (b"title\n", b"do\n", b""),
    "jira.csv": (b"Summary,Issue key\n", b"do,A-1\n", b""),
    "a.md": (b"", b"- [ ] do\n", b""),
    "a.json": (b"[", b'{"title":"do"},', b"]"),
    "a.jsonl": (b"", b'{"title":"do"}\n', b""),
    "a.yaml": (b"", b"- do\n", b""),
}


def plan(name, count):
    start, each, end = PLANS[name]
    return formats.read(start + (each * count).removesuffix(b",") + end, name)


@pytest.mark.parametrize("name", PLANS)
def test_a_plan_has_50000_tasks(name):
    assert len(plan(name, TASKS).items) == TASKS
    with pytest.raises(Refusal, match="over 50,000 tasks"):
        plan(name, TASKS + 1)
    with pytest.raises(Refusal, match=r"over [\d,]+ (tasks|lines|values)"):
        plan(name, 63 * MIB // len(PLANS[name][1]))


@pytest.mark.parametrize(
    ("name", "content", "most", "far", "named"),
    [
        ("a.md", lambda n: b"- [ ] a\n" + b"\n" * (n - 1), 2_000_000, 63 * MIB, "2,000,000 lines"),
        (
            "a.json",
            lambda n: b'{"tasks":["a"],"x":[' + b"[]," * n + b"1]}",
            1_333_331,
            21 * MIB,
            "4,000,000 values",
        ),
    ],
    ids=["lines", "values"],
)
def test_a_plan_has_only_so_many_other_parts(name, content, most, far, named):
    assert len(formats.read(content(most), name).items) == 1
    for count in (most + 1, far):
        with pytest.raises(Refusal, match=f"over {named}"):
            formats.read(content(count), name)


@pytest.mark.parametrize(("rows", "named"), [(1, "A row is over"), (3000, "over 4,000,000 values")])
def test_a_table_of_millions_of_cells_is_refused(rows, named):
    with pytest.raises(Refusal, match=named):
        formats.read(b"title,id\n" + (b"ab," * (20 * MIB // rows) + b"\n") * rows, "a.csv")


def test_a_plans_order_comes_to_a_million_links():
    def phases(count):
        lines = [f"- [ ] T{number:04} [P] do\n" for number in range(1, count + 1001)]
        text = "".join(["## Phase 1: A\n", *lines[:1000], "## Phase 2: B\n", *lines[1000:]])
        return formats.read(text.encode(), "tasks.md", "spec-kit")

    assert sum(len(item.after) for item in phases(999).items) == 999_000
    for count in (1001, 8000):
        with pytest.raises(Refusal, match="over 1,000,000 links"):
            phases(count)


def test_a_folder_of_tasks_has_64_mebibytes():
    Path("tasks").mkdir()
    Path("tasks/task-1.md").write_bytes(task := b"---\nid: task-1\ntitle: Do\nstatus: To Do\n---\n")

    def read(size):
        with open("tasks/task-2.md", "wb") as file:
            file.truncate(size - len(task))
        return formats.read_folder(Path.cwd())

    assert len(read(64 * MIB).items) == 1
    for size in (64 * MIB + 1, 2**36):
        with pytest.raises(Refusal, match="over 64 MiB"):
            read(size)


@pytest.mark.parametrize(
    ("text", "most"),
    [
        (lambda n: f"jobs = {n}", 64),
        (lambda n: "".join(f'gates.g{i} = "true"\n' for i in range(n)), 32),
        (lambda n: f"max_cost = {n}", 10**9),
    ],
    ids=["jobs", "gates", "cost"],
)
def test_the_options_of_work(text, most):
    def load(size):
        Path(config.FILE).write_text(text(size))
        return config.load(Path.cwd(), {})

    assert load(most).source
    for size in (most + 1, 100 * most):
        with pytest.raises(Refusal, match="has a bad value"):
            load(size)


def test_a_file_of_options_has_a_mebibyte():
    Path(config.FILE).write_text("jobs = 2".ljust(MIB))
    assert config.load(Path.cwd(), {}).jobs == 2
    for size in (MIB + 1, 2**36):
        with open(config.FILE, "ab") as file:
            file.truncate(size)
        with pytest.raises(Refusal, match="over 1 MiB"):
            config.load(Path.cwd(), {})


def test_a_file_of_checkpoints_has_16_mebibytes():
    Path("a").write_text("x" * 16 * MIB)
    assert len(checkpoint_files.read_text("a").strip()) == 16 * MIB
    for size in (16 * MIB + 1, 2**36):
        with open("a", "ab") as file:
            file.truncate(size)
        with pytest.raises(Refusal, match="too large"):
            checkpoint_files.read_text("a")


def zipped(count):
    with zipfile.ZipFile(made := io.BytesIO(), "w") as archive:
        for number in range(count):
            archive.writestr(str(number), "")
    return made.getvalue()


def nested(depth):
    return gzip.compress(nested(depth - 1)) if depth else b"text"


@pytest.mark.parametrize(
    ("archive", "most", "far"),
    [(zipped, 10_000, None), (nested, 3, 500), (lambda n: gzip.compress(b"\1" * MIB) * n, 256, 50_000)],
    ids=["files", "depth", "mebibytes"],
)
def test_an_archive_is_searched_for_a_board_only_so_far(archive, most, far):
    def check(size):
        content = archive(size)
        board_copies.refuse_copy("a", lambda: [content], None)

    check(most)
    for size in filter(None, (most + 1, far)):
        with pytest.raises(Refusal, match="cannot be checked"):
            check(size)


@pytest.mark.parametrize("size", [4 * MIB, 4 * MIB + 1, 500 * MIB])
def test_a_line_of_a_coding_agents_output_has_4_mebibytes(size):
    first, rest = client_output.RUNS["claude"].split(b"\n", 1)
    reader = OutputReader({"HOME": "/nowhere"}, client_output.NOW_MS, (shown := []).append)
    reader.feed(first + b"\n")
    for at in range(0, size, MIB):
        reader.feed(b"x" * min(MIB, size - at))
    reader.feed(b"\n" + rest)
    reader.close()
    assert ("over 4,194,304 bytes is left out" in "".join(shown), reader.is_final) == (size > 4 * MIB, True)


@pytest.mark.parametrize(("size", "is_cut"), [(64 * 1024, False), (81 * 1024, True), (2**36, True)])
def test_the_end_of_a_commands_output_is_read_however_long_it_is(size, is_cut):
    lines = b"a line\n" * 20_000
    with open("out", "wb+", buffering=0) as file:
        file.write(lines)
        file.seek(max(0, size - len(lines)))
        file.write(lines[-size:])
        text, was_cut = transcript.end_of(file.fileno(), size, output.TAIL_BYTES)
    assert (was_cut, 64 * 1024 <= len(text) < 81 * 1024) == (is_cut, True)


def files(count, content):
    return {b"%d" % number: (b"100644", content) for number in range(count)}


async def test_a_diff_shows_so_much_and_counts_the_rest():
    async def shown(*trees, only=None):
        found = await diff_between({}, *trees, only=only)
        assert len(json.dumps(found)) < 12 * MIB
        lines = sum(len(file.get("lines", ())) for file in found["files"])
        return found, lines, sum(file.get("lines_cut", 0) for file in found["files"])

    sh("git init -q")
    for count in (500, 501, 5000):
        found, *_ = await shown(files(count, b""))
        assert (len(found["files"]), found["file_count"]) == (500, count)
    for count in (100, 101):
        found, *_ = await shown(*[{}] * count)
        assert (len(found["commits"]), found["commit_count"]) == (100, count)
    # Each file has one line more, which begins with @@.
    for count, each, only, lines, cut in (
        (1, 499, None, 500, 0),
        (1, 500, None, 500, 1),
        (8, 499, None, 4000, 0),
        (9, 499, None, 4000, 499),
        (1, 9999, "0", 10_000, 0),
        (1, 10_000, "0", 10_000, 1),
        # More than the 16 MiB that are read from git.
        (8, MIB, None, 3000, 8 * MIB - 6 * 499),
    ):
        assert (await shown(files(count, b"a\n" * each), only=only))[1:] == (lines, cut)
    for chars in (999, 1000, 1_000_000):
        (file,) = (await shown(files(1, "🙂".encode() * chars + b"\n")))[0]["files"]
        assert (len(file["lines"][1].rstrip("…")), "lines_shortened" in file) == (1000, chars > 999)


@pytest.mark.parametrize(("later", "missing"), [(199, []), (200, ["a"])])
async def test_a_rebased_prerequisite_is_looked_for_in_200_commits(later, missing):
    sh("git init -q")
    await diff_between({}, files(1, b"a\n"))
    original = sh("git rev-parse made")
    await diff_between({}, {}, *[files(1, b"a\n")] * (1 + later))
    sh("git switch -q made")
    assert commits.missing(find_checkout(Path.cwd()), {"a": original}) == missing
