"""Requests to an S3 store, whose every failure is an `unavailable` refusal that shows no secret."""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tallyboard.kernel.artifacts.s3_url import S3Url
from tallyboard.kernel.refusal import Refusal, Remedy

_CONNECT_S = 5
_SILENCE_S = 15
_ATTEMPTS = 2
# After a timeout, so that a command with many artifacts does not wait once for each.
_REST_S = 5
_CONNECTIONS = 32

_CREDENTIALS = "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, for this process."
# By a pattern for the store's error code or the name of boto3's exception. The first that fits counts.
_CAUSES = (
    ("ModuleNotFound|ImportError", "boto3 is not installed", "Install Tallyboard with its `s3` extra."),
    ("NoCredentials|PartialCredentials", "there are no credentials", _CREDENTIALS),
    (
        "AccessKey|Signature|Token|Credential|Profile|SSO|ConfigParse",
        "the credentials are wrong or have expired",
        _CREDENTIALS,
    ),
    ("NoSuchBucket", "there is no such bucket", "Create it, or check its name."),
    (
        "AccessDenied|AllAccessDisabled|Forbidden|403",
        "access is denied",
        "Let these credentials put, get, list and delete objects there.",
    ),
    ("TimeTooSkewed", "this machine's clock is too far from the store's", "Set the clock."),
    ("Redirect|Region|AuthorizationHeader|301", "the region is wrong", "Check the bucket's region."),
    ("Quota|StorageFull|507", "the store is full", "Free some space there, then try again."),
    ("SSL", "TLS failed", "Check the endpoint, or name its certificate authority in AWS_CA_BUNDLE."),
    (
        "Connect|Timeout|Streaming|IncompleteRead",
        "the store does not answer",
        "Check the endpoint and the network, then try again.",
    ),
    ("", "the store failed", "Check the endpoint and the store's log, then try again."),
)


class Fault(Refusal):
    """`reason` is the store's error code, or the name of boto3's exception."""

    reason = ""


class S3Client:
    def __init__(self, url: S3Url) -> None:
        self._url = url
        self._making = threading.Lock()
        self._client: Any = None
        self._resting: tuple[float, str] = (0, "")

    def __call__(self, operation: str, **arguments: Any) -> Any:
        until, reason = self._resting
        if time.monotonic() < until:
            raise self._fault(reason)
        with self.explained():
            return getattr(self._boto(), operation)(Bucket=self._url.bucket, **arguments)

    def pages(self, operation: str, field: str, **arguments: Any) -> Iterator[dict[str, Any]]:
        with self.explained():
            for page in self._boto().get_paginator(operation).paginate(Bucket=self._url.bucket, **arguments):
                yield from page.get(field, ())

    def pinned(self) -> S3Url:
        """With the endpoint and region that this environment supplies, which others may lack."""
        with self.explained():
            import boto3

            session = boto3.Session()
            endpoint = self._url.endpoint or session.client("s3").meta.endpoint_url
        # For its own endpoints, boto3 knows better which one serves a bucket.
        if not self._url.endpoint and re.search(r"\.amazonaws\.com(\.cn)?$", endpoint):
            endpoint = None
        region = self._url.region or session.region_name
        return S3Url.parse(str(self._url._replace(endpoint=endpoint, region=region)))

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Only a code is repeated: a store's own message may hold a key, a helper's may hold anything."""
        try:
            yield
        except Exception as error:
            response = getattr(error, "response", None)
            code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
            reason = code if re.fullmatch(r"[A-Za-z]{1,48}|[0-9]{3}", code or "") else type(error).__name__
            if "Timeout" in str(reason):
                self._resting = (time.monotonic() + _REST_S, str(reason))
            fault = self._fault(str(reason))
            if fault.remedy == Remedy(_CREDENTIALS):
                # A client looks for credentials only once.
                self._client = None
            raise fault from None

    def _fault(self, reason: str) -> Fault:
        cause, remedy = next(told for pattern, *told in _CAUSES if re.search(pattern, reason))
        fault = Fault(
            "unavailable", f"Cannot use the artifacts at {self._url}: {cause} ({reason}).", remedy=remedy
        )
        fault.reason = reason
        return fault

    def _boto(self) -> Any:
        with self._making:
            if (client := self._client) is None:
                # Slow to import, and most processes never touch an artifact.
                import boto3
                from botocore.config import Config

                url = self._url
                config = Config(
                    connect_timeout=_CONNECT_S,
                    read_timeout=_SILENCE_S,
                    retries={"mode": "standard", "total_max_attempts": _ATTEMPTS},
                    max_pool_connections=_CONNECTIONS,
                    tcp_keepalive=True,
                    s3={"addressing_style": url.addressing or ("path" if url.endpoint else "auto")},
                    # Only the board says where its artifacts are.
                    ignore_configured_endpoint_urls=True,
                    # Many compatible stores know no checksum but Content-MD5.
                    request_checksum_calculation="when_required",
                    response_checksum_validation="when_required",
                )
                client = self._client = boto3.Session().client(
                    "s3", endpoint_url=url.endpoint, region_name=url.region, config=config
                )
            return client
