"""Writes the parts of the manual that come from the program: two reference pages and the picture of the demo."""

import ast
import inspect
import json
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import pairwise
from pathlib import Path

import click
from msgspec import NODEFAULT
from msgspec import inspect as types

from shunt.cli.app import COMMANDS, app
from shunt.config.load import VARIABLES
from shunt.config.models import StatedResult
from shunt.config.presets import PRESETS
from shunt.config.providers import ProviderEntry
from shunt.config.settings import RouterSettings, Settings
from shunt.pool import Model, Pricing, Quirks

DOCS = Path(__file__).parent.parent / "docs"
NOTICE = "<!-- Written by `make docs`. Edit scripts/make_docs.py, or the help texts and docstrings that it reads. -->"

COMMANDS_PAGE = """\
# Commands

An ID is a session's id, a unique prefix of it, or `last` for this worktree's latest session. Errors go to standard
error and exit with 2. The *ledger* is Shunt's record of sessions, and a *route* is a model and a reasoning effort.

{index}

{commands}

## Shell completion

Add the line for your shell to its start-up file.

| Shell | Line |
|---|---|
| bash 4.4 or later | `eval "$(_SHUNT_COMPLETE=bash_source shunt)"` |
| zsh | `eval "$(_SHUNT_COMPLETE=zsh_source shunt)"` |
| fish | `_SHUNT_COMPLETE=fish_source shunt \\| source` |
"""

SETTINGS_PAGE = """\
# Settings

Shunt needs no configuration. To change something, run `shunt init` and edit the files that it writes.

| File | Holds |
|---|---|
| [`router.yaml`](#routeryaml) | Routing, tests, rescue and budgets |
| [`models.yaml`](#modelsyaml) | Providers, and the pool of models to choose from |
| `.env` | API keys and [variables](#environment-variables) |

They live in `~/.config/shunt` on Linux, `~/Library/Application Support/shunt` on macOS and `%LOCALAPPDATA%\\shunt` on
Windows, never in a repository. They are UTF-8, and `.yml` works too. Shunt reads them when it starts, and stops at an
unknown key, a repeated key or a bad value. A flag overrides a variable, and a variable overrides a file.

## router.yaml

Every key is under `router:`, and a dot means nesting. A *route* is a model and a reasoning effort.

{router}

### Settings for one repository

```yaml
router:
  capture: {{checks: [ruff check]}}
  repositories:
    ~/code/shop:
      tolerance: 0
      capture: {{command: make check, sandbox: {{network: true}}}}
```

An entry takes `strategy`, `tolerance` and any `capture` setting except `max_snapshots_mb`. It is merged key by key over
the general settings, so the shop still runs `ruff check`. A list replaces the general list.

Give the full path of the repository's top folder. The entry also covers its linked worktrees, and an entry for one
worktree overrides it there. A folder that does not exist is ignored, so one file can serve several machines.

## Environment variables

| Variable | Default | Meaning |
|---|---|---|
| `SHUNT_CONFIG_DIR` | See above | The folder of the settings files. It cannot be set in `.env`. |
| `SHUNT_ENV_FILE` | `.env` in that folder | Another file of variables. It cannot be set in `.env`. |
| `SHUNT_DATA_DIR` | `~/.local/share/shunt` on Linux, else the default settings folder | Records, snapshots and logs |
| `SHUNT_TOKEN` | | A secret that clients must send. It is needed to serve [other users or machines](security.md). |
| `SHUNT_TEAM_URL` | | Your [team's](../team.md) database |
{variables}

A blank variable counts as unset. [Editors](../editors.md) have three more.

Each line of `.env` is `NAME=value`, with optional quotes and `export`. `${{OTHER}}` and `${{OTHER:-default}}` are
expanded, except in single quotes. What `.env` holds is not passed to agents or tests.

## models.yaml

[Choosing models](../models.md) has examples.

### Models

Each entry of `models:` takes these keys. What you set overrides Shunt's built-in catalog. The defaults are for a model
that the catalog lacks.

{models}

### Pricing

Prices are in US dollars per million tokens.

{pricing}

### Results

`results` is a list of a model's benchmark scores, each with these keys.

{results}

### Presets

These providers need no entry. The hosted ones follow their published documentation and have not been called live.
`bedrock`, `vertex`, `foundry` and `azure` are described in [Clouds](../clouds.md). A ChatGPT login goes to
`{subscription_url}`.

{presets}

### Providers

Each entry of `providers:` takes these keys. A *dialect* is an API format: Anthropic's Messages, or OpenAI's Chat
Completions or Responses.

{providers}

### Quirks

The defaults suit an unknown server. A provider with neither `vendor` nor `quirks` gets those that the catalog knows for
each model.

{quirks}
"""


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join([row_of(headings), "|---" * len(headings) + "|", *map(row_of, rows)])


