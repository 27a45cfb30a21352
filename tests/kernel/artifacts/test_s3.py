import hashlib
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest

from tallyboard.board.workspace.sources import Source
from tallyboard.kernel import Refusal, erasure, limits
from tallyboard.kernel.artifacts import router, s3_client
from tallyboard.kernel.artifacts.s3 import S3Artifacts
from tallyboard.kernel.artifacts.s3_url import S3Url
from tests.support import seaweed
from tests.support.cli import bare_cli, cli, clock, present, url, world  # noqa: F401
from tests.support.relay import Relay
from tests.support.world import World

pytestmark = pytest.mark.slow
s3_server, bucket = seaweed.s3_server, seaweed.bucket

LARGE = "aardvark " + "filler words here\n" * 15_000 + "zucchini"
ID = "0" * 32


@pytest.fixture
def relay(s3_server):
    with Relay(s3_server.port) as relay:
        yield relay


@pytest.fixture
def relayed(bucket, relay):
    return f"s3://{bucket.name}/boards?endpoint=http://127.0.0.1:{relay.port}"


@pytest.fixture
def objects(relayed):
    return S3Artifacts(S3Url.parse(relayed), "test")


@pytest.fixture
def placed(bare_cli, bucket):
    bare_cli("init", "--artifacts", bucket.url)
    return bare_cli


def write(cli, uri="api/note/big", body=LARGE):
    return cli.call("update_state", uri=uri, digest="big", body=body)


def refusal(cli, *arguments):
    result = cli.run(*arguments, "--json")
    assert result.exit_code == 1, result.output
    assert seaweed.SECRET not in result.output
    assert seaweed.KEY not in result.output
    reply = json.loads(result.stdout)
    return f"{reply['error']}: {reply['message']}"


def megabytes(count):
    return (random.Random(number).randbytes(limits.MIB) for number in range(count))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_server_of_these_tests_uses_only_loopback(s3_server):
    own = {os.readlink(fd) for fd in Path(f"/proc/{s3_server.process.pid}/fd").iterdir() if fd.exists()}
    tables = [path for name in ("tcp", "tcp6", "udp", "udp6") if (path := Path("/proc/net", name)).exists()]
    rows = [line.split() for path in tables for line in path.read_text().splitlines()[1:]]
    assert {row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in own} == {"0100007F"}


def test_every_process_follows_the_board_to_its_bucket(bare_cli, bucket, new_location, monkeypatch):
    monkeypatch.setenv("TALLYBOARD_BOARD", location := new_location())
    made = bare_cli.json("init", "--artifacts", bucket.url)
    Path("big.txt").write_text(LARGE)
    bare_cli.call("update_state", uri="api/note/big", source_path="big.txt")
    (key,) = bucket.keys()
    assert made["artifacts"].startswith(f"s3://{bucket.name}/{key.rpartition('/')[0]}?")
    assert bucket("get_object", Key=key)["Body"].read() == LARGE.encode()
    assert not Path(location, "artifacts").exists()
    assert "aardvark" in bare_cli("note", "get", "api/note/big")
    for _ in range(2):
        for word in ("aardvark", "zucchini"):
            assert "api/note/big" in bare_cli("note", "search", word)
        bare_cli("rebuild")
    bare_cli("verify", "--deep")
    assert bare_cli.json("init")["artifacts"] == made["artifacts"]
    assert bare_cli.json("init", "--artifacts", bucket.url)["artifacts"] == made["artifacts"]
    bare_cli("erase", "api/note/big", "--reason", "test")
    assert bucket.keys() == []
    bare_cli("verify", "--deep")


def test_an_endpoint_from_the_environment_is_kept_and_credentials_are_not(bare_cli, bucket, monkeypatch):
    bare_cli("init", "--artifacts", f"s3://{bucket.name}")
    with socket.create_server(("127.0.0.1", 0)) as elsewhere:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{elsewhere.getsockname()[1]}")
        write(bare_cli)
    assert len(bucket.keys()) == 1
    stored = b"".join(path.read_bytes() for path in Path(".tallyboard").iterdir())
    assert bucket.name.encode() in stored
    assert b"dummy" not in stored


