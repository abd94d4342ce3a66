"""Keeps an agent that is set up for Bedrock, Vertex or Azure on that cloud."""

import dataclasses
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from msgspec.structs import asdict, replace

from shunt.agents.launch import AUTO, PIN, Plan, part
from shunt.config.addresses import checked_url
from shunt.config.catalog import CATALOG, DEFAULT_POOLS, known_model
from shunt.config.clouds import Cloud, Entry, Kind, cloud, is_on, prefix_of, switched_on, usual_prefix
from shunt.config.load import Config
from shunt.config.schema import Place
from shunt.errors import BadInput
from shunt.pool import Model, Pool
from shunt.upstream.credentials import is_at_its_vendor

_NOT_SERVED = ("MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY")
_TIERS = ("HAIKU", "SONNET", "OPUS")
_PREFIX_VARIABLE = "ANTHROPIC_BEDROCK_REGION_PREFIX"
_LIBRARY_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE|GCLOUD|GCE|CLOUDSDK|IDENTITY|MSI)_\w+")
_CHOOSING_VARIABLES = {
    "bedrock": r"AWS_(PROFILE|ACCESS_KEY_ID|ROLE_ARN|\w+_FILE|\w*BEDROCK\w*|USE_FIPS_ENDPOINT)|"
    r"\w*AWS_(DEFAULT_)?REGION",
    "vertex": r"CLOUD_ML_REGION|VERTEX_REGION_\w+|GOOGLE_APPLICATION_CREDENTIALS|(GOOGLE_CLOUD|GCLOUD)_PROJECT",
    "foundry": r"AZURE_(CLIENT|TENANT)_\w+",
}
"""With those that are named after the cloud, they say where Claude Code's requests go and whose account pays."""
_AZURE_HOST = re.compile(r"\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn)$")
_AZURE_GATEWAY = re.compile(r"\.azure-api\.\w+$")


@dataclass(frozen=True)
class _OnCloud(Config):
    """Has one pool, whichever vendor a request speaks to, so that none can leave the cloud."""

    provider: Cloud
    models: Pool
    hidden: frozenset[str]

    def key_variables(self) -> set[str]:
        return super().key_variables() | self.hidden

    def pool(self, vendor: str) -> Pool:
        return self.models

    def pools(self) -> dict[str | None, Pool]:
        return {self.provider.name: self.models}

    def model(self, name: str, vendor: str) -> Model | None:
        model = self.models.find(name) or known_model(name, self.provider)
        if model.pricing or name == AUTO or name.startswith(PIN):
            return model
        # A deployment's name need not say whose model it is.
        return replace(model, family="codex" if self.provider.kind == "azure" else "claude")


def for_claude(config: Config, own: Sequence[dict[str, Any]], of_repository: Mapping[str, dict[str, Any]]) -> Config:
    """`own` are the user's settings, then those of the command line and the administrator, which outrank the rest."""
    settings = _merged(config.secrets, own)
    in_force = _merged(config.secrets, [own[0], *of_repository.values(), *own[1:]])
    variables = settings["env"]
    kind = switched_on(variables) or switched_on(in_force["env"])
    if kind is None or not _may_choose(config, "anthropic", kind):
        return config
    if any(is_on(in_force["env"].get(f"CLAUDE_CODE_USE_{name}")) for name in _NOT_SERVED):
        return config  # The launch is then refused, as for any gateway.
    if config.custom_pool:
        return _with_own_pool(config, config.custom_pool, in_force["env"])
    _refuse_choices_of(of_repository, _choices(kind, settings), _choices(kind, in_force))
    helper = "apiKeyHelper" if _skips_sign_in(kind, variables) else "awsCredentialExport" if kind == "bedrock" else None
    if helper and in_force.get(helper):
        raise BadInput(
            f"claude gets its credential for {kind} from `{helper}`, which Shunt does not run. Put the credential "
            "in ANTHROPIC_AUTH_TOKEN for a gateway, or in an AWS profile's credential_process."
        )
    exported = _show_the_libraries(own)
    pinned = [variables.get(f"ANTHROPIC_DEFAULT_{tier}_MODEL", "").removesuffix("[1m]") for tier in _TIERS]
    provider = cloud(kind, _claudes_entry(_entry(config, kind), settings, pinned), variables)
    lines = (line.partition(":") for line in variables.get("ANTHROPIC_CUSTOM_HEADERS", "").splitlines())
    headers = {name.strip(): value.strip() for name, colon, value in lines if colon}
    names = [pin or usual for pin, usual in zip(pinned, DEFAULT_POOLS["anthropic"], strict=True)]
    provider = replace(provider, regions=_regions(kind, variables))
    return _on_cloud(config, "anthropic", provider, names, variables, headers, exported)


