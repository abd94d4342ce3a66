from itertools import combinations, product

import pytest
from msgspec.structs import replace

from shunt.config.catalog import known_model
from shunt.config.presets import PRESETS
from shunt.pool import EFFORTS
from shunt.routing.depth import effort_for, family_of

DEPTHS = ("lower", "baseline", "higher")


def model(model_id, **changes):
    return replace(known_model(model_id, PRESETS["openrouter"]), **changes)


def efforts(model, cap="xhigh"):
    return [effort_for(model, depth, cap) for depth in DEPTHS]


@pytest.mark.parametrize(
    ("model_id", "family"),
    [("claude-opus-5-6", "claude"), ("openai/GPT-6-luna", "codex"), ("glm-5.4", "glm"), ("qwen-small", None)],
)
def test_a_family_goes_by_the_prefix_of_the_models_id(model_id, family):
    assert family_of(model(model_id)) == family
    assert family_of(model(model_id, family="mine")) == "mine"


@pytest.mark.parametrize(
    ("model_id", "expected"),
    [
        ("claude-sonnet-5-5", ["medium", "high", "xhigh"]),
        ("anthropic/claude-opus-5.5", ["low", "medium", "high"]),
        ("gpt-6-luna", ["low", "medium", "high"]),
        ("deepseek-flash", ["low", "high", "high"]),
    ],
)
def test_depth_moves_one_step_along_the_levels_that_the_model_has(model_id, expected):
    assert efforts(model(model_id)) == expected


def test_a_models_own_default_effort_is_where_it_starts():
    assert efforts(model("gpt-6-luna", default_effort="low")) == ["low", "low", "medium"]


def test_the_cap_holds_down_every_depth():
    assert efforts(model("claude-sonnet-5-5"), "medium") == ["medium"] * 3
    assert efforts(model("deepseek-flash"), "medium") == ["low"] * 3


@pytest.mark.parametrize("subject", [model("claude-haiku-4-5"), model("gpt-next"), model("qwen", efforts=("low",))])
def test_without_known_levels_and_a_start_the_agents_effort_is_left_alone(subject):
    assert efforts(subject) == [None] * 3


def test_for_any_levels_start_and_cap_effort_is_supported_ordered_and_never_max():
    level_sets = [levels for size in range(1, 5) for levels in combinations(EFFORTS, size)]
    for levels, start, cap in product(level_sets, EFFORTS, ("low", "high", "max")):
        allowed = set(levels) & set(EFFORTS[2 : EFFORTS.index(cap) + 1]) - {"max"}
        chosen = efforts(model("qwen", efforts=levels, default_effort=start), cap)
        assert set(chosen) <= (allowed or {None})
        assert not allowed or chosen == sorted(chosen, key=EFFORTS.index)