@pytest.mark.parametrize(
    ("environment", "told"),
    [
        ({"AWS_SECRET_ACCESS_KEY": "wrong"}, "credentials are wrong"),
        ({"AWS_ACCESS_KEY_ID": "wrong"}, "credentials are wrong"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no credentials"),
        ({"AWS_PROFILE": "nobody"}, "ProfileNotFound"),
        ({"AWS_ACCESS_KEY_ID": seaweed.READER_KEY}, "access is denied"),
    ],
)
def test_a_failed_trial_makes_no_board(bare_cli, bucket, monkeypatch, environment, told):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert told in refusal(bare_cli, "init", "--artifacts", bucket.url)
    assert not Path(".tallyboard").exists()


def test_init_moves_no_artifacts(cli, bucket):
    write(cli)
    assert "beside its journal. To move them" in refusal(cli, "init", "--artifacts", bucket.url)
    cli("init", "--board", "other", "--artifacts", bucket.url)
    elsewhere = bucket.url.replace("boards", "elsewhere")
    assert refusal(cli, "init", "--board", "other", "--artifacts", elsewhere).startswith("conflict")


def test_only_the_operator_names_a_bucket(cli, bucket, monkeypatch):
    monkeypatch.setenv("TALLYBOARD_TOKEN", cli.json("grant", "ann", "--role", "worker")["token"])
    assert refusal(cli, "init", "--artifacts", bucket.url).startswith("forbidden")
    assert "artifacts" not in cli.json("init")


def test_a_replayed_board_has_objects_of_its_own(placed, bucket, new_location):
    write(placed)
    original, copy = bucket.keys(), new_location()
    placed("export", "--out", "all.jsonl")
    placed("replay", "all.jsonl", "--into", copy, "--artifacts", bucket.url)
    assert placed("state", "--board", copy) == placed("state")
    assert "api/note/big" in placed("note", "search", "zucchini", "--board", copy)
    assert len(bucket.keys()) == 2
    placed("erase", "api/note/big", "--reason", "test", "--board", copy)
    assert bucket.keys() == original


def test_a_failed_replay_leaves_no_object(placed, bucket):
    write(placed)
    before = bucket.keys()
    Path("bad.jsonl").write_text(placed("export") + "\n{}\n")
    assert "damaged" in refusal(placed, "replay", "bad.jsonl", "--into", "copy", "--artifacts", bucket.url)
    assert (bucket.keys(), Path("copy").exists()) == (before, False)


def test_a_backup_needs_no_bucket(placed, bucket):
    write(placed)
    placed("backup", "saved")
    bucket("delete_object", Key=bucket.keys()[0])
    placed("verify", "--deep", "--board", "saved")
    assert "artifacts" not in placed.json("init", "--board", "saved")
    assert refusal(placed, "verify").startswith("damaged")


def test_a_changed_object_is_damage(placed, bucket):
    write(placed)
    bucket("put_object", Key=bucket.keys()[0], Body=LARGE.upper().encode())
    assert refusal(placed, "verify").startswith("damaged")
    assert refusal(placed, "note", "get", "api/note/big").startswith("damaged")


def test_the_sweep_takes_only_this_boards_old_orphans(placed, bucket, monkeypatch):
    shutil.copytree(".tallyboard", "copied")
    write(placed)
    owned = bucket.keys()
    url = S3Url.parse(placed.json("init")["artifacts"])
    marks = bucket("head_object", Key=owned[0])["Metadata"]
    bucket("put_object", Key=url.prefix + ID, Body=b"its command crashed", Metadata=marks)
    upload = bucket("create_multipart_upload", Key=url.prefix + "1" * 32)
    bucket("upload_part", Key=upload["Key"], UploadId=upload["UploadId"], PartNumber=1, Body=b"half")
    placed("rebuild")
    assert (len(bucket.keys()), len(bucket.uploads())) == (2, 1)
    monkeypatch.setattr(erasure, "_ORPHAN_AGE_S", -60)
    placed("rebuild", "--board", "copied")
    assert len(bucket.keys()) == 2
    placed("rebuild")
    assert (bucket.keys(), bucket.uploads()) == (owned, [])


@pytest.mark.parametrize("trouble", ["an outage", "a listed object goes"])
async def test_erasing_never_succeeds_while_a_crashed_trys_copy_stays(
    local_world, bucket, monkeypatch, trouble
):
    store, listing = local_world.kernel.store, S3Artifacts.older_than
    router.place(store, router.reserve(bucket.url))
    for name in (ID, "f" * 32):
        store.artifacts.put(name, [LARGE.encode()])
    await local_world.lead.update_state(uri="api/note/big", digest="big", body=LARGE)

    def troubled(self, age_s):
        if trouble == "an outage":
            raise self._s3._fault("SlowDown")
        found = list(listing(self, age_s))
        self.delete(ID)
        return found

    with monkeypatch.context() as patch:
        patch.setattr(S3Artifacts, "older_than", troubled)
        reply = await local_world.operator.erase(uris=["api/note/big"], reason="r")
    assert reply["ok"] == (bucket.keys() == []) == (trouble != "an outage")
    await local_world.restart()
    assert bucket.keys() == []


async def test_an_upload_that_an_erasure_aborts_is_made_again(local_world, bucket, monkeypatch):
    store, real, erasures = local_world.kernel.store, Source.chunks, [None]
    router.place(store, router.reserve(bucket.url))
    Path("big.txt").write_text("some words here\n" * 10 * 65536)

    def chunks(self):
        for number, chunk in enumerate(real(self)):
            if number == 9 and erasures:
                assert len(bucket.uploads()) == len(erasures)
                erasure._sweep(store, -3600, must=True)
                erasures.pop()
            yield chunk

    monkeypatch.setattr(Source, "chunks", chunks)
    assert (await local_world.lead.update_state(uri="a/note/b", source_path="big.txt"))["version"] == 1
    assert (erasures, len(bucket.keys()), bucket.uploads()) == ([], 1, [])


def test_erasing_reaches_every_version(placed, bucket):
    bucket("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"})
    write(placed)
    bucket("put_object", Key=bucket.keys()[0], Body=LARGE.encode())
    assert len(bucket.versions()) == 2
    placed("erase", "api/note/big", "--reason", "test")
    assert bucket.versions() == []


