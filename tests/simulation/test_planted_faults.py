"""The simulation can fail: each fault planted in the product is caught by the right check."""

from contextlib import contextmanager
from dataclasses import replace

import pytest

from tallyboard.board.dispatch import waiting, watching
from tallyboard.board.operations.mail import read as mail_reads
from tallyboard.kernel import Refusal, Scope, clock, journal, receipts, transaction
from tallyboard.kernel.rules import Rules
from tallyboard.kernel.stores.sqlite.store import SqliteStore
from tallyboard.policies import entries, gates, leases, schedules
from tallyboard.policies.governance import opinions, review
from tallyboard.policies.landing import entering, lease, merging
from tallyboard.policies.paths import contention, with_tasks
from tallyboard.policies.tasks import claiming, readiness, references, releasing
from tallyboard.projections.landing import queries as landings
from tallyboard.projections.mail import queries as mail_queries
from tallyboard.projections.paths import keys
from tallyboard.projections.spend import queries as spend_queries
from tallyboard.projections.tasks import events as task_events
from tallyboard.projections.tasks import queries as tasks
from tests.simulation.checks import Check, Violation
from tests.simulation.run import STEPS, Run


def skip_the_fence_check(patch):
    """The holder's release goes through under any fence."""
    visible = releasing.visible

    class AnyFence(int):
        __hash__ = int.__hash__

        def __eq__(self, other):
            return True

    patch(releasing, "visible", lambda ctx, name: visible(ctx, name)._replace(fence=AnyFence()))


def skip_a_projection_update(patch):
    apply = transaction.apply
    patch(
        transaction, "apply", lambda db, rules, event: event.type == "entry.linked" or apply(db, rules, event)
    )


def count_a_source_twice(patch):
    patch(spend_queries, "of_source", lambda view, source: {})


def leak_a_bcc(patch):
    fields = mail_reads.describe_message

    def with_bcc(ctx, message, *rest, **more):
        blind = [one.agent for one in mail_queries.deliveries(ctx.view, message.seq) if one.blind]
        return fields(ctx, message, *rest, **more) | {"bcc": blind}

    patch(mail_reads, "describe_message", with_bcc)


def show_events_of_other_topics(patch):
    patch(Scope, "sees", lambda scope, event: scope.allows(None, event.audience))


def name_a_hidden_task_beside_its_path(patch):
    patch(contention, "sees", lambda ctx, task: True)


def take_anothers_claim_for_ones_own(patch):
    def own(ctx, task_id):
        task = task_id and tasks.find(ctx.view, task_id)
        return claiming.leases.find(ctx.view, task.holder, tasks.resource(task.id)) if task else None

    real = claiming._own
    patch(claiming, "_own", lambda ctx, task_id: real(ctx, task_id) or own(ctx, task_id))
    patch(claiming.lease_rules, "renew", lambda *_: iter(()))


def overlook_a_claim_on_the_folder(patch):
    in_the_way = contention._in_the_way
    patch(
        contention,
        "_in_the_way",
        lambda view, rule, want, most: [
            one for one in in_the_way(view, rule, want, most) if one.path in want.paths
        ],
    )


def tell_case_apart(patch):
    patch(keys, "rule", lambda view: keys.AS_SPELLED)


def pass_waiters_without_bound(patch):
    patch(contention, "PASSES", replace(contention.PASSES, name="paths.unset", default=10**6))


def hash_prose_with_its_event(patch):
    patch(references, "_move_to_text", lambda event, *_: event)


def ignore_prerequisites(patch):
    patch(readiness, "blockers", lambda *_: iter(()))


def finish_ahead_of_prerequisites(patch):
    patch(releasing, "waits_for_others", lambda *_: False)


def ignore_gates(patch):
    patch(gates, "of_task", lambda *_: [])


def add_a_task_at_every_turn(patch):
    patch(schedules, "FINISHED", task_events.STATES)


