"""An invented project, part-way done, for the brief to describe."""

GOAL_DIGEST = "Move invoicing from the monolith to the ledger service by 30 June."
GOAL = """Goal: move invoicing from the monolith to the ledger service by 30 June, with no invoice lost or \
sent twice.
Constraints:
- The public /v2/invoices API does not change.
- At most five minutes of downtime, on a Sunday.
- Customer data stays in the EU region.
Open questions:
- Must credit notes from before 2019 be migrated, or only archived?
- Who signs off the cut-over for finance?"""

# Titles, and what came of each.
DONE = {
    "List the callers of the invoice module": "14 callers; only dunning and exports write directly.",
    "Record a week of invoice traffic": "Peak is 41 requests a second, on the first of the month.",
    "Design the ledger schema": "Five tables; entries are append-only and balance per invoice.",
    "Provision the ledger database": "Primary and one replica are up, with nightly backups.",
    "Set up CI for the ledger service": "Lint, tests and image build run in six minutes.",
    "Write the money type": "Integer minor units with a currency; mixing currencies raises.",
    "Port the VAT rules": "All 27 countries pass; reverse charge needed a special case.",
    "Port invoice numbering": "Gapless per legal entity under 50 concurrent writers.",
    "Port discounts and coupons": "Stacking order matches the monolith on 9,000 samples.",
    "Port proration": "Matches except on leap days, where the monolith was wrong.",
    "Add the outbox table": "Events commit with the invoice; the relay polls every second.",
    "Add idempotency keys": "A repeated create returns the first invoice for 48 hours.",
    "Implement invoice creation": "POST /v2/invoices passes all 62 contract tests.",
    "Implement invoice listing": "Cursor paging is in; p95 is 38 ms on production-sized data.",
    "Implement voiding": "A void posts a reversing entry and keeps the number.",
    "Render invoice PDFs": "Pixel-identical on 200 samples once the fonts were pinned.",
    "Authenticate service calls": "Mutual TLS is on; certificates rotate every 30 days.",
    "Add ledger dashboards": "Latency, outbox lag and imbalance each have a panel.",
    "Write the backfill script": "Resumable by customer id; copies 1,900 invoices a second.",
    "Backfill staging": "3.1 million invoices copied; 212 lack a currency and were set aside.",
    "Repair invoices with no currency": "All 212 were EUR, confirmed against their payments.",
    "Mirror writes to the ledger": "Shadow writes are on for all tenants and add 4 ms at p95.",
    "Build the nightly reconciliation": "Compares totals per customer; the first run found 17 mismatches.",
    "Explain the 17 mismatches": "All came from rounding per invoice instead of per line; fixed.",
}
MINE = "Backfill production invoices"
PROGRESS = (
    "Copied customers up to id 48000 of 91000. Batches above 500 rows lag the replica, so keep --batch 500. "
    "Next: resume from 48001, then run reconcile.py."
)
# Titles, and who holds each.
IN_FLIGHT = {
    "Move dunning to the ledger API": "dunning-worker",
    "Move the accounting export": "export-worker",
    "Load-test month-end billing": "load-tester",
}
READY = (
    "Port credit notes",
    "Write the cut-over runbook",
    "Alert on outbox lag",
    "Rehearse a restore from backup",
    "Update the support console",
)
# Each waits for the backfill.
BLOCKED = (
    "Reconcile production totals",
    "Switch reads for internal tenants",
    "Switch reads for all tenants",
    "Rehearse the rollback",
    "Switch writes to the ledger",
    "Archive the old invoice tables",
    "Delete the monolith's invoice module",
)

# Names, decisions and reasons, oldest first.
DECISIONS = (
    ("database", "Keep the ledger in PostgreSQL.", "We need transactions across rows and already run it."),
    ("money", "Store amounts as integer minor units.", "Floats put 0.3% of old totals out by a cent."),
    ("entries", "Never update a ledger entry.", "Auditors must see each correction as its own reversal."),
    ("numbering", "Number invoices from a locked row.", "Sequences leave gaps, which tax law forbids."),
    ("events", "Publish events through an outbox.", "Publishing directly lost events when the broker fell."),
    ("retries", "Keep idempotency keys for 48 hours.", "The payment provider retries for up to 36 hours."),
    ("paging", "Page lists by cursor.", "Offsets skipped rows while invoices were being created."),
    ("pdfs", "Copy old PDFs; do not render again.", "An issued invoice must stay as the customer got it."),
    ("rounding", "Round VAT per line.", "The monolith does, and totals must match it to the cent."),
    ("shadow", "Mirror writes for a full month.", "Some billing paths run only at month end."),
    ("batches", "Backfill 500 rows at a time.", "Larger batches put the replica 40 seconds behind."),
    ("cut-over", "Switch reads before writes.", "Reads roll back with a flag; writes need a reverse copy."),
)