def test_erasing_says_so_when_a_version_is_locked_and_is_finished_later(bare_cli, bucket):
    bucket("delete_bucket")
    bucket("create_bucket", ObjectLockEnabledForBucket=True)
    bare_cli("init", "--artifacts", bucket.url)
    write(bare_cli)
    (version,) = ({name: found[name] for name in ("Key", "VersionId")} for found in bucket.versions())
    bucket("put_object_legal_hold", LegalHold={"Status": "ON"}, **version)
    assert "keeps old versions" in refusal(bare_cli, "erase", "api/note/big", "--reason", "test")
    bucket("put_object_legal_hold", LegalHold={"Status": "OFF"}, **version)
    bare_cli("status")
    assert bucket.versions() == []


def test_an_outage_is_unavailable_and_stops_only_what_needs_an_artifact(bare_cli, relay, relayed):
    bare_cli("init", "--artifacts", relayed)
    write(bare_cli)
    relay.refuse()
    for command in (["verify"], ["export", "--out", "x"], ["backup", "y"], ["note", "get", "api/note/big"]):
        assert refusal(bare_cli, *command).startswith("unavailable: Cannot use the artifacts")
    write(bare_cli, "api/note/small", "short")
    bare_cli("erase", "api/note/small", "--reason", "test")
    assert "api/note/big" in bare_cli("note", "search", "zucchini")
    relay.heal()
    bare_cli("verify", "--deep")