def row_of(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def commands_page() -> str:
    root = click.Context(app, info_name="shunt")
    index = table(["Command", "Purpose"], ([f"[`{name}`](#shunt-{name})", job] for name, job in COMMANDS.items()))
    return COMMANDS_PAGE.format(index=index, commands="\n\n".join(subcommands(app, root, "##")))


def subcommands(group: click.Group, parent: click.Context, heading: str) -> Iterator[str]:
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        context = click.Context(command, parent, name)
        yield f"{heading} {context.command_path}"
        yield f"`{' '.join([context.command_path, *command.collect_usage_pieces(context)])}`"
        yield inspect.cleandoc(command.help)
        if options := [each.get_help_record(context) for each in command.params if isinstance(each, click.Option)]:
            yield table(["Option", "Meaning"], ([f"`{usage}`", without_range(text)] for usage, text in options))
        if isinstance(command, click.Group):
            yield from subcommands(command, context, heading + "#")


def without_range(text: str) -> str:
    """Click ends a number's help with its bounds, as in `[default: 4; 1<=x<=32]`."""
    return re.sub(r"\[[\d.<=]*x[<>=][\d.=]+\]|; [\d.<=]*x[<>=][\d.=]+(?=\])", "", text)


def docstrings(struct: type) -> dict[str, str]:
    """Python keeps no docstring of a field, so they are read from the source."""
    own = [each for each in struct.__mro__ if each.__module__.startswith("shunt.")]
    return {
        field.target.id: after.value.value
        for each in own
        for field, after in pairwise(ast.parse(inspect.getsource(each)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr)
    }


def keys(struct: type, prefix: str = "", *, skip: Sequence[str] = (), nested: bool = False) -> Iterator[list[str]]:
    """The name, default and meaning of each. A field with no docstring is an error."""
    meanings = docstrings(struct)
    for field in types.type_info(struct).fields:
        if field.name in skip:
            continue
        if nested and isinstance(field.type, types.StructType):
            yield from keys(field.type.cls, f"{prefix}{field.name}.", nested=True)
        else:
            yield [f"`{prefix}{field.name}`", default_of(field), meanings[field.name] + choices_of(field.type)]


def default_of(field: types.Field) -> str:
    if field.required:
        return "required"
    value = field.default_factory() if field.default is NODEFAULT else field.default
    return "" if value is None else f"`{value if isinstance(value, str) else json.dumps(value)}`"


def choices_of(kind: types.Type) -> str:
    match kind:
        case types.LiteralType():
            return f" Values: {', '.join(f'`{value}`' for value in kind.values)}."
        case types.UnionType():
            return "".join(map(choices_of, kind.types))
        case types.VarTupleType():
            return choices_of(kind.item_type)
    return ""


def variables() -> Iterator[list[str]]:
    own = {name.strip("`"): rest for name, *rest in keys(Settings, skip=["router"])}
    for variable, key in VARIABLES.items():
        yield [f"`{variable}`", *own.get(key, ["", f"Sets `{key}`."])]


def presets() -> Iterator[list[str]]:
    for name, preset in PRESETS.items():
        urls = preset.base_urls
        formats = {url: ", ".join(each for each in urls if urls[each] == url) for url in urls.values()}
        key = f"`{preset.api_key_env_var}`" if preset.api_key_env_var else ""
        yield [f"`{name}`", key, "; ".join(f"`{url}` ({spoken})" for url, spoken in formats.items())]


def settings_page() -> str:
    headings = ["Key", "Default", "Meaning"]
    models = (
        [key, "its name" if key == "`model_id`" else default, meaning]
        for key, default, meaning in keys(Model, skip=["name", "priors"])
    )
    return SETTINGS_PAGE.format(
        router=table(headings, keys(RouterSettings, nested=True)),
        variables="\n".join(map(row_of, variables())),
        models=table(headings, models),
        pricing=table(headings, keys(Pricing)),
        results=table(headings, keys(StatedResult)),
        presets=table(["Provider", "Key", "Address and API formats"], presets()),
        subscription_url=PRESETS["openai"].subscription_url,
        providers=table(["Key", "Meaning"], ([key, meaning] for key, _, meaning in keys(ProviderEntry))),
        quirks=table(headings, keys(Quirks)),
    )


def pages() -> dict[Path, str]:
    written = {"commands.md": commands_page(), "settings.md": settings_page()}
    return {DOCS / "reference" / name: f"{NOTICE}\n\n{text}" for name, text in written.items()}


def rescue_picture() -> str:
    """The last act of `shunt demo`, as an SVG that loads nothing."""
    demo = [sys.executable, "-m", "shunt", "demo", "--no-dashboard"]
    output = subprocess.run(demo, check=True, capture_output=True, text=True).stdout
    title, session = output[output.index("\n3. ") + 1 :].split("\n\n")[:2]
    lines = ["$ shunt demo", "…", title, "", *session.splitlines()]
    colours = {"verdict  failed": "#ff7b72", "verdict  fixed": "#7ee787", "(rescue)": "#f2cc60"}
    width, height = 40 + round(8.5 * max(map(len, lines))), 30 + 21 * len(lines)
    svg = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}"',
        '  font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="14">',
        '<rect width="100%" height="100%" rx="8" fill="#161b22"/>',
    ]
    for number, line in enumerate(lines):
        colour = next((colour for words, colour in colours.items() if words in line), "#e6edf3")
        svg.append(f'<text x="20" y="{30 + 21 * number}" fill="{colour}" xml:space="preserve">{escape(line)}</text>')
    return "\n".join([*svg, "</svg>\n"])


if __name__ == "__main__":
    for path, text in (pages() | {DOCS / "rescue.svg": rescue_picture()}).items():
        path.write_text(text, encoding="utf-8")
