"""An hour in the life of a team that rebuilds a shop's checkout, played on a real board."""

from typing import Any

from tests.support.world import Caller, World

# Id, topic, priority, what it comes after, its paths, and its title.
PLAN = (
    ("schema", "db", 1, "", "db/migrations/", "Add the payment_intents table"),
    ("contract", "api", 1, "", "api/openapi.yaml", "Write the checkout API contract"),
    ("survey", "api", 2, "", "", "List every caller of the old charge API"),
    ("tokens", "web", 3, "", "web/theme/", "Move checkout colours to design tokens"),
    ("sandbox", "qa", 2, "", "tests/fixtures/", "Record the provider's sandbox replies"),
    ("metrics", "ops", 3, "", "ops/dashboards/", "Chart authorisation rate and latency"),
    ("intents", "api", 0, "schema contract", "api/intents.py", "Create and confirm payment intents"),
    ("backfill", "db", 1, "schema", "db/backfill.py", "Backfill intents for open orders"),
    ("client", "web", 2, "contract", "web/api/", "Generate the typed API client"),
    ("tax", "api", 2, "contract", "api/tax.py", "Round tax per line, not per order"),
    ("guide", "docs", 3, "contract survey", "docs/checkout.md", "Write the migration guide"),
    ("address", "web", 2, "tokens", "web/address/", "Validate addresses as they are typed"),
    ("flaky", "qa", 2, "sandbox", "tests/cart/", "Fix the flaky cart expiry test"),
    ("alerts", "ops", 2, "metrics", "ops/alerts/", "Alert on failed webhook deliveries"),
    ("webhooks", "api", 0, "intents", "api/webhooks.py", "Verify and deduplicate webhooks"),
    ("refunds", "api", 1, "intents", "api/refunds.py", "Support partial refunds"),
    ("card-form", "web", 1, "client tokens", "web/card/", "Build the card form with 3-D Secure"),
    ("wallets", "web", 2, "client", "web/wallets/", "Add the wallet buttons"),
    ("receipts", "api", 3, "tax", "api/receipts.py", "Show tax lines on receipts"),
    ("limits", "api", 2, "intents", "api/limits.py", "Rate-limit card attempts per session"),
    ("a11y", "web", 3, "address", "", "Check checkout with a screen reader"),
    ("runbook", "docs", 4, "alerts", "docs/runbook.md", "Write the on-call runbook"),
    ("e2e", "qa", 1, "webhooks card-form sandbox", "tests/e2e/", "Test checkout end to end"),
    ("load", "qa", 2, "webhooks backfill", "", "Load-test at three times peak traffic"),
    ("rollout", "ops", 1, "e2e load refunds", "", "Roll out to 5% of sessions"),
    ("cleanup", "api", 4, "rollout survey", "", "Remove the old charge API"),
)
# The minute, the agent, its task, and for an ending the outcome and digest.
WORK = (
    (1, "db-1", "schema"),
    (2, "api-1", "contract"),
    (2, "api-2", "survey"),
    (3, "web-1", "tokens"),
    (4, "qa-1", "sandbox"),
    (6, "ops-1", "metrics"),
    (12, "db-1", "schema", "done", "Table and two indexes added. The migration is reversible."),
    (13, "db-1", "backfill"),
    (15, "api-1", "contract", "done", "Five endpoints. Every write takes an idempotency key."),
    (16, "api-1", "intents"),
    (16, "web-2", "client"),
    (18, "api-2", "survey", "done", "14 callers in 6 services. Two rely on synchronous capture."),
    (19, "api-2", "tax"),
    (20, "web-1", "tokens", "done", "31 colours became 9 tokens."),
    (21, "web-1", "address"),
    (22, "docs-1", "guide"),
    (24, "db-1", "backfill", "failed", "Timed out on the orders table."),
    (25, "qa-1", "sandbox", "done", "42 replies recorded, with declines and disputes."),
    (26, "qa-1", "flaky"),
    (27, "db-1", "backfill"),
    (29, "ops-1", "metrics", "done", "Three panels, by provider and country."),
    (30, "web-2", "client", "done", "Generated from the contract, and checked in CI."),
    (31, "web-2", "card-form"),
    (33, "ops-1", "alerts"),
    (37, "api-1", "intents", "done", "Create, confirm and cancel. 38 tests pass."),
    (38, "api-1", "webhooks"),
    (39, "db-1", "backfill", "failed", "212 old orders have no currency."),
    (41, "web-1", "address", "done", "Postcodes are checked for 12 countries."),
    (43, "api-2", "tax", "done", "Rounds half to even per line. Matches all 1,200 sample invoices."),
    (44, "docs-1", "guide", "done", "One page for each of the six services."),
    (45, "qa-1", "flaky", "done", "The test read the real clock. It is injected now."),
    (46, "api-2", "refunds"),
    (48, "web-1", "wallets"),
    (52, "qa-1", "a11y"),
)
MINUTES = 56


