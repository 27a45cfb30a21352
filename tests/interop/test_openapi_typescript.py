"""A client that openapi-typescript makes from a server's document."""

import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import ROOT

pytestmark = pytest.mark.interop

NPM = ("openapi-typescript@7.13.0", "openapi-fetch@0.17.0", "typescript@5.9.3")
# tsc fails on a marked line that has no error.
MISTAKES = """
import createClient from "openapi-fetch";
import type { paths } from "./board.js";

const board = createClient<paths>();
// @ts-expect-error
await board.POST("/v1/tools/claim_tusk", {});
// @ts-expect-error
await board.POST("/v1/tools/release_task", { body: { id: "a", outcome: "done", digest: "No fence." } });
// @ts-expect-error
await board.POST("/v1/tools/release_task", { body: { id: "a", fence: 1, outcome: "over", digest: "" } });
// @ts-expect-error
(await board.POST("/v1/tools/claim_task", {})).data?.task.fence;

await board.POST("/v1/tools/add_tasks", { body: { tasks: [{ title: "Only a title is required." }] } });
const { data } = await board.POST("/v1/tools/status", {});
if (data?.ok && !data.shortened) data.tasks?.map((task) => task.id.length);
"""
MAIN = """
import { doOneTask } from "./worker.js";
for (const turn of [1, 2]) console.log(turn, await doOneTask(process.env.URL, process.env.TOKEN));
"""
SCRIPT = """
node node_modules/openapi-typescript/bin/cli.js "$URL/openapi.json" -o board.d.ts
node node_modules/typescript/bin/tsc --strict --module nodenext --target es2022 worker.ts mistakes.ts
node main.js
"""


@pytest.fixture(scope="session")
def node_modules(programs):
    folder = programs.with_name(hashlib.sha256(repr(NPM).encode()).hexdigest()[:12])
    if not (folder / "ready").exists():
        subprocess.run(
            ["npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *NPM],
            env=os.environ | {"PATH": f"{programs}/conda/bin:{os.environ['PATH']}"},
            check=True,
        )
        (folder / "ready").touch()
    return folder / "node_modules"


def test_it_type_checks_and_does_a_task(box, node_modules):
    (box.repo / "node_modules").symlink_to(node_modules)
    shutil.copy(Path(ROOT, "examples/typescript/worker.ts"), box.repo)
    for name, text in {
        "package.json": '{"type": "module"}',
        "mistakes.ts": MISTAKES,
        "main.js": MAIN,
    }.items():
        (box.repo / name).write_text(text)
    box.tallyboard("init")
    box.tallyboard("task", "add", "Greet", "--id", "a")
    token = json.loads(box.tallyboard("grant", "ts", "--role", "worker", "--json"))["token"]

    printed = box.scene("served", "sh", "-ec", SCRIPT, TOKEN=token)

    assert printed.endswith("1 done\n2 drained\n"), printed
    attempt = json.loads(box.tallyboard("task", "show", "a", "--json"))["attempts"][0]
    assert (attempt["agent"], attempt["digest"]) == ("ts", 'Did "Greet" in TypeScript.')