def wake_no_waiting_call(patch):
    patch(waiting.Waiting, "_on_events", lambda *_: None)


def wake_no_watcher(patch):
    patch(watching.Watch, "_on_events", lambda *_: None)


def forget_keys(patch):
    patch(receipts, "once", lambda ctx, retry, decision: decision)


def keep_erased_text(patch):
    patch(journal, "blank_text", lambda db, seq: None)


def let_board_time_go_back(patch):
    def read(self, head, wall_ms, seen_ms):
        return clock.Moment(wall_ms, head.board_ms + wall_ms - head.at, set_back=False)

    patch(clock.BoardTime, "read", read)


def never_expire(patch):
    patch(transaction.Transaction, "append_due", lambda self: None)


def count_a_stall_against_claims(patch):
    patch(transaction.Transaction, "note_stall", lambda self, stalled_ms: None)


def keep_no_claim_alive(patch):
    patch(leases, "keep_alive", lambda ctx: iter(()))


def commit_what_has_failed(patch):
    writing = SqliteStore.writing

    @contextmanager
    def stubborn(*arguments, **options):
        failure = None
        with writing(*arguments, **options) as db:
            try:
                yield db
            except Refusal as refusal:
                failure = refusal
        if failure:
            raise failure

    patch(SqliteStore, "writing", stubborn)


def fail_to_name_a_deadline(patch):
    """The kernel survives this in a policy that can be switched off."""
    real = Rules.__post_init__

    def with_a_failing_policy(rules):
        real(rules)
        rules._timed += [(one, lambda view: 1 / 0) for one in rules.policies if one.name == "curation"]

    patch(Rules, "__post_init__", with_a_failing_policy)


def hand_out_the_newest_task_first(patch):
    rank, unrank = tasks.rank, tasks.unrank
    patch(tasks, "rank", lambda priority, seq: rank(priority, 10**6 - seq))
    patch(tasks, "unrank", lambda value: (unrank(value)[0], 10**6 - unrank(value)[1]))


def vote_on_the_latest_version(patch):
    patch(opinions, "require_version_read", lambda *_: None)


def review_the_latest_work(patch):
    patch(opinions, "require_submission_read", lambda *_: None)


def cite_the_latest_version(patch):
    patch(entries, "as_read", entries.visible)


def finish_reviewed_work_without_landing(patch):
    real = review.done_or_deferred

    def never_queued(ctx, task):
        return task_events.DONE if (kind := real(ctx, task)) is task_events.QUEUED else kind

    patch(review, "done_or_deferred", never_queued)


def land_what_was_taken_back(patch):
    patch(merging, "_waiting", lambda ctx, target, name, fence: landings.branch(ctx.view, name, fence))


def take_back_what_is_being_merged(patch):
    patch(entering, "_is_begun", lambda ctx, task: False)


def steer_a_task_that_has_changed(patch):
    patch("tallyboard.policies.tasks.expectations._change", lambda *_: None)


def queue_another_commit(patch):
    real = landings.waiting
    patch(landings, "waiting", lambda *given: [one._replace(task_commit=one.base) for one in real(*given)])


def free_paths_before_landing(patch):
    patch(with_tasks, "_HOLDING", ("claimed", "review"))


def heed_a_lander_that_lost_its_lease(patch):
    patch(lease, "require", lambda ctx, name, fence: landings.target(ctx.view, name))


def start_dependents_of_queued_work(patch):
    real = tasks.unmet
    patch(
        tasks,
        "unmet",
        lambda view, *rest: [one for one in real(view, *rest) if tasks.state_of(view, one) != "landing"],
    )
    real_claim = lease.claim

    def claim(ctx, *given):
        for one in landings.waiting(ctx.view, ctx.caller.scope.topics):
            for name, _ in tasks.needed_by(ctx.view, one.task):
                yield from readiness.recheck(ctx, name)
        return (yield from real_claim(ctx, *given))

    patch(lease, "claim", claim)


