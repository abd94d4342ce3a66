"""Tools that one provider takes and another refuses, mostly from public reports against other gateways."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shunt.config.catalog import known_model
from shunt.config.presets import PRESETS
from shunt.errors import BadInput
from shunt.pool import Provider
from shunt.wire.exchange import Target
from shunt.wire.tool_schemas import fit_schema
from tests.support.provider import Policy, refusal_for
from tests.wire.helpers import request, sent

PATTERN = r"^(?!__.*__$)[^\p{Cc}]{1,200}$"
SEARCH = {"type": "web_search_20250305", "name": "web_search", "max_uses": 8}


def preset(provider, model_id, dialect):
    return Target(known_model(model_id, PRESETS[provider]), dialect, "session")


GPT = preset("openai", "gpt-6.2-sol", "responses")
GEMINI = preset("gemini", "gemini-4-neon", "chat")
CLAUDE = preset("anthropic", "claude-opus-5-6", "messages")


def schema_sent(schema, to, agent="messages"):
    function = {"name": "t", "parameters": schema}
    declared = {
        "messages": {"name": "t", "input_schema": schema},
        "chat": {"type": "function", "function": function},
        "responses": {"type": "function", **function},
    }
    (tool,) = sent(agent, request(agent, tools=[declared[agent]]), to)["tools"]
    return tool.get("input_schema") or tool.get("function", tool)["parameters"]


def of(**properties):
    return {"type": "object", "properties": properties}


@pytest.mark.parametrize("to", [GPT, preset("deepseek", "deepseek-flash", "messages")], ids=["gpt", "deepseek"])
def test_a_pattern_that_only_javascript_compiles_moves_into_the_description(to):
    schema = of(field={"type": "string", "pattern": PATTERN}, pattern={"type": "string", "pattern": r"^\d+$"})
    fitted = schema_sent(schema, to)["properties"]
    assert fitted["field"] == {"type": "string", "description": json.dumps({"pattern": PATTERN}, separators=",:")}
    assert fitted["pattern"] == schema["properties"]["pattern"]


@pytest.mark.parametrize(("agent", "to"), [("responses", CLAUDE), ("messages", GPT)], ids=["claude", "gpt"])
def test_alternatives_at_the_top_become_one_object(agent, to):
    by_id = of(kind={"const": "id"}, id={"type": "integer"}) | {"required": ["kind", "id"]}
    by_name = of(kind={"const": "name"}, name={"type": "string"}) | {"required": ["kind", "name"]}
    fitted = schema_sent({"oneOf": [by_id, {"$ref": "#/$defs/n"}], "$defs": {"n": by_name}}, to, agent)
    assert (fitted["type"], "oneOf" in fitted, fitted["required"]) == ("object", False, ["kind"])
    assert fitted["properties"]["kind"] == {"anyOf": [{"const": "id"}, {"const": "name"}]}
    assert fitted["properties"].keys() == {"kind", "id", "name"} and '["kind","name"]' in fitted["description"]


def test_openai_gets_items_for_an_array_and_no_null_for_required():
    assert schema_sent(of(a={"type": "array"}) | {"required": None}, GPT) == of(a={"type": "array", "items": {}})


@pytest.mark.parametrize(
    ("agent", "to"),
    [("messages", GEMINI), ("chat", GEMINI), ("messages", preset("openrouter", "google/gemini-9", "messages"))],
    ids=["translated", "chat", "openrouter"],
)
@pytest.mark.parametrize(
    ("given_schema", "fitted"),
    [
        ({"type": "array"}, {"type": "array", "items": {"type": "string"}}),
        ({"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": {}}, {"type": "object"}),
        ({"const": "a"}, {"type": "string", "enum": ["a"]}),
        ({"type": "integer", "enum": [1, 2]}, {"type": "integer", "description": '{"enum":[1,2]}'}),
        ({"type": ["object", "null"], "properties": {"v": True}}, of(v={}) | {"nullable": True}),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, {"type": "string", "nullable": True}),
        ({"type": ["string", "number"]}, {"anyOf": [{"type": "string"}, {"type": "number"}]}),
        ({"$ref": "#/$defs/tree"}, of(child={"type": "object"})),
        (of(a={"type": "string"}) | {"required": ["a", "gone"]}, of(a={"type": "string"}) | {"required": ["a"]}),
    ],
)
def test_gemini_gets_its_subset(agent, to, given_schema, fitted):
    schema = of(x=given_schema) | {"$schema": "draft", "$defs": {"tree": of(child={"$ref": "#/$defs/tree"})}}
    assert schema_sent(schema, to, agent) == of(x=fitted)


KEYS = [
    "type",
    "properties",
    "items",
    "required",
    "enum",
    "const",
    "anyOf",
    "oneOf",
    "allOf",
    "$ref",
    "$defs",
    "pattern",
    "patternProperties",
    "a",
]
LEAVES = st.sampled_from([None, True, 0, "", "a", "object", "array", "null", "#", "#/$defs/a", "#/a", PATTERN])
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.dictionaries(st.sampled_from(KEYS), VALUES, max_size=5), st.booleans())
def test_any_schema_becomes_an_object_with_no_alternatives_at_the_top(schema, plain):
    text = bytes(fit_schema(json.dumps(schema).encode(), plain))
    fitted = json.loads(text)
    assert fitted["type"] == "object" and not fitted.keys() & {"anyOf", "oneOf", "allOf"}
    assert not plain or not fitted.keys() & {"$ref", "$defs", "patternProperties"}


@pytest.mark.parametrize(("model_id", "kept"), [("anthropic/claude-opus-5.6", True), ("z-ai/glm-5.4", False)])
def test_only_claude_gets_deferred_tools_on_openrouter(model_id, kept):
    asked = request("messages", tools=[{"name": "t", "input_schema": of(), "defer_loading": True}])
    assert ("defer_loading" in sent("messages", asked, preset("openrouter", model_id, "messages"))["tools"][0]) == kept


def test_grok_is_sent_no_stop_sequences():
    assert "stop" not in sent(
        "messages", request("messages", stop_sequences=["END"]), preset("xai", "grok-4.6", "chat")
    )


@pytest.mark.parametrize(
    ("choice", "fitted"), [({"type": "auto"}, "auto"), ({"type": "tool", "name": "web_search"}, "required")]
)
def test_claude_codes_web_search_becomes_openais(choice, fitted):
    asked = request("messages", tools=[SEARCH | {"allowed_domains": ["python.org"]}], tool_choice=choice)
    body = sent("messages", asked, GPT)
    assert body["tools"] == [{"type": "web_search", "filters": {"allowed_domains": ["python.org"]}}]
    assert (body["max_tool_calls"], body["tool_choice"]) == (8, fitted)
    assert refusal_for("responses", body, {}, Policy(None, {}, "seal", False)) is None


def test_a_search_that_must_avoid_a_domain_is_not_run_without_that():
    with pytest.raises(BadInput, match="web_search"):
        sent("messages", request("messages", tools=[SEARCH | {"blocked_domains": ["example.com"]}]), GPT)


def test_a_gpt_beyond_the_catalog_on_a_gateway_gets_the_limit_under_its_newer_name():
    gateway = Provider("own", {"chat": "http://127.0.0.1:1/v1"}, is_plain=True)
    body = sent("messages", request("messages"), Target(known_model("gpt-5.4", gateway), "chat", "session"))
    assert (body["max_completion_tokens"], "max_tokens" in body) == (4000, False)
