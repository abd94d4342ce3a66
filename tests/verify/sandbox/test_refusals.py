"""A failure that the sandbox may have caused is not held against the change."""

import socket
import sys

import pytest

from tests.support.repos import CALC
from tests.verify.conftest import UNITTEST

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It needs namespaces.")


def connecting_to(port):
    call = f"__import__('socket').create_connection(('127.0.0.1', {port})) and a + b"
    return {"calc.py": CALC.replace("a + b", call)}


def test_code_that_starts_to_use_a_service_did_not_break_unless_the_machine_has_none_either(project):
    calc = project(UNITTEST)
    with socket.create_server(("127.0.0.1", 0)) as service:
        port = service.getsockname()[1]
        refused = calc.assess(connecting_to(port))
    assert (refused.verdict, refused.reason) == ("none", "environment")
    assert refused.detail.endswith(f'"{calc.root}": {{capture: {{sandbox: {{network: true}}}}}}')
    assert calc.verdict() == ("fail", "broke")


def test_a_folder_that_an_overlay_cannot_rename_is_no_break(project):
    calc = project(UNITTEST | {"data/x": ""})
    refused = calc.assess({"calc.py": CALC + "__import__('os').rename('data', 'moved')\n"})
    assert (refused.reason, refused.broke) == ("environment", ())
    assert "cannot move or remove" in refused.detail
