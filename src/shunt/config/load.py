"""Puts the configuration together: a flag, then the environment, then a file, then the default."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
from msgspec import inspect as types

from shunt.config import paths
from shunt.config.addresses import check_key_name, checked_url, is_private_in_transit
from shunt.config.catalog import DEFAULT_POOLS, known_model
from shunt.config.clouds import Cloud, secret_variables, switched_on
from shunt.config.models import read_pool
from shunt.config.presets import AGENT_VENDORS, JUDGES
from shunt.config.providers import read_providers
from shunt.config.repositories import Override, overrides_for, read_overrides
from shunt.config.schema import Place, fields_of, read_fields
from shunt.config.settings import CHEAPEST, RouterSettings, Settings, by_dotted_key
from shunt.errors import BadInput
from shunt.pool import Model, Pool, Provider

VARIABLES = {
    "SHUNT_HOST": "host",
    "SHUNT_PORT": "port",
    "SHUNT_SESSION_INACTIVITY_TIMEOUT": "idle_seconds",
    "SHUNT_LOG_LEVEL": "log_level",
    "SHUNT_ROUTER_STRATEGY": "router.strategy",
    "SHUNT_WORK_DIR": "router.capture.work_dir",
}

Layer: TypeAlias = tuple[str, dict[str, Any]]
"""A source, and the values that it gives."""


@dataclass(frozen=True)
class Config:
    settings: RouterSettings
    sources: dict[str, str]
    """For each dotted key: `flag`, `env NAME`, `file PATH` or `default`."""
    config_dir: Path
    data_dir: Path
    ledger_path: Path
    host: str
    port: int
    idle_seconds: float
    log_level: str
    providers: dict[str, Provider]
    custom_pool: Pool | None
    """The user's `models:`."""
    token: str | None = field(repr=False)
    team_url: str | None = field(repr=False)
    secrets: Mapping[str, str] = field(repr=False)
    """The environment over the `.env` file, for looking up keys."""
    overrides: list[Override] = field(repr=False)
    over_the_file: list[Layer] = field(repr=False)
    """What variables and flags gave, weakest first."""
    _default_pools: dict[str, Pool] = field(default_factory=dict, init=False, repr=False, compare=False)

    def for_repository(self, root: Path, common_dir: Path) -> RouterSettings:
        """The settings for a worktree: its repository's over the general ones, and under any variable or flag."""
        overrides = overrides_for(self.overrides, root, common_dir)
        if not overrides:
            return self.settings
        merged = msgspec.to_builtins(self.settings)
        for override in overrides:
            _overlay(merged, override.values)
        for _, values in self.over_the_file:
            _overlay(merged, values.get("router", {}))
        return msgspec.convert(merged, RouterSettings)

    def pool(self, vendor: str) -> Pool:
        """The user's pool, or else the default pool of the vendor that the agent speaks to."""
        if self.custom_pool:
            return self.custom_pool
        if vendor not in DEFAULT_POOLS:
            raise BadInput(f"There is no default pool for {vendor}. List models in {self.config_dir / 'models.yaml'}.")
        if vendor not in self._default_pools:
            models = (known_model(model_id, self.providers[vendor]) for model_id in DEFAULT_POOLS[vendor])
            self._default_pools[vendor] = Pool.of(models)
        return self._default_pools[vendor]

    def pools(self) -> dict[str | None, Pool]:
        """Every pool that an agent can be given, by vendor. The user's own is under None."""
        if self.custom_pool:
            return {None: self.custom_pool}
        return {vendor: self.pool(vendor) for vendor in AGENT_VENDORS}

    def model_ids(self) -> dict[str, str]:
        """The provider's id for each model that the user's pool names otherwise."""
        models = self.custom_pool.models if self.custom_pool else ()
        return {model.name: model.model_id for model in models if model.name != model.model_id}

    def key_variables(self) -> set[str]:
        """The names of the variables that hold keys, which no test run may see."""
        names = [provider.api_key_env_var for provider in self.providers.values()]
        used = (model.provider for pool in self.pools().values() for model in pool.models)
        names += secret_variables({switched_on(self.secrets), *(each.kind for each in used if isinstance(each, Cloud))})
        return {name for name in (*names, self.settings.judge.api_key_env_var, paths.TEAM_VARIABLE) if name}

    def model(self, name: str, vendor: str) -> Model | None:
        """A model asked for by name. One from outside the pool is served only by a provider that the pool uses."""
        pool = self.pool(vendor)
        providers = (model.provider for model in pool.models if model.provider.vendor == vendor)
        return pool.find(name) or next((known_model(name, provider) for provider in providers), None)