def claudes_cloud(own: Sequence[dict[str, Any]]) -> Kind | None:
    return switched_on(_merged(os.environ, own)["env"])


def claude_variables(plan: Plan) -> dict[str, str]:
    """In its cloud's mode Claude Code builds requests that the cloud takes, and reports nothing to Anthropic."""
    provider = plan.models[0].provider
    if not (isinstance(provider, Cloud) and provider.is_agents_own):
        return {}
    name = provider.kind.upper()
    variables = {
        f"CLAUDE_CODE_USE_{name}": "1",
        f"CLAUDE_CODE_SKIP_{name}_AUTH": "1",
        f"ANTHROPIC_{name}_BASE_URL": f"{plan.url}/{provider.kind}",
    }
    if provider.kind == "foundry":
        # It takes no address beside a resource, and Shunt has the key.
        variables |= {f"ANTHROPIC_FOUNDRY_{own}": "" for own in ("RESOURCE", "API_KEY", "AUTH_TOKEN")}
    elif provider.kind == "vertex":
        # Without one it would look for Google's credentials itself. Shunt does not read it.
        variables["ANTHROPIC_VERTEX_PROJECT_ID"] = provider.entry.project or "shunt"
    elif not (_PREFIX_VARIABLE in provider.variables or provider.regions):
        region = provider.entry.region
        # It cannot read models.yaml, nor an AWS profile from a sandbox, and would then ask for a US model.
        if region not in provider.variables.values() and not region.startswith("us-"):
            variables[_PREFIX_VARIABLE] = usual_prefix(region)
    return variables


def codexs_azure(settings: dict[str, Any]) -> dict[str, Any] | None:
    """Codex's provider, if that is Azure."""
    name = settings.get("model_provider", "openai")
    own: dict[str, Any] = settings.get("model_providers", {}).get(name, {})
    host = _host_of(own)
    is_azure = (
        "azure" in (name, str(own.get("name")).lower()) or _AZURE_HOST.search(host) or _AZURE_GATEWAY.search(host)
    )
    return own if is_azure and own.get("base_url") else None


def for_codex(config: Config, settings: dict[str, Any]) -> Config:
    own, variables = codexs_azure(settings), config.secrets
    if not own or "auth" in own or config.custom_pool or not _may_choose(config, "openai", "azure"):
        return config
    from_variables = own.get("env_http_headers", {})
    headers = dict(own.get("http_headers", {}))
    headers |= {header: variables[key] for header, key in from_variables.items() if key in variables}
    if token := own.get("experimental_bearer_token"):
        headers["authorization"] = f"Bearer {token}"
    url = checked_url(str(own["base_url"]), Place("Codex's config.toml", "its provider's base_url"))
    # Codex gives the user's login for Azure to no gateway, so neither does Shunt.
    is_azure_itself = url.startswith("https:") and bool(_AZURE_HOST.search(_host_of(own)))
    entry = replace(
        _entry(config, "azure"),
        endpoint=url,
        api_version=str(own.get("query_params", {}).get("api-version", "")),
        api_key_env_var=own.get("env_key"),
        sign_in=is_azure_itself and not headers,
    )
    provider = replace(cloud("azure", entry, variables), key_is_token=True)
    return _on_cloud(config, "openai", provider, DEFAULT_POOLS["openai"], variables, headers, from_variables.values())


