"""Artifacts as objects in a bucket of any store that speaks S3."""

import base64
import hashlib
import itertools
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from tallyboard.kernel import limits
from tallyboard.kernel.artifacts import ID, Swept
from tallyboard.kernel.artifacts.s3_client import Fault, S3Client
from tallyboard.kernel.artifacts.s3_url import S3Url
from tallyboard.kernel.refusal import Refusal

# S3 wants at least 5 MiB in every part but the last, and some stores want them all of one size.
_PART_BYTES = 8 * limits.MIB
_RESUMES = 3
_CANNOT = ("AccessDenied", "NotImplemented", "MethodNotAllowed", "InvalidRequest", "403", "405", "501")
_GONE = ("NoSuchKey", "NoSuchUpload", "404")


class S3Artifacts:
    """Each object is marked with `writer`, by which a board tells its own from those of a copy of it."""

    def __init__(self, url: S3Url, writer: str) -> None:
        self.url = url
        self._s3 = S3Client(url)
        self._marks = {"writer": writer}

    def put(self, artifact: str, chunks: Iterable[bytes]) -> None:
        key, parts = self._key(artifact), _parts(chunks)
        part = next(parts, b"")
        if len(part) < _PART_BYTES:
            self._s3("put_object", Key=key, Metadata=self._marks, **_checked(part))
            return
        begun = self._s3("create_multipart_upload", Key=key, Metadata=self._marks)
        upload = {"Key": key, "UploadId": begun["UploadId"]}
        try:
            sent: list[dict[str, Any]] = []
            while part:
                number = len(sent) + 1
                tag = self._s3("upload_part", PartNumber=number, **upload, **_checked(part))["ETag"]
                sent.append({"PartNumber": number, "ETag": tag})
                part = next(parts, b"")
            self._s3("complete_multipart_upload", MultipartUpload={"Parts": sent}, **upload)
        except BaseException as error:
            if isinstance(error, Fault) and error.reason == "NoSuchUpload":
                raise Swept from None
            # If this fails too, a sweep does it.
            with suppress(Refusal):
                self._s3("abort_multipart_upload", **upload)
            raise

    def get(self, artifact: str, start: int = 0, size: int | None = None) -> Iterator[bytes]:
        """A download that breaks off goes on from where it was."""
        key, last = self._key(artifact), "" if size is None else start + size - 1
        for resumes in itertools.count():
            span = {"Range": f"bytes={start}-{last}"} if start or size else {}
            try:
                body = self._s3("get_object", Key=key, **span)["Body"]
            except Fault as fault:
                if fault.reason == "InvalidRange":
                    return
                # A bare 404 may come from a proxy, and says nothing of the object.
                if fault.reason == "NoSuchKey":
                    raise FileNotFoundError(artifact) from None
                raise
            try:
                with self._s3.explained(), closing(body):
                    while chunk := body.read(limits.MIB):
                        start += len(chunk)
                        yield chunk
                return
            except Fault:
                if resumes == _RESUMES:
                    raise

    def delete(self, artifact: str) -> None:
        """Every version of it, or else it refuses."""
        key = self._key(artifact)
        only_hidden = self._s3("delete_object", Key=key).get("DeleteMarker", False)
        with _unless(_CANNOT):
            if versions := self._versions(key):
                only_hidden = True
                for version in versions:
                    self._s3("delete_object", Key=key, VersionId=version)
                only_hidden = bool(self._versions(key))
            else:
                only_hidden = False
        if only_hidden:
            raise Refusal(
                "unavailable",
                f"The bucket {self.url.bucket} keeps old versions of {key}, and they could not be deleted. "
                "Allow s3:ListBucketVersions and s3:DeleteObjectVersion, lift any object lock, then repeat.",
            )

    def older_than(self, age_s: float) -> Iterator[str]:
        cutoff = time.time() - age_s
        for found in self._s3.pages("list_objects_v2", "Contents", Prefix=self.url.prefix):
            name = found["Key"].removeprefix(self.url.prefix)
            if ID.fullmatch(name) and found["LastModified"].timestamp() < cutoff:
                yield name

    def is_own(self, artifact: str) -> bool:
        marks = {}
        with _unless(_GONE):
            marks = self._s3("head_object", Key=self._key(artifact)).get("Metadata", {})
        return self._marks.items() <= {name.lower(): value for name, value in marks.items()}.items()

    def abort_uploads(self, age_s: float) -> None:
        """Those of crashed processes. Their parts are stored, and paid for, but are not objects."""
        cutoff = time.time() - age_s
        with _unless(_CANNOT):
            for found in list(self._s3.pages("list_multipart_uploads", "Uploads", Prefix=self.url.prefix)):
                upload = {"Key": found["Key"], "UploadId": found["UploadId"]}
                with _unless(_GONE):
                    # Not every store says when an upload began.
                    times = [part["LastModified"] for part in self._s3.pages("list_parts", "Parts", **upload)]
                    times += filter(None, [found.get("Initiated")])
                    if times and max(times).timestamp() < cutoff:
                        self._s3("abort_multipart_upload", **upload)

    def try_out(self) -> None:
        """Refuse unless an object can be written, read, listed and erased."""
        artifact, content = secrets.token_hex(16), secrets.token_bytes(64)
        self.put(artifact, [content])
        try:
            kept = b"".join(self.get(artifact)) == content and artifact in self.older_than(-3600)
        except FileNotFoundError:
            kept = False
        finally:
            self.delete(artifact)
        if not kept:
            raise Refusal(
                "unavailable",
                f"The store at {self.url} did not give back what was just written. Check the endpoint.",
            )

    def _versions(self, key: str) -> list[str]:
        # Markers last: without its marker, an old version would be the object again.
        listed = self._s3("list_object_versions", Prefix=key)
        found = (*listed.get("Versions", ()), *listed.get("DeleteMarkers", ()))
        return [version["VersionId"] for version in found if version["Key"] == key]

    def _key(self, artifact: str) -> str:
        # The id may come from an export that somebody else wrote.
        if not ID.fullmatch(artifact):
            raise FileNotFoundError(artifact)
        return self.url.prefix + artifact


@contextmanager
def _unless(reasons: tuple[str, ...]) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        if fault.reason not in reasons:
            raise


def _parts(chunks: Iterable[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for chunk in chunks:
        held += chunk
        while len(held) >= _PART_BYTES:
            yield bytes(memoryview(held)[:_PART_BYTES])
            del held[:_PART_BYTES]
    if held:
        yield bytes(held)


def _checked(body: bytes) -> dict[str, Any]:
    """So that the store refuses what was changed on the way."""
    digest = hashlib.md5(body, usedforsecurity=False).digest()
    return {"Body": body, "ContentMD5": base64.b64encode(digest).decode()}
