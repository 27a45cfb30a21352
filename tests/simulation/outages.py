"""A store that fails just as a write commits, so that the caller cannot tell whether it did."""

from contextlib import contextmanager
from unittest import mock

from tallyboard.kernel import journal
from tallyboard.kernel.stores import errors


@contextmanager
def cut_off(store, commits):
    """Transactions that append an event end in `outcome_unknown`, just before their commit or just after."""
    real = store.writing

    @contextmanager
    def writing(*arguments, **options):
        with real(*arguments, **options) as db:
            before = journal.head(db).seq
            yield db
            has_appended = journal.head(db).seq > before
            if has_appended and not commits:
                raise errors.outcome_unknown("simulated")
        if has_appended:
            raise errors.outcome_unknown("simulated")

    with mock.patch.object(store, "writing", writing):
        yield