def instead_of_a_pasted_line(agent: str, kind: Kind) -> str:
    return f"shunt run {agent}  # It is set up for {kind}, and only this command keeps it there."


def _host_of(provider: dict[str, Any]) -> str:
    try:
        return urlsplit(str(provider.get("base_url", ""))).hostname or ""
    except ValueError:
        return ""


def _may_choose(config: Config, vendor: str, kind: Kind) -> bool:
    """Where models.yaml sends the agent's requests elsewhere, that stands."""
    if config.custom_pool:
        return all(model.provider.vendor == kind for model in config.custom_pool.models)
    return is_at_its_vendor(config.providers[vendor])


def _entry(config: Config, kind: Kind) -> Entry:
    provider = config.providers[kind]
    return provider.entry if isinstance(provider, Cloud) and provider.kind == kind else Entry(kind)


def _as_agents_own(provider: Cloud) -> Cloud:
    return replace(provider, is_agents_own=True, quirks=replace(provider.quirks, refused_fields=()))


def _with_own_pool(config: Config, pool: Pool, variables: Mapping[str, str]) -> Config:
    """The pool was placed without the agent's settings. It must not end up in another region or account."""
    models = []
    for model in pool.models:
        provider, stated = model.provider, config.providers[model.provider.name]
        assert isinstance(provider, Cloud) and isinstance(stated, Cloud)
        agents = asdict(cloud(stated.name, stated.entry, variables).located(model.model_id).entry)
        if differing := [key for key, value in asdict(provider.entry).items() if value != agents[key]]:
            raise BadInput(
                f"claude's settings give {provider.kind} another {differing[0]} than Shunt's environment does. "
                f"Set providers.{provider.name}.{differing[0]} in models.yaml."
            )
        models.append(replace(model, provider=_as_agents_own(provider)))
    return dataclasses.replace(config, custom_pool=Pool(tuple(models)))


def _on_cloud(
    config: Config,
    vendor: str,
    provider: Cloud,
    names: Sequence[str],
    variables: Mapping[str, str],
    headers: Mapping[str, str],
    hidden: Iterable[str],
) -> Config:
    held = {f"header {name.lower()}": str(value) for name, value in headers.items() if name.lower() != "host"}
    provider = replace(_as_agents_own(provider), header_variables={key.removeprefix("header "): key for key in held})
    # Once, since finding the region may read a file, and any request may name a model from outside the pool.
    provider = replace(provider, entry=provider.located("").entry)
    models = {model.name: model for model in (known_model(name, provider) for name in names)}
    fields = {field.name: getattr(config, field.name) for field in dataclasses.fields(config) if field.init}
    keys = {name: value for name, value in variables.items() if name == provider.api_key_env_var}
    fields["providers"] = config.providers | {vendor: provider, provider.name: provider}
    fields["secrets"] = {**config.secrets, **keys, **held}
    hidden = frozenset([*config.key_variables(), *held, *hidden])
    return _OnCloud(**fields, provider=provider, models=Pool.of(models.values()), hidden=hidden)


