"""The commands, variables and probes of deploy/, run as processes. Only addresses and folders are changed."""

import asyncio
import json
import os
import re
import shlex
import subprocess
import sys
import tomllib
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest
import yaml

from tallyboard.board import Board, Refusal
from tallyboard.fleet.admin.local_server import DEFAULT_PORT, VARIABLES
from tallyboard.transports.cli.serve import serve
from tallyboard.transports.http.bind import Binding
from tests.support import seaweed
from tests.support.certificates import Issuer
from tests.support.postgres import free_port
from tests.support.processes import ROOT, next_line
from tests.support.seaweed import bucket, s3_server  # noqa: F401

DEPLOY = Path(ROOT, "deploy")
IMAGE = dict(
    re.findall(r"^([A-Z]+) (.*)", (DEPLOY / "Dockerfile").read_text().replace("\\\n", ""), re.MULTILINE)
)
IMAGE_VARIABLES = dict(word.split("=", 1) for word in shlex.split(IMAGE["ENV"]))
SERVICES = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"]
SERVERS = yaml.safe_load((DEPLOY / "kubernetes/stateful-set.yaml").read_text())["spec"]
POD = SERVERS["template"]["spec"]
(CONTAINER,) = POD["containers"]
(CONFIG,) = yaml.safe_load((DEPLOY / "kubernetes/kustomization.yaml").read_text())["configMapGenerator"]
POD_VARIABLES = dict(one.split("=") for one in CONFIG["literals"]) | {
    one["name"]: one.get("value") for one in CONTAINER["env"]
}


def test_the_files_agree_with_the_product_and_each_other():
    project = tomllib.loads(Path(ROOT, "pyproject.toml").read_text())
    copied = re.findall(r"^!(.+)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    needed = (*project["tool"]["setuptools"]["package-dir"].values(), *project["project"]["license-files"])
    assert {*needed, project["project"]["readme"]} <= set(copied)
    named = {*IMAGE_VARIABLES, *POD_VARIABLES, *SERVICES["serve"]["environment"]}
    assert {name for name in named if name.startswith(VARIABLES)} <= {one.envvar for one in serve.params}
    assert json.loads(IMAGE["CMD"]) == CONTAINER["args"] == SERVICES["serve"]["command"]
    assert int(IMAGE["USER"]) == POD["securityContext"]["runAsUser"] != 0
    assert int(IMAGE["EXPOSE"]) == CONTAINER["ports"][0]["containerPort"] == DEFAULT_PORT


def test_the_saved_head_is_on_a_volume_that_outlasts_the_container():
    state = Path(IMAGE_VARIABLES["XDG_STATE_HOME"])
    (mount,) = (one for one in CONTAINER["volumeMounts"] if state.is_relative_to(one["mountPath"]))
    assert mount["name"] in [claim["metadata"]["name"] for claim in SERVERS["volumeClaimTemplates"]]
    for service in ("init", "serve"):
        mounts = [one.split(":") for one in SERVICES[service]["volumes"]]
        assert [name for name, path, *_ in mounts if state.is_relative_to(path)] == ["state"]


class Container:
    def __init__(self, folder):
        self.issuer, self.port = Issuer(folder / "tls"), free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self._own = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
        self._own |= IMAGE_VARIABLES | {"HOME": str(folder), "PATH": str(Path(sys.executable).parent)}
        self._own |= {f"{VARIABLES}HOST": "127.0.0.1", f"{VARIABLES}PORT": str(self.port)}
        self._own["XDG_STATE_HOME"] = f"{folder}{IMAGE_VARIABLES['XDG_STATE_HOME']}"
        self._folder = folder

    @asynccontextmanager
    async def running(self, arguments, variables):
        variables = {
            name: re.sub("^/tls/", f"{self._folder}/tls/", value) for name, value in variables.items()
        }
        pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
        line = [*json.loads(IMAGE["ENTRYPOINT"]), *arguments]
        process = await asyncio.create_subprocess_exec(*line, env=self._own | variables, **pipes)
        try:
            yield process
        finally:
            if process.returncode is None:
                process.kill()
            await process.communicate()

    async def run(self, arguments, variables):
        async with self.running(arguments, variables) as process:
            out, errors = await process.communicate()
        return process.returncode, (out + errors).decode().strip()


@pytest.fixture
def container(tmp_path, monkeypatch):
    container = Container(tmp_path)
    monkeypatch.setenv("TALLYBOARD_CA_FILE", container.issuer.file)
    return container


@pytest.fixture
def database(postgres_server):
    return {"TALLYBOARD_BOARD": f"{postgres_server.url}?board=b{uuid.uuid4().hex}"}


def test_the_image_serves_nobody_until_it_is_told_how_tokens_are_protected():
    with pytest.raises(Refusal, match="in the clear"):
        Binding.decide(IMAGE_VARIABLES[f"{VARIABLES}HOST"])


@pytest.mark.slow
async def test_compose_makes_a_board_with_a_bucket_and_serves_it(bucket, container, database):
    given = {"POSTGRES_PASSWORD": "dummy", "S3_SECRET": seaweed.SECRET, "BOARD_HOST": "board.example"}

    def filled(text):
        text = re.sub(r"\$\{(\w+):[-?](.*)\}", lambda found: given.get(found[1], found[2]), text)
        return bucket.url if text.startswith("s3://") else text

    def service(name):
        variables = {name: filled(value) for name, value in SERVICES[name]["environment"].items()}
        return [*map(filled, SERVICES[name]["command"])], variables | database | {
            "AWS_ACCESS_KEY_ID": seaweed.KEY
        }

    def is_healthy():
        check = [
            word.replace("7437", str(container.port)) for word in SERVICES["serve"]["healthcheck"]["test"]
        ]
        return subprocess.run([sys.executable, *check[2:]], capture_output=True).returncode == 0

    for said in ("Created the board team", "There is already a board team"):
        code, out = await container.run(*service("init"))
        assert (code, said in out) == (0, True), out
    assert not is_healthy()
    async with container.running(*service("serve")) as process:
        assert (
            await next_line(process) == f"Tallyboard is listening on https://board.example:{container.port}"
        )
        assert is_healthy()
        _, token = await container.run(["grant", "dana", "--role", "planner"], service("serve")[1])
        async with Board(container.url, token=token) as board:
            await board.update_state("a/note/n", digest="d", body="line\n" * 4000)
        assert len(bucket.keys()) == 1


@pytest.mark.slow
async def test_the_pod_passes_its_probes_and_stops_in_good_order(container, database):
    async with container.running(CONTAINER["args"], POD_VARIABLES | database) as process:
        await next_line(process)
        async with httpx2.AsyncClient(verify=False, trust_env=False, timeout=60) as kubelet:
            for probe in (
                CONTAINER[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")
            ):
                assert probe["port"] == CONTAINER["ports"][0]["name"]
                url = f"{probe['scheme'].lower()}://127.0.0.1:{container.port}{probe['path']}"
                assert (await kubelet.get(url, headers={"Host": "192.0.2.9:7437"})).is_success
        process.terminate()
        _, log = await process.communicate()
    assert process.returncode == 0
    assert [json.loads(line)["message"] for line in log.splitlines()] == ["started", "stopped"]
