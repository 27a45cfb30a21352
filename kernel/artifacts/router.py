"""Where a board keeps its artifacts: beside its journal, unless a note in `meta` names a bucket.

That is not history, so it is no event, and no export or backup carries it.
"""

import hashlib
import secrets
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tallyboard.kernel import journal, limits
from tallyboard.kernel.artifacts.excerpts import Excerpts
from tallyboard.kernel.artifacts.s3 import S3Artifacts
from tallyboard.kernel.artifacts.s3_client import S3Client
from tallyboard.kernel.artifacts.s3_url import S3Url
from tallyboard.kernel.refusal import Refusal
from tallyboard.kernel.storage import Artifacts, Db, Store, View, read_range

_BUCKET_KEY = "artifacts"


class Placement:
    """A store's artifacts, wherever they are.

    It looks beside the journal even when there is a bucket: a command that was under way
    when the bucket was named has put its artifact there.
    """

    def __init__(self, store: Store, beside: Artifacts) -> None:
        self._store = store
        self._beside = beside
        self._bucket: S3Artifacts | None = None
        self._excerpts = Excerpts()

    def put(self, artifact: str, chunks: Iterable[bytes]) -> None:
        if bucket := self.bucket():
            bucket.put(artifact, self._excerpts.keeping(artifact, chunks))
        else:
            self._beside.put(artifact, chunks)

    def get(self, artifact: str, start: int = 0) -> Iterator[bytes]:
        try:
            yield from self._beside.get(artifact, start)
        except FileNotFoundError:
            if (bucket := self.bucket()) is None:
                raise
            yield from bucket.get(artifact, start)

    def excerpt(self, view: View, artifact: str, start: int, size: int) -> bytes:
        kept = self._excerpts.find(artifact, start, size)
        if kept is not None:
            return kept
        found = read_range(self._beside, artifact, start, size)
        if not found and (bucket := self._saved_bucket(view)):
            with suppress(FileNotFoundError):
                return b"".join(bucket.get(artifact, start, size))
        return found

    def delete(self, artifact: str) -> None:
        self._excerpts.forget(artifact)
        self._beside.delete(artifact)
        if bucket := self.bucket():
            with suppress(FileNotFoundError):
                bucket.delete(artifact)

    def older_than(self, age_s: float) -> Iterator[str]:
        """For the sweep. Of a bucket it gives only this board's own orphans."""
        yield from self._beside.older_than(age_s)
        if bucket := self.bucket():
            # First, so that an upload which completes meanwhile is listed as an object.
            bucket.abort_uploads(age_s)
            old = list(bucket.older_than(age_s))
            with self._store.reading() as view:
                owned = {artifact for (artifact,) in view.stream("SELECT id FROM artifacts")}
            # A copy of the board's files or tables has the same prefix, and owns other objects in it.
            yield from (name for name in old if name not in owned and bucket.is_own(name))

    def bucket(self) -> S3Artifacts | None:
        if self._bucket is not None:
            return self._bucket
        with self._store.reading() as view:
            return self._saved_bucket(view) if journal.exists(view) else None

    def save_bucket(self, db: Db, url: S3Url) -> None:
        journal.set_meta(db, _BUCKET_KEY, str(url))
        self._saved_bucket(db)

    def _saved_bucket(self, view: View) -> S3Artifacts | None:
        if self._bucket is None and (url := journal.meta(view, _BUCKET_KEY)):
            writer = hashlib.sha256(self._store.location.encode(errors="replace")).hexdigest()[:16]
            self._bucket = S3Artifacts(S3Url.parse(url), writer)
        return self._bucket


def of(store: Store) -> Placement:
    assert isinstance(store.artifacts, Placement)
    return store.artifacts


def reserve(given: str) -> S3Url:
    """A new prefix under the URL, shown to work. No two boards share one, even with the same journal."""
    url = S3Client(S3Url.parse(given)).pinned()
    url = url._replace(prefix=f"{url.prefix}{secrets.token_hex(8)}/")
    S3Artifacts(url, "trial").try_out()
    return url


def place(store: Store, url: S3Url) -> None:
    """For a board that has no artifact yet. Naming the place that it already has changes nothing."""
    with store.writing(limits.LOCK_WAIT_S) as db:
        bucket = of(store)._saved_bucket(db)
        if bucket is None and not db.one("SELECT 1 FROM artifacts WHERE erased = 0 LIMIT 1"):
            of(store).save_bucket(db, url)
        elif bucket is None or _as_given(bucket.url) != _as_given(url):
            raise Refusal(
                "conflict",
                f"The board at {store.location} already keeps its artifacts "
                f"{f'at {bucket.url}' if bucket else 'beside its journal'}. To move them, make a new board: "
                "`tallyboard export | tallyboard replay - --into BOARD --artifacts URL`.",
            )


def _as_given(url: S3Url) -> tuple[str | None, str, list[str]]:
    return url.endpoint, url.bucket, url.prefix.split("/")[:-2]
