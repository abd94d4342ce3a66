"""The rows of allocation-feedback.jsonl, in every version. Times are milliseconds since the epoch."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from shunt.events import Depth, RatingValue

Id = Annotated[str, Meta(min_length=1)]
Number = int | float


class _Strict(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    pass


class Snapshot(_Strict):
    decided_at: Number
    applied_at: Number
    ms: Number
    """How long the decision service took."""
    request_seq: Number
    """The request of the session with which the route took effect, which may belong to an earlier turn."""
    decision_provider: str
    decision_model: str
    provider: str
    strategy: str | None = None
    """The model's family. It has nothing to do with `router.strategy`."""
    policy_version: str | Number | None = None
    mapping_version: str | Number | None = None
    confidence: float | dict[str, Raw] | None = None
    probabilities: dict[str, object] | None = None
    request_turn: Number | None = None


class Binding(_Strict):
    session_id: Id
    message_id: Id
    decision_id: Number
    depth: Depth
    model: Id
    effort: str | None
    snapshot: Snapshot | None = None
    bound_at: Number | None = None
    feedback: RatingValue | UnsetType | None = UNSET
    feedback_at: Number | None = None


class FeedbackRow(_Strict, tag="feedback"):
    session_id: Id
    message_id: Id
    decision_id: Number
    at: Number
    feedback: RatingValue | None
    version: Literal[2] | UnsetType = UNSET


class FactRow(_Strict, tag="fact"):
    session_id: Id
    decision_id: Number
    fact: Literal["exposed", "manual-switch"]
    at: Number
    version: Literal[1] | UnsetType = UNSET


Row = Binding | FeedbackRow | FactRow
