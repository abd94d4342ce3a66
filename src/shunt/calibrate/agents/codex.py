"""Codex, on its own."""

import json
import os
import shutil
import tomllib
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from shunt.agents.launch import Command, part, read_settings
from shunt.calibrate.agents.base import Headless
from shunt.errors import BadInput
from shunt.wire.draft import pick, without

_STORE = "cli_auth_credentials_store"
_LEFT_OUT = ("mcp_servers", "hooks", "notify", "plugins", "marketplaces", "otel", "log_dir", "sqlite_home", _STORE)
_OFF = ("hooks", "apps", "plugins", "image_generation", "unbounded_connection_retries")


class HeadlessCodex(Headless):
    home_variable = "CODEX_HOME"
    usual_home = ".codex"
    instructions = ("*.md", "agents", "prompts", "skills", "models_cache.json")

    def _set_up(self, home: Path) -> Command:
        config, key = self._own_config(), os.environ.get("CODEX_API_KEY")
        if login := self._login():
            (home / "auth.json").write_text(json.dumps(login))
        elif config.get(_STORE) in ("keyring", "auto") and not key:
            raise BadInput(
                "Codex keeps its login in the system's keyring, which the sandbox cannot reach. "
                f'Set {_STORE} = "file" in its config.toml and log in again, or set CODEX_API_KEY.'
            )
        config = without(config, *_LEFT_OUT)
        providers = part(config, "model_providers")
        config["model_providers"] = {name: pick(part(providers, name), "name", "base_url") for name in providers}
        for name, value in config.items():
            if (
                name.endswith(("_file", "_json"))
                and (path := self.own_home() / Path(str(value)).expanduser()).is_file()
            ):
                config[name] = str(shutil.copy(path, home / name))
        (home / "config.toml").write_text("\n".join(_pairs(config)), encoding="utf-8")
        settings = ['web_search="disabled"', "analytics.enabled=false", *(f"features.{name}=false" for name in _OFF)]
        limits = ["--dangerously-bypass-approvals-and-sandbox"]
        if self._read_only:
            limits = ["--sandbox", "read-only", "--skip-git-repo-check"]
            settings.append('approval_policy="never"')
        # Before `exec`, where Shunt's own go: any that come after it would replace them all.
        options = [arg for setting in settings for arg in ("-c", setting)]
        args = [*options, "exec", *limits, "--color", "never", "-"]
        return Command(args, {"CODEX_API_KEY": self.stand_ins.issue(key)} if key else {})

    def _own_config(self) -> dict[str, Any]:
        path = self.own_home() / "config.toml"
        try:
            return tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except FileNotFoundError:
            return {}
        except ValueError as error:
            raise BadInput(f"Cannot read {path}: {error}. Correct it.") from None

    def _login(self) -> dict[str, Any]:
        path = self.own_home() / "auth.json"
        saved, login = read_settings(path), dict[str, Any]()
        if key := saved.get("OPENAI_API_KEY"):
            login["OPENAI_API_KEY"] = self.stand_ins.issue(key)
        if token := (tokens := part(saved, "tokens")).get("access_token"):
            login["tokens"] = pick(tokens, "account_id") | {
                # Codex reads the plan from this one's claims. Without its signature it opens nothing.
                "id_token": f"{str(tokens.get('id_token')).rpartition('.')[0]}.unsigned",
                "access_token": self.stand_ins.issue(
                    token, lambda: part(read_settings(path), "tokens").get("access_token")
                ),
                "refresh_token": "",
            }
            login["last_refresh"] = datetime.now(UTC).isoformat()
        return login and login | pick(saved, "auth_mode")


def _pairs(table: dict[str, Any]) -> list[str]:
    return [f"{_toml(name)} = {_toml(value)}" for name, value in table.items()]


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(_pairs(value))}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)
