"""Where Shunt keeps its files, and the variables that it reads."""

import os
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from shunt.errors import BadInput

TEAM_VARIABLE = "SHUNT_TEAM_URL"


def config_dir(environ: Mapping[str, str] = os.environ) -> Path:
    return _path(environ.get("SHUNT_CONFIG_DIR")) or platformdirs.user_config_path("shunt", appauthor=False)


def data_dir(environ: Mapping[str, str] = os.environ) -> Path:
    return _path(variables(environ).get("SHUNT_DATA_DIR")) or platformdirs.user_data_path("shunt", appauthor=False)


def ledger_path(environ: Mapping[str, str] = os.environ) -> Path:
    return data_dir(environ) / "ledger.db"


def yaml_file(folder: Path, name: str) -> Path:
    """NAME.yaml, unless the user has spelt it NAME.yml."""
    usual, short = folder / f"{name}.yaml", folder / f"{name}.yml"
    if not os.path.lexists(short):
        return usual
    if os.path.lexists(usual) and usual.resolve() != short.resolve():
        raise BadInput(f"{folder} holds both {usual.name} and {short.name}. Merge them, and remove one.")
    return short


def env_file(environ: Mapping[str, str]) -> Path:
    return _path(environ.get("SHUNT_ENV_FILE")) or config_dir(environ) / ".env"


def variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The environment over the `.env` file. A blank variable counts as unset."""
    pairs = [*_read_env_file(environ).items(), *environ.items()]
    return {name: value.strip() for name, value in pairs if value and value.strip()}


def read_text(path: Path) -> str | None:
    """None when there is no such file."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        return None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check the path and its permissions.") from None


def _read_env_file(environ: Mapping[str, str]) -> Mapping[str, str]:
    path = env_file(environ)
    text = read_text(path)
    if text is None:
        if environ.get("SHUNT_ENV_FILE"):
            raise BadInput(f"SHUNT_ENV_FILE names {path}, which does not exist. Correct it or unset it.")
        return {}
    from shunt.config.env_file import parse

    return parse(text, path, environ)


def _path(value: str | None) -> Path | None:
    return Path(os.path.expanduser(value)).absolute() if value else None  # noqa: PTH111 - Path's raises on ~unknown
