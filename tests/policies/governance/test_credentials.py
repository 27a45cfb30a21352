"""Credentials are built at run time, so that no scanner finds one in the repository."""

import base64
import json
import random
import string
import tracemalloc
import uuid
from itertools import chain, repeat

import pytest

from tallyboard.policies.governance.credentials import find, find_in

RANDOM = random.Random(5)
BASE62 = string.ascii_letters + string.digits
BASE64 = BASE62 + "+/"
URL_SAFE = BASE62 + "-_"
HEX = "0123456789abcdef"


def draw(length, alphabet=BASE62):
    return "".join(RANDOM.choices(alphabet, k=length))


def armour(label, fields="", material=None):
    material = "\n".join(draw(64, BASE64) for _ in range(3)) if material is None else material
    return f"-----BEGIN {label}-----\n{fields}{material}\n-----END {label}-----\n"


def jwt(payload_chars):
    return f"eyJ{draw(33)}.eyJ{draw(payload_chars, URL_SAFE)}.{draw(43, URL_SAFE)}"


KEYS = [
    *(armour(f"{name}PRIVATE KEY") for name in ("", "RSA ", "EC ", "ENCRYPTED ", "OPENSSH ")),
    armour("RSA PRIVATE KEY", f"Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,{draw(32, HEX).upper()}\n\n"),
    armour("PGP PRIVATE KEY BLOCK", "Version: GnuPG v2\nComment: a-b\n\n"),
    f"Private-Lines: 1\r\n{draw(48, BASE64)}\r\n",
    "AGE-SECRET-KEY-1" + draw(58, "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L"),
]
TOKENS = [
    ("a Tallyboard token", "tbk_" + draw(48, HEX)),
    ("an AWS access key", "AKIA" + draw(16, string.ascii_uppercase + "234567")),
    ("an AWS secret key", "aws_secret_access_key = " + draw(40, BASE64)),
    ("an Azure storage key", f"AccountKey={draw(86, BASE64)}=="),
    ("a GitHub token", "ghp_" + draw(36)),
    ("a GitHub token", f"github_pat_{draw(22)}_{draw(59)}"),
    ("a GitLab token", "glpat-" + draw(20, URL_SAFE)),
    ("an Anthropic key", "sk-ant-api03-" + draw(95, URL_SAFE)),
    ("an OpenAI key", "sk-proj-" + draw(156, URL_SAFE)),
    ("an OpenAI key", "sk-" + draw(48)),
    ("an OpenRouter key", "sk-or-v1-" + draw(64, HEX)),
    ("a Groq key", "gsk_" + draw(52)),
    ("a Google API key", "AIza" + draw(35, URL_SAFE)),
    ("a Google OAuth secret", "GOCSPX-" + draw(28, URL_SAFE)),
    ("a Google OAuth token", "ya29." + draw(160, URL_SAFE)),
    ("a Slack token", f"xoxb-{draw(12, string.digits)}-{draw(13, string.digits)}-{draw(24)}"),
    ("a Slack token", f"xapp-1-A{draw(10).upper()}-{draw(13, string.digits)}-{draw(64, HEX)}"),
    ("a Slack webhook", f"https://hooks.slack.com/services/T{draw(8)}/B{draw(10)}/{draw(24)}"),
    ("a Stripe key", "sk_live_" + draw(99)),
    ("a webhook signing secret", "whsec_" + draw(32)),
    ("an npm token", "npm_" + draw(36)),
    ("a PyPI token", "pypi-AgE" + draw(150, URL_SAFE)),
    ("a Hugging Face token", "hf_" + draw(34, string.ascii_letters)),
    ("a SendGrid key", f"SG.{draw(22, URL_SAFE)}.{draw(43, URL_SAFE)}"),
    ("a DigitalOcean token", "dop_v1_" + draw(64, HEX)),
    ("a Shopify token", "shpat_" + draw(32, HEX)),
    ("a Docker token", "dckr_pat_" + draw(27, URL_SAFE)),
    ("a JSON Web Token", jwt(120)),
    ("a URL with a password", f"postgresql://app:{draw(20)}@db.internal/app"),
    ("a URL with a password", f"redis://:{draw(32, HEX)}@cache"),
]
ORDINARY = [
    "",
    "ghp_" + "x" * 36,
    "ghp_" + (string.ascii_letters + string.digits)[:36],
    "tbk_" + "0" * 48,
    "tbk_" + draw(47, HEX),
    "sk-ant-your-key-here",
    "sk-proj-" + "put-the-key-of-the-project-in-this-place-before-running-it",
    "AKIA" + "IOSFODNN7EXAMPLE",
    "task-" + draw(48),
    jwt(20),
    "hf_" + "loadModelConfigurationFromTheCache",
    "postgresql://user:password@host",
    "postgresql://user:${TOKEN}@host",
    "postgresql://user:$DB_1_KEY_2@host",
    "postgresql://postgres:postgres16@localhost:5432/app",
    "amqp://guest:MyP4ssw0rd@broker",
    "https://host:8080/a@b",
    armour("PRIVATE KEY", material="..."),
    armour("PRIVATE KEY", material="X" * 64),
    armour("PRIVATE KEY", material="") + armour("CERTIFICATE"),
    armour("PUBLIC KEY"),
    f'HEADER = "-----BEGIN PRIVATE KEY-----"\nDIGEST = "{draw(64, HEX)}"',
    f'"integrity": "sha512-{draw(86, BASE64)}=="',
    str(uuid.UUID(draw(32, HEX))),
    base64.encodebytes(RANDOM.randbytes(300_000)).decode(),
    base64.urlsafe_b64encode(RANDOM.randbytes(300_000)).decode(),
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
def test_a_private_key_is_found_however_it_is_quoted(key):
    for text in (key, json.dumps({"key": key}), json.dumps(json.dumps(key)), key.replace("\n", "\n    ")):
        assert find(text) == "a private key"


@pytest.mark.parametrize(("kind", "token"), TOKENS, ids=[kind for kind, _ in TOKENS])
def test_a_token_is_found_wherever_it_stands(kind, token):
    for around in ("{}", "KEY={}\n", '"a\\n{}"', "?key%3D{}&b", "\x1b[1m{}\x1b[0m", "密钥{}。"):
        assert find(around.format(token)) == kind


@pytest.mark.parametrize("text", ORDINARY, ids=range(len(ORDINARY)))
def test_ordinary_text_and_placeholders_pass(text):
    assert find(text) is None
    assert find_in([text]) is None


def test_the_first_credential_is_the_one_named():
    assert find(f"ghp_{'x' * 36} npm_{draw(36)} tbk_{draw(48, HEX)}") == "an npm token"


@pytest.mark.parametrize("secret", [KEYS[0], jwt(15_000), TOKENS[1][1]], ids=["key", "long", "short"])
def test_a_stream_gives_the_line_across_any_border(secret):
    # Around the end of a search, of the part of a chunk that is searched, and of the chunk.
    for border in (16_384, 30_000, 50_000):
        for lines in range(border - 24, border + 2):
            text = "\n" * lines + secret + "\n" * 40_000
            assert find_in([text[:50_000], "", text[50_000:]]) == (find(secret), lines + 1)


def test_a_border_does_not_make_a_token_of_part_of_a_word():
    for shift in range(29_990, 30_002):
        text = " " * shift + "task-" + draw(48) + " " * 60_000
        assert find_in([text[:50_000], text[50_000:]]) is None
    assert find_in(["npm_" + draw(36), "more"]) is None


def test_a_stream_is_not_kept_in_memory():
    chunks = chain(repeat("word\n" * 20_000, 60), [KEYS[0]])
    tracemalloc.start()
    try:
        assert find_in(chunks) == ("a private key", 1_200_001)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.timeout(10)
@pytest.mark.parametrize("unit", ["-", "-eyJ", "://a:", "glpat-", "-----BEGIN PRIVATE KEY-----"])
def test_repeated_prefixes_do_not_stall_the_search(unit):
    assert find(unit * (100_000 // len(unit))) is None
