"""The `models:` of `models.yaml`, filled in from the catalog and from genai-prices."""

from typing import Any

from msgspec import inspect as types
from msgspec.structs import replace

from shunt.config.catalog import known_model
from shunt.config.schema import Place, fields_of, read_choice, read_fields, read_mapping
from shunt.pool import EFFORTS, Model, Pool, Pricing, Provider


def read_pool(section: object, providers: dict[str, Provider], place: Place) -> Pool | None:
    entries = read_mapping(section, place)
    if not entries:
        return None
    fields = fields_of(Model) | {"provider": types.StrType()}
    del fields["name"]
    return Pool.of(
        _model(name, read_fields(value, fields, place.at(name)), providers, place.at(name))
        for name, value in entries.items()
    )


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
