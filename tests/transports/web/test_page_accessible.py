"""Every view, panel and dialog against axe-core's rules, in light and dark."""

import base64
import hashlib
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.support.person import expect

pytestmark = pytest.mark.web

AXE = "4.14.1"
AXE_SHA512 = "FHfa+lmNjQZfJz1q8wKqIDwC6DExcHt/pkjNQb09a3NPjCKg2rhu5qb2S4r76ASyFNNtuFooJpZe37OgudVGtQ=="
# Taken now, since each test gets a cache folder of its own.
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tallyboard-tests")
MORE = (
    "tasks?state=done",
    "spend?period=week",
    "schedules?open=gate:ship",
    "schedules?open=schedule:triage",
    "entries?q=idempotency",
    "entries?hidden=true&at=150&open=entry:ops/decision/replay-window",
    "tasks?at=100",
    "journal?open=event:20",
    "agents?open=task:notes",
)
NOTES = "# Notes\n\n[a](https://example.com) `b`\n\n- one\n\n|a|b|\n|-|-|\n|1|2|\n\n> so\n\n```\nx\n```"
# Only colours differ between the themes.
CHECK = """async () => {
    // A button that has just moved is pale for a moment, which axe may remember after it is enabled.
    while (document.querySelector("[aria-disabled]")) await new Promise(done => setTimeout(done, 50));
    const found = [];
    const themes = {light: {}, dark: {runOnly: ["color-contrast", "link-in-text-block"]}};
    for (const [theme, options] of Object.entries(themes)) {
        document.documentElement.dataset.theme = theme;
        const {violations, passes} = await axe.run({...options, resultTypes: ["violations"], preload: false});
        if (!passes.length) found.push("nothing was checked");
        for (const {id, nodes} of violations)
            found.push(`${theme} ${id}: ${nodes[0].html.slice(0, 150)} ${nodes[0].failureSummary}`);
    }
    return found;
}"""


@pytest.fixture(scope="session")
def axe():
    package = CACHE / f"axe-core-{AXE}.tgz"
    if not package.exists():
        if shutil.which("npm") is None:
            (pytest.fail if os.environ.get("TALLYBOARD_TEST_NO_SKIP") else pytest.skip)(
                "npm is not installed"
            )
        CACHE.mkdir(parents=True, exist_ok=True)
        # Another process of the tests must not find half of it.
        with tempfile.TemporaryDirectory(dir=CACHE) as own:
            subprocess.run(["npm", "pack", "--silent", f"axe-core@{AXE}"], cwd=own, check=True, timeout=300)
            Path(own, package.name).replace(package)
    assert base64.b64encode(hashlib.sha512(package.read_bytes()).digest()).decode() == AXE_SHA512, package
    with tarfile.open(package) as files:
        return files.extractfile("package/axe.min.js").read().decode()


async def test_no_view_panel_or_dialog_breaks_a_rule(world, shop, person, axe):
    page, found = person.page, {}

    async def check(name):
        if faults := await page.evaluate(CHECK):
            found[name] = faults

    await world.add("notes", body=NOTES)
    await world.add("ship", gates=["ship"])
    await world.lead.add_schedule(name="triage", every_s=9999, task={"title": "Triage"})
    await world.agent("api-1").report_usage(models=[{"model": "m", "input_tokens": 9, "cost_usd": 9}])
    await world.operator.set_budget(limit=10)
    await page.add_init_script(axe)
    await page.goto(person.url)
    await expect(page.get_by_label("Token")).to_be_visible()
    await check("signing in")
    await person.sign_in()
    for route in (*await person.views(), *shop, *MORE):
        await person.visit(route)
        await check(route)
    for key in "nm?":
        await page.keyboard.press(key)
        await expect(person.dialog).to_be_visible()
        await check(f"the dialog of {key}")
        await person.press("Close", person.dialog)
    await person.visit("graph?around=webhooks&open=task:webhooks")
    for name in ("Cancel task", "Edit"):
        await person.press(name)
        await expect(person.dialog).to_be_visible()
        if name == "Edit":
            await person.dialog.get_by_label("Inputs").fill("a")
            await expect(page.get_by_role("listbox")).to_be_visible()
        await check(name)
        await person.dialog.get_by_role("heading").click()
        await person.press("Close", person.dialog)
    await page.set_viewport_size({"width": 390, "height": 780})
    await person.visit("home")
    await person.press("Menu")
    await check("a phone")
    assert not found, "\n".join(f"{name}: {fault}" for name, faults in found.items() for fault in faults)
