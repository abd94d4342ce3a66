"""The `models:` of `models.yaml`, filled in from the catalog and from genai-prices."""

from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec import inspect as types
from msgspec.structs import replace

from shunt.config.catalog import known_model
from shunt.config.schema import Place, fields_of, read_choice, read_fields, read_mapping
from shunt.pool import EFFORTS, Model, Pool, Pricing, Provider
from shunt.routing.priors import PublishedResult, shipped


class StatedResult(Struct, frozen=True):
    benchmark: Annotated[str, Meta(min_length=1)]
    """A benchmark that Shunt's built-in results cover, or any name that two of your routes have a result on."""
    score_pct: Annotated[float, Meta(ge=0, le=100)]
    """The percentage of tasks solved."""
    effort: str | None = None
    """The effort that it ran at. If unset, the model's usual one."""
    cost_usd: Annotated[float, Meta(ge=0)] | None = None
    """The mean cost of one task, in US dollars."""


def read_pool(section: object, providers: dict[str, Provider], place: Place) -> Pool | None:
    entries = read_mapping(section, place)
    if not entries:
        return None
    fields = fields_of(Model) | {"provider": types.StrType()}
    fields["results"] = types.type_info(tuple[StatedResult, ...])
    del fields["name"], fields["priors"]
    models, results = [], []
    for name, value in entries.items():
        entry = read_fields(value, fields, place.at(name))
        stated = entry.pop("results", ())
        models.append(_model(name, entry, providers, place.at(name)))
        results += [_result(models[-1], StatedResult(**each), place.at(name).at("results")) for each in stated]
    return Pool.of(_with_results(models, results, place) if results else models)


def _with_results(models: list[Model], results: list[PublishedResult], place: Place) -> list[Model]:
    from shunt.routing.fit import fit

    published = shipped().skill.by_benchmark
    for result in results:
        benchmark = result.benchmark.casefold()
        routes = {(each.model, each.effort) for each in results if each.benchmark.casefold() == benchmark}
        if benchmark not in published and len(routes) < 2:
            raise (
                place.at(result.model)
                .at("results")
                .error(
                    f"has the only result on {result.benchmark!r}, so nothing compares with it. "
                    f"State another model's result on it, or use one of: {', '.join(published)}."
                )
            )
    named = {result.model for result in results}
    fitted = fit([model for model in models if model.name in named], results, shipped()).models
    return [replace(model, priors=fitted[model.name].priors) if model.name in named else model for model in models]


def _result(model: Model, stated: StatedResult, place: Place) -> PublishedResult:
    effort = stated.effort
    if effort is not None:
        if not model.efforts:
            raise place.at("effort").error("is set, but the model lists no efforts. Remove it, or list its efforts.")
        effort = read_choice(effort, model.efforts, place.at("effort"))
    return PublishedResult(stated.benchmark, model.name, effort, stated.score_pct, stated.cost_usd)


def _model(name: str, entry: dict[str, Any], providers: dict[str, Provider], place: Place) -> Model:
    # The name travels in a response header.
    if not (name and name.isascii() and name.isprintable()):
        raise place.error("must be named in plain ASCII. Rename it.")
    if "provider" not in entry:
        raise place.error(f"needs a provider. Add one of {', '.join(providers)}.")
    provider = providers[read_choice(entry.pop("provider"), providers, place.at("provider"))]
    model = known_model(entry.pop("model_id", "").strip() or name, provider)
    if pricing := entry.pop("pricing", None):
        model = replace(model, pricing=Pricing(**pricing))
    elif model.pricing is None:
        from shunt.config.listed_prices import with_listed_price

        model = with_listed_price(model)
    for limit in ("context_window", "max_output_tokens"):
        if entry.get(limit) == 0:
            raise place.at(limit).expected("above 0", 0)
    if family := entry.get("family"):
        entry["family"] = family.lower()
    given = {key: value for key, value in entry.items() if value is not None}
    return _with_checked_efforts(replace(model, name=name, **given), place)


def _with_checked_efforts(model: Model, place: Place) -> Model:
    efforts = model.efforts
    if efforts is not None:
        levels = {read_choice(effort, EFFORTS, place.at("efforts")) for effort in efforts}
        efforts = tuple(effort for effort in EFFORTS if effort in levels)
    allowed = EFFORTS if efforts is None else efforts
    if model.default_effort is None:
        return replace(model, efforts=efforts)
    if not allowed:
        raise place.at("default_effort").error("is set, but the model takes no effort. Remove it, or list its efforts.")
    default = read_choice(model.default_effort, allowed, place.at("default_effort"))
    return replace(model, efforts=efforts, default_effort=default)
