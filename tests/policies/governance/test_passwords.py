import os
from pathlib import Path

import pytest

from tallyboard.policies.governance import passwords
from tests.board.workspace.test_sources import git, read, refusal, write

GENERATED = "q7Vx" + "2mKp9Lr4"
SECRET = {
    "netrc": "machine api.acme.io login bob password hunter2\n",
    "netrc in lines": "# mine\nmachine api.acme.io\n  login bob\n  password hunter2\n",
    "pgpass": "db.acme.io:5432:app:bob:hunter2\r\n",
    "npmrc": "registry=https://npm.acme.io/\n//npm.acme.io/:_authToken=0a1b2c3d-aaaa\n",
    "env": "# Production\nDEBUG=false\nDB_PASSWORD=supersecret123\n",
    "env of words": "export API_TOKEN='correct horse battery'\n",
    "env commented": "A=1\n#DB_PASS=hunter2 # old\n",
    "env with a URL": "DATABASE_URL=postgres://app:hunter2@db/app\n",
    "env with a key": f"MAPS_KEY={GENERATED}\n",
    "fenced": "```yaml\npassword: hunter2\n```\n",
    "tfvars": 'region      = "eu-west-1"\ndb_password = "swordfish"\n',
    "ini": "[client]\nuser = bob\npassword = s3cr3t!\n",
    "yaml": "db:\n  user: bob\n  password: hunter2\n",
    "compose": "environment:\n  - MYSQL_PASSWORD=hunter2\n",
    "json": '{\n  "user": "bob",\n  "client_secret": "hunter2"\n}',
    "json in a line": '{"user":"bob","password":"hunter2"}',
    "log": f"starting up now\nreading the settings\nconnecting with password={GENERATED} to db\n",
    "code": f'import db\n\ndef connect():\n    return db.open(\n        api_key="{GENERATED}",\n    )\n',
}
PLAIN = {
    "log": "12:00:01 login failed: wrong password for bob\n12:00:02 password=******** token=expired\n",
    "json log": '{"msg":"synced","secret":"tls-5f6d7c8b9"}\n{"msg":"used","api_key":"ab12****"}\n',
    "local URL": "DATABASE_URL=postgres://postgres:postgres@db/app\nCACHE_KEY=v2\n",
    "test log": "PASS: test_login\ntests/test_password.py::test_secret PASSED\npassword: required\n",
    "example": "DB_PASSWORD=changeme\nAPI_KEY=<your key>\nSECRET=${SECRET}\nTOKEN=\n",
    "default": "POSTGRES_USER=postgres\nPOSTGRES_PASSWORD=postgres\n",
    "settings": 'SECRET_KEY = os.environ["SECRET_KEY"]\npassword = args.password\nMAX_TOKEN = 4096\n',
    "constants": 'ACCESS_TOKEN = "access_token"\nPRIVATE_KEY = "/etc/ssl/k.pem"\nPWD=/home/bob\n',
    "translation": '{\n "password": "Passwort",\n "new_password": "Mot de passe"\n}',
    "packages": '{\n "registry-auth-token": "^5.0.2",\n "next_token": "a8Fk29dLx"\n}',
    "workflow": "permissions:\n  id-token: write\nenv:\n  API_KEY: ${{ secrets.API_KEY }}\n",
    "grep": "a.py:1200:x:y:z\nsome other line\nand another\n",
    "prose": "Use the default password policy.\nThe machine needs a password to start.\n",
    "code": "def f(x):\n    secret = sha256Of2Parts\n    return g(password=b64decode(x))\n",
}


@pytest.mark.parametrize("kind", SECRET)
def test_a_password_is_found_by_what_stands_around_it(kind):
    lines = SECRET[kind].splitlines()
    assert all(passwords.find_in([end.join(lines) + end]) for end in ("\n", "\r\n", "\r", "  \n"))


@pytest.mark.parametrize("kind", PLAIN)
def test_an_ordinary_file_passes(kind):
    assert passwords.find_in([PLAIN[kind]]) is None


def test_the_line_is_right_wherever_the_chunks_end():
    text = "an ordinary line\n" * 20_000 + f"using password={GENERATED}\n"
    for end in range(len(text) - 30, len(text), 4):
        assert passwords.find_in([text[:300_000], text[300_000:end], text[end:]]) == 20_001


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_with_a_password_is_not_stored_under_any_name(local_world, encoding):
    Path("notes.txt").write_text(SECRET["env"], encoding=encoding)
    reply = await local_world.lead.update_state(uri="a/n/x", source_path="notes.txt")
    assert (reply["message"].startswith("Line 3 "), "supersecret" in str(reply)) == (True, False)
    assert list(local_world.kernel.store.artifacts.older_than(-5)) == []


def test_files_for_secrets_are_refused_by_name_and_an_ignored_log_is_not(tmp_path):
    git(tmp_path, "init")
    write(tmp_path / ".gitignore", b"*")
    names = ".netrc .pgpass .npmrc .env-prod .env~ .dev.vars terraform.tfvars #.env# .env.swp .netrc.bak"
    for name in (*names.split(), "terraform.tfstate.backup", ".aws/credentials", "id_rsa"):
        assert refusal(write(tmp_path / name), tmp_path).code == "forbidden", name
    for name in ("run.log", "env.py", ".environment.md", "id_rsa.pub", "main.tf", "netrc.py"):
        assert read(write(tmp_path / name), tmp_path)[0] == name


def test_a_hard_link_is_read_only_if_all_its_names_could_be(tmp_path):
    here = tmp_path / "here"
    for number, other in enumerate(("here/sub/.env", "here/.git/config", "here/board/db", "outside")):
        os.link(write(tmp_path / other), here / f"link{number}")
        assert refusal(f"link{number}", here, [], here / "board").code == "forbidden"
    os.link(write(here / "sub/a.log"), here / "b.log")
    assert read("b.log", here)[1] == b"hello"