def test_a_lost_bucket_is_not_damage(placed, bucket):
    write(placed)
    bucket("delete_object", Key=bucket.keys()[0])
    bucket("delete_bucket")
    assert "no such bucket" in refusal(placed, "verify")


def test_a_process_without_boto3_does_all_that_needs_no_artifact(placed):
    write(placed)

    def run(*arguments):
        code = "import sys; sys.modules['boto3'] = None; from tallyboard.transports.cli import main; main()"
        return subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)

    assert run("call", "add_tasks", '{"tasks": [{"title": "x"}]}').returncode == 0
    assert "`s3` extra" in run("note", "get", "api/note/big").stderr


@pytest.mark.parametrize("body", [LARGE[:20_000], LARGE], ids=["one part", "several"])
async def test_nothing_is_downloaded_while_a_write_holds_the_lock(new_location, clock, relay, relayed, body):
    async with World(new_location(), clock) as world:
        router.place(world.kernel.store, router.reserve(relayed))
        sent = []
        relay.up = lambda data: sent.append(data[:4]) or data
        world.kernel.lock.observers.append(lambda head, seconds: sent.append(b"done"))
        assert (await world.lead.update_state(uri="api/note/big", digest="big", body=body))["ok"]
        before = sent[: sent.index(b"done")]
        assert (b"PUT " in before, b"GET " in before) == (True, False)
        assert "api/note/big" in await world.lead.text("search_keys", q="aardvark")


@pytest.mark.parametrize("size", [0, 1, 8 * limits.MIB, 8 * limits.MIB + 1])
def test_what_is_put_comes_back_from_any_offset(objects, size):
    content = random.Random(size).randbytes(size)
    objects.put(ID, [content[:5], b"", content[5:]])
    for start in (0, size // 2, size):
        assert b"".join(objects.get(ID, start)) == content[start:]


def test_a_large_artifact_is_never_whole_in_memory(objects):
    objects.put(ID, [b"so that boto3 is loaded"])
    sent, received = hashlib.sha256(), hashlib.sha256()
    tracemalloc.start()
    try:
        objects.put(ID, (sent.update(chunk) or chunk for chunk in megabytes(96)))
        for chunk in objects.get(ID):
            received.update(chunk)
        assert tracemalloc.get_traced_memory()[1] < 48 * limits.MIB
    finally:
        tracemalloc.stop()
    assert sent.digest() == received.digest()


def test_an_upload_whose_source_fails_leaves_nothing(objects, bucket):
    def failing():
        yield from megabytes(9)
        assert len(bucket.uploads()) == 1
        raise Refusal("too_large", "The file grew.")

    with pytest.raises(Refusal, match="The file grew"):
        objects.put(ID, failing())
    assert (bucket.keys(), bucket.uploads()) == ([], [])


def test_an_upload_that_is_changed_on_the_way_is_refused(objects, bucket, relay):
    relay.up = lambda data: data.replace(b"aardvark", b"anteater")
    with pytest.raises(Refusal, match="unavailable"):
        objects.put(ID, [LARGE.encode()])
    assert bucket.keys() == []


def test_a_download_that_breaks_off_is_resumed(objects, relay):
    objects.put(ID, megabytes(3))
    seen = []

    def break_once(data):
        seen.append(len(data))
        if sum(seen) < 1.5 * limits.MIB:
            return data
        relay.heal()
        return None

    relay.down = break_once
    assert b"".join(objects.get(ID)) == b"".join(megabytes(3))
    assert sum(seen) >= 1.5 * limits.MIB


def test_a_store_that_hangs_is_refused_and_then_left_alone_for_a_while(objects, relay, monkeypatch):
    monkeypatch.setattr(s3_client, "_SILENCE_S", 0.2)
    monkeypatch.setattr(s3_client, "_REST_S", 600)
    relay.swallow()
    for _ in range(2):
        with pytest.raises(Refusal, match=r"unavailable.*does not answer"):
            objects.put(ID, [b"x"])
        relay.heal()
