"""The settings that routing reads. They are part of `router.yaml`."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

StrategyName: TypeAlias = Literal[
    "session_cascade", "price_cascade", "knn_semantic_cascade", "always_cheap", "always_frontier"
]
Count: TypeAlias = Annotated[int, Meta(ge=1)]

MAX_TASK_CHARS = 16_000
"""The most that is stored of a task, so that `max_chars` can be raised later."""


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """A group of settings in which an unknown key is an error."""


class EscalationSettings(Section, frozen=True):
    enabled: bool = True
    """Whether a repeated failure starts the repository's next session on a stronger route."""
    escalate_after_n: Count = 2
    """How often the same failure must occur for that."""
    stale_window: Count = 10
    """The number of sessions after which a failure that has not come back is forgotten."""
    ladder: Literal["rank_only", "effort_then_rank"] = "rank_only"
    """For `price_cascade` only: `effort_then_rank` raises the effort before it changes the model."""


class RescueSettings(Section, frozen=True):
    enabled: bool = True
    """Whether `shunt run` hands failed work to a stronger route."""
    max_models: Count = 3
    """The most models that may try one turn. Under the default strategy, each effort counts as a model."""
    wait_seconds: Annotated[float, Meta(ge=0)] = 60
    """How long an interactive session waits for the tests before they go on in the background."""


class ExplorationSettings(Section, frozen=True):
    enabled: bool = True
    """Whether Shunt sometimes tries another route to learn about it, and keeps one session in ten on the agent's own
    route to measure the saving."""


class KnnSettings(Section, frozen=True):
    k: Count = 20
    """How many similar past tasks the kNN strategy looks at."""
    success_threshold: Annotated[float, Meta(ge=0, le=1)] = 0.6
    """The pass rate that a route needs on those tasks. `tolerance` does not apply."""
    min_samples: Count = 3
    """How many verdicts a route needs on those tasks before its pass rate counts."""
    cold_start_verdicts: Count = 20
    """How many verdicts are needed in all before similar tasks are used."""
    model: Annotated[str, Meta(min_length=1)] = "Xenova/all-MiniLM-L6-v2"
    """The embedding model: a Hugging Face repository, or the absolute path of a folder, with an ONNX model and its
    `tokenizer.json`."""
    revision: Annotated[str, Meta(min_length=1)] = "main"
    """The revision of that Hugging Face repository."""
    max_chars: Annotated[int, Meta(ge=1, le=MAX_TASK_CHARS)] = 4000
    """How much of a task's text is embedded."""


class RoutingSettings(Section, frozen=True):
    strategy: StrategyName = "session_cascade"
    """How routes are chosen. `knn` is short for `knn_semantic_cascade`."""
    tolerance: Annotated[float, Meta(ge=0, le=100)] = 2
    """How many percentage points of pass rate Shunt may expect to lose against the agent's own route. It limits each
    session, or for a route with enough verdicts, the average over recent sessions."""
    worth: Annotated[float, Meta(gt=0, le=1e6)] = 2.5
    """What a solved task is worth, as a multiple of one task's cost on the agent's own route. A higher value takes less
    risk and pays for more expensive rescues."""
    escalation: EscalationSettings = EscalationSettings()
    rescue: RescueSettings = RescueSettings()
    exploration: ExplorationSettings = ExplorationSettings()
    knn: KnnSettings = KnnSettings()