LANDING_FAULTS = {
    finish_reviewed_work_without_landing: Check.LANDED,
    land_what_was_taken_back: Check.LANDS_ONCE,
    take_back_what_is_being_merged: Check.LANDS_ONCE,
    queue_another_commit: Check.PINNED,
    free_paths_before_landing: Check.PATHS_KEPT,
    heed_a_lander_that_lost_its_lease: Check.FENCE,
    start_dependents_of_queued_work: Check.PREREQUISITES,
}
FAULTS = {
    **LANDING_FAULTS,
    vote_on_the_latest_version: Check.UNREAD,
    review_the_latest_work: Check.UNREAD,
    cite_the_latest_version: Check.UNREAD,
    steer_a_task_that_has_changed: Check.CONDITION,
    skip_the_fence_check: Check.FENCE,
    skip_a_projection_update: Check.REPLAY,
    leak_a_bcc: Check.GRANT,
    show_events_of_other_topics: Check.GRANT,
    name_a_hidden_task_beside_its_path: Check.GRANT,
    take_anothers_claim_for_ones_own: Check.ONE_HOLDER,
    overlook_a_claim_on_the_folder: Check.NO_OVERLAP,
    tell_case_apart: Check.NO_OVERLAP,
    pass_waiters_without_bound: Check.PASSING,
    ignore_prerequisites: Check.PREREQUISITES,
    finish_ahead_of_prerequisites: Check.PREREQUISITES,
    ignore_gates: Check.PREREQUISITES,
    add_a_task_at_every_turn: Check.TURNS,
    wake_no_waiting_call: Check.WAKE,
    wake_no_watcher: Check.WAKE,
    forget_keys: Check.RETRY,
    keep_erased_text: Check.ERASURE,
    hash_prose_with_its_event: Check.ERASURE,
    let_board_time_go_back: Check.TIME,
    never_expire: Check.TIME,
    count_a_source_twice: Check.BUDGET,
    count_a_stall_against_claims: Check.TIME,
    keep_no_claim_alive: Check.TIME,
    commit_what_has_failed: Check.RETRY,
    fail_to_name_a_deadline: Check.SILENCE,
    hand_out_the_newest_task_first: Check.REPLY,
}


async def caught(check, folder):
    """The first run that this check ends. Another may see the same fault sooner, as a wrong `status` does."""
    others = []
    for seed in range(1, 41):
        run = Run(seed, str(folder / f"board-{seed}"), timeout_s=2)
        try:
            await run.play(200)
        except Violation as violation:
            if violation.check is check:
                return run, violation
            others.append(violation)
    pytest.fail(f"{check} caught nothing. Other checks found: {others}")


def test_each_check_has_a_fault_to_catch():
    assert set(FAULTS.values()) == set(Check)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("plant", FAULTS, ids=lambda plant: plant.__name__)
async def test_a_planted_fault_is_caught_and_only_while_it_is_there(plant, tmp_path, monkeypatch):
    # The usual mix of steps finds these too, but takes several times as long.
    for kind in ("hand_in", "land") if plant in LANDING_FAULTS else ():
        monkeypatch.setitem(STEPS, kind, 40)
    with pytest.MonkeyPatch.context() as patches:
        plant(patches.setattr)
        run, _ = await caught(FAULTS[plant], tmp_path)
    await Run(run.seed, str(tmp_path / "sound")).play(run.step)


async def test_a_failure_says_how_to_run_it_again_and_then_fails_at_the_same_step(monkeypatch, tmp_path):
    overlook_a_claim_on_the_folder(monkeypatch.setattr)
    run, violation = await caught(Check.NO_OVERLAP, tmp_path)
    (note,) = violation.__notes__
    assert note.endswith(f"make soak ARGS='--seed {run.seed} --steps {run.step}'")
    with pytest.raises(Violation, match=Check.NO_OVERLAP) as again:
        await Run(run.seed, str(tmp_path / "again")).play(run.step)
    assert again.value.__notes__ == [note]