def load_config(flags: Mapping[str, object] = {}, environ: Mapping[str, str] = os.environ) -> Config:
    """`flags` are by dotted key, and those that are None are ignored."""
    config_dir = paths.config_dir(environ)
    secrets = paths.variables(environ)
    router_file, models_file = paths.yaml_file(config_dir, "router"), paths.yaml_file(config_dir, "models")
    in_file = read_fields(_read_yaml(router_file), {"router": fields_of(Settings)["router"]}, Place(str(router_file)))
    over_the_file = list(_layers(flags, environ, secrets))
    settings, sources = _merge([(f"file {router_file}", in_file), *over_the_file], router_file)
    overrides = read_overrides(settings.router.repositories, Place(str(router_file), "router.repositories"))
    providers, pool = _read_models(models_file, secrets)
    sources["models"] = f"file {models_file}" if pool else "default"
    config = Config(
        settings=settings.router,
        sources=sources,
        config_dir=config_dir,
        data_dir=paths.data_dir(environ),
        ledger_path=paths.ledger_path(environ),
        host=settings.host,
        port=settings.port,
        idle_seconds=settings.idle_seconds,
        log_level=settings.log_level,
        providers=providers,
        custom_pool=pool,
        token=secrets.get("SHUNT_TOKEN"),
        team_url=secrets.get(paths.TEAM_VARIABLE),
        secrets=secrets,
        overrides=overrides,
        over_the_file=over_the_file,
    )
    _check_pool_judge(config, Place(str(router_file), "router.judge.model"))
    return config


def _layers(flags: Mapping[str, object], environ: Mapping[str, str], secrets: Mapping[str, str]) -> Iterator[Layer]:
    fields = fields_of(Settings)
    for name, key in VARIABLES.items():
        if name in secrets:
            exported = bool(environ.get(name, "").strip())
            place = Place(name if exported else f"{name} in {paths.env_file(environ)}")
            source = f"env {name}" if exported else f"file {paths.env_file(environ)}"
            yield source, read_fields(_nested(key, secrets[name]), fields, place)
    for key, value in flags.items():
        if value is not None:
            yield "flag", read_fields(_nested(key, value), fields, Place("The command line"))


def _merge(layers: Iterable[Layer], path: Path) -> tuple[Settings, dict[str, str]]:
    merged: dict[str, Any] = {}
    sources = dict.fromkeys(by_dotted_key(Settings()), "default")
    for source, values in layers:
        _overlay(merged, values)
        sources.update((key, source) for key in _dotted_keys(values) if key in sources)
    _complete_judge(merged.get("router", {}).get("judge", {}), Place(str(path), "router.judge"))
    return msgspec.convert(merged, Settings), sources


def _complete_judge(judge: dict[str, Any], place: Place) -> None:
    check_key_name(judge.get("api_key_env_var"), place.at("api_key_env_var"))
    if not judge.get("url"):
        return
    url = judge["url"] = checked_url(judge["url"], place.at("url"))
    if not is_private_in_transit(url):
        raise place.at("url").error("must be https or loopback, since task text is sent there.")
    for key, value in JUDGES.get(url, {}).items():
        judge[key] = judge.get(key) or value
    if not judge.get("model"):
        raise place.at("model").error("is missing. Name the service's model.")


def _check_pool_judge(config: Config, place: Place) -> None:
    judge = config.settings.judge
    if judge.url or judge.model in (None, CHEAPEST):
        return
    if not any(pool.find(judge.model or "") for pool in config.pools().values()):
        names = ", ".join(model.name for pool in config.pools().values() for model in pool.models)
        raise place.error(f"must be {CHEAPEST} or a model of the pool ({names}), unless router.judge.url is set.")


def _read_models(path: Path, variables: Mapping[str, str]) -> tuple[dict[str, Provider], Pool | None]:
    place = Place(str(path))
    sections = read_fields(_read_yaml(path), dict.fromkeys(["providers", "models"], types.AnyType()), place)
    providers = read_providers(sections.get("providers"), place.at("providers"), variables)
    return providers, read_pool(sections.get("models"), providers, place.at("models"))


def _read_yaml(path: Path) -> object:
    text = paths.read_text(path)
    if text is None:
        return None
    from shunt.config.document import parse

    return parse(text, path)


def _nested(key: str, value: object) -> object:
    head, _, rest = key.partition(".")
    return {head: _nested(rest, value) if rest else value}


def _dotted_keys(values: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in values.items():
        yield prefix + key
        if isinstance(value, dict):
            yield from _dotted_keys(value, f"{prefix}{key}.")


def _overlay(merged: dict[str, Any], values: dict[str, Any]) -> None:
    for key, value in values.items():
        if isinstance(value, dict):
            _overlay(merged.setdefault(key, {}), value)
        else:
            merged[key] = value
