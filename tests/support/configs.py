"""Loads a configuration from a throwaway folder, with none of this machine's variables."""

from click.testing import CliRunner

from shunt.cli.app import app
from shunt.config.load import load_config
from shunt.config.presets import PRESETS


def folders(root):
    return {"SHUNT_CONFIG_DIR": str(root / "config"), "SHUNT_DATA_DIR": str(root / "data")}


def write_config(root, *, router=None, models=None, dotenv=None):
    (root / "config").mkdir(exist_ok=True)
    for name, text in {"router.yaml": router, "models.yaml": models, ".env": dotenv}.items():
        if text is not None:
            (root / "config" / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def configured(root, *, flags=None, environ=None, **files):
    write_config(root, **files)
    return load_config(flags or {}, folders(root) | (environ or {}))


def run_shunt(root, *arguments, **variables):
    unset = dict.fromkeys(preset.api_key_env_var for preset in PRESETS.values() if preset.api_key_env_var)
    return CliRunner().invoke(app, list(map(str, arguments)), env=unset | folders(root) | variables)