async def do(caller: Caller, name: str, /, **arguments: Any) -> Any:
    reply = await getattr(caller, name)(**arguments)
    assert reply["ok"], reply
    return reply


async def _plan(lead: Caller) -> None:
    body = "Every write takes an Idempotency-Key header.\nA repeat with the same key gets the first reply."
    digest = "Every checkout write takes an idempotency key, kept for 24 hours."
    await do(lead, "update_state", uri="api/decision/idempotency", digest=digest, body=body)
    tasks = {
        name: {"id": name, "topic": topic, "priority": priority, "title": title, "max_attempts": 2}
        | {"after": after.split(), "paths": paths.split()}
        for name, topic, priority, after, paths, title in PLAN
    }
    tasks["tax"]["review"] = True
    tasks["webhooks"] |= {
        "inputs": ["api/decision/idempotency"],
        "labels": ["security"],
        "body": "Check each signature before parsing.\nA repeated event id must change nothing.",
    }
    await do(lead, "add_tasks", tasks=list(tasks.values()))


async def _findings(world: World) -> None:
    retries, window = "api/finding/webhook-retries", "ops/decision/replay-window"
    digest = "The provider retries a webhook for 24 hours."
    await do(world.agent("api-2"), "update_state", uri=retries, digest=digest, body=digest)
    digest = "Keep webhook ids for 25 hours."
    await do(world.agent("ops-1"), "update_state", uri=window, digest=digest, body=digest)
    await do(world.agent("ops-1"), "link_state", src=window, rel="derived_from", dst=[retries])
    reason = "That holds only in the sandbox. Live accounts are retried for 3 days."
    await do(world.agent("qa-1"), "review", target=retries, verdict="contest", reason=reason)
    await do(world.operator, "review", target="api/decision/idempotency", verdict="endorse")


async def _debate(world: World) -> None:
    api, web = world.agent("api-1"), world.agent("web-2")
    opening = {"subject": "Who retries a declined card?", "charter": "Settle where retries live.", "turns": 2}
    thread = (await do(api, "say", to=["web-2"], body="I think the server should.", **opening))["thread"]
    await do(web, "say", thread=thread, body="The form has to, since 3-D Secure needs the customer.")
    await do(api, "say", thread=thread, body="Then soft declines lose their idempotency key.")
    await do(web, "say", thread=thread, body="We still disagree about soft declines.")


async def _question(world: World) -> None:
    subject = "May I default the missing currencies to EUR?"
    body = "All 212 orders are from before March, when the shop sold only in euros."
    await do(world.agent("db-1"), "say", to=["operator"], subject=subject, body=body, need_ack=True)


async def play(world: World) -> None:
    await _plan(world.lead)
    held: dict[str, Any] = {}
    for minute in range(1, MINUTES):
        world.clock.advance(60)
        for _, name, task, *ending in (step for step in WORK if step[0] == minute):
            if ending:
                assert (await world.agent(name).end(held.pop(name), *ending))["ok"]
            else:
                held[name] = await world.agent(name).take(id=task)
        if scene := {40: _findings, 47: _debate, 50: _question}.get(minute):
            await scene(world)
    progress = "Signatures are checked. Now the table of seen ids."
    await do(world.agent("api-1"), "claim_task", id="webhooks", progress=progress)
    await do(world.agent("db-1"), "claim_paths", paths=["@staging-db"], reason="Counting the bad orders")
