"""`shunt init`"""

import os
from pathlib import Path

import click

from shunt.cli.output import json_option, print_json, print_lines
from shunt.config import paths
from shunt.config.presets import PRESETS
from shunt.config.settings import CHEAPEST
from shunt.config.starter import models_yaml, router_yaml, vendors_with_keys
from shunt.errors import BadInput

JUDGE_OFFER = (
    "Your cheapest model can rate how hard each prompt is, so that Shunt can fit the model and effort to it. "
    "That adds one small paid call a turn, and is skipped on a subscription. Its accuracy has not been measured."
)


@click.command()
@click.option("--judge/--no-judge", default=None, help="Have the cheapest model rate how hard each prompt is.")
@json_option
def command(judge: bool | None, as_json: bool) -> None:
    """Write starter config files for the API keys you have. It never overwrites a file and never writes a key."""
    folder = paths.config_dir()
    vendors = vendors_with_keys(paths.variables(os.environ))
    keys = [str(PRESETS[vendor].api_key_env_var) for vendor in vendors]
    models_file, router_file = paths.yaml_file(folder, "models"), paths.yaml_file(folder, "router")
    if judge is None and not as_json and not router_file.exists() and os.isatty(0):
        judge = click.confirm(f"{JUDGE_OFFER}\nTurn it on?", default=False)
    files = {models_file: models_yaml(vendors), router_file: router_yaml(judge=bool(judge))}
    written = [path for path, text in files.items() if _create(path, text)]
    kept = [path for path in files if path not in written]
    if as_json:
        print_json({"keys": keys, "written": list(map(str, written)), "kept": list(map(str, kept))})
        return
    lines = [f"Found {', '.join(keys)}." if keys else "Found no API key."]
    lines += [f"Wrote {path}" for path in written] + [f"Kept {path}, which already exists." for path in kept]
    if models_file in written:
        pool = f"models from {', '.join(vendors)}" if vendors else "its own vendor's models, on its own login"
        lines.append(f"Every agent now gets {pool}.")
        if vendors:
            lines.append("Calls are billed to those keys, except where an agent brings its own login for the vendor.")
    elif vendors:
        lines.append(f"The list of models is unchanged. To use a new key, list its models in {models_file.name}.")
    if judge is None or (judge and router_file in kept):
        lines.append(
            f"To have each prompt rated for difficulty, set router.judge.model to {CHEAPEST} in {router_file.name}."
        )
    print_lines([*lines, "See the models with `shunt models`."])


def _create(path: Path, text: str) -> bool:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        if isinstance(error, FileExistsError) and os.path.lexists(path):
            return False
        raise BadInput(f"Cannot write {path}: {error.strerror}. Set SHUNT_CONFIG_DIR to a writable folder.") from None
    return True
