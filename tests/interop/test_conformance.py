import re

import pytest

pytestmark = pytest.mark.interop


@pytest.mark.parametrize(
    "scenario",
    [
        "server-initialize",
        "ping",
        "tools-list",
        "prompts-list",
        "dns-rebinding-protection",
        "http-header-validation",
    ],
)
def test_the_http_server_conforms(box, scenario):
    printed = box.scene("conformance", "--scenario", scenario)
    assert re.search(r"Passed: ([1-9]\d*)/\1, 0 failed", printed), printed
