"""Running real coding agents with nothing of this machine's: no variables, no home, no key.

Start pytest through `scripts/offline` to take the network away as well.
"""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import certifi

TOOLS = Path(__file__).parents[2] / ".tools"
PROGRAMS = {
    "claude": TOOLS / "agents/node_modules/.bin/claude",
    "codex": TOOLS / "agents/node_modules/.bin/codex",
    "opencode": TOOLS / "agents/node_modules/.bin/opencode",
    "aider": TOOLS / "aider/bin/aider",
    "copilot": TOOLS / "more-agents/node_modules/.bin/copilot",
}
ON_NEWER_NODE = {
    "qwen": TOOLS / "more-agents/node_modules/.bin/qwen",
    "claude-agent-acp": TOOLS / "adapters/node_modules/.bin/claude-agent-acp",
    "codex-acp": TOOLS / "adapters/node_modules/.bin/codex-acp",
}
KEY = "dummy"
QUIET_ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "COPILOT_OFFLINE": "true",
    "QWEN_USAGE_STATISTICS_ENABLED": "false",
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
NO_METADATA = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "METADATA_SERVER_DETECTION": "none",
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",
    # For a version that ignores those switches. Nothing can listen on port 0.
    **dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_IP"], "127.0.0.1:0"),
    **dict.fromkeys(["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AZURE_POD_IDENTITY_AUTHORITY_HOST"], "http://127.0.0.1:0"),
}
"""Each cloud's credential chain would end by asking the machine's metadata service."""
QUICK_START = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
"""Loading this environment's pytest plugins would double each small test run."""
ONE_AUTHORITY = "".join(certifi.contents().partition("-----END CERTIFICATE-----\n")[:2])
"""Loading all of them slows each start, and no test needs any. But Copilot and the SDKs refuse an empty file."""
HEADLESS_OPTIONS = {
    "claude": "--allowedTools Bash,Read,Edit,Write,Agent --output-format json -p",
    "codex": "exec -s workspace-write -c approval_policy=never -c check_for_update_on_startup=false "
    "-c analytics.enabled=false -c feedback.enabled=false",
    "copilot": "--allow-all-tools -p",
    "qwen": "--yolo -p",
    "opencode": "run",
    "aider": "--yes-always --no-check-update --no-analytics --no-show-release-notes --no-show-model-warnings "
    "--no-pretty --no-gitignore --no-auto-commits --message",
}
OPENCODE_PACKAGES = {
    "chat": "@ai-sdk/openai-compatible",
    "messages": "@ai-sdk/anthropic",
    "responses": "@ai-sdk/openai",
}


class Connection(NamedTuple):
    """What points an agent at a base URL."""

    options: list[str]
    environment: dict[str, str]


def is_installed(agent):
    return PROGRAMS[agent].exists()


def headless(agent, task):
    """The command line that does one task with no terminal. It names no model and no address."""
    return [agent, *HEADLESS_OPTIONS[agent].split(), task]


def connection(agent, url, model="auto", dialect="chat"):
    """`url` ends in /v1. Only opencode has a choice of dialect."""
    if agent == "claude":
        environment = {"ANTHROPIC_BASE_URL": url.removesuffix("/v1"), "ANTHROPIC_AUTH_TOKEN": KEY}
        return Connection(["--model", model], environment)
    if agent == "codex":
        provider = f'model_providers.test={{name="test",base_url="{url}",wire_api="responses",env_key="TEST_KEY"}}'
        return Connection(["-m", model, "-c", "model_provider=test", "-c", provider], {"TEST_KEY": KEY})
    if agent == "aider":
        return Connection(["--model", f"openai/{model}"], {"OPENAI_API_BASE": url, "OPENAI_API_KEY": KEY})
    provider = {
        "npm": OPENCODE_PACKAGES[dialect],
        "options": {"baseURL": url, "apiKey": KEY},
        "models": {model: {"limit": {"context": 200_000, "output": 32_000}}},
    }
    config = {"model": f"test/{model}", "enabled_providers": ["test"], "share": "disabled"}
    return Connection([], {"OPENCODE_CONFIG_CONTENT": json.dumps({**config, "provider": {"test": provider}})})


class Sandbox:
    """An environment built from nothing, with its home and temporary folders under `root`."""

    def __init__(self, root):
        self.home, scratch, links = root / "home", root / "tmp", root / "bin"
        for folder in (self.home, scratch, links):
            folder.mkdir(mode=0o700, parents=True)
        programs = {**PROGRAMS, "node": shutil.which("node"), "git": shutil.which("git")}
        for name, program in programs.items():
            if program and Path(program).exists():
                (links / name).symlink_to(program)
        node = shutil.which("node", path=TOOLS / "node/bin") or "node"
        for name, script in ON_NEWER_NODE.items():
            if script.exists():
                (links / name).write_text(f'#!/bin/sh\nexec {shlex.join([node, str(script)])} "$@"\n')
                (links / name).chmod(0o755)
        (self.home / ".gitconfig").write_text("[user]\nname = test\nemail = test@example.invalid\n")
        (root / "authority.pem").write_text(ONE_AUTHORITY)
        self.environment = {
            **QUIET_ENVIRONMENT,
            **NO_METADATA,
            **QUICK_START,
            # The folder of this interpreter holds python, pytest and shunt.
            "PATH": os.pathsep.join([str(links), str(Path(sys.executable).parent), os.defpath]),
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "SSL_CERT_FILE": str(root / "authority.pem"),
            **dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR"), str(scratch)),
            "SHUNT_CONFIG_DIR": str(root / "shunt-config"),
            "SHUNT_DATA_DIR": str(root / "shunt-data"),
        }

    def run(self, argv, cwd, environment=None, timeout=180):
        """Run to the end with no input. Whatever it leaves running is ended too."""
        with subprocess.Popen(
            argv,
            cwd=cwd,
            env=self.environment | (environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                stdout, stderr = process.communicate(timeout=timeout)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        return subprocess.CompletedProcess(argv, process.returncode, stdout, stderr)

    def run_agent(self, agent, url, task, cwd, *options, model="auto", dialect="chat"):
        wiring = connection(agent, url, model, dialect)
        return self.run([*headless(agent, task), *wiring.options, *options], cwd, wiring.environment)
