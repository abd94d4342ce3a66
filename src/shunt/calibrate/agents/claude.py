"""Claude Code, on its own."""

import getpass
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from shunt.agents.claude import KEY_VARIABLES
from shunt.agents.launch import Command, part, read_settings
from shunt.calibrate.agents.base import Headless
from shunt.config.clouds import secret_variables
from shunt.errors import Unauthorized
from shunt.verify.git import answer
from shunt.wire.body import parse
from shunt.wire.draft import pick, without

_HEADERS_VARIABLE = "ANTHROPIC_CUSTOM_HEADERS"
_LOCAL_SETTINGS = ".claude/settings.local.json"
_SETTINGS_LEFT_OUT = ("hooks", "statusLine", "enabledPlugins", "extraKnownMarketplaces", "autoMemoryDirectory")
_ACCOUNT_LEFT_OUT = ("projects", "mcpServers", "githubRepoPaths", "customApiKeyResponses", "primaryApiKey")
_FAR_FUTURE_MS = 4_102_444_800_000
_HELPER_SECONDS = 60


class HeadlessClaude(Headless):
    home_variable = "CLAUDE_CONFIG_DIR"
    usual_home = ".claude"
    instructions = ("*.md", "agents", "commands", "output-styles", "rules", "skills")

    def _set_up(self, home: Path) -> Command:
        (home / "settings.json").write_text(json.dumps(self._settings(self.own_home() / "settings.json")))
        (home / ".claude.json").write_text(json.dumps(self._account()))
        if login := self._login():
            token = self.stand_ins.issue(login["accessToken"], lambda: self._login().get("accessToken"))
            # It must not try to renew the login: that would void the user's own refresh token.
            lasting = {"accessToken": token, "refreshToken": None, "expiresAt": _FAR_FUTURE_MS}
            plan = pick(login, "scopes", "subscriptionType", "rateLimitTier")
            (home / ".credentials.json").write_text(json.dumps({"claudeAiOauth": plan | lasting}))
        # Its key helper would run outside the sandbox, so one that came with the repository is not the user's own.
        is_tracked = answer(self._project, "ls-files", "--", _LOCAL_SETTINGS)
        local = {} if is_tracked else self._settings(self._project / _LOCAL_SETTINGS)
        settings = local | {"disableAllHooks": True, "sandbox": {"enabled": False}}
        args = ["--settings", json.dumps(settings), "--disallowedTools", "WebSearch,WebFetch", "--strict-mcp-config"]
        # Without IS_SANDBOX it refuses to skip permissions for root.
        quiet = dict.fromkeys(["IS_SANDBOX", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER"], "1")
        args += ["--permission-mode", "dontAsk"] if self._read_only else ["--dangerously-skip-permissions"]
        return Command([*args, "-p"], self._stood_in(os.environ) | quiet)

    def _settings(self, path: Path) -> dict[str, Any]:
        settings = without(read_settings(path), *_SETTINGS_LEFT_OUT)
        # A command that was once allowed can quote later work.
        settings["permissions"] = pick(part(settings, "permissions"), "deny")
        env = without(part(settings, "env"), self.home_variable, *secret_variables())
        settings["env"] = env | self._stood_in(env)
        if helper := settings.get("apiKeyHelper"):
            settings["apiKeyHelper"] = f"echo {self.stand_ins.issue(_key_from(str(helper)))}"
        return settings

    def _stood_in(self, env: Mapping[str, object]) -> dict[str, str]:
        issue = self.stand_ins.issue
        variables = {name: issue(str(env[name])) for name in KEY_VARIABLES if env.get(name)}
        headers = [line.partition(":") for line in str(env.get(_HEADERS_VARIABLE, "")).splitlines() if ":" in line]
        if headers:
            variables[_HEADERS_VARIABLE] = "\n".join(f"{name}: {issue(value.strip())}" for name, _, value in headers)
        return variables

    def _account(self) -> dict[str, Any]:
        account = read_settings(Path(os.environ.get(self.home_variable) or Path.home()) / ".claude.json")
        key = account.get("primaryApiKey") or self._in_keychain("Claude Code")
        return without(account, *_ACCOUNT_LEFT_OUT) | ({"primaryApiKey": self.stand_ins.issue(key)} if key else {})

    def _login(self) -> dict[str, Any]:
        saved = parse(self._in_keychain("Claude Code-credentials")) or read_settings(
            self.own_home() / ".credentials.json"
        )
        login = part(saved, "claudeAiOauth")
        return login if isinstance(login.get("accessToken"), str) else {}

    def _in_keychain(self, service: str) -> str:
        if sys.platform == "darwin":
            if moved := os.environ.get(self.home_variable):
                service += f"-{hashlib.sha256(moved.encode()).hexdigest()[:8]}"
            command = ["/usr/bin/security", "find-generic-password", "-a", getpass.getuser(), "-s", service, "-w"]
            return subprocess.run(command, capture_output=True, text=True).stdout.strip()
        return ""


def _key_from(helper: str) -> str:
    """The helper may need the network or the user's credential files, so it runs outside the sandbox."""
    try:
        key = subprocess.check_output(
            helper, shell=True, text=True, stdin=subprocess.DEVNULL, timeout=_HELPER_SECONDS
        ).strip()
    except subprocess.SubprocessError:
        key = ""
    if not key:
        raise Unauthorized("The apiKeyHelper in Claude Code's settings gave no key. Check that it runs on its own.")
    return key