def _merged(variables: Mapping[str, str], layers: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Claude Code's settings as one, with `variables` under their `env`."""
    env = {**variables, **_env_in(layers)}
    settings = {key: value for layer in layers for key, value in layer.items()}
    return settings | {"env": {name: value.strip() for name, value in env.items() if value.strip()}}


def _env_in(layers: Iterable[dict[str, Any]]) -> dict[str, str]:
    return {name: str(value) for layer in layers for name, value in part(layer, "env").items()}


def _skips_sign_in(kind: Kind, variables: Mapping[str, str]) -> bool:
    return is_on(variables.get(f"CLAUDE_CODE_SKIP_{kind.upper()}_AUTH"))


def _claudes_entry(stated: Entry, settings: dict[str, Any], pinned: Sequence[str]) -> Entry:
    kind, variables = stated.cloud, settings["env"]
    named = [variables.get("ANTHROPIC_MODEL") or str(settings.get("model")), *reversed(pinned)]
    of_models = "" if _PREFIX_VARIABLE in variables else next(filter(None, map(prefix_of, named)), "")
    deployments = {key: str(name) for key, name in part(settings, "modelOverrides").items()}
    entry = replace(stated, prefix=stated.prefix or of_models, deployments=deployments | stated.deployments)
    if not _skips_sign_in(kind, variables):
        return entry
    if "ANTHROPIC_AUTH_TOKEN" in variables and not cloud(kind, entry, variables).api_key_env_var:
        entry = replace(entry, api_key_env_var="ANTHROPIC_AUTH_TOKEN")
    return replace(entry, sign_in=False)


def _show_the_libraries(own: Sequence[dict[str, Any]]) -> list[str]:
    """The clouds' libraries read nothing but the process's own variables. Gives those that it changed."""
    wanted = {name: value for name, value in _env_in(own).items() if _LIBRARY_VARIABLE.fullmatch(name)}
    changed = [name for name, value in wanted.items() if os.environ.get(name) != value]
    for name in changed:
        os.environ.pop(name, None)
        if wanted[name].strip():
            os.environ[name] = wanted[name]
    return changed


def _choices(kind: Kind, settings: dict[str, Any]) -> dict[str, object]:
    """All that says which cloud, account, region and models serve Claude Code."""
    variables, name = settings["env"], kind.upper()
    choosing = re.compile(
        rf"{_CHOOSING_VARIABLES[kind]}|ANTHROPIC_{name}_(?!SERVICE_TIER)\w+|CLAUDE_CODE_SKIP_{name}_AUTH"
        rf"|ANTHROPIC_DEFAULT_({'|'.join(_TIERS)})_MODEL"
    )
    cloud_in_use = switched_on(variables)
    return {
        **({f"CLAUDE_CODE_USE_{cloud_in_use.upper()}": True} if cloud_in_use else {}),
        **{name: value for name, value in variables.items() if choosing.fullmatch(name)},
        "modelOverrides": settings.get("modelOverrides") or None,
        # The model is only what the agent asks for, but its prefix keeps the whole pool to a part of the world.
        "ANTHROPIC_MODEL": prefix_of(variables.get("ANTHROPIC_MODEL", "")),
        "model": prefix_of(str(settings.get("model"))),
    }


def _refuse_choices_of(
    repository: Mapping[str, dict[str, Any]], own: Mapping[str, object], in_force: Mapping[str, object]
) -> None:
    """To follow them would let a cloned folder redirect the conversation, and to ignore them would redirect it too."""
    changed = [name for name in {**in_force, **own} if own.get(name) != in_force.get(name)]
    for path, layer in reversed([*repository.items()]):
        if names := [name for name in changed if name in layer or name in _env_in([layer])]:
            raise BadInput(
                f"{path} sets {', '.join(names)}, and Shunt lets no repository choose a cloud, account, region or "
                "pool. If you trust the file, export the same values or copy them to your own Claude Code settings."
            )


def _regions(kind: Kind, variables: Mapping[str, str]) -> dict[str, str]:
    regions = {}
    for model_id in (name for name in CATALOG if name.startswith("claude-")):
        tier, _, version = model_id.removeprefix("claude-").upper().replace("-", "_").partition("_")
        names = [f"VERTEX_REGION_CLAUDE_{version}_{tier}", f"VERTEX_REGION_CLAUDE_{tier}_{version}"]
        if kind != "vertex":
            names = ["ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION"] if (kind, tier) == ("bedrock", "HAIKU") else []
        if region := next(filter(None, map(variables.get, names)), None):
            regions[model_id] = region
    return regions
