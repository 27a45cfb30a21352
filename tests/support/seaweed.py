"""A throwaway SeaweedFS, a real S3 server, on loopback. Import its fixtures where they are needed."""

import json
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, suppress

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.programs import require

KEY, SECRET = "dummy-key-id", "dummy-secret-value"
READER_KEY = "dummy-reader"
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
_START_S = 90


class Server:
    def __init__(self, folder):
        with ExitStack() as stack:
            held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in _PORTS]
            ports = {name: one.getsockname()[1] for name, one in zip(_PORTS, held, strict=True)}
        self.port = ports["s3.port"]
        self.endpoint = f"http://127.0.0.1:{self.port}"
        identities = [
            {"name": key, "credentials": [{"accessKey": key, "secretKey": SECRET}], "actions": actions}
            for key, actions in ((KEY, ["Admin"]), (READER_KEY, ["Read", "List"]))
        ]
        (folder / "s3.json").write_text(json.dumps({"identities": identities}))
        options = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": ".",
            "master.telemetry": "false",
            "master.telemetry.url": "",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 500,
            "volume.minFreeSpace": "1MiB",
            "filer.localSocket": "filer.sock",
            "s3": "true",
            "s3.config": "s3.json",
            "s3.localSocket": "s3.sock",
            "s3.port.iceberg": 0,
        }
        self._log = folder / "log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [shutil.which("weed"), "-logtostderr", "server", *(f"-{k}={v}" for k, v in options.items())],
                cwd=folder,
                env={"HOME": str(folder), "TMPDIR": str(folder)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait(self):
        config = Config(retries={"total_max_attempts": 1}, proxies={})
        self.client = boto3.Session(KEY, SECRET, region_name="us-east-1").client(
            "s3", endpoint_url=self.endpoint, config=config
        )
        give_up_at = time.monotonic() + _START_S
        while self.process.poll() is None and time.monotonic() < give_up_at:
            with suppress(BotoCoreError, ClientError):
                with suppress(self.client.exceptions.ClientError):
                    self.client.create_bucket(Bucket="ready")
                self.client.put_object(Bucket="ready", Key="ready", Body=b"x" * 4096)
                return
            time.sleep(0.1)
        pytest.fail(f"SeaweedFS did not start:\n{self._log.read_text()[-3000:]}")


class Bucket:
    def __init__(self, server):
        self.client, self.name = server.client, f"b{uuid.uuid4().hex}"
        self.client.create_bucket(Bucket=self.name)
        self.url = f"s3://{self.name}/boards?endpoint={server.endpoint}"

    def __call__(self, operation, **arguments):
        return getattr(self.client, operation)(Bucket=self.name, **arguments)

    def keys(self):
        return [found["Key"] for found in self("list_objects_v2").get("Contents", ())]

    def versions(self):
        listed = self("list_object_versions")
        return [*listed.get("Versions", ()), *listed.get("DeleteMarkers", ())]

    def uploads(self):
        return self("list_multipart_uploads").get("Uploads", [])


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    require(shutil.which("weed"), "SeaweedFS (weed) is not installed")
    with pytest.MonkeyPatch.context() as patch:
        # Nothing of this machine's own account, and no request that leaves loopback.
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "BOTO_CONFIG": os.devnull,
            "no_proxy": "127.0.0.1",
        }.items():
            patch.setenv(name, value)
        server = Server(tmp_path_factory.mktemp("seaweed"))
        patch.setenv("AWS_ENDPOINT_URL", server.endpoint)
        try:
            server.wait()
            yield server
        finally:
            server.process.kill()
            server.process.wait()


@pytest.fixture
def bucket(s3_server):
    return Bucket(s3_server)
