import gc
import os
import signal

import pytest

from shunt.agents import AGENTS
from tests.support.sandbox import NO_METADATA

_OF_A_CLOUD = ("AWS_", "AZURE_", "GOOGLE_", "GCLOUD_", "GCE_", "CLOUDSDK_", "IDENTITY_", "MSI_", "CLAUDE_CODE_USE_")
_OF_A_SERVICE = ("ANTHROPIC_", "OPENAI_", "SHUNT_LAUNCH", "PG")
_LOGIN_PLACES = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG", "AZURE_CONFIG_DIR")


def pytest_configure():
    # A background job starts with Ctrl-C ignored, and the commands under test would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What collection loads lives for good, and the garbage collector would spend seconds walking it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True, scope="session")
def _no_cloud_of_this_machine(tmp_path_factory):
    """For the whole session, so that it also holds for fixtures that outlive a test."""
    nowhere = tmp_path_factory.getbasetemp() / "no-login"
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(_OF_A_CLOUD)]:
            patch.delenv(name)
        for name, value in (NO_METADATA | dict.fromkeys(_LOGIN_PLACES, str(nowhere))).items():
            patch.setenv(name, value)
        yield


@pytest.fixture(autouse=True)
def _nothing_of_this_machine(monkeypatch, tmp_path_factory):
    """No test sees the developer's keys, config or ledger, nor takes itself for an agent's tool call."""
    marks = {name for agent in AGENTS.values() for name in agent.tool_variables}
    for name in list(os.environ):
        if name in marks or name.endswith("_API_KEY") or name.startswith(_OF_A_SERVICE):
            monkeypatch.delenv(name)
    for name in (
        "SHUNT_TOKEN",
        "SHUNT_TEAM_URL",
        "SHUNT_ENV_FILE",
        "SHUNT_WORK_DIR",
        "SHUNT_ROUTER_STRATEGY",
        "SHUNT_PORT",
        "SHUNT_HOST",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    home = tmp_path_factory.getbasetemp() / f"shunt-{os.urandom(4).hex()}"
    monkeypatch.setenv("SHUNT_CONFIG_DIR", str(home / "config"))
    monkeypatch.setenv("SHUNT_DATA_DIR", str(home / "data"))


@pytest.fixture
def provider():
    from tests.support.provider import ScriptedProvider

    with ScriptedProvider() as scripted:
        yield scripted


@pytest.fixture
def shunt(tmp_path, provider):
    from tests.support.shunt import Shunt

    with Shunt(tmp_path, provider) as installed:
        yield installed
